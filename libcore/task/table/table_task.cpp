#include "task/table/table_task.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/recorded_config.h"
#include "interop/language_model.h"
#include "io/json/settings.h"
#include "objective/table/event_task.h"
#include "task/base_model.h"

namespace dew {
namespace {

std::vector<size_t> inputs_of(const Json& config, const std::string& source, const TableSchema& schema) {
  std::vector<size_t> inputs;
  Settings(config, source).section("objective", [&](Settings& part) { inputs = read_inputs(part, schema); });
  return inputs;
}

class TableTask final : public Task {
 public:
  DataShape data_shape(const Codec& /*codec*/, int64_t context) const override {
    return {.context = context};
  }

  std::unique_ptr<Objective> read_objective(Settings& settings, const ModelConfig& model,
                                            const Dataset& dataset) const override {
    refuse_item_objectives(settings);
    const TableSplit* train = dataset.has_split("train") ? &dataset.split("train").as<TableSplit>() : nullptr;
    return read_table_objective(settings, model, dataset.codec().schema(), train);
  }

  void set_scoring(Objective& objective, const TableScoring& scoring) const override {
    dynamic_cast<TableObjective&>(objective).set_scoring(scoring);
  }

  void check_base(const Checkpoint& base, const std::string& name, const Mixture& data) const override {
    require_codec(data.main(), base.info().codec, name);
  }

  /// The objective and its targets may differ from the base's. Its inputs may not, and what gives its weights
  /// their meaning is kept.
  void inherit_settings(Json& given, const Checkpoint& base, const Mixture& data,
                        const std::string& source) const override {
    const std::string name = given["train"]["init_from"];
    const Json stored = recorded_config(base);
    const Json kind = value_at(given, "/objective/kind");
    const bool is_forecaster = value_at(stored, "/objective/kind") == "forecast";
    if (!kind.is_null() && (kind == "forecast") != is_forecaster) {
      throw UsageError(
          "{}: objective.kind is {:.40}, and of it and train.init_from's {} only one is a forecaster, which "
          "is another network",
          source, to_line(kind), name);
    }
    const auto inherit = [&](const std::string& key) {
      if (const Json value = value_at(stored, ("/objective/" + key).c_str()); !value.is_null())
        merge_defaults(given, "objective", {{key, value}});
    };
    for (const char* key :
         {"inputs", "components", "horizon", "patch", "tied", "max_dense_labels", "log_scales"})
      inherit(key);
    if (is_forecaster || (kind.is_null() && value_at(stored, "/objective/kind") == "ranking")) {
      inherit("kind");
      inherit("targets");
    }
    if (kind.is_null() || kind == value_at(stored, "/objective/kind")) inherit("joint");
    if (value_at(given, "/objective/targets").is_null() ||
        value_at(stored, "/objective/real_loss").is_string())
      inherit("real_loss");
    for (const std::string key : {"components", "horizon", "patch"}) {
      const Json own = value_at(stored, ("/objective/" + key).c_str());
      if (own.is_null() || (key == "components" && value_at(stored, "/objective/real_loss") == "squared") ||
          own == value_at(given, ("/objective/" + key).c_str()))
        continue;
      throw UsageError(
          "{}: objective.{} is {} in train.init_from's {}, and shapes its weights; leave it out to take that",
          source, key, to_line(own), name);
    }
    const TableSchema& schema = data.codec().schema();
    if (inputs_of(given, source, schema) == inputs_of(stored, name, schema)) return;
    throw UsageError(
        "{}: objective.inputs differs from that of train.init_from's {}; leave it out to take that", source,
        name);
  }

  std::string read_base(const Checkpoint& base, const Codec& /*codec*/, Weights& weights) const override {
    read_masters(base, weights, [&](const Parameter& parameter) {
      const bool is_head = parameter.per_class || parameter.name.starts_with(TargetCondition::kScope);
      const bool is_new_head = is_head && base.find(parameter.name) == nullptr;
      return !is_new_head && parameter.frozen_set.empty();
    });
    return "starting from " + base.path().string();
  }
};

}  // namespace

const Task& table_task() {
  static const TableTask task;
  return task;
}

}  // namespace dew
