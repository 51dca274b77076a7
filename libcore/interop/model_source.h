#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "checkpoint/checkpoint.h"
#include "interop/hf/generation_defaults.h"
#include "model/model_config.h"

namespace dew {

/// Stretches a RoPE model's context by `factor`, with no training.
struct ContextExtension {
  RopeScaling::Kind kind = RopeScaling::Kind::none;  // none, linear, ntk or yarn
  double factor = 1;
};

/// The settings of a model of text or of items. One of items has no language model's head.
ModelConfig stored_trunk_config(std::string_view config, const Codec& codec, const std::string& name);

/// ModelSource::is_causal(), from a checkpoint's config and codec.
bool is_causal_model(const Json& config, const Codec& codec);

/// The language model that a MODEL argument means, in dew's names and settings whatever its format. Opening
/// it reads no tensor, unless it is a LoRA adapter, which is merged into its base.
class ModelSource {
 public:
  /// A non-empty `base` overrides the path of an adapter's base.
  explicit ModelSource(const std::string& model, const ContextExtension& extension = {},
                       const std::string& base = "");
  explicit ModelSource(Checkpoint whole, const ContextExtension& extension = {});

  /// Also takes a model of images or of whole texts, as its trunk alone: see trunk_parameters().
  static ModelSource trunk_of(Checkpoint whole, const ContextExtension& extension = {});

  /// For errors.
  const std::string& name() const { return name_; }
  /// dew's JSON. Its "model" section builds the model, and "generation" holds generation().
  const std::string& config() const { return config_; }
  /// Its vocab_size may exceed the tokenizer's, where the embedding was padded.
  const ModelConfig& model_config() const { return model_config_; }
  const Tokenizer& tokenizer() const { return checkpoint_.info().codec.tokenizer(); }
  const GenerationDefaults& generation() const { return generation_; }
  /// False for an encoder or a masked language model, whose attention is bidirectional.
  bool is_causal() const;
  /// Throws unless the model can generate text.
  void require_causal() const;
  const Checkpoint& checkpoint() const { return checkpoint_; }

  std::optional<ChatTemplate> chat_template() const { return stored_chat_template(config_, name_); }
  /// Stores it in config(). Throws if the tokenizer lacks its tokens.
  void set_chat_template(const ChatTemplate& chat);
  /// The ids that end a reply or a document, each once: EOS, the chat template's, then generation()'s.
  std::vector<TokenId> end_ids() const;

  /// The model's parameters, each checked for presence and shape.
  const std::vector<TensorEntry>& weights() const { return weights_; }
  /// Fills the values of any of them, in parallel and in place.
  void read(std::span<const StoredTensor> wanted) const { checkpoint_.read(wanted); }

  /// SHA-256, in hex, over the weights' names, shapes and f32 values: a folder and its import have the same.
  std::string weights_hash() const;

 private:
  struct AnyKind {};
  ModelSource(AnyKind, Checkpoint whole, const ContextExtension& extension);

  Checkpoint checkpoint_;
  std::string name_;
  std::string config_;
  ModelConfig model_config_;
  GenerationDefaults generation_;
  std::vector<TensorEntry> weights_;
};

}  // namespace dew
