#include "model/lora/low_rank.h"

#include <array>

#include "base/parallel.h"

namespace dew {
namespace {

constexpr int64_t kLowRankRows = 32;
constexpr int kLowRankTile = 32;

/// For kColumns of one row. The fixed length keeps the sums in vector registers.
template <int kColumns>
void add_tile(float* row, std::span<const float> b_row, const float* a, int64_t inputs, float scale) {
  std::array<float, kColumns> sums{};
  for (const float factor : b_row) {
#pragma GCC unroll 32
    for (int column = 0; column < kColumns; ++column) sums[column] += factor * a[column];
    a += inputs;
  }
  for (int column = 0; column < kColumns; ++column) row[column] += scale * sums[column];
}

}  // namespace

void add_low_rank(std::span<float> rows, std::span<const float> b, std::span<const float> a, int64_t rank,
                  float scale) {
  const int64_t inputs = std::ssize(a) / rank;
  parallel_blocks(std::ssize(b) / rank, kLowRankRows, [&](int64_t begin, int64_t end) {
    for (int64_t first = 0; first < inputs;) {
      const bool is_whole = first + kLowRankTile <= inputs;
      const auto add = is_whole ? add_tile<kLowRankTile> : add_tile<1>;
      for (int64_t row = begin; row < end; ++row)
        add(&rows[row * inputs + first], b.subspan(row * rank, rank), &a[first], inputs, scale);
      first += is_whole ? kLowRankTile : 1;
    }
  });
}

}  // namespace dew
