#include "train/run/experiment.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "base/allocation.h"
#include "base/console.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/version.h"
#include "checkpoint/recorded_config.h"
#include "checkpoint/stored_paths.h"
#include "io/file/atomic.h"

namespace dew {
namespace {

constexpr auto kFormat = "dew-run";

std::string now() {
  const std::time_t seconds = std::time(nullptr);
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", utc);
}

Json hardware_of(const Launch& launch) {
  return {{"device", launch.device.name},  {"description", launch.device.hardware},
          {"processor", processor_name()}, {"threads", thread_count()},
          {"ranks", launch.ranks.count()}, {"hosts", launch.ranks.hosts()}};
}

Json parts_of(const Mixture& data) {
  Json parts = Json::array();
  for (const Mixture::Part& part : data.parts()) {
    parts.push_back({{"path", part.dataset->folder().string()},
                     {"fingerprint", part.dataset->fingerprint()},
                     {"weight", part.share}});
  }
  return parts;
}

Json new_record(const Launch& launch) {
  std::random_device entropy;
  const Codec& codec = launch.data.codec();
  Json record = {{"format", kFormat},
                 {"version", kRunVersion},
                 {"run_id", fmt::format("{:08x}{:08x}", entropy(), entropy())},
                 {"start_time", now()},
                 {"dew_version", version()},
                 {"command_line", launch.command_line},
                 {"config", nullptr},
                 {"given", nullptr},
                 {"choices", nullptr},
                 {"seed", launch.config.train.seed},
                 {"parameters", launch.parameters},
                 {codec.terms().noun, codec.identity()},
                 {"dataset", {{"path", launch.data.describe()}, {"fingerprint", launch.data.fingerprint()}}},
                 {"datasets", parts_of(launch.data)},
                 {"hardware", hardware_of(launch)},
                 {"resumes", Json::array()}};
  if (launch.trial) record["trial"] = *launch.trial;
  return record;
}

/// An intact record that this version of dew must neither continue nor replace.
class NewerRun : public DataError {
  using DataError::DataError;
};

}  // namespace

Json Launch::choices() const {
  Json chosen = {{"device", device.name},
                 {"precision", precision_name(precision)},
                 {"ranks", ranks.count()},
                 {"micro_batch", pass.micro_batch},
                 {"steps", config.train.steps}};
  if (config.fsdp > 1) chosen["fsdp"] = config.fsdp;
  return chosen;
}

Experiment::Experiment(Path path, Json record)
    : path_(std::move(path)), record_(std::make_shared<Json>(std::move(record))) {}

Experiment Experiment::start(const RunFolder& run, const Launch& launch) {
  Experiment experiment(run.experiment(), new_record(launch));
  experiment.adopt(launch);
  return experiment;
}

Experiment Experiment::open(const RunFolder& run) {
  Experiment experiment(run.experiment(), read_json_file(run.experiment()));
  const std::string path = run.experiment().string();
  if (experiment.field("/format") != kFormat) throw DataError("{}: is not dew's; give another folder", path);
  if (const Json& found = experiment.field("/version"); found.is_number_integer() && found > kRunVersion) {
    throw NewerRun("{}: has run format {:.20}, and this dew reads {}; use a newer dew", path, to_line(found),
                   kRunVersion);
  }
  const auto require = [&](const char* pointer, bool (Json::*is_right)() const noexcept) {
    if (!(experiment.field(pointer).*is_right)())
      throw DataError("{}: is damaged: its {} is wrong", path, pointer + 1);
  };
  require("/version", &Json::is_number_unsigned);
  require("/resumes", &Json::is_array);
  require("/config/train", &Json::is_object);
  require("/dataset/path", &Json::is_string);
  require("/dataset/fingerprint", &Json::is_string);
  require("/choices/micro_batch", &Json::is_number_unsigned);
  complete_recorded_config((*experiment.record_)["config"]);
  Json& given = (*experiment.record_)["given"];
  experiment.has_given_ = given.is_object();
  if (!experiment.has_given_) given = Json::object();
  return experiment;
}

std::optional<Experiment> Experiment::rebuild(const RunFolder& run, const std::string& fault) {
  std::vector<Path> models = run.models();
  for (; !models.empty(); models.pop_back()) {
    try {
      const CheckpointInfo info = Checkpoint(models.back()).info();
      const Json state = info.parsed_state(models.back().string());
      if (!state.contains("dataset")) continue;
      Experiment experiment(run.experiment(),
                            {{"config", parse_json(info.config, models.back().string())},
                             {"given", Json::object()},
                             {"choices", state.value("choices", Json())},
                             {"dataset", {{"path", "data"}, {"fingerprint", state["dataset"]}}},
                             {"resumes", {{{"step", info.step}}}}});
      complete_recorded_config((*experiment.record_)["config"]);
      experiment.fault_ = fault;
      return experiment;
    } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): an older one may open
    }
  }
  return std::nullopt;
}

std::optional<Experiment> Experiment::open_if_saved(const RunFolder& run) {
  if (run.path().empty() || !run.holds_run()) return std::nullopt;
  const bool has_saved = !run.steps().empty() || std::filesystem::exists(run.final_model());
  try {
    Experiment experiment = open(run);
    return has_saved ? std::optional(std::move(experiment)) : std::nullopt;
  } catch (const NewerRun&) {
    throw;
  } catch (const DataError& error) {
    std::optional<Experiment> rebuilt = has_saved ? rebuild(run, error.what()) : std::nullopt;
    if (!rebuilt) throw;
    return rebuilt;
  }
}

