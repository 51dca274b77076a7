#include "task/text/text_task.h"

#include <nlohmann/json.hpp>

#include "base/counted.h"
#include "base/error.h"
#include "chat/chat_encoder.h"
#include "chat/preference.h"
#include "interop/grown_model.h"
#include "interop/hf/hf_files.h"
#include "interop/language_model.h"
#include "io/json/settings.h"
#include "objective/text/causal.h"
#include "objective/text/dpo.h"
#include "objective/text/masked_text.h"
#include "task/base_model.h"
#include "task/text/chat_packing.h"
#include "task/text/data_bos.h"
#include "task/text/teacher.h"
#include "task/text/text_model.h"
#include "task/text/trained_tokens.h"

namespace dew {
namespace {

constexpr int64_t kMaxPacked = 1 << 20;

bool holds_pairs(const Dataset& dataset) {
  return dataset.as<TextDataset>().manifest().holds_pairs();
}

/// The dataset's template wins, since the model is trained on it.
void record_chat_template(Settings& all, const std::string& source, const Mixture& data) {
  std::optional<ChatTemplate> chat;
  if (const Json* given = all.raw(kChatTemplateKey))
    chat = ChatTemplate::from_json(*given, source + ": " + kChatTemplateKey);
  if (const std::optional<std::string> own = data.chat_template()) {
    const ChatTemplate used = ChatTemplate::parse(*own, data.describe());
    if (!holds_pairs(data.main()) || used.name() != kNoTemplate) chat = used;
  }
  if (chat)
    all.record(kChatTemplateKey,
               ChatEncoder(*chat, data.codec().tokenizer(), source).chat_template().to_json());
}

/// The dataset's template, if it has one, replaces this one later.
void inherit_template(Json& given, const Json& base) {
  if (base.contains(kChatTemplateKey) && given[kChatTemplateKey].is_null())
    given[kChatTemplateKey] = base[kChatTemplateKey];
  given.erase(kHfSection);
  if (base.contains(kHfSection)) given[kHfSection] = base[kHfSection];
}

void record_reference(Json& given, const Checkpoint& base) {
  Json& objective = given["objective"];
  if (objective.is_null() || objective.is_object())
    objective["reference_hash"] = ModelSource(base).weights_hash();
}

class TextTask final : public Task {
 public:
  DataShape data_shape(const Codec& codec, int64_t context) const override {
    return {.vocab_size = codec.tokenizer().vocab_size(), .context = context};
  }

  void inherit_from_data(Json& given, const Mixture& data) const override {
    inherit_bos_from_data(given, data);
    record_teacher(given, data);
    if (!holds_pairs(data.main())) return;
    if (value_at(given, "/train/init_from").is_null())
      throw UsageError("DPO tunes a model that can already chat; name one with --base MODEL");
    // The reference has none, so dropout would only add noise to the margins.
    merge_defaults(given, "model", {{"dropout", 0}});
  }

  std::unique_ptr<Objective> read_objective(Settings& settings, const ModelConfig& model,
                                            const Dataset& dataset) const override {
    refuse_item_objectives(settings);
    const char* usual = holds_pairs(dataset) ? "dpo" : settings.has("teacher") ? "distill" : "causal";
    const auto read =
        settings.choice<decltype(&read_causal_objective)>("kind", usual,
                                                          {{"causal", read_causal_objective},
                                                           {"masked", read_masked_text_objective},
                                                           {"dpo", read_dpo_objective},
                                                           {"distill", read_distill_objective}});
    return read(settings, model, dataset);
  }

  std::optional<LoraConfig> read_lora(Settings& train, const ModelConfig& model,
                                      const Codec& codec) const override {
    return dew::read_lora(train, lora_targets(model), codec.tokenizer().vocab_size());
  }

  void read_packing(Settings& train, const ModelConfig& model, const Mixture& data,
                    Objective& objective) const override {
    auto* causal = dynamic_cast<CausalObjective*>(&objective);
    auto* dpo = dynamic_cast<DpoObjective*>(&objective);
    if ((causal == nullptr && dpo == nullptr) || !data.chat_template() || !train.has("pack"))
      return Task::read_packing(train, model, data, objective);
    train.section("pack", [&](Settings& settings) {
      const int64_t longest = dpo != nullptr ? 2 * model.context : model.context;
      const ChatPacking packing{
          .length = settings.integer("length", objective.tokens_per_example(), 1, longest),
          .conversations = settings.integer("conversations", kMaxPacked, 1, kMaxPacked)};
      dpo != nullptr ? dpo->repack(packing) : causal->repack(packing);
    });
  }

