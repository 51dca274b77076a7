#include "interop/blocks/quantize.h"

#include <algorithm>
#include <cstring>

#include "base/half.h"
#include "interop/blocks/block_formats.h"
#include "interop/blocks/grid_search.h"

namespace dew::blocks {
namespace {

/// The values that are quantised together: a block of a K format, or eight of the others.
constexpr int kBatchValues = 256;
using BatchLevels = std::array<uint8_t, kBatchValues>;
template <class Block>
using Batch = std::array<Block, kBatchValues / Block::kValues>;

template <class Block>
constexpr bool kHasFiveBits = requires(Block block) {
  block.fifth_bits;
};

uint16_t nearest_half(float value) {
  return float_to_half(std::clamp(value, -kLargestHalf, kLargestHalf));
}

/// A K format's scale is often subnormal in f16, where rounding down would clip the block's largest values.
uint16_t half_at_least(float magnitude) {
  const uint16_t half = float_to_half(magnitude);
  return half_to_float(half) < magnitude ? half + 1 : half;
}

float largest_lane(Lanes lanes) {
  return std::max({lanes[0], lanes[1], lanes[2], lanes[3]});
}

/// Plain rounding, which gives llama.cpp's bytes. A search would gain little at 8 bits.
void fill(Batch<Q8Block>& batch, const float* values, Rounding rounding) {
  for (Q8Block& block : batch) {
    Lanes largest{};
    for (int index = 0; index < 32; index += kLanes) {
      Lanes part;
      std::memcpy(&part, values + index, sizeof part);
      largest = lane_max(largest, lane_max(part, -part));
    }
    const float scale = largest_lane(largest) / 127;
    const float inverse = std::isnormal(scale) ? 1 / scale : 0;
    block.scale = float_to_half(scale);
    std::array<float, 32> own;
    std::copy_n(values, 32, own.begin());
    if (rounding == Rounding::stochastic) {
      for (float& value : own) value += dither_for(value) * scale;
    }
    std::array<int8_t, 32> levels;
    for (int index = 0; index < 32; ++index) {
      // std::round, in a form that is vectorised: the float below one half never carries too far.
      const float steps = own[index] * inverse;
      levels[index] = static_cast<int8_t>(steps + std::copysign(0x1.fffffep-2F, steps));
    }
    block.levels = levels;
    values += 32;
  }
}

template <class Block>
void pack_levels(const uint8_t* levels, Block& block) {
  for (int index = 0; index < 16; ++index) {
    block.nibbles[index] = static_cast<uint8_t>((levels[index] & 15) | levels[16 + index] << 4);
  }
  if constexpr (kHasFiveBits<Block>) {
    uint32_t bits = 0;
    for (int index = 0; index < 32; ++index) bits |= uint32_t{levels[index]} >> 4 << index;
    block.fifth_bits = std::bit_cast<std::array<uint8_t, 4>>(bits);
  }
}

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <class Block>
void fill(std::array<Block, 8>& batch, const float* values, Rounding rounding) {
  constexpr bool kHasOffset = requires(Block block) {
    block.offset;
  };
  constexpr int kLevels = kHasFiveBits<Block> ? 32 : 16;
  constexpr int kLowest = kHasOffset ? 0 : -kLevels / 2;
  BatchLevels levels;
  for (int first = 0; first < 8; first += kLanes) {
    const Groups<32> groups(values + 32 * first, kLowest, kLowest + kLevels - 1);
    Grid grid = kHasOffset ? groups.fit_grid(kLargestHalf) : Grid{.step = groups.fit_step()};
    for (int lane = 0; lane < kLanes; ++lane) {
      Block& block = batch[first + lane];
      block.scale = nearest_half(grid.step[lane]);
      grid.step[lane] = half_to_float(block.scale);
      if constexpr (kHasOffset) {
        block.offset = nearest_half(grid.offset[lane]);
        grid.offset[lane] = half_to_float(block.offset);
      }
    }
    groups.write_levels(grid, rounding, &levels[32 * first]);
  }
  for (int index = 0; index < 8; ++index) pack_levels(&levels[32 * index], batch[index]);
}

/// Q4_K and Q5_K. Each group gets its own best grid, and then the best that 6 bits can say near that.
template <class Block>
void fill(std::array<Block, 1>& batch, const float* values, Rounding rounding) {
  constexpr int kHighest = kHasFiveBits<Block> ? 31 : 15;
  Block& block = batch[0];
  const std::array halves = {Groups<32>(values, 0, kHighest), Groups<32>(values + 128, 0, kHighest)};
  const std::array ideal = {halves[0].fit_grid(0), halves[1].fit_grid(0)};
  block.scale = half_at_least(std::abs(largest_lane(lane_max(ideal[0].step, ideal[1].step))) / 63);
  block.min_scale = half_at_least(std::abs(largest_lane(-lane_min(ideal[0].offset, ideal[1].offset))) / 63);
  const Grid unit = {all_lanes(half_to_float(block.scale)), all_lanes(-half_to_float(block.min_scale))};
  const Grid per_unit = {reciprocal(unit.step), reciprocal(unit.offset)};
  const auto six_bits = [](Lanes units) { return round_within(units, Lanes{}, all_lanes(63)); };

  BatchLevels levels;
  for (int half = 0; half < 2; ++half) {
    BestGrid best;
    for (const float more_step : {0.F, -1.F, 1.F}) {
      for (const float more_offset : {0.F, -1.F, 1.F}) {
        const Grid trial = {six_bits(ideal[half].step * per_unit.step + more_step) * unit.step,
                            six_bits(ideal[half].offset * per_unit.offset + more_offset) * unit.offset};
        best.offer(trial, halves[half].error(trial));
      }
    }
    halves[half].write_levels(best.grid, rounding, &levels[128 * half]);
    const Lanes scales = six_bits(best.grid.step * per_unit.step);
    const Lanes mins = six_bits(best.grid.offset * per_unit.offset);
    for (int lane = 0; lane < kLanes; ++lane) {
      block.groups.set(kLanes * half + lane, static_cast<int>(scales[lane]), static_cast<int>(mins[lane]));
    }
  }
  for (int group = 0; group < 8; ++group) {
    for (int index = 0; index < 32; ++index) {
      const int level = levels[32 * group + index];
      block.nibbles[group / 2 * 32 + index] |= static_cast<uint8_t>((level & 15) << group % 2 * 4);
      if constexpr (kHasFiveBits<Block>) block.fifth_bits[index] |= static_cast<uint8_t>(level >> 4 << group);
    }
  }
}

/// The groups' scales have 8 bits, which is fine enough to search among them directly.
void fill(Batch<Q6KBlock>& batch, const float* values, Rounding rounding, const float* importance = nullptr) {
  Q6KBlock& block = batch[0];
  const auto quarter_at = [&](int first) {
    Groups<16> groups(values + first, -32, 31);
    if (importance != nullptr) groups.weigh(importance + first);
    return groups;
  };
  const std::array quarters = {quarter_at(0), quarter_at(64), quarter_at(128), quarter_at(192)};
  Lanes widest{};
  for (const Groups<16>& quarter : quarters) {
    widest = lane_max(widest, lane_max(quarter.covering_step(), -quarter.covering_step()));
  }
  // Short of 127, so that the widest group too can try wider steps.
  block.scale = half_at_least(largest_lane(widest) / 120);
  const Lanes unit = all_lanes(half_to_float(block.scale));
  const Lanes per_unit = reciprocal(unit);
  const auto eight_bits = [](Lanes units) { return round_within(units, all_lanes(-128), all_lanes(127)); };

  BatchLevels levels;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const Lanes covering = quarters[quarter].covering_step() * per_unit;
    const Lanes outward = covering < 0 ? all_lanes(-1) : all_lanes(1);
    BestGrid best;
    for (int more = -2; more <= 7; ++more) {
      const Grid trial = {.step = eight_bits(covering + outward * static_cast<float>(more)) * unit};
      best.offer(trial, quarters[quarter].error(trial));
    }
    quarters[quarter].write_levels(best.grid, rounding, &levels[64 * quarter]);
    const Lanes scales = eight_bits(best.grid.step * per_unit);
    for (int lane = 0; lane < kLanes; ++lane)
      block.group_scales[kLanes * quarter + lane] = static_cast<int8_t>(scales[lane]);
  }
  for (int group = 0; group < 16; ++group) {
    const Q6KBlock::Place place(group);
    for (int index = 0; index < 16; ++index) {
      const int level = levels[16 * group + index];
      block.nibbles[place.nibble + index] |= static_cast<uint8_t>((level & 15) << place.nibble_shift);
      block.top_bits[place.top + index] |= static_cast<uint8_t>(level >> 4 << place.top_shift);
    }
  }
}

}  // namespace

