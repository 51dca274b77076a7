#include "interop/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype.h"
#include "base/half.h"
#include "base/parallel.h"

namespace dew {
namespace {

constexpr int64_t kEncodeBlock = 1 << 16;
constexpr float kLargestHalf = 65504;
constexpr float kLargestLevel = 127;

template <float (*kWiden)(uint16_t)>
void widen(std::string_view bytes, std::span<float> values) {
  for (size_t index = 0; index < values.size(); ++index) {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes.data() + 2 * index, 2);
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

}  // namespace

std::string_view name_of(Encoding encoding) {
  switch (encoding) {
    case Encoding::f16: return "f16";
    case Encoding::bf16: return "bf16";
    case Encoding::q8_0: return "q8_0";
    default: return "f32";
  }
}

int64_t encoded_bytes(Encoding encoding, int64_t values) {
  if (encoding == Encoding::q8_0) return values / kQ8Group * (2 + kQ8Group);
  return values * (encoding == Encoding::f32 ? 4 : 2);
}

void decode_values(Encoding encoding, std::string_view bytes, std::span<float> values) {
  switch (encoding) {
    case Encoding::f16: widen<half_to_float>(bytes, values); break;
    case Encoding::bf16: widen<from_bf16>(bytes, values); break;
    default: std::memcpy(values.data(), bytes.data(), values.size_bytes());
  }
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
