#include "task/items/item_task.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/grown_model.h"
#include "interop/hf/hf_files.h"
#include "interop/language_model.h"
#include "io/json/settings.h"
#include "objective/items/decision.h"
#include "objective/items/item_kinds.h"
#include "task/base_model.h"
#include "task/items/diffusion_model.h"
#include "task/items/encoder_defaults.h"
#include "task/wanted_bos.h"

namespace dew {
namespace {

bool reads_images(const Codec& codec) {
  const auto* items = codec.get_if<ItemSchema>();
  return items != nullptr && items->image;
}

std::string describe_inputs(const Codec& codec) {
  if (reads_images(codec)) return codec.items().image->describe() + " images";
  const Tokenizer* tokenizer = codec.find_tokenizer();
  return tokenizer != nullptr ? "text with tokenizer " + tokenizer->fingerprint() : "a table";
}

/// Whether it is a published model, which takes pictures of any size.
bool resizes_images(const Checkpoint& model) {
  return !value_at(parse_json(model.info().config, model.path().string()), "/model/image_size").is_null();
}

/// A label or caption parameter carries over only if the classes or the tokenizer are the same.
bool keeps_meaning(const std::string& parameter, const ItemSchema& schema, const Codec& base) {
  const auto* earlier = base.get_if<ItemSchema>();
  if (earlier == nullptr) return true;
  if (parameter.starts_with("label_"))
    return earlier->label == schema.label && earlier->classes == schema.classes;
  if (!parameter.starts_with("caption.")) return true;
  return earlier->tokenizer && schema.tokenizer &&
         earlier->tokenizer->fingerprint() == schema.tokenizer->fingerprint();
}

/// The base may have had another objective and other labels, or be a language model. It must have read images
/// of the same shape, or text with the same tokenizer.
class ItemTask : public Task {
 public:
  DataShape data_shape(const Codec& codec, int64_t context) const override {
    return dew::data_shape(codec.items(), context);
  }

  std::unique_ptr<Objective> read_objective(Settings& settings, const ModelConfig& model,
                                            const Dataset& dataset) const override {
    return read_item_objective(settings, model, dataset.codec().items());
  }

  bool adds_bos(const CheckpointInfo& model, const std::string& /*name*/) const override {
    return model.codec.items().add_bos;
  }

  std::optional<LoraConfig> read_lora(Settings& train, const ModelConfig& model,
                                      const Codec& codec) const override {
    if (train.has("lora") && model.grid && !model.grid->is_published())
      train.refuse(
          "lora",
          "is for models of text, and for published ones of images; drop it to train the whole model");
    std::optional<LoraConfig> lora = dew::read_lora(train, lora_targets(model), ids_of(codec));
    if (lora && !lora->tokens.empty())
      train.refuse("lora.tokens", "is for running text and conversations; drop it");
    return lora;
  }

  /// For add_bos, and the files that an export writes back.
  GenerationDefaults read_generation(Settings& all, const std::string& source, const ModelConfig& /*model*/,
                                     const Mixture& data) const override {
    if (const Json* kept = all.raw(kHfSection)) all.record(kHfSection, *kept);
    return reads_images(data.codec()) ? GenerationDefaults()
                                      : read_generation_section(all, source, ids_of(data.codec()));
  }

  void inherit_settings(Json& given, const Checkpoint& base, const Mixture& data,
                        const std::string& /*source*/) const override {
    const Json stored = parse_json(base.info().config, base.path().string());
    given.erase(kHfSection);
    if (stored.contains(kHfSection)) given[kHfSection] = stored[kHfSection];
    merge_defaults(given, "objective",
                   inherited_objective(value_at(given, "/objective/kind"), base, data.codec().items()));
  }

