#include "train/config/run_config.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/chat_template.h"
#include "task/base_model.h"
#include "task/task.h"
#include "train/config/config_file.h"
#include "train/config/fine_tuning.h"
#include "train/run/experiment.h"

namespace dew {
namespace {

using Key = Json::json_pointer;

bool is_set(const Json& config, const Key& key) {
  return config.contains(key) && !config[key].is_null();
}

bool has_base(const Json& config) {
  const Key key("/train/init_from");
  return config.contains(key) && config[key].is_string() && !config[key].get<std::string>().empty();
}

/// Fills the gaps in a resuming command's config from the run's record.
class RecordedDefaults {
 public:
  RecordedDefaults(const Experiment& run, const Json& given) : run_(run), given_(given) {}

  Json fill() const {
    Json config = given_;
    fill_at(Key(), config);
    return config;
  }

 private:
  /// These are off unless given, so leaving one out is a choice.
  static bool is_opt_in(const std::string& key) {
    constexpr std::array kOptIn = {"/eval/suites", "/eval/plateau",      "/eval/prompts", "/train/init_from",
                                   "/train/lora",  "/train/micro_batch", "/mesh"};
    return std::ranges::count(kOptIn, key) > 0;
  }

  bool is_replaced_length(const Key& key) const {
    const Key train("/train");
    return std::ranges::any_of(kLengthKeys, [&](const char* name) { return key == train / name; }) &&
           std::ranges::any_of(kLengthKeys, [&](const char* name) { return is_set(given_, train / name); });
  }

  /// A key that the user once gave and now leaves out goes back to its default, and is not silently kept.
  bool was_dropped(const Key& key) const {
    return is_set(run_.given(), key) && !(has_base(given_) && key.to_string().starts_with("/model/"));
  }

  void fill_at(const Key& key, Json& config) const {
    const Json& recorded = run_.config()[key];
    const std::string name = key.to_string();
    const bool is_given = is_set(given_, key);
    if (is_opt_in(name) && !(is_given && name == "/train/lora")) return;
    const bool is_section =
        recorded.is_object() && !recorded.empty() && name != std::string("/") + kChatTemplateKey;
    if (is_section && (!is_given || given_[key].is_object())) {
      if (!is_given) config[key] = Json::object();
      for (const auto& entry : recorded.items()) fill_at(key / entry.key(), config);
    } else if (!is_given && !was_dropped(key) && !is_replaced_length(key)) {
      config[key] = recorded;
    }
  }

  const Experiment& run_;
  const Json& given_;
};

}  // namespace

bool is_auto(const ConfigRequest& request) {
  const Json config = joined_config(request.layers["shipped"], request.layers["own"]);
  const Json value = value_at(with_overrides(config, request.overrides), "/auto");
  if (value.is_null() || value.is_boolean()) return value == true;
  throw UsageError("{}: auto must be true or false, not {:.60}", request.source, to_line(value));
}

TrainConfig settle_config(const ConfigRequest& request, const Mixture& data, const RunFolder& run,
                          int64_t ranks) {
  const Json& own = request.layers["own"];
  const auto laid_over = [&](const Json& shipped) {
    Json config = choose_trial(joined_config(shipped, own), request.overrides, request.trial, request.source);
    config.erase("auto");
    return config;
  };
  if (is_auto(request) && !request.is_timed && !Experiment::open_if_saved(run))
    throw UsageError("{}: needs a time to choose the model from; give one, such as --budget 30m",
                     request.source);
  Json given = laid_over(request.layers["shipped"]);
  if (const Key key("/train/init_from"); given.contains(key) && given[key] == "")
    throw UsageError("{}: needs a model to start from; name one with --base MODEL, or train.init_from",
                     request.source);
  if (has_base(given)) given = laid_over(without_pretraining(request.layers["shipped"]));

  const auto read = [&](Json config) {
    if (has_base(config)) config = with_fine_tuning_defaults(config, request.source, data, ranks);
    TrainConfig settled = read_train_config(config, request.source, data, request.is_timed);
    *settled.given = with_overrides(own, request.overrides);
    return settled;
  };
  const std::optional<Experiment> saved = Experiment::open_if_saved(run);
  if (!saved) {
    task_of(data.codec()).inherit_from_data(given, data);
    return read(has_base(given) ? inherit_from_base(given, request.source, data) : given);
  }

  saved->check_data(data);
  // A shipped config may have changed since, and the record has what it then said.
  if (saved->began_in_earlier_release(request.source)) {
    const Json& shipped = request.layers["shipped"];
    Json kept = Json::object();
    if (shipped.contains("sweep")) kept["sweep"] = shipped["sweep"];
    if (is_set(given, Key("/train/lora"))) kept["train"]["lora"] = Json::object();
    given = laid_over(kept);
  }
  // Naming the precision that the run has anyway changes no setting.
  if (const Key key("/train/precision"); is_set(given, key) && given[key] == saved->precision())
    given[key] = saved->config()["train"].value("precision", Json());
  // `auto` was resolved when the run started.
  const Key held("/train/base_weights");
  const auto is_open = [&](const Json& config) { return !is_set(config, held) || config[held] == "auto"; };
  if (is_set(saved->config(), held) && is_open(given) && is_open(saved->given()))
    given[held] = saved->config()[held];
  try {
    return read(RecordedDefaults(*saved, given).fill());
  } catch (const UsageError&) {
    // A changed setting may conflict with the recorded ones, and the error should then name it.
    if (!has_base(given)) saved->check_settings(read(given), data);
    throw;
  }
}

}  // namespace dew
