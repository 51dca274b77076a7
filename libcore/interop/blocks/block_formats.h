#pragma once

#include <array>
#include <cstdint>

// ggml's block-quantised formats, as they lie in a file. A block holds kValues consecutive values of a row as
// small integers, the levels. Scales and offsets of type uint16_t are f16.
namespace dew::blocks {

/// value = scale * level
struct Q8Block {
  static constexpr int kValues = 32;
  uint16_t scale;
  std::array<int8_t, 32> levels;
};

/// Q4_0: value = scale * (level - 8). In this format and the next three, byte i of `nibbles` has level i in
/// its low half and level i + 16 in its high half.
struct Q4Block {
  static constexpr int kValues = 32;
  uint16_t scale;
  std::array<uint8_t, 16> nibbles;
};

/// Q4_1: value = scale * level + offset
struct Q4OffsetBlock {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint16_t offset;
  std::array<uint8_t, 16> nibbles;
};

/// Q5_0: value = scale * (level - 16). Bit i of `fifth_bits` belongs to level i.
struct Q5Block {
  static constexpr int kValues = 32;
  uint16_t scale;
  std::array<uint8_t, 4> fifth_bits;
  std::array<uint8_t, 16> nibbles;
};

/// Q5_1: value = scale * level + offset
struct Q5OffsetBlock {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint16_t offset;
  std::array<uint8_t, 4> fifth_bits;
  std::array<uint8_t, 16> nibbles;
};

/// A 6-bit scale and a 6-bit min for each of 8 groups. Groups 0 to 3 have theirs in the low bits of bytes 0
/// to 7. Those of groups 4 to 7 are split between the nibbles of bytes 8 to 11 and the top bits of the rest.
struct GroupScales {
  std::array<uint8_t, 12> bytes;

  int scale(int group) const {
    return group < 4 ? bytes[group] & 63 : (bytes[group + 4] & 15) | bytes[group - 4] >> 6 << 4;
  }
  int min(int group) const {
    return group < 4 ? bytes[group + 4] & 63 : bytes[group + 4] >> 4 | bytes[group] >> 6 << 4;
  }
  /// Once for each group, on bytes that began as zeros.
  void set(int group, int scale, int min) {
    const auto put = [&](int index, int bits) { bytes[index] |= static_cast<uint8_t>(bits); };
    if (group < 4) {
      put(group, scale);
      put(group + 4, min);
    } else {
      put(group + 4, (scale & 15) | (min & 15) << 4);
      put(group - 4, scale >> 4 << 6);
      put(group, min >> 4 << 6);
    }
  }
};

/// Q4_K, in 8 groups of 32: value = scale * groups.scale(g) * level - min_scale * groups.min(g).
/// Each 32 bytes of `nibbles` hold an even group in their low halves and the next group in their high halves.
struct Q4KBlock {
  static constexpr int kValues = 256;
  uint16_t scale;
  uint16_t min_scale;
  GroupScales groups;
  std::array<uint8_t, 128> nibbles;
};

/// Q5_K is Q4_K with one more bit: bit g of fifth_bits[i] belongs to level i of group g.
struct Q5KBlock {
  static constexpr int kValues = 256;
  uint16_t scale;
  uint16_t min_scale;
  GroupScales groups;
  std::array<uint8_t, 32> fifth_bits;
  std::array<uint8_t, 128> nibbles;
};

/// Q6_K, in 16 groups of 16: value = scale * group_scales[g] * (level - 32).
struct Q6KBlock {
  static constexpr int kValues = 256;
  std::array<uint8_t, 128> nibbles;
  std::array<uint8_t, 64> top_bits;
  std::array<int8_t, 16> group_scales;
  uint16_t scale;

  /// Where a group's 16 levels lie: their low 4 bits in `nibbles`, and their other 2 in `top_bits`.
  struct Place {
    explicit Place(int group)
        : nibble(group / 8 * 64 + group % 4 * 16),
          nibble_shift(group / 4 % 2 * 4),
          top(group / 8 * 32 + group % 2 * 16),
          top_shift(group / 2 % 4 * 2) {}
    int nibble, nibble_shift, top, top_shift;
  };
};

}  // namespace dew::blocks
