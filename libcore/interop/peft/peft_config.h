#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/json/json.h"

namespace dew {

constexpr const char* kPeftConfigFile = "adapter_config.json";
constexpr const char* kPeftWeightsFile = "adapter_model.safetensors";

/// The settings of a PEFT LoRA that its tensors do not show. Which modules it adapts follows from those.
/// A `module` is named as in transformers, such as "model.layers.0.self_attn.q_proj".
class PeftConfig {
 public:
  /// Refuses, by name, the kinds and variants that dew cannot reproduce.
  explicit PeftConfig(const Path& file);

  /// base_model_name_or_path, or empty.
  const std::string& base_name() const { return base_name_; }
  /// Where no pattern gives another.
  int64_t rank() const { return rank_; }
  double alpha() const { return alpha_; }

  int64_t rank_of(const std::string& module) const;
  /// The factor of B A.
  float scale_of(const std::string& module) const;
  /// Whether modules_to_save gives it a copy of its own, to which nothing is tied.
  bool saves_copy_of(const std::string& module) const;
  /// The ids whose rows trainable_token_indices replaces.
  std::vector<int64_t> tokens_of(const std::string& module) const;

 private:
  class Pattern;
  struct Override {
    std::shared_ptr<const Pattern> modules;
    double value = 0;
  };
  struct Tokens {
    std::string module;  // the end of its name; empty for the embedding
    std::vector<int64_t> ids;
  };

  static double overridden(const std::vector<Override>& overrides, const std::string& module, double usual);

  std::string base_name_;
  int64_t rank_ = 0;
  double alpha_ = 0;
  bool is_rank_stabilized_ = false;
  std::vector<Override> ranks_;
  std::vector<Override> alphas_;
  std::vector<std::string> saved_modules_;
  std::vector<Tokens> tokens_;
};

}  // namespace dew
