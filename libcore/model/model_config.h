#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/layers.h"
#include "model/patch_grid.h"

namespace dew {

class Settings;

constexpr int64_t kMaxModelContext = 1 << 24;
constexpr float kGpt2Deviation = 0.02F;

enum class Position : uint8_t { rope, learned, none };

/// The initialisation scheme; docs/configuration.md has the values.
enum class Init : uint8_t { modern, gpt2 };

struct RopeScaling {
  enum class Kind : uint8_t { none, linear, ntk, llama3, yarn, longrope };
  Kind kind = Kind::none;
  double factor = 1;
  int64_t original_context = 8192;  // for the last three kinds
  double attention_factor = 1;      // multiplies the cosines and sines, for the last two
  // Llama 3.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  // YaRN.
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;
  // LongRoPE: a divisor for each pair's frequency, in sequences up to original_context and in longer ones.
  std::vector<double> short_factor, long_factor;

  bool operator==(const RopeScaling&) const = default;
};

/// A config's train.lora. See model/lora/lora.h.
struct LoraConfig {
  int64_t rank = 0;
  double alpha = 0;
  std::vector<std::string> targets;
  /// The ids whose embedding and head rows are trained in full, ascending.
  std::vector<int64_t> tokens;

  float scale() const { return static_cast<float>(alpha / static_cast<double>(rank)); }
};

/// Where the norms stand around each branch f.
enum class NormPlacement : uint8_t {
  pre,       // x + f(norm(x)), as in GPT-2 and Llama
  branch,    // x + norm(f(x)), as in OLMo 2
  sandwich,  // x + norm(f(norm(x))), as in Gemma 2
  post,      // norm(x + f(x)), as in BERT; the embeddings then have a norm, and the last block none after it
};

enum class QkNormOver : uint8_t { head, projection };
enum class LayerType : uint8_t { sliding, full };

/// What may differ from one block of a model to the next.
struct LayerConfig {
  int64_t window = 0;                // of sliding attention; 0 for none
  bool has_rope = true;              // in a model with rotary positions
  std::optional<double> rope_theta;  // in place of the model's theta and scaling

  bool operator==(const LayerConfig&) const = default;
};

/// docs/configuration.md describes the fields, under the `model` section's keys.
struct ModelConfig {
  struct Biases {
    bool qkv = false;
    bool attention_out = false;
    bool mlp = false;
    bool head = false;
  };

  int64_t vocab_size = 0;
  int64_t layers = 0;
  int64_t width = 0;
  op::Heads heads;
  int64_t ffn_width = 0;
  int64_t context = 0;
  op::Activation activation = op::Activation::silu;
  bool gated = true;
  layers::NormSettings norm;
  NormPlacement norm_placement = NormPlacement::pre;
  bool parallel_residual = false;
  bool layer_scale = false;  // a gain for each channel of each branch's output
  int64_t token_types = 0;   // rows of BERT's table of segments, of which every token takes the first
  Position position = Position::rope;
  double rope_theta = 10000;
  RopeScaling rope_scaling;
  std::optional<int64_t> rope_dim;
  std::vector<bool> rope_layers = {true};  // repeated over the blocks, as layer_types is
  int64_t window = 0;
  std::vector<LayerType> layer_types = {LayerType::sliding};
  std::optional<double> window_rope_theta;
  bool qk_norm = false;
  QkNormOver qk_norm_over = QkNormOver::head;
  float embedding_scale = 1;
  float residual_scale = 1;
  float logit_scale = 1;
  float attention_scale = 0;  // 0 for 1 / sqrt(heads.dim)
  float attention_cap = 0;
  float logit_cap = 0;
  Biases bias;
  bool tie_embeddings = false;
  float dropout = 0;
  Init init = Init::modern;
  /// In a model of images, whose context is then the number of patches and any class token.
  std::optional<PatchGrid> grid;
  bool class_token = false;
  /// If not 0, the learned positions are for a square of this many patches a side, and are resized to the
  /// grid.
  int64_t position_grid = 0;
  /// Whether its norms and branches are modulated by a vector for each example (adaLN).
  bool is_conditioned = false;
  /// If set, the model's own weights are frozen, and only an adapter is trained.
  std::optional<LoraConfig> lora;

  LayerConfig layer(int64_t index) const;
  int64_t rotated_dim() const { return rope_dim.value_or(heads.dim); }
  /// Whether a sequence of this length takes LongRoPE's long factors.
  bool is_long(int64_t length) const {
    return rope_scaling.kind == RopeScaling::Kind::longrope && length > rope_scaling.original_context;
  }
  /// RoPE is only relative, so patches also get learned positions.
  bool has_position_table() const {
    return position == Position::learned || (grid && position == Position::rope);
  }
  int64_t position_rows() const {
    return position_grid > 0 ? position_grid * position_grid + (class_token ? 1 : 0) : context;
  }
  /// Whether embeddings start at unit variance, and so need a larger learning rate than the rest.
  bool has_unit_embeddings() const { return init == Init::modern && !tie_embeddings; }
  /// The standard deviations of the initial weights.
  float embedding_deviation() const { return has_unit_embeddings() ? 1 : kGpt2Deviation; }
  float head_deviation() const { return init == Init::modern ? 0 : kGpt2Deviation; }
  /// A component that all tokens share acts as a bias for every projection. Without it a model spends its
  /// first steps making one, since attention by position alone and the tokens' frequencies both need it.
  float token_embedding_mean() const { return has_unit_embeddings() ? 1 : 0; }
};

/// What a dataset or a tokenizer decides about a model.
struct DataShape {
  int64_t vocab_size = 0;  // 0 for images, and for a table, whose columns have embeddings of their own
  int64_t context = 0;     // the default
  std::optional<ImageShape> image;
};

/// Reads a config's `model` section.
ModelConfig read_model_config(Settings& settings, DataShape data);

/// From the JSON text of a whole config that dew stored. A fault is a DataError that names `source`.
/// An imported model whose embedding has more rows than its tokenizer has ids says so in model.vocab_size.
ModelConfig stored_model_config(std::string_view config, const std::string& source, DataShape data);

}  // namespace dew