  GenerationDefaults read_generation(Settings& all, const std::string& source, const ModelConfig& model,
                                     const Mixture& data) const override {
    GenerationDefaults generation = read_generation_section(all, source, model.vocab_size);
    record_chat_template(all, source, data);
    if (const Json* kept = all.raw(kHfSection)) all.record(kHfSection, *kept);
    return generation;
  }

  Previews previews(const Objective& objective) const override {
    return dynamic_cast<const MaskedTextObjective*>(&objective) != nullptr ? Previews::none
                                                                           : Previews::of_prompts;
  }

  std::unique_ptr<Model> make_model(const ModelSetup& setup, Weights weights) const override {
    return make_text_model(setup, std::move(weights));
  }

  void check_base(const Checkpoint& base, const std::string& /*name*/, const Mixture& data) const override {
    const ModelSource model(base);
    if (data.codec().tokenizer().extends(model.tokenizer())) return;
    throw DataError("{0} has tokenizer {1}, and {2} has tokenizer {3}; make the dataset with -t {0}",
                    model.name(), model.tokenizer().fingerprint(), data.main().folder().string(),
                    data.codec().fingerprint());
  }

  void inherit_settings(Json& given, const Checkpoint& base, const Mixture& data,
                        const std::string& source) const override {
    const Json stored = parse_json(base.info().config, base.path().string());
    merge_defaults(given, "generation", stored.value("generation", Json()));
    require_bos_in_data(given, data);
    inherit_template(given, stored);
    const bool is_lora = value_at(given, "/train/lora").is_object();
    if (is_lora) choose_trained_tokens(given["train"]["lora"], base.tokenizer(), data, source);
    // Without trained rows, an adapter leaves its base intact, and knows it by its hash already.
    if (holds_pairs(data.main()) && (!is_lora || given["train"]["lora"]["tokens"] != 0))
      record_reference(given, base);
  }

  /// The embedding and the head grow to the data's tokenizer, as grown_model() says.
  std::string read_base(const Checkpoint& checkpoint, const Codec& codec, Weights& weights) const override {
    const ModelSource base(checkpoint);
    std::vector<ParameterSpec> wanted;
    for (const TensorEntry& entry : base.weights()) {
      if (entry.elements() > wanted.emplace_back(weights.layout().at(entry.name)).shape.size())
        throw UsageError("train.init_from: {} of {} is larger than the model's; leave model.vocab_size out",
                         entry.name, base.name());
    }
    const Checkpoint grown = grown_model(base, codec.tokenizer().vocab_size(), wanted);
    read_masters(grown, weights,
                 [&](const Parameter& parameter) { return grown.find(parameter.name) != nullptr; });
    const int64_t gained = codec.tokenizer().vocab_size() - base.tokenizer().vocab_size();
    return "starting from " + base.name() +
           (gained > 0 ? ", with " + counted(gained, "new special token") : "");
  }

  Recipe recipe(const Json& /*given*/, const Mixture& data,
                FunctionRef<bool()> /*has_same_objective*/) const override {
    if (holds_pairs(data.main())) return {.full_lr = 1e-5, .lora_lr = 1e-4, .epochs = 2, .batch_factor = 0.4};
    if (data.chat_template()) return {.full_lr = 7e-5, .lora_lr = 2e-4, .epochs = 3, .batch_factor = 0.4};
    return {.full_lr = 7e-5, .lora_lr = 2e-4, .epochs = 2, .batch_factor = 0.25};
  }

  std::optional<int64_t> choose_packing(Json& given, const Mixture& data, const Recipe& recipe,
                                        int64_t ranks) const override {
    if (!data.chat_template()) return std::nullopt;
    return holds_pairs(data.main()) ? choose_pair_packing(given, data, recipe, ranks)
                                    : choose_chat_packing(given, data, recipe, ranks);
  }
};

}  // namespace

const Task& text_task() {
  static const TextTask task;
  return task;
}

}  // namespace dew
