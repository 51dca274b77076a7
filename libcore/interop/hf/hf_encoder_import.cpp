#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "interop/foreign_settings.h"
#include "interop/hf/hf_config.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/hf_tensors.h"
#include "interop/hf/image_processor.h"
#include "interop/importers.h"
#include "interop/model_section.h"
#include "model/encoders.h"
#include "model/label_head.h"

namespace dew {
namespace {

std::vector<std::string> read_class_names(Settings& settings) {
  const Json* names = settings.raw("id2label");
  if (names != nullptr && (!names->is_object() || names->empty()))
    settings.refuse("id2label", "must be an object of names by index");
  const int64_t count =
      names != nullptr ? std::ssize(*names) : settings.integer("num_labels", 2, 1, kMaxItemClasses);
  std::vector<std::string> classes;
  std::set<std::string> taken;
  for (int64_t index = 0; index < count; ++index) {
    const Json name =
        names != nullptr ? names->value(std::to_string(index), Json()) : Json(fmt::format("LABEL_{}", index));
    if (name.is_null()) settings.refuse("id2label", fmt::format("has no name for {}", index));
    const std::string text = name.is_string() ? name.get<std::string>() : to_line(name);
    // ImageNet has a bird and a machine called crane.
    classes.push_back(taken.insert(text).second ? text : fmt::format("{} ({})", text, index));
  }
  return classes;
}

void read_hf_labels(Settings& settings, ItemSchema& schema) {
  std::vector<std::string> classes = read_class_names(settings);
  const std::string problem =
      settings.word("problem_type", classes.size() == 1 ? "regression" : "single_label_classification",
                    {"regression", "single_label_classification", "multi_label_classification"});
  if (problem == "regression" && classes.size() > 1)
    settings.refuse("problem_type", "is regression of several numbers, and dew predicts one");
  if (problem == "regression") {
    schema.label = LabelKind::number;
    return;
  }
  schema.label = problem == "multi_label_classification" ? LabelKind::several : LabelKind::classes;
  schema.classes = std::move(classes);
}

/// Under the names that a classifier has, whichever class saved them.
ForeignTensors read_encoder_tensors(const Path& folder, const Json& config, const Naming& naming) {
  ForeignTensors tensors;
  for (const Path& file : hf_weight_files(folder, config)) {
    for (auto& [stored, tensor] : read_safetensors_tensors(file)) {
      std::string name = without_wrappers(stored);
      if (name.ends_with(".gamma")) name.replace(name.rfind('.'), std::string::npos, ".weight");
      if (name.ends_with(".beta")) name.replace(name.rfind('.'), std::string::npos, ".bias");
      const auto is_of_head = [&](std::string_view head) {
        return name.starts_with(naming.modules.at(head));
      };
      if (!name.starts_with(naming.base) && std::ranges::none_of(naming.heads, is_of_head))
        name.insert(0, naming.base);
      if (!tensors.emplace(name, tensor).second)
        throw DataError("{}: the tensor {} is stored twice; fetch the folder again", file.string(),
                        shown(stored));
    }
  }
  return tensors;
}

/// Drops buffers, and the heads of other tasks, such as filling masks. A block's tensors all stay, so that
/// one which dew would not use is an error.
void drop_unused_tensors(ForeignModel& model) {
  std::set<std::string> used;
  for (const Piece& piece : pieces_of(model.parameters, model.config, model.naming)) used.insert(piece.name);
  const std::string blocks = fmt::format("{}{}", model.naming.base, model.naming.blocks);
  std::erase_if(model.tensors, [&](const auto& entry) {
    return !used.contains(entry.first) && !entry.first.starts_with(blocks);
  });
}

/// Completes `schema`, and the config's sections.
void describe_text_encoder(const Path& folder, const Json& config, ItemSchema& schema, Json& whole) {
  const Tokenizer tokenizer = read_hf_folder_tokenizer(folder);
  Json& model = whole["model"];
  fit_vocab_size(model, tokenizer, folder.string());
  Json files = read_hf_files(folder, config, tokenizer);
  files.erase("generation_config.json");
  schema.tokenizer = tokenizer;
  schema.add_bos = hf_adds_bos(folder, files, tokenizer);
  const Json limit = object_at(files, "tokenizer_config.json").value("model_max_length", Json());
  schema.text_length =
      (limit.is_number_integer() && limit > 2 ? std::min(limit, model["context"]) : model["context"])
          .get<int64_t>();
  read_foreign_settings(config, folder / "config.json", [&](Settings& settings) {
    const char* key = settings.has("dropout") ? "dropout" : "hidden_dropout_prob";
    model["dropout"] = settings.number(key, 0.1, {.most = 0.99});
  });
  whole["objective"]["causal"] = false;
  whole[kHfSection]["files"] = files;
}

void describe_image_encoder(const Path& folder, const EncoderArchitecture& architecture,
                            const PatchGrid& grid, ItemSchema& schema, Json& whole) {
  const int64_t channels = grid.image.channels;
  if (channels != 1 && channels != 3)
    throw DataError("{}: reads {} channels, and dew's pictures have 1 or 3", folder.string(), channels);
  const ImageProcessor processor = read_image_processor(folder, architecture.name, channels);
  schema.image = {.height = processor.size, .width = processor.size, .channels = channels};
  schema.fit = processor.fit;
  schema.resampling = processor.resampling;
  Json& model = whole["model"];
  for (const char* key : {"context", "vocab_size", "tie_embeddings"}) model.erase(key);
  model.update({{"patch", grid.side},
                {"image_size", processor.size},
                {"pixel_mean", processor.mean},
                {"pixel_std", processor.deviation}});
}

}  // namespace

ForeignModel read_hf_encoder(const Path& folder, const Json& config) {
  const std::string source = folder / "config.json";
  const EncoderArchitecture& architecture = *encoder_of_hf_config(config);
  const ModelConfig published = read_hf_config(config, source).config;
  ForeignTensors tensors = read_encoder_tensors(folder, config, architecture.hf_names);

  ItemSchema schema;
  Json whole = {{"model", model_section(published)},
                {"objective", {{"kind", "features"}}},
                {kHfSection, {{"model_type", architecture.name}}}};
  if (!published.bias.qkv) whole["model"]["bias"] = Json::array({"attention_out", "mlp"});
  published.grid ? describe_image_encoder(folder, architecture, *published.grid, schema, whole)
                 : describe_text_encoder(folder, config, schema, whole);

  Json& objective = whole["objective"];
  const Json classes = config.value("architectures", Json());
  const bool has_labels = std::ranges::find(classes, Json(architecture.classifier_class)) != classes.end();
  if (has_labels) {
    read_foreign_settings(config, source, [&](Settings& settings) { read_hf_labels(settings, schema); });
    objective.update({{"kind", "supervised"}, {"pooling", architecture.pooling}});
  }
  // BERT's trunk has a pooler of its own, from which a new classifier starts.
  const bool has_pooler =
      architecture.pooler != "none" &&
      (has_labels || tensors.contains(fmt::format("{}pooler.dense.weight", architecture.hf_names.base)));
  if (has_pooler) objective["pooler"] = architecture.pooler;

  const std::string text = to_line(whole);
  const Codec codec(schema);
  const ModelConfig checked = stored_trunk_config(text, codec, source + ", under dew's keys");
  std::vector<ParameterSpec> parameters = trunk_parameters(checked);
  read_stored_section(to_line({{"head",
                                {{"pooling", objective.value("pooling", Json())},
                                 {"pooler", objective.value("pooler", Json())}}}}),
                      source, "head", [&](Settings& settings) {
                        const int64_t outputs =
                            has_labels ? std::max<int64_t>(std::ssize(schema.classes), 1) : 0;
                        const LabelHead head(ParameterScope(parameters), checked,
                                             LabelHead::Options::read(settings, checked, outputs));
                      });
  ForeignModel model{.path = folder,
                     .info = CheckpointInfo{.config = text, .codec = codec},
                     .config = checked,
                     .naming = architecture.hf_names,
                     .tensors = std::move(tensors),
                     .parameters = std::move(parameters)};
  drop_unused_tensors(model);
  return model;
}

}  // namespace dew
