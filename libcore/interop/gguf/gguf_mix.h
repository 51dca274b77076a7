#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "interop/encoding.h"
#include "model/model_config.h"

namespace dew {

/// Chooses the type of each tensor in a GGUF file, as llama-quantize does without an importance matrix.
class GgufMix {
 public:
  /// `main` is the type of most matrices: f32, f16, bf16, q8_0, q4_0, q6_k, or q4_k for the mix Q4_K_M.
  GgufMix(Encoding main, const ModelConfig& config) : main_(main), config_(config) {}

  /// llama.cpp's general.file_type.
  int64_t file_type() const;

  /// For the tensor of this name in GGUF, whose `shape` has the slowest dimension first.
  Encoding choose(std::string_view name, const std::vector<int64_t>& shape);

  /// Tells of the matrices so far whose rows were no whole number of blocks, and took more bits.
  void warn_of_fallbacks() const;

 private:
  Encoding preferred(std::string_view name) const;

  Encoding main_;
  const ModelConfig& config_;
  std::map<std::pair<Encoding, Encoding>, int64_t> fallbacks_;  // matrices, by the preferred and the chosen
};

}  // namespace dew
