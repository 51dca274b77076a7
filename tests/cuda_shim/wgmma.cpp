// Follows the PTX ISA's "Matrix Descriptor Format" and its canonical layouts for the 128-byte swizzle.

#include "cuda_shim/wgmma.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "base/dtype.h"
#include "cuda_shim/controls.h"
#include "cuda_shim/scheduler.h"
#include "cuda_shim/tensor_core.h"

namespace dew::cuda::shim {
namespace {

constexpr int kInner = 16;
constexpr int kLaneSums = 16;  // in each of a lane's two rows

/// A matrix in shared memory. Its rows are 128 bytes long.
class Described {
 public:
  Described(uint64_t descriptor, Site site)
      : start_(descriptor % (1 << 14) * 16), stride_((descriptor >> 32) % (1 << 14) * 16), site_(site) {
    if (descriptor >> 62 != 1) fault("a descriptor without the 128-byte swizzle at {}", describe(site));
  }

  /// Elements 8 `chunk` to 8 `chunk` + 7 of a row.
  std::array<uint16_t, 8> read(size_t row, size_t chunk) const {
    const size_t address = start_ + row / 8 * stride_ + row % 8 * 128 + chunk * 16;
    const auto* place =
        static_cast<const char*>(block_memory()) + (address ^ (address >> 3 & 0x70)) - kSharedStart;
    if (!is_block_memory(place)) fault("a descriptor outside shared memory at {}", describe(site_));
    std::array<uint16_t, 8> elements{};
    std::memcpy(&elements, place, sizeof elements);
    return elements;
  }

  std::array<float, kInner> row_start(size_t row) const {
    std::array<float, kInner> values{};
    std::ranges::transform(read(row, 0), values.begin(), from_bf16);
    std::ranges::transform(read(row, 1), values.begin() + 8, from_bf16);
    return values;
  }

 private:
  size_t start_;
  size_t stride_;  // from a row to the eighth after it
  Site site_;
};

using LaneRows = std::array<std::array<float, kInner>, 2>;

/// One lane's part of a product.
struct GroupProduct {
  std::array<float*, 2> sums;
  LaneRows a;
  std::optional<Described> shared_a;  // in place of `a`
  Described b;
  bool n_major;
  Site site;
  std::optional<LaneRows> first_sums = std::nullopt;  // unless it adds to a product that was still running
  int commits = 0;                                    // since it was started

  void deliver() {
    const size_t lane = threadIdx.x % warpSize;
    for (size_t i = 0; i < 2; ++i) {
      if (shared_a) a.at(i) = shared_a->row_start(threadIdx.x / warpSize % 4 * 16 + 8 * i + lane / 4);
      if (first_sums) std::ranges::copy(first_sums->at(i), sums.at(i));
    }
    for (size_t j = 0; j < kLaneSums; ++j) {
      const std::array<float, kInner> column = column_of_b(j / 2 * 8 + lane % 4 * 2 + j % 2);
      for (size_t k = 0; k < kInner; ++k) {
        sums[0][j] += a[0][k] * column[k];
        sums[1][j] += a[1][k] * column[k];
      }
    }
  }

  std::array<float, kInner> column_of_b(size_t column) const {
    if (!n_major) return b.row_start(column);
    std::array<float, kInner> values{};
    for (size_t k = 0; k < kInner; ++k) values[k] = from_bf16(b.read(k, column / 8)[column % 8]);
    return values;
  }
};

std::vector<GroupProduct>& running_products() {
  static std::array<std::vector<GroupProduct>, 1024> of_threads;
  return of_threads.at(threadIdx.x);
}

void queue_product(GroupProduct product, bool adds) {
  if (settings.compute_major != 9) fault("wgmma on a card that lacks it, at {}", describe(product.site));
  const bool follows = std::ranges::count(running_products(), product.sums, &GroupProduct::sums) > 0;
  if (!adds || !follows) product.first_sums.emplace();
  for (size_t i = 0; i < 2; ++i) {
    if (adds && !follows) std::copy_n(product.sums.at(i), kLaneSums, product.first_sums->at(i).begin());
    std::fill_n(product.sums.at(i), kLaneSums, NAN);
  }
  running_products().push_back(product);
}

}  // namespace

void start_product(float* upper, float* lower, uint4 a, uint64_t b, bool n_major, bool adds, Site site) {
  const auto* quad =
      static_cast<const uint4*>(meet_lanes(kAllLanes, &a, sizeof a, site)) + threadIdx.x % warpSize / 4 * 4;
  LaneRows rows{};
  for (size_t member = 0; member < 4; ++member) {
    const auto held = std::bit_cast<std::array<uint16_t, 8>>(quad[member]);
    for (size_t i = 0; i < held.size(); ++i)
      rows.at(i / 2 % 2).at(i / 4 * 8 + member * 2 + i % 2) = from_bf16(held.at(i));
  }
  queue_product({{upper, lower}, rows, std::nullopt, Described(b, site), n_major, site}, adds);
}

void start_product(float* upper, float* lower, uint64_t a, uint64_t b, bool n_major, bool adds, Site site) {
  meet_lanes(kAllLanes, &a, sizeof a, site);
  queue_product({{upper, lower}, {}, Described(a, site), Described(b, site), n_major, site}, adds);
}

void commit_products() {
  for (GroupProduct& product : running_products()) ++product.commits;
}

void finish_products(int pending) {
  std::vector<GroupProduct>& running = running_products();
  auto product = running.begin();
  for (; product != running.end() && product->commits > pending; ++product) product->deliver();
  running.erase(running.begin(), product);
}

void check_products_finished() {
  if (!running_products().empty())
    fault("an unfinished product from {}", describe(running_products().front().site));
}

}  // namespace dew::cuda::shim