template <class Block>
void quantize(std::span<const float> values, char* bytes, Rounding rounding) {
  while (!values.empty()) {
    const size_t count = std::min<size_t>(values.size(), kBatchValues);
    Batch<Block> batch{};
    if (count == kBatchValues) {
      fill(batch, values.data(), rounding);
    } else {
      std::array<float, kBatchValues> padded{};
      std::ranges::copy(values, padded.begin());
      fill(batch, padded.data(), rounding);
    }
    const size_t filled = count / Block::kValues * sizeof(Block);
    std::memcpy(bytes, batch.data(), filled);
    bytes += filled;
    values = values.subspan(count);
  }
}

void quantize_q6_k(std::span<const float> values, std::span<const float> importance, char* bytes,
                   Rounding rounding) {
  for (size_t first = 0; first < values.size(); first += kBatchValues, bytes += sizeof(Q6KBlock)) {
    Batch<Q6KBlock> batch{};
    fill(batch, &values[first], rounding, &importance[first]);
    std::memcpy(bytes, batch.data(), sizeof(Q6KBlock));
  }
}

template void quantize<Q8Block>(std::span<const float>, char*, Rounding);
template void quantize<Q4Block>(std::span<const float>, char*, Rounding);
template void quantize<Q4OffsetBlock>(std::span<const float>, char*, Rounding);
template void quantize<Q5Block>(std::span<const float>, char*, Rounding);
template void quantize<Q5OffsetBlock>(std::span<const float>, char*, Rounding);
template void quantize<Q4KBlock>(std::span<const float>, char*, Rounding);
template void quantize<Q5KBlock>(std::span<const float>, char*, Rounding);
template void quantize<Q6KBlock>(std::span<const float>, char*, Rounding);

}  // namespace dew::blocks
