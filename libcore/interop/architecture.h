#pragma once

#include <span>
#include <string_view>

#include "interop/tensor_names.h"

namespace dew {

class GgufMapper;
class HfMapper;
class Tokenizer;

/// A published architecture. Each has a file in architectures/.
struct Architecture {
  std::string_view name;   // model_type in config.json
  std::string_view title;  // for messages
  std::string_view hf_class;
  /// The model_type of a multimodal model that has this one as its text_config.
  std::string_view multimodal_name;
  /// Whether published folders come with a copy of transformers' own class, which their auto_map names.
  bool ships_class = false;
  /// general.architecture. Empty where llama.cpp has none of its own for it.
  std::string_view gguf_name;

  /// Sets what all its models share, where that is not as in Llama.
  void (*block)(ModelConfig& model) = nullptr;
  /// Each of these both reads and writes: see KeyMapper. What they leave out, the format cannot express.
  void (*hf_keys)(HfMapper& keys, ModelConfig& model) = nullptr;
  void (*gguf_keys)(GgufMapper& keys, ModelConfig& model) = nullptr;
  /// If set, only the models that pass are exported as it, although it could express others.
  bool (*suits)(const ModelConfig& model, const Tokenizer& tokenizer) = nullptr;

  Naming hf_names = hf_llama_names();
  Naming gguf_names = gguf_llama_names();

  /// `model` with this architecture's kind of block, which decides the keys that it has.
  ModelConfig with_block(ModelConfig model) const;
};

/// In the order in which an export tries them.
std::span<const Architecture> architectures();

}  // namespace dew
