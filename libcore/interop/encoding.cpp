#include "interop/encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype.h"
#include "base/half.h"
#include "base/parallel.h"
#include "interop/blocks/block_formats.h"
#include "interop/blocks/dequantize.h"

namespace dew {
namespace {

constexpr int64_t kEncodeBlock = 1 << 16;
constexpr float kLargestHalf = 65504;
constexpr float kLargestLevel = 127;

template <float (*kWiden)(uint16_t)>
void widen(const char* bytes, std::span<float> values) {
  for (size_t index = 0; index < values.size(); ++index) {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes + 2 * index, 2);
    values[index] = kWiden(bits);
  }
}

template <uint16_t (*kNarrow)(float)>
void narrow(std::span<const float> values, char* out) {
  for (size_t index = 0; index < values.size(); ++index) {
    const uint16_t bits = kNarrow(values[index]);
    std::memcpy(out + 2 * index, &bits, 2);
  }
}

void quantize(std::span<const float> values, char* out) {
  for (; !values.empty(); values = values.subspan(kQ8Group)) {
    const std::span<const float> group = values.first(kQ8Group);
    float largest = 0;
    for (const float value : group) largest = std::max(largest, std::abs(value));
    const float scale = largest / kLargestLevel;
    const float inverse = std::isnormal(scale) ? 1 / scale : 0;
    narrow<float_to_half>({&scale, 1}, out);
    out += 2;
    for (const float value : group) *out++ = static_cast<char>(std::lround(value * inverse));
  }
}

float largest_in(Encoding encoding) {
  switch (encoding) {
    case Encoding::f16: return kLargestHalf;
    case Encoding::bf16: return from_bf16(0x7f7fU);
    case Encoding::q8_0: return kLargestHalf * kLargestLevel;
    default: return std::numeric_limits<float>::max();
  }
}

void copy_floats(const char* bytes, std::span<float> values) {
  std::memcpy(values.data(), bytes, values.size_bytes());
}

struct NumberFormat {
  std::string_view name;
  int bits;
  int64_t block_values;
  int64_t block_bytes;
  void (*decode)(const char*, std::span<float>);
};

template <class Block>
constexpr NumberFormat block_format(std::string_view name, int bits) {
  return {name, bits, Block::kValues, sizeof(Block), blocks::dequantize<Block>};
}

/// In the order of Encoding.
constexpr auto kNumberFormats = std::to_array<NumberFormat>({
    {"f32", 32, 1, 4, copy_floats},
    {"f16", 16, 1, 2, widen<half_to_float>},
    {"bf16", 16, 1, 2, widen<from_bf16>},
    block_format<blocks::Q8Block>("q8_0", 8),
    block_format<blocks::Q4Block>("q4_0", 4),
    block_format<blocks::Q4OffsetBlock>("q4_1", 4),
    block_format<blocks::Q5Block>("q5_0", 5),
    block_format<blocks::Q5OffsetBlock>("q5_1", 5),
    block_format<blocks::Q4KBlock>("q4_k", 4),
    block_format<blocks::Q5KBlock>("q5_k", 5),
    block_format<blocks::Q6KBlock>("q6_k", 6),
});

const NumberFormat& format_of(Encoding encoding) {
  return kNumberFormats.at(static_cast<size_t>(encoding));
}

}  // namespace

std::string_view name_of(Encoding encoding) {
  return format_of(encoding).name;
}

int bits_of(Encoding encoding) {
  return format_of(encoding).bits;
}

int64_t block_size(Encoding encoding) {
  return format_of(encoding).block_values;
}

int64_t encoded_bytes(Encoding encoding, int64_t values) {
  return values / block_size(encoding) * format_of(encoding).block_bytes;
}

void decode_values(Encoding encoding, std::string_view bytes, std::span<float> values) {
  format_of(encoding).decode(bytes.data(), values);
}

std::string encode_values(Encoding encoding, std::span<const float> values) {
  std::string bytes(encoded_bytes(encoding, std::ssize(values)), 0);
  parallel_blocks(std::ssize(values), kEncodeBlock, [&](int64_t begin, int64_t end) {
    const std::span<const float> block = values.subspan(begin, end - begin);
    char* out = bytes.data() + encoded_bytes(encoding, begin);
    switch (encoding) {
      case Encoding::f16: narrow<float_to_half>(block, out); break;
      case Encoding::bf16: narrow<to_bf16>(block, out); break;
      case Encoding::q8_0: quantize(block, out); break;
      default: std::memcpy(out, block.data(), block.size_bytes());
    }
  });
  return bytes;
}

bool fits(Encoding encoding, std::span<const float> values) {
  const float largest = largest_in(encoding);
  uint32_t outside = 0;  // with no early exit, the loop is vectorised
  for (const float value : values) outside |= std::abs(value) <= largest ? 0U : 1U;
  return outside == 0;
}

void transpose(std::span<const float> matrix, int64_t cols, float* out, int64_t out_stride) {
  constexpr int64_t kBand = 16;  // a cache line of the output
  const int64_t rows = std::ssize(matrix) / cols;
  for (int64_t first = 0; first < rows; first += kBand) {
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = first; row < std::min(rows, first + kBand); ++row) {
        out[col * out_stride + row] = matrix[row * cols + col];
      }
    }
  }
}

}  // namespace dew
