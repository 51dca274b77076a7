#include "interop/model_source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/chat_encoder.h"
#include "interop/adapter.h"
#include "interop/hf/hf_files.h"
#include "interop/model_folder.h"
#include "io/file/sha256.h"
#include "model/encoders.h"

namespace dew {
namespace {

/// `config` with the scaling, and with a context that is longer by its factor.
std::string extended(const std::string& config, const ModelConfig& model, const ContextExtension& extension,
                     const std::string& name) {
  if (model.position != Position::rope) {
    throw UsageError("{}: its context cannot be extended: that needs rotary positions", name);
  }
  if (model.rope_scaling.kind != RopeScaling::Kind::none) {
    throw UsageError("{}: its context cannot be extended: its positions are already scaled", name);
  }
  const double context = std::floor(static_cast<double>(model.context) * extension.factor);
  if (!(extension.factor >= 1 && context <= kMaxModelContext)) {
    throw UsageError("{}: the factor that extends its context must be from 1 to {}, not {}", name,
                     kMaxModelContext / model.context, extension.factor);
  }
  Json whole = parse_json(config, name);
  whole["model"]["context"] = static_cast<int64_t>(context);
  Json& scaling = whole["model"]["rope_scaling"];
  scaling = {{"kind", extension.kind == RopeScaling::Kind::ntk ? "ntk" : "linear"},
             {"factor", extension.factor}};
  if (extension.kind == RopeScaling::Kind::yarn)
    scaling.update({{"kind", "yarn"}, {"original_context", model.context}});
  // An export then gives the tokenizer the new context.
  if (object_at(stored_hf_files(whole), "tokenizer_config.json").contains("model_max_length"))
    whole[kHfSection]["files"]["tokenizer_config.json"].erase("model_max_length");
  return to_line(whole);
}

Checkpoint language_model_only(Checkpoint checkpoint) {
  checkpoint.tokenizer();
  return checkpoint;
}

}  // namespace

ModelConfig stored_trunk_config(std::string_view config, const Codec& codec, const std::string& name) {
  const ItemSchema* items = codec.find_items();
  if (items == nullptr)
    return stored_model_config(config, name, {.vocab_size = codec.language_tokenizer(name).vocab_size()});
  if (items->image) return stored_model_config(config, name, {.image = items->image});
  ModelConfig model = stored_model_config(config, name, {.vocab_size = codec.tokenizer().vocab_size()});
  model.tie_embeddings = true;
  model.bias.head = false;
  return model;
}

bool is_causal_model(const Json& config, const Codec& codec) {
  if (codec.find_items() != nullptr) return value_at(config, "/objective/causal") == true;
  return value_at(config, "/objective/kind") != "masked";
}

ModelSource::ModelSource(const std::string& model, const ContextExtension& extension, const std::string& base)
    : ModelSource(as_full_model(open_model(model, base), base), extension) {}

ModelSource::ModelSource(Checkpoint whole, const ContextExtension& extension)
    : ModelSource(AnyKind{}, language_model_only(std::move(whole)), extension) {}

ModelSource ModelSource::trunk_of(Checkpoint whole, const ContextExtension& extension) {
  return {AnyKind{}, std::move(whole), extension};
}

ModelSource::ModelSource(AnyKind /*tag*/, Checkpoint whole, const ContextExtension& extension)
    : checkpoint_(std::move(whole)),
      name_(checkpoint_.path().string()),
      config_(checkpoint_.info().config),
      model_config_(stored_trunk_config(config_, checkpoint_.info().codec, name_)),
      generation_(read_generation_defaults(parse_json(config_, name_).value("generation", Json()), name_,
                                           model_config_.vocab_size)) {
  const Codec& codec = checkpoint_.info().codec;
  if (const ItemSchema* items = codec.find_items()) generation_.add_bos = items->add_bos;
  if (extension.kind != RopeScaling::Kind::none) {
    config_ = extended(config_, model_config_, extension, name_);
    model_config_ = stored_trunk_config(config_, codec, name_);
  }
  for (const ParameterSpec& spec : trunk_parameters(model_config_)) {
    weights_.push_back(checkpoint_.require(spec.name, spec.dimensions()));
  }
}

bool ModelSource::is_causal() const {
  return is_causal_model(parse_json(config_, name_), checkpoint_.info().codec);
}

void ModelSource::require_causal() const {
  const Json whole = parse_json(config_, name_);
  if (object_at(whole, kHfSection).value("has_head", Json()) == false && !whole.contains("train"))
    throw DataError("{}: was saved without its head, so it cannot continue text; dew-sample embed takes it",
                    name_);
  if (is_causal()) return;
  throw DataError(
      "{}: was trained to fill in hidden tokens, not to continue text; dew-sample embed and score --data "
      "take it",
      name_);
}

void ModelSource::set_chat_template(const ChatTemplate& chat) {
  Json whole = parse_json(config_, name_);
  whole[kChatTemplateKey] = ChatEncoder(chat, tokenizer(), name_).chat_template().to_json();
  if (Json files = stored_hf_files(whole); !files.empty()) {
    erase_jinja_templates(files);
    whole[kHfSection]["files"] = files;
    whole[kHfSection].erase(kChatTemplateKey);
  }
  config_ = to_line(whole);
}

std::vector<TokenId> ModelSource::end_ids() const {
  std::vector<TokenId> ids;
  const auto add = [&](TokenId id) {
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  };
  if (const std::optional<TokenId> eos = tokenizer().eos()) add(*eos);
  if (const std::optional<ChatTemplate> chat = chat_template()) {
    std::ranges::for_each(ChatEncoder(*chat, tokenizer(), name_).stop_ids(), add);
  }
  std::ranges::for_each(generation_.stop_ids, add);
  return ids;
}

std::string ModelSource::weights_hash() const {
  std::vector<Sha256> hashes(weights_.size());
  stream_rows(checkpoint_.rows(), weights_, {.in_order = true},
              [&](const RowBlock& block) { hashes[block.tensor].add(bytes_of(block.values)); });
  Sha256 whole;
  for (size_t index = 0; index < weights_.size(); ++index) {
    const TensorEntry& tensor = weights_[index];
    whole.add(
        fmt::format("{} {} {}\n", tensor.name, fmt::join(tensor.shape, "x"), hashes[index].finish_hex()));
  }
  return whole.finish_hex();
}

}  // namespace dew
