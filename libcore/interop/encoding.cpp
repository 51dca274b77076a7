#include "interop/encoding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype.h"
#include "base/half.h"
#include "base/parallel.h"
#include "interop/blocks/block_formats.h"
#include "interop/blocks/dequantize.h"
#include "interop/blocks/quantize.h"

namespace dew {
namespace {

constexpr int64_t kEncodeBlock = 1 << 16;

template <float (*kWiden)(uint16_t)>
void widen(const char* bytes, std::span<float> values) {
  for (size_t index = 0; index < values.size(); ++index) {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes + 2 * index, 2);
    values[index] = kWiden(bits);
  }
}

template <uint16_t (*kNarrow)(float)>
void narrow(std::span<const float> values, char* out, Rounding /*rounding*/) {
  for (size_t index = 0; index < values.size(); ++index) {
    const uint16_t bits = kNarrow(values[index]);
    std::memcpy(out + 2 * index, &bits, 2);
  }
}

void read_floats(const char* bytes, std::span<float> values) {
  std::memcpy(values.data(), bytes, values.size_bytes());
}

void write_floats(std::span<const float> values, char* out, Rounding /*rounding*/) {
  std::memcpy(out, values.data(), values.size_bytes());
}

struct NumberFormat {
  std::string_view name;
  int bits;
  int64_t block_values;
  int64_t block_bytes;
  float largest;
  void (*decode)(const char*, std::span<float>);
  void (*encode)(std::span<const float>, char*, Rounding);
};

template <class Block>
constexpr NumberFormat block_format(std::string_view name, int bits, float largest = kLargestHalf) {
  return {
      name, bits, Block::kValues, sizeof(Block), largest, blocks::dequantize<Block>, blocks::quantize<Block>};
}

/// In the order of Encoding.
constexpr auto kNumberFormats = std::to_array<NumberFormat>({
    {"f32", 32, 1, 4, std::numeric_limits<float>::max(), read_floats, write_floats},
    {"f16", 16, 1, 2, kLargestHalf, widen<half_to_float>, narrow<float_to_half>},
    {"bf16", 16, 1, 2, from_bf16(0x7f7fU), widen<from_bf16>, narrow<to_bf16>},
    block_format<blocks::Q8Block>("q8_0", 8, 127 * kLargestHalf),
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

std::string encode_values(Encoding encoding, std::span<const float> values, Rounding rounding) {
  std::string bytes(encoded_bytes(encoding, std::ssize(values)), 0);
  parallel_blocks(std::ssize(values), kEncodeBlock, [&](int64_t begin, int64_t end) {
    format_of(encoding).encode(values.subspan(begin, end - begin),
                               bytes.data() + encoded_bytes(encoding, begin), rounding);
  });
  return bytes;
}

std::string encode_matrix(Encoding encoding, std::span<const float> values, std::span<const float> importance,
                          Rounding rounding) {
  if (encoding != Encoding::q6_k || importance.empty()) return encode_values(encoding, values, rounding);
  const int64_t cols = std::ssize(importance);
  std::string bytes(encoded_bytes(encoding, std::ssize(values)), 0);
  parallel_for(std::ssize(values) / cols, [&](int64_t row) {
    blocks::quantize_q6_k(values.subspan(row * cols, cols), importance,
                          &bytes[encoded_bytes(encoding, row * cols)], rounding);
  });
  return bytes;
}

bool fits(Encoding encoding, std::span<const float> values) {
  const float largest = format_of(encoding).largest;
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
