// tests/interop/gguf_check.py compares the block formats with llama.cpp's.
#include "interop/encoding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/catch.h"
#include "support/checkpoints.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

constexpr std::array kBlockEncodings = {Encoding::q8_0, Encoding::q4_0, Encoding::q4_1, Encoding::q5_0,
                                        Encoding::q5_1, Encoding::q4_k, Encoding::q5_k, Encoding::q6_k};

std::vector<float> round_trip(Encoding encoding, const std::vector<float>& values) {
  std::vector<float> decoded(values.size());
  decode_values(encoding, encode_values(encoding, values), decoded);
  return decoded;
}

/// The error's norm over that of the values.
double relative_error(Encoding encoding, const std::vector<float>& values) {
  const std::vector<float> decoded = round_trip(encoding, values);
  double error = 0;
  double size = 0;
  for (size_t index = 0; index < values.size(); ++index) {
    error += std::pow(double{decoded[index]} - values[index], 2);
    size += std::pow(double{values[index]}, 2);
  }
  return std::sqrt(error / size);
}

std::vector<float> scaled_normals(int64_t count, float scale, float mean = 0) {
  std::vector<float> values = normal_values(count, 7);
  for (float& value : values) value = (value + mean) * scale;
  return values;
}

TEST_CASE("each bit of a block format halves its error, at any scale that weights have", "[interop]") {
  for (const Encoding encoding : kBlockEncodings) {
    for (const float scale : {1e-3F, 0.02F, 1.F, 1e4F}) {
      INFO(name_of(encoding) << " at " << scale);
      // Plain rounding of 32 normal values to Q4_0 gives 1.38, and to Q8_0 1.37.
      const double error = relative_error(encoding, scaled_normals(4096, scale)) * (1 << bits_of(encoding));
      CHECK(error < (encoding == Encoding::q8_0 ? 1.45 : 1.36));
      CHECK(error > 0.9);
    }
  }
}

TEST_CASE("formats with an offset spend their levels on the values' range", "[interop]") {
  for (const Encoding encoding : {Encoding::q4_1, Encoding::q5_1, Encoding::q4_k, Encoding::q5_k}) {
    INFO(name_of(encoding));
    CHECK(relative_error(encoding, scaled_normals(1024, 1, -10)) * (1 << bits_of(encoding)) < 0.15);
    // The offset of a K format is never positive.
    const double above = relative_error(encoding, scaled_normals(1024, 1, 10)) * (1 << bits_of(encoding));
    CHECK(above < (block_size(encoding) == 32 ? 0.15 : 0.4));
  }
}

TEST_CASE("zeros, constants, outliers and extremes survive each block format", "[interop]") {
  for (const Encoding encoding : kBlockEncodings) {
    INFO(name_of(encoding));
    for (const float constant : {0.F, 1e-42F, -1e-20F, 0.37F, -5.F, 65504.F, -65504.F}) {
      INFO(constant);
      const std::vector<float> values(256, constant);
      REQUIRE(fits(encoding, values));
      const std::vector<float> decoded = round_trip(encoding, values);
      CHECK(std::ranges::all_of(decoded, [&](float value) {
        return std::abs(value - constant) <=
               0.01 * std::abs(constant) + (std::abs(constant) < 1e-10 ? std::abs(constant) : 0);
      }));
    }
    for (const float outlier : {60.F, -60.F, 65504.F, -65504.F}) {
      INFO(outlier);
      std::vector<float> values = scaled_normals(256, 1);
      values[77] = outlier;
      values[200] = -outlier;
      values[201] = outlier;
      const std::vector<float> decoded = round_trip(encoding, values);
      CHECK(fits(Encoding::f32, decoded));
      CHECK(decoded[77] == Approx(outlier).epsilon(0.02));
    }
    CHECK(!fits(encoding, std::vector{1e7F}));
    CHECK(!fits(encoding, std::vector{NAN}));
  }
}

TEST_CASE("q6_k spends its precision on the columns that matter", "[interop]") {
  constexpr size_t kCols = 512;
  constexpr size_t kColumn = 300;
  const std::vector<float> values = scaled_normals(64 * kCols, 0.1F);
  const auto column_error = [&](const std::vector<float>& importance) {
    std::vector<float> decoded(values.size());
    decode_values(Encoding::q6_k, encode_matrix(Encoding::q6_k, values, importance), decoded);
    double error = 0;
    for (size_t index = kColumn; index < values.size(); index += kCols)
      error += std::pow(decoded[index] - values[index], 2);
    return error;
  };
  std::vector<float> importance(kCols, 1);
  CHECK(column_error(importance) == column_error({}));
  importance[kColumn] = 100;
  CHECK(column_error(importance) < column_error({}) / 4);
}

TEST_CASE("a block's bytes depend on neither its neighbours nor the threads", "[interop]") {
  for (const Encoding encoding : kBlockEncodings) {
    INFO(name_of(encoding));
    const int64_t block = block_size(encoding);
    const std::vector<float> values = scaled_normals(140'032 + 3 * block, 0.02F);
    std::string singly;
    for (int64_t first = 0; first < std::ssize(values); first += block) {
      singly += encode_values(encoding, std::span(values).subspan(first, block));
    }
    const ThreadScope threads(3);
    CHECK((encode_values(encoding, values) == singly));
  }
}

}  // namespace
}  // namespace dew::test
