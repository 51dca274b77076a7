#include "task/items/encoder_defaults.h"

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "interop/encoder_architecture.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/sentence_settings.h"
#include "interop/model_source.h"
#include "io/json/json.h"
#include "objective/items/item_kinds.h"

namespace dew {
namespace {

const EncoderArchitecture* published_encoder(const Json& config) {
  const Json name = object_at(config, kHfSection).value("model_type", Json());
  return name.is_string() ? find_encoder_architecture(name.get<std::string>()) : nullptr;
}

/// A published encoder gets the head that transformers has for it, so that it exports.
Json inherited_head(const Json& stored) {
  const EncoderArchitecture* encoder = published_encoder(stored);
  if (encoder == nullptr) return Json::object();
  Json keys = {{"pooling", encoder->pooling}};
  if (encoder->pooler != "none") keys["pooler"] = encoder->pooler;
  return keys;
}

/// An embedder pools as its base does.
Json inherited_pooling(const Json& stored, const std::string& name, bool is_causal) {
  const std::optional<SentenceSettings> sentence = sentence_settings_of(stored, name);
  if (!sentence) return {{"pooling", is_causal ? "last" : "mean"}};
  const Pooling pooling = sentence->poolings.front();
  Json keys = {{"pooling", pooling == Pooling::first ? "first" : pooling == Pooling::last ? "last" : "mean"}};
  // The length of a vector does not change its cosines.
  const bool is_kept =
      sentence->poolings.size() == 1 && pooling != Pooling::max && pooling != Pooling::weighted_mean;
  if (!is_kept || !sentence->unsupported.empty())
    console::warn("{}: training cannot apply {}, so the embedder starts from other vectors than the base's",
                  name, is_kept ? sentence->unsupported : "its pooling");
  if (!sentence->prompt.empty())
    keys.update({{"prompt", sentence->prompt}, {"pools_prompt", sentence->pools_prompt}});
  return keys;
}

/// A base that was tuned for the same job goes on as it was trained.
Json inherited_tuning(const Json& objective) {
  Json keys = Json::object();
  for (const char* key : {"pooling", "pooler", "similarity", "scale"}) {
    if (objective.contains(key)) keys[key] = objective[key];
  }
  return keys;
}

}  // namespace

Json inherited_objective(const Json& given_kind, const Checkpoint& base, const ItemSchema& data) {
  const std::string name = base.path();
  const Json stored = parse_json(base.info().config, name);
  const Json kind = given_kind.is_null() ? Json(usual_objective(data)) : given_kind;
  Json keys = value_at(stored, "/objective/kind") == kind ? inherited_tuning(stored["objective"])
              : kind == "supervised"                      ? inherited_head(stored)
                                                          : Json::object();
  if (data.image) return keys;
  const bool is_causal = is_causal_model(stored, base.info().codec);
  keys["causal"] = is_causal;
  if (kind == "contrastive") keys.update(inherited_pooling(stored, name, is_causal));
  return keys;
}

std::optional<Recipe> encoder_recipe(const Json& given, const ItemSchema& data) {
  const Json given_kind = value_at(given, "/objective/kind");
  const Json kind = given_kind.is_null() ? Json(usual_objective(data)) : given_kind;
  // Classes give each text a new positive in every epoch, so they take more training than fixed pairs do.
  if (kind == "contrastive" && data.texts == TextKind::single)
    return Recipe{.full_lr = 8e-5, .lora_lr = 6e-4, .epochs = 6, .batch_factor = 0.7, .min_batch = 16};
  if (kind == "contrastive")
    return Recipe{.full_lr = 3e-5,
                  .lora_lr = 3e-4,
                  .epochs = 2,
                  .batch_factor = 0.7,
                  .min_steps = 100,
                  .max_epochs = 10,
                  .min_batch = 16};
  if (kind == "decision") {
    return Recipe{.full_lr = 3e-5,
                  .lora_lr = 3e-4,
                  .head_lr = 1e-3,
                  .epochs = 1,
                  .batch_factor = 0.25,
                  .vectors_use_base_lr = true,
                  .min_steps = 300,
                  .max_epochs = 10};
  }
  if (published_encoder(given) == nullptr) return std::nullopt;
  if (data.image)
    return Recipe{.full_lr = 1.3e-5,
                  .lora_lr = 3e-4,
                  .head_lr = 1e-3,
                  .epochs = 3,
                  .batch_factor = 0.5,
                  .vectors_use_base_lr = true};
  return Recipe{.full_lr = 1e-4,
                .lora_lr = 1e-3,
                .head_lr = 5e-4,
                .epochs = 6,
                .batch_factor = 0.33,
                .vectors_use_base_lr = true,
                .min_steps = 300,
                .max_epochs = 20};
}

}  // namespace dew
