#pragma once

#include <memory>
#include <optional>
#include <string>

#include "checkpoint/checkpoint.h"
#include "data/mixture.h"
#include "interop/hf/generation_defaults.h"
#include "objective/table/table_objective.h"
#include "task/model.h"
#include "task/recipe.h"

namespace dew {

/// Everything that depends on the kind of data. The trainer and the tools call their task, and never test the
/// kind. `given` is the user's config, and `source` names it in errors.
class Task {
 public:
  enum class Previews : uint8_t { none, of_prompts, always };
  struct ModelSetup {
    const ModelConfig& config;
    const Codec& codec;
    const Objective& objective;
    const GenerationDefaults& generation;
  };

  virtual ~Task() = default;

  // Reading a config.

  /// `context` is the dataset's context length.
  virtual DataShape data_shape(const Codec& codec, int64_t context) const = 0;
  /// Gives a new run's config the settings that follow from its data.
  virtual void inherit_from_data(Json& /*given*/, const Mixture& /*data*/) const {}
  virtual std::unique_ptr<Objective> read_objective(Settings& settings, const ModelConfig& model,
                                                    const Dataset& dataset) const = 0;
  /// Each reads a key of the `train` section. By default each throws if its key is set.
  virtual std::optional<LoraConfig> read_lora(Settings& train, const ModelConfig& model,
                                              const Codec& codec) const;
  virtual void read_packing(Settings& train, const ModelConfig& model, const Mixture& data,
                            Objective& objective) const;
  /// Reads the top-level sections that say how a model of text is prompted.
  virtual GenerationDefaults read_generation(Settings& /*all*/, const std::string& /*source*/,
                                             const ModelConfig& /*model*/, const Mixture& /*data*/) const {
    return {};
  }

  // The model.

  virtual Previews previews(const Objective& /*objective*/) const { return Previews::none; }
  /// The setup's objective must outlive it.
  virtual std::unique_ptr<Model> make_model(const ModelSetup& setup, Weights weights) const;
  /// Whether the model `name` was trained on texts that start with BOS.
  virtual bool adds_bos(const CheckpointInfo& model, const std::string& name) const;
  /// For `score --data`. By default it refuses every option.
  virtual void set_scoring(Objective& objective, const TableScoring& scoring) const;

  // Starting from a base: see base_model.h. `name` is the base as the user gave it.

  /// Throws for a base that cannot read the data.
  virtual void check_base(const Checkpoint& base, const std::string& name, const Mixture& data) const = 0;
  /// Adds to `given` the settings that it inherits from the base, besides the `model` section.
  virtual void inherit_settings(Json& /*given*/, const Checkpoint& /*base*/, const Mixture& /*data*/,
                                const std::string& /*source*/) const {}
  /// Copies the base's weights that keep their meaning. Returns a note for the user, which may be empty.
  virtual std::string read_base(const Checkpoint& base, const Codec& codec, Weights& weights) const = 0;
  /// The defaults of fine-tuning. `has_same_objective` says whether the base was trained to predict the same
  /// things.
  virtual Recipe recipe(const Json& given, const Mixture& data, FunctionRef<bool()> has_same_objective) const;
  /// Sets train.pack if the data should be repacked, and then returns its number of examples.
  virtual std::optional<int64_t> choose_packing(Json& /*given*/, const Mixture& /*data*/,
                                                const Recipe& /*recipe*/, int64_t /*ranks*/) const {
    return std::nullopt;
  }

 protected:
  /// Throws for an objective.kind that needs items, naming the dataset that it needs.
  static void refuse_item_objectives(Settings& settings);
  static GenerationDefaults read_generation_section(Settings& all, const std::string& source,
                                                    int64_t vocab_size);
};

const Task& task_of(const Codec& codec);

/// Refuses a dataset of another kind than the model `owner`.
void require_same_task(const Dataset& dataset, const Codec& wanted, const std::string& owner);

/// For --like PATH. Each refuses a codec of another kind.
const TableSchema& table_schema_like(const Codec& codec, const std::string& path);
const ItemSchema& item_schema_like(const Codec& codec, const std::string& path);

}  // namespace dew
