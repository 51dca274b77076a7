#include "interop/blocks/dequantize.h"

#include <cstring>

#include "base/half.h"
#include "interop/blocks/block_formats.h"

// The loops have fixed lengths and work on local copies, so that the compiler vectorises them.
namespace dew::blocks {
namespace {

using Levels32 = std::array<uint8_t, 32>;

template <class Block>
Levels32 unpack_levels(const Block& block) {
  Levels32 levels;
  for (int index = 0; index < 16; ++index) levels[index] = block.nibbles[index] & 15;
  for (int index = 0; index < 16; ++index) levels[16 + index] = block.nibbles[index] >> 4;
  if constexpr (requires { block.fifth_bits; }) {
    // Each byte of the word keeps another bit of its copy, and the sum carries that to the byte's top.
    std::array<uint64_t, 4> spread;
    for (int part = 0; part < 4; ++part) {
      const uint64_t kept = block.fifth_bits[part] * 0x0101010101010101U & 0x8040201008040201U;
      spread[part] = ((kept + 0x7f7f7f7f7f7f7f7fU) & 0x8080808080808080U) >> 3;
    }
    const auto fifth_bits = std::bit_cast<Levels32>(spread);
    for (int index = 0; index < 32; ++index) levels[index] |= fifth_bits[index];
  }
  return levels;
}

void expand_centered(const Levels32& levels, int center, float scale, float* out) {
  for (int index = 0; index < 32; ++index) out[index] = scale * static_cast<float>(levels[index] - center);
}

void expand_with_offset(const Levels32& levels, float scale, float offset, float* out) {
  for (int index = 0; index < 32; ++index) out[index] = scale * static_cast<float>(levels[index]) + offset;
}

void expand(const Q8Block& block, float* out) {
  const float scale = half_to_float(block.scale);
  for (int index = 0; index < 32; ++index) out[index] = scale * static_cast<float>(block.levels[index]);
}

void expand(const Q4Block& block, float* out) {
  expand_centered(unpack_levels(block), 8, half_to_float(block.scale), out);
}

void expand(const Q5Block& block, float* out) {
  expand_centered(unpack_levels(block), 16, half_to_float(block.scale), out);
}

template <class Block>
requires requires(Block block) {
  block.offset;
}
void expand(const Block& block, float* out) {
  expand_with_offset(unpack_levels(block), half_to_float(block.scale), half_to_float(block.offset), out);
}

template <class Block>
requires requires(Block block) {
  block.groups;
}
void expand(const Block& block, float* out) {
  const float scale = half_to_float(block.scale);
  const float min_scale = half_to_float(block.min_scale);
  for (int group = 0; group < 8; ++group, out += 32) {
    const uint8_t* nibbles = &block.nibbles[group / 2 * 32];
    Levels32 levels;
    if (group % 2 == 0) {
      for (int index = 0; index < 32; ++index) levels[index] = nibbles[index] & 15;
    } else {
      for (int index = 0; index < 32; ++index) levels[index] = nibbles[index] >> 4;
    }
    if constexpr (requires { block.fifth_bits; }) {
      const auto bit = static_cast<uint8_t>(1 << group);
      for (int index = 0; index < 32; ++index) levels[index] |= (block.fifth_bits[index] & bit) != 0 ? 16 : 0;
    }
    expand_with_offset(levels, scale * static_cast<float>(block.groups.scale(group)),
                       -(min_scale * static_cast<float>(block.groups.min(group))), out);
  }
}

void expand(const Q6KBlock& block, float* out) {
  const float scale = half_to_float(block.scale);
  for (int group = 0; group < 16; ++group, out += 16) {
    const Q6KBlock::Place place(group);
    const uint8_t* nibbles = &block.nibbles[place.nibble];
    const uint8_t* top_bits = &block.top_bits[place.top];
    const float step = scale * static_cast<float>(block.group_scales[group]);
    for (int index = 0; index < 16; ++index) {
      const int level = (nibbles[index] >> place.nibble_shift & 15) | (top_bits[index] >> place.top_shift & 3)
                                                                          << 4;
      out[index] = step * static_cast<float>(level - 32);
    }
  }
}

}  // namespace

template <class Block>
[[gnu::flatten]] void dequantize(const char* bytes, std::span<float> values) {
  for (size_t first = 0; first < values.size(); first += Block::kValues, bytes += sizeof(Block)) {
    Block block;
    std::memcpy(&block, bytes, sizeof(Block));
    expand(block, &values[first]);
  }
}

template void dequantize<Q8Block>(const char*, std::span<float>);
template void dequantize<Q4Block>(const char*, std::span<float>);
template void dequantize<Q4OffsetBlock>(const char*, std::span<float>);
template void dequantize<Q5Block>(const char*, std::span<float>);
template void dequantize<Q5OffsetBlock>(const char*, std::span<float>);
template void dequantize<Q4KBlock>(const char*, std::span<float>);
template void dequantize<Q5KBlock>(const char*, std::span<float>);
template void dequantize<Q6KBlock>(const char*, std::span<float>);

}  // namespace dew::blocks
