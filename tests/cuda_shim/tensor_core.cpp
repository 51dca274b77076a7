#include "cuda_shim/tensor_core.h"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <vector>

#include "cuda_shim/scheduler.h"

namespace dew::cuda {
namespace {

constexpr size_t kRowBytes = 16;  // of a row of ldmatrix, and of a copy

struct Copy {
  void* to;
  const void* from;  // null for zeros
  shim::Site site;
  int commits = 0;  // since it was started
};

std::vector<Copy>& pending_copies() {
  static std::array<std::vector<Copy>, 1024> of_threads;
  return of_threads.at(threadIdx.x);
}

size_t lane() {
  return threadIdx.x % warpSize;
}

/// Every lane's value, until this lane next waits.
template <class T>
const T* offers(const T& mine, shim::Site site) {
  return static_cast<const T*>(shim::meet_lanes(shim::kAllLanes, &mine, sizeof mine, site));
}

void check_aligned(const void* address, shim::Site site) {
  if (std::bit_cast<uintptr_t>(address) % kRowBytes == 0) return;
  shim::fault("a misaligned address at {}", describe(site));
}

void check_shared(const void* address, shim::Site site) {
  check_aligned(address, site);
  if (!shim::is_block_memory(address)) shim::fault("an address outside shared memory at {}", describe(site));
}

/// The dot product of two registers of two bf16.
float dot(uint32_t x, uint32_t y) {
  constexpr uint32_t kHigh = 0xffff0000;
  return std::bit_cast<float>(x << 16) * std::bit_cast<float>(y << 16) +
         std::bit_cast<float>(x & kHigh) * std::bit_cast<float>(y & kHigh);
}

using Row = std::array<uint16_t, 8>;

/// A lane's register of each matrix, which `pick` takes from its eight rows.
template <class Pick>
uint4 load(const void* address, shim::Site site, Pick pick) {
  struct Offer {
    Row row;
    uintptr_t banks;  // which four of the 32
  };
  check_shared(address, site);
  Offer mine{.row = {}, .banks = std::bit_cast<uintptr_t>(address) / kRowBytes % 8};
  // Read before the lanes synchronise: ldmatrix does not order other lanes' writes, as __syncwarp would.
  std::memcpy(&mine.row, address, kRowBytes);
  const Offer* all = offers(mine, site);
  for (size_t other = lane() / 8 * 8; other < lane(); ++other) {
    if (all[other].banks == mine.banks) shim::fault("a bank conflict at {}", describe(site));
  }
  return {pick(all), pick(all + 8), pick(all + 16), pick(all + 24)};
}

uint32_t pair(uint32_t low, uint32_t high) {
  return low | high << 16;
}

}  // namespace

uint32_t ptx::shared_address(const void* pointer, shim::Site site) {
  check_shared(pointer, site);
  return shim::kSharedStart + static_cast<uint32_t>(static_cast<const char*>(pointer) -
                                                    static_cast<const char*>(shim::block_memory()));
}

float4 ptx::multiply_add(uint4 a, uint2 b, float4 c, shim::Site site) {
  struct Offer {
    uint32_t upper[2], lower[2], column[2];
  };
  const Offer* all = offers(Offer{{a.x, a.z}, {a.y, a.w}, {b.x, b.y}}, site);
  // Quad n holds rows n and n + 8 of A, and column n of B, all spread over its lanes in the same way.
  const Offer* rows = all + lane() / 4 * 4;
  const Offer* even = all + lane() % 4 * 8;
  const Offer* odd = even + 4;
  for (int member = 0; member < 4; ++member) {
    for (int half = 0; half < 2; ++half) {
      c.x += dot(rows[member].upper[half], even[member].column[half]);
      c.y += dot(rows[member].upper[half], odd[member].column[half]);
      c.z += dot(rows[member].lower[half], even[member].column[half]);
      c.w += dot(rows[member].lower[half], odd[member].column[half]);
    }
  }
  return c;
}

uint4 ptx::load_matrices(const void* row, shim::Site site) {
  return load(row, site, [](const auto* matrix) {
    const Row& whole = matrix[lane() / 4].row;
    return pair(whole[lane() % 4 * 2], whole[lane() % 4 * 2 + 1]);
  });
}

uint4 ptx::load_matrices_transposed(const void* row, shim::Site site) {
  return load(row, site, [](const auto* matrix) {
    return pair(matrix[lane() % 4 * 2].row[lane() / 4], matrix[lane() % 4 * 2 + 1].row[lane() / 4]);
  });
}

void ptx::start_copy(void* to, const void* from, bool present, shim::Site site) {
  check_shared(to, site);
  check_aligned(from, site);
  if (shim::is_block_memory(from)) shim::fault("a copy from shared memory at {}", describe(site));
  std::memset(to, 0xff, kRowBytes);
  pending_copies().push_back({to, present ? from : nullptr, site});
}

void ptx::commit_copies() {
  for (Copy& copy : pending_copies()) ++copy.commits;
}

void ptx::finish_copy_groups(int pending) {
  std::erase_if(pending_copies(), [&](const Copy& copy) {
    if (copy.commits <= pending) return false;
    copy.from != nullptr ? std::memcpy(copy.to, copy.from, kRowBytes) : std::memset(copy.to, 0, kRowBytes);
    return true;
  });
}

void ptx::finish_copies() {
  commit_copies();
  finish_copy_groups(0);
}

float ptx::power_of_two(float x) {
  const float power = std::exp2(x);
  return power < FLT_MIN ? 0 : power;
}

void shim::check_copies_finished() {
  if (!pending_copies().empty()) fault("an unfinished copy from {}", describe(pending_copies().front().site));
}

}  // namespace dew::cuda
