#pragma once

#include "base/function_ref.h"
#include "interop/key_mapper.h"

namespace dew {

/// The defaults of a class in transformers, for the keys that config.json leaves out. Where a class's default
/// size is only that of some model, the key is required.
struct HfSizes {
  int64_t vocab_size = KeyMapper::kRequired;
  int64_t layers = KeyMapper::kRequired;
  int64_t width = KeyMapper::kRequired;
  int64_t heads = KeyMapper::kRequired;
  int64_t kv_heads = 0;  // 0 for as many as `heads`
  int64_t head_dim = 0;  // 0 for width / heads
  int64_t ffn_width = KeyMapper::kRequired;
  int64_t context = 2048;
  bool is_tied = false;
  /// Whether it has num_key_value_heads and head_dim at all.
  bool has_head_keys = true;
};

struct HfRope {
  const char* theta_key = "rope_theta";
  double theta = 10000;
  const char* fraction_key = nullptr;  // set where part of a head may rotate
  double fraction = 1;
  /// If set, the class has LongRoPE alone, and this is its default original context.
  int64_t longrope_context = 0;
  /// If set, the sliding layers have their own theta, and this is its default.
  double window_theta = 0;
};

struct HfWindow {
  int64_t size = 0;  // the default
  bool is_on = true;
  bool has_layer_types = false;  // whether the class follows that list
  bool needs_size = false;       // even if no layer slides
};

/// Maps a config.json, of transformers 4 or 5. It writes 4's form, which 5 also reads.
class HfMapper : public KeyMapper {
 public:
  using KeyMapper::KeyMapper;

  /// The sizes, under the keys that all but GPT-2 share.
  void sizes(ModelConfig& model, const HfSizes& usual);
  void activation(const std::string& key, ModelConfig& model, std::string_view usual);
  void rope(ModelConfig& model, const HfRope& usual = {});
  /// All of these and the norms' epsilon, under Llama's keys.
  void llama_keys(ModelConfig& model, const HfSizes& usual_sizes, const HfRope& usual_rope = {},
                  double epsilon = 1e-6);
  /// One switch for the biases of all four projections.
  void attention_bias(ModelConfig& model, bool usual = false);
  /// `slides` marks the layers that have the window unless layer_types says otherwise.
  void window(ModelConfig& model, const HfWindow& usual, FunctionRef<bool(int64_t layer)> slides);
  /// For a class without one. transformers' cache would still obey the keys, so they are refused.
  void no_window(const ModelConfig& model);
};

}  // namespace dew
