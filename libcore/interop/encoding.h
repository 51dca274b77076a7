#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/rounding.h"

namespace dew {

/// How other formats store numbers. Those from q8_0 on are GGUF's (blocks/block_formats.h).
enum class Encoding : uint8_t { f32, f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1, q4_k, q5_k, q6_k };

std::string_view name_of(Encoding encoding);

/// The bits of one value, without its share of the block's scales: 32, 16, 8, 6, 5 or 4.
int bits_of(Encoding encoding);

/// The values in a block: 1, 32 or 256. The functions below take whole blocks.
int64_t block_size(Encoding encoding);

int64_t encoded_bytes(Encoding encoding, int64_t values);

void decode_values(Encoding encoding, std::string_view bytes, std::span<float> values);

/// In parallel, with the same bytes on any number of threads. The values must fit. Only the block formats
/// heed `rounding`.
std::string encode_values(Encoding encoding, std::span<const float> values,
                          Rounding rounding = Rounding::nearest);

/// The same for a matrix whose columns differ in `importance`, which is about 1 on average. Only q6_k heeds
/// it.
std::string encode_matrix(Encoding encoding, std::span<const float> values, std::span<const float> importance,
                          Rounding rounding = Rounding::nearest);

/// Whether every value is finite, and stays so in the encoding.
bool fits(Encoding encoding, std::span<const float> values);

/// For a matrix [rows, cols]: writes its transpose to `out`, whose rows are `out_stride` apart.
void transpose(std::span<const float> matrix, int64_t cols, float* out, int64_t out_stride);

}  // namespace dew