  void check_base(const Checkpoint& base, const std::string& name, const Mixture& data) const override {
    const Codec& own = base.info().codec;
    const std::string read = describe_inputs(own);
    if (read == describe_inputs(data.codec())) return;
    if (reads_images(data.codec()) && resizes_images(base)) return;
    if (own.get_if<TableSchema>() != nullptr || reads_images(own) != reads_images(data.codec())) {
      throw DataError("{} is a model of {}, and {} holds {}; give another base, or none", name,
                      own.terms().subject, data.main().folder().string(), data.codec().terms().subject);
    }
    throw DataError("{} reads {}, and {} holds {}; make the dataset with {}", name, read,
                    data.main().folder().string(), describe_inputs(data.codec()),
                    data.codec().items().image ? "its --size and --channels" : "-t " + name);
  }

  std::string read_base(const Checkpoint& base, const Codec& codec, Weights& weights) const override {
    int64_t copied = 0;
    bool is_adapted = false;
    read_masters(base, weights, [&](const Parameter& parameter) {
      if (!parameter.frozen_set.empty()) return false;
      is_adapted = is_adapted || !parameter.trainable;
      const TensorEntry* entry = base.find(parameter.name);
      const bool fits = entry != nullptr && entry->shape == parameter.dimensions() &&
                        keeps_meaning(parameter.name, codec.items(), base.info().codec);
      copied += fits ? parameter.shape.size() : 0;
      return fits || !parameter.trainable;
    });
    if (is_adapted) return "";
    const int64_t added = weights.layout().count() - copied;
    return fmt::format("starting from {}{}", base.path().string(),
                       added > 0 ? fmt::format(", with {} new parameters", added) : "");
  }
};

class ImageTask final : public ItemTask {
 public:
  Previews previews(const Objective& objective) const override {
    return dynamic_cast<const DiffusionObjective*>(&objective) != nullptr ? Previews::always : Previews::none;
  }

  std::unique_ptr<Model> make_model(const ModelSetup& setup, Weights weights) const override {
    const auto* diffusion = dynamic_cast<const DiffusionObjective*>(&setup.objective);
    if (diffusion == nullptr) return Task::make_model(setup, std::move(weights));
    return std::make_unique<DiffusionModel>(*diffusion, std::move(weights));
  }

  Recipe recipe(const Json& given, const Mixture& data,
                FunctionRef<bool()> has_same_objective) const override {
    const std::optional<Recipe> own = encoder_recipe(given, data.codec().items());
    return own ? *own : Task::recipe(given, data, has_same_objective);
  }
};

class LabelledTextTask final : public ItemTask {
 public:
  void set_scoring(Objective& objective, const TableScoring& scoring) const override {
    Task::set_scoring(objective, scoring);
    if (auto* decision = dynamic_cast<DecisionObjective*>(&objective)) decision->keep_temperatures();
  }

  /// Text must be read as the base was trained: with the same BOS and the same attention mask.
  void inherit_settings(Json& given, const Checkpoint& base, const Mixture& data,
                        const std::string& source) const override {
    const std::string name = given["train"]["init_from"];
    if (!data.codec().items().add_bos && value_at(given, "/generation/add_bos") != false &&
        asks_for_bos(name, data.codec().tokenizer())) {
      throw DataError(
          "train.init_from: {0} starts each text with BOS, and {1} does not; make the dataset with -t {0}, "
          "or train without by --set generation.add_bos=false",
          name, data.main().folder().string());
    }
    ItemTask::inherit_settings(given, base, data, source);
  }

  Recipe recipe(const Json& given, const Mixture& data,
                FunctionRef<bool()> /*has_same_objective*/) const override {
    return encoder_recipe(given, data.codec().items())
        .value_or(
            Recipe{.full_lr = 1e-4, .lora_lr = 5e-4, .head_lr = 3e-3, .epochs = 3, .batch_factor = 0.5});
  }
};

}  // namespace

const Task& image_task() {
  static const ImageTask task;
  return task;
}

const Task& labelled_text_task() {
  static const LabelledTextTask task;
  return task;
}

}  // namespace dew
