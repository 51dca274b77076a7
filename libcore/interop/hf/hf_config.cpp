#include "interop/hf/hf_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/foreign_settings.h"
#include "interop/hf/hf_mapper.h"

namespace dew {
namespace {

const Architecture& read_model_type(Settings& settings) {
  if (!settings.has("model_type"))
    settings.refuse("model_type", "is missing, so this is no Hugging Face folder or PyTensorForge export");
  std::vector<std::string> names;
  for (const Architecture& known : architectures()) {
    names.emplace_back(known.name);
    if (!known.multimodal_name.empty()) names.emplace_back(known.multimodal_name);
  }
  for (const Architecture& known : encoder_architectures()) names.emplace_back(known.name);
  std::ranges::sort(names);
  const std::string name = settings.word("model_type", "", names);
  if (const Architecture* encoder = find_encoder_architecture(name)) return *encoder;
  return *std::ranges::find_if(architectures(), [&](const Architecture& known) {
    return known.name == name || known.multimodal_name == name;
  });
}

void refuse_own_code(Settings& settings, const Architecture& architecture) {
  const Json* classes = settings.raw("auto_map");
  const Json named =
      classes != nullptr && classes->is_object() ? classes->value("AutoModelForCausalLM", Json()) : Json();
  if (architecture.ships_class && named.is_string() &&
      named.get<std::string>().ends_with(fmt::format(".{}", architecture.hf_class)))
    return;
  require_usual(settings, "auto_map", Json::object(), "models that bring their own code");
}

ModelConfig read_hf_model(Settings& settings, const Json& object, const Architecture& architecture) {
  require_usual(settings, "pruned_heads", Json::object(), "pruned heads");
  require_usual(settings, "add_cross_attention", false, "cross-attention");
  if (find_encoder_architecture(architecture.name) == nullptr)
    require_usual(settings, "is_causal", true, "attention in both directions");
  ModelConfig model = architecture.with_block({});
  HfMapper keys(settings, object);
  architecture.hf_keys(keys, model);
  return model;
}

}  // namespace

DescribedModel read_hf_config(const Json& config, const std::string& source) {
  DescribedModel model;
  read_foreign_settings(config, source, [&](Settings& settings) {
    const Architecture& architecture = read_model_type(settings);
    model.architecture = &architecture;
    for (const char* key : {"quantization_config", "quantization"}) {
      require_usual(settings, key, {},
                    "quantised weights; use the model in f32, f16 or bf16, or a GGUF file");
    }
    refuse_own_code(settings, architecture);
    if (config["model_type"] == architecture.name) {
      model.config = read_hf_model(settings, config, architecture);
      return;
    }
    if (!settings.has("text_config")) settings.refuse("text_config", "is missing");
    settings.section("text_config", [&](Settings& text) {
      require_usual(text, "final_logit_softcapping", {},
                    "a cap that only the text model's own class applies");
      model.config = read_hf_model(text, config["text_config"], architecture);
    });
    model.config.tie_embeddings = settings.boolean("tie_word_embeddings", model.config.tie_embeddings);
  });
  return model;
}

const EncoderArchitecture* encoder_of_hf_config(const Json& config) {
  const Json& name = member_of(config, "model_type");
  return name.is_string() ? find_encoder_architecture(name.get<std::string>()) : nullptr;
}

std::vector<std::string> write_hf_config(const DescribedModel& model, Json& config) {
  const Architecture& architecture = *model.architecture;
  config = {{"architectures", Json::array({architecture.hf_class})}, {"model_type", architecture.name}};
  ModelConfig values = architecture.with_block(model.config);
  HfMapper keys(config);
  architecture.hf_keys(keys, values);
  return keys.faults();
}

}  // namespace dew