const Json& Experiment::field(const char* pointer) const {
  const Json::json_pointer place(pointer);
  if (!record_->contains(place)) {
    throw DataError("{}: has no {}, so it is damaged or not dew's; give another folder", path_.string(),
                    pointer + 1);
  }
  return record_->at(place);
}

bool Experiment::began_in_earlier_release(const std::string& config) const {
  const auto is_config = [&](const Json& argument) {
    return argument.is_string() && Path(argument.get<std::string>()).stem() == Path(config).stem();
  };
  return record_->value("dew_version", Json(version())) != version() &&
         std::ranges::any_of(record_->value("command_line", Json::array()), is_config);
}

void Experiment::check_data(const Mixture& data) const {
  const std::string run = path_.parent_path().string();
  const auto check_identity = [&](const char* what, const char* pointer, const std::string& given) {
    const Json& stored = field(pointer);
    if (stored == given) return;
    throw DataError(
        "{} was trained on {:.400} with {} {:.40}, and {} has {} \"{}\"; give the run's own data, or a new "
        "folder",
        run, to_line(field("/dataset/path")), what, to_line(stored), data.describe(), what, given);
  };
  if (const Tokenizer* tokenizer = data.codec().find_tokenizer();
      tokenizer != nullptr && record_->contains("tokenizer"))
    check_identity("tokenizer", "/tokenizer/fingerprint", tokenizer->fingerprint());
  check_identity("dataset", "/dataset/fingerprint", data.fingerprint());
}

TrainConfig Experiment::read_config(const Mixture& data) const {
  try {
    return read_train_config(config(), path_.string(), data);
  } catch (const UsageError& error) {
    throw DataError("{}", error.what());
  }
}

void Experiment::check_settings(const TrainConfig& config, const Mixture& data) const {
  // A rebuilt record has its paths as checkpoints hold them.
  const Json wanted = fault_.empty()
                          ? *config.resolved
                          : parse_json(without_absolute_paths(to_line(*config.resolved)), "the config");
  const std::vector<std::string> changes = forbidden_changes(*read_config(data).resolved, wanted);
  if (changes.empty()) return;
  throw UsageError("{} cannot resume with other settings: {}; restore them, or give a new folder",
                   path_.parent_path().string(), fmt::join(changes, "; "));
}

int64_t Experiment::last_resumed_step() const {
  const Json& resumes = field("/resumes");
  if (resumes.empty()) return -1;
  const Json step = resumes.back().contains("step") ? resumes.back()["step"] : Json();
  return step.is_number_integer() ? step.get<int64_t>() : INT64_MAX;
}

std::optional<std::string> Experiment::base() const {
  const Json path = record_->value("base", Json());
  return path.is_string() ? std::optional(path.get<std::string>()) : std::nullopt;
}

void Experiment::record_base(const std::string& path) {
  (*record_)["base"] = path;
  write_file_atomically(path_, to_document(*record_));
}

std::optional<int64_t> Experiment::micro_batch_on(const BackendTraits& device, int64_t ranks,
                                                  int64_t fsdp) const {
  const Json& choices = field("/choices");
  if (!choices.is_object() || choices.value("device", Json()) != device.name ||
      choices.value("ranks", Json(1)) != ranks || choices.value("fsdp", Json(1)) != fsdp)
    return std::nullopt;
  const Json chosen = choices.value("micro_batch", Json());
  return chosen.is_number_integer() && chosen > 0 ? std::optional(chosen.get<int64_t>()) : std::nullopt;
}

std::optional<double> Experiment::time_budget() const {
  const Json seconds = record_->value("budget_seconds", Json());
  return seconds.is_number() ? std::optional(seconds.get<double>()) : std::nullopt;
}

Json Experiment::precision() const {
  return member_of(field("/choices"), "precision");
}

std::optional<DType> Experiment::precision_on(const BackendTraits& device) const {
  const Json& choices = field("/choices");
  if (!choices.is_object() || choices.value("device", Json()) != device.name) return std::nullopt;
  return precision() == precision_name(DType::bf16) ? DType::bf16 : DType::f32;
}

void Experiment::adopt(const Launch& launch) {
  Json& record = *record_;
  record["config"] = *launch.config.resolved;
  record["given"] = *launch.config.given;
  record["choices"] = launch.choices();
  record.erase("budget_seconds");
  if (launch.time_budget) record["budget_seconds"] = *launch.time_budget;
  record_end({.status = "running"}, nullptr);
}

void Experiment::record_resume(const Launch& launch, int64_t step) {
  if (!fault_.empty()) {
    console::warn("rebuilt the run's record from its checkpoint, because {}", std::exchange(fault_, ""));
    set_aside(path_);
    *record_ = new_record(launch);
  }
  (*record_)["resumes"].push_back({{"time", now()},
                                   {"step", step},
                                   {"dew_version", version()},
                                   {"command_line", launch.command_line},
                                   {"hardware", hardware_of(launch)}});
  adopt(launch);
}

void Experiment::record_end(const Outcome& outcome, const Json& final_metrics) {
  (*record_)["status"] = outcome.status;
  (*record_)["reason"] = outcome.reason;
  (*record_)["final_metrics"] = final_metrics;
  write_file_atomically(path_, to_document(*record_));
}

}  // namespace dew
