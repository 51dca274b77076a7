#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "interop/exported_tensors.h"
#include "interop/exporters.h"
#include "interop/hf/hf_config.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/image_processor.h"
#include "interop/hf/sentence_settings.h"
#include "interop/model_section.h"
#include "io/json/settings.h"
#include "model/encoders.h"
#include "model/label_head.h"

namespace dew {
namespace {

constexpr auto kPositionTable = "position_embedding.weight";

/// AutoModel's class, from AutoModelForCausalLM's.
std::string bare_class_of(const Architecture& decoder) {
  if (decoder.name == "gemma3_text") return "Gemma3TextModel";
  const std::string_view name = decoder.hf_class;
  return fmt::format("{}Model", name.substr(0, std::min(name.find("ForCausalLM"), name.find("LMHead"))));
}

/// A model of images or of whole texts, in one of transformers' classes.
class EncoderExport {
 public:
  explicit EncoderExport(const ModelSource& trunk)
      : trunk_(trunk),
        schema_(trunk.checkpoint().info().codec.items()),
        stored_(parse_json(trunk.config(), trunk.name())),
        objective_(object_at(stored_, "objective")),
        encoder_(encoder_of_hf_config(object_at(stored_, kHfSection))),
        has_labels_(objective_.value("kind", Json()) == "supervised") {
    encoder_ != nullptr ? describe_encoder() : describe_decoder();
    if (has_labels_) describe_labels();
    config_.update(object_at(stored_hf_files(stored_), "config.json"));
  }

  const Architecture& architecture() const { return *model_.architecture; }

  void write(Encoding encoding, const Path& folder) {
    config_["torch_dtype"] = dtype_names(encoding).torch;
    ExportedFiles files = schema_.image ? image_files() : text_files();
    files["config.json"] = to_document(config_);
    const std::vector<ExportedTensor> tensors = list_tensors(encoding);
    write_export(folder, files, "model.safetensors", [&](const ExportMark& mark, File file) {
      write_safetensors(trunk_, model_, tensors, mark, std::move(file));
    });
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw DataError("{}: cannot be exported for transformers: {}; use --format onnx", trunk_.name(), cause);
  }

  void describe_encoder() {
    model_ = {encoder_, trunk_.model_config()};
    ModelConfig& model = model_.config;
    // DINOv2's class resizes its positions as dew does, and ViT's only when each call asks for that.
    if (model.grid && (encoder_->name == "vit" || model.position_grid == 0))
      model.position_grid = model.grid->extent()[0];
    std::vector<std::string> faults = write_hf_config(model_, config_);
    ModelConfig read = read_hf_config(config_, fmt::format("the model as {}", encoder_->title)).config;
    read.tie_embeddings = model.tie_embeddings;
    if (model.grid) read.context = model.context;
    std::ranges::move(differences(model, read), std::back_inserter(faults));

    const auto compare = [&](const char* key, const Json& fallback, const Json& wanted) {
      if (const Json given = objective_.value(key, fallback); given != wanted)
        faults.push_back(
            fmt::format("objective.{} would be {}, not {}", key, to_line(wanted), to_line(given)));
    };
    compare("causal", false, false);
    if (has_labels_) {
      compare("pooling", model.grid ? "first" : "mean", encoder_->pooling);
      compare("pooler", "none", encoder_->pooler);
    }
    if (!faults.empty()) refuse(fmt::format("in {}, {}", encoder_->title, fmt::join(faults, ", and ")));
    if (encoder_->name == "dinov2") config_["use_mask_token"] = false;
  }

  void describe_decoder() {
    if (has_labels_ || schema_.image || !trunk_.is_causal())
      refuse(fmt::format(
          "it has no class for this model of {}, which was not tuned from BERT, DistilBERT, ViT or DINOv2",
          trunk_.checkpoint().info().codec.terms().subject));
    model_ = choose_architecture(trunk_, ExportFormat::hf);
    write_hf_config(model_, config_);
    config_["architectures"] = Json::array({bare_class_of(architecture())});
    // Or transformers would use its class's defaults.
    const Tokenizer& tokenizer = trunk_.tokenizer();
    for (const auto& [key, id] :
         {std::pair("bos_token_id", tokenizer.bos()), std::pair("eos_token_id", tokenizer.eos())})
      config_[key] = id ? Json(*id) : Json();
  }

  void describe_labels() {
    config_["architectures"] = Json::array({encoder_->classifier_class});
    config_["problem_type"] = schema_.label == LabelKind::number    ? "regression"
                              : schema_.label == LabelKind::several ? "multi_label_classification"
                                                                    : "single_label_classification";
    const std::vector<std::string> names =
        schema_.classes.empty() ? std::vector<std::string>{"LABEL_0"} : schema_.classes;
    for (size_t index = 0; index < names.size(); ++index) {
      config_["id2label"][std::to_string(index)] = names[index];
      config_["label2id"][names[index]] = index;
    }
  }

