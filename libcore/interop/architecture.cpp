#include "interop/architecture.h"

#include "base/error.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"

namespace dew {
namespace {

class ArchitectureChooser {
 public:
  ArchitectureChooser(const ModelSource& source, ExportFormat format)
      : source_(source), config_(source.model_config()), gguf_(format == ExportFormat::gguf) {}

  ExportedModel choose() {
    require(!config_.bias.head, "model.bias has head, and no architecture that dew writes has one there");
    if (config_.norm.kind == op::NormKind::layer) return with_layer_norm();
    require(config_.position == Position::rope, "with model.norm rms, model.position must be rope");
    require(config_.gated, "with model.norm rms, model.activation must be gated");
    require(!gguf_ || config_.activation == op::Activation::silu,
            "with model.norm rms, llama.cpp needs model.activation to be swiglu", true);
    return config_.qk_norm ? as_qwen3() : as_llama();
  }

 private:
  void require(bool holds, std::string_view reason, bool hf_may = false) const {
    if (holds) return;
    throw DataError("{}: cannot be exported {}: {}{}", source_.name(), gguf_ ? "as GGUF" : "for transformers",
                    reason, hf_may ? "; try --format hf" : "");
  }

  bool heads_fill_width() const { return config_.heads.query_width() == config_.width; }
  bool has_llama3_scaling() const { return config_.rope_scaling.kind == RopeScaling::Kind::llama3; }

  /// transformers has one switch for both.
  void join_attention_biases() {
    config_.bias.qkv = config_.bias.attention_out = config_.bias.qkv || config_.bias.attention_out;
  }

  ExportedModel with_layer_norm() {
    require(!config_.gated, "with model.norm layer, model.activation must not be gated");
    require(!config_.qk_norm, "with model.norm layer, model.qk_norm must be false");
    require(heads_fill_width(),
            "with model.norm layer, model.heads times model.head_dim must be model.width");
    require(!gguf_ || config_.activation == op::Activation::gelu,
            "with model.norm layer, llama.cpp needs model.activation to be gelu", true);
    require(!gguf_ || !has_llama3_scaling(),
            "with model.norm layer, llama.cpp has no llama3 model.rope_scaling", true);
    config_.bias = {.qkv = true, .attention_out = true, .mlp = true};
    if (config_.position == Position::rope) return {Architecture::starcoder2, config_};
    config_.position = Position::learned;
    config_.heads.kv = config_.heads.query;
    return {Architecture::gpt2, config_};
  }

  ExportedModel as_qwen3() {
    require(!config_.bias.mlp, "with model.qk_norm it must be Qwen3, whose model.bias has no mlp");
    join_attention_biases();
    require(!gguf_ || !config_.bias.qkv,
            "with model.qk_norm it must be Qwen3, which has no model.bias in llama.cpp", true);
    require(!gguf_ || !has_llama3_scaling(),
            "with model.qk_norm it must be Qwen3, which has no llama3 model.rope_scaling in llama.cpp", true);
    return {Architecture::qwen3, config_};
  }

  ExportedModel as_llama() {
    // AutoTokenizer gives every Qwen2 model Qwen2's pre-tokenizer, whatever its tokenizer files say.
    const Vocabulary& vocabulary = source_.tokenizer().vocabulary();
    const bool has_qwen_tokenizer =
        vocabulary.normalizer.is_nfc() && pattern_between_names(vocabulary) == Pattern::qwen2;
    const ModelConfig::Biases& bias = config_.bias;
    if (has_qwen_tokenizer && bias.qkv && !bias.attention_out && !bias.mlp && heads_fill_width() &&
        !has_llama3_scaling()) {
      return {Architecture::qwen2, config_};
    }
    require(gguf_ || config_.width % config_.heads.query == 0,
            "Llama needs model.heads to divide model.width");
    join_attention_biases();
    require(
        !gguf_ || !config_.bias.qkv || heads_fill_width(),
        "with an attention model.bias, llama.cpp needs model.heads times model.head_dim to be model.width",
        true);
    return {Architecture::llama, config_};
  }

  const ModelSource& source_;
  ModelConfig config_;
  bool gguf_;
};

}  // namespace

std::string_view name_of(Architecture architecture) {
  switch (architecture) {
    case Architecture::gpt2: return "gpt2";
    case Architecture::qwen2: return "qwen2";
    case Architecture::qwen3: return "qwen3";
    case Architecture::starcoder2: return "starcoder2";
    default: return "llama";
  }
}

ExportedModel choose_architecture(const ModelSource& source, ExportFormat format) {
  return ArchitectureChooser(source, format).choose();
}

}  // namespace dew