  ExportedFiles text_files() const {
    ExportedFiles files = hf_tokenizer_files(trunk_);
    if (has_labels_) return files;
    const ModelConfig& model = model_.config;
    const Json sentence =
        write_sentence_settings(exported_sentence_settings(stored_, trunk_.name(), model.context),
                                model.width, stored_hf_files(stored_));
    for (const auto& file : sentence.items()) files[file.key()] = to_document(file.value());
    return files;
  }

  /// dew frames a picture as its dataset did, and then stretches that to the model's size. An image processor
  /// resizes only once.
  ExportedFiles image_files() const {
    const ImageShape& stored = schema_.image.value();
    const PatchGrid& grid = model_.config.grid.value();
    if (schema_.fit == Fit::pad)
      refuse("its dataset was made with --fit pad, and no image processor pads so");
    ImageProcessor processor{.size = grid.image.width,
                             .fit = stored.width == stored.height ? schema_.fit : Fit::stretch,
                             .resampling = schema_.resampling.value_or(Resampling{}),
                             .mean = grid.mean,
                             .deviation = grid.deviation};
    if (stored.width != processor.size || stored.height != processor.size)
      processor.resampling = {.short_side = processor.resampling.short_side * processor.size / stored.width};
    if (stored != grid.image || !schema_.resampling) {
      console::warn(
          "{}: dew first makes each picture {}, as in its dataset, which an image processor cannot repeat; "
          "other pictures get somewhat different results in transformers",
          trunk_.name(), stored.describe());
    }
    return {{kImageProcessorFile, to_document(write_image_processor(processor))}};
  }

  std::vector<float>& load(const TensorEntry& tensor) {
    std::vector<float>& values = replaced_[tensor.name];
    read_group(trunk_.checkpoint(), {&tensor, 1}, values);
    return values;
  }

  /// Adds the head's parameters, with a number in its own unit. A trunk of BERT may have the pooler alone.
  void add_head(std::vector<ParameterSpec>& parameters) {
    if (!has_labels_ && objective_.value("pooler", Json("none")) == "none") return;
    std::vector<ParameterSpec> own;
    const Json keys = {{"pooling", encoder_->pooling}, {"pooler", encoder_->pooler}};
    read_stored_section(to_line({{"head", keys}}), trunk_.name(), "head", [&](Settings& settings) {
      const int64_t outputs = has_labels_ ? std::max<int64_t>(std::ssize(schema_.classes), 1) : 0;
      const LabelHead head(ParameterScope(own), model_.config,
                           LabelHead::Options::read(settings, model_.config, outputs));
    });
    for (const ParameterSpec& spec : own) {
      parameters.push_back(spec);
      std::vector<float>& values = load(trunk_.checkpoint().require(spec.name, spec.dimensions()));
      if (schema_.label != LabelKind::number || !spec.name.starts_with("label_head.")) continue;
      const double shift = spec.role == Role::vector ? schema_.mean : 0;
      for (float& value : values) value = static_cast<float>(value * schema_.unit() + shift);
    }
  }

  void resize_positions() {
    const ModelConfig& model = trunk_.model_config();
    const int64_t rows = model.position_rows();
    const std::vector<float> resizing = position_resizing(model);
    std::vector<float>& table = load(trunk_.checkpoint().require(kPositionTable, {rows, model.width}));
    std::vector<float> resized(model.context * model.width);
    for (int64_t at = 0; at < std::ssize(resizing); ++at) {
      for (int64_t column = 0; resizing[at] != 0 && column < model.width; ++column)
        resized[at / rows * model.width + column] += resizing[at] * table[at % rows * model.width + column];
    }
    table = std::move(resized);
  }

  std::vector<ExportedTensor> list_tensors(Encoding encoding) {
    ModelConfig headless = model_.config;
    headless.tie_embeddings = true;
    std::vector<ParameterSpec> parameters = trunk_parameters(headless);
    if (encoder_ != nullptr) add_head(parameters);
    if (headless.position_rows() != trunk_.model_config().position_rows()) resize_positions();
    Naming naming = architecture().hf_names;
    if (!has_labels_) naming.base = "";
    std::vector<ExportedTensor> tensors;
    for (const Piece& piece : pieces_of(parameters, headless, naming))
      tensors.push_back({.piece = piece, .encoding = encoding, .values = replaced_[piece.weight]});
    return tensors;
  }

  const ModelSource& trunk_;
  const ItemSchema& schema_;
  Json stored_, objective_;
  const EncoderArchitecture* encoder_;  // null unless it descends from a published one
  bool has_labels_;
  DescribedModel model_;
  Json config_;
  std::map<std::string, std::vector<float>> replaced_;  // weights that are not the trunk's, by dew's names
};

}  // namespace

const Architecture& export_hf_encoder(const ModelSource& trunk, Encoding encoding, const Path& folder) {
  EncoderExport model(trunk);
  model.write(encoding, folder);
  return model.architecture();
}

}  // namespace dew
