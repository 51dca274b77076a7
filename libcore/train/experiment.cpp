#include "train/experiment.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "base/allocation.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/version.h"
#include "io/atomic.h"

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

}  // namespace

Experiment::Experiment(Path path, Json record)
    : path_(std::move(path)), record_(std::make_shared<Json>(std::move(record))) {}

Experiment Experiment::start(const RunFolder& run, const Launch& launch) {
  std::random_device entropy;
  const Codec& codec = launch.data.codec();
  Experiment experiment(
      run.experiment(),
      {{"format", kFormat},
       {"version", kRunVersion},
       {"run_id", fmt::format("{:08x}{:08x}", entropy(), entropy())},
       {"start_time", now()},
       {"dew_version", version()},
       {"command_line", launch.command_line},
       {"config", nullptr},
       {"choices", nullptr},
       {"seed", launch.config.train.seed},
       {"parameters", launch.parameters},
       {codec.noun(), codec.identity()},
       {"dataset", {{"path", launch.data.describe()}, {"fingerprint", launch.data.fingerprint()}}},
       {"datasets", parts_of(launch.data)},
       {"hardware", hardware_of(launch)},
       {"resumes", Json::array()}});
  if (launch.trial) (*experiment.record_)["trial"] = *launch.trial;
  experiment.adopt(launch);
  return experiment;
}

std::optional<Experiment> Experiment::open_if_saved(const RunFolder& run) {
  if (run.path().empty() || !std::filesystem::exists(run.experiment())) return std::nullopt;
  Experiment experiment(run.experiment(), read_json_file(run.experiment()));
  const std::string path = run.experiment().string();
  if (experiment.field("/format") != kFormat) throw DataError("{}: is not dew's; give another folder", path);
  if (const Json& found = experiment.field("/version"); found != kRunVersion) {
    throw DataError("{}: has run format {:.20}, and this dew reads {}; use a newer dew", path, to_line(found),
                    kRunVersion);
  }
  if (!experiment.field("/resumes").is_array())
    throw DataError("{}: is damaged: resumes is not a list", path);
  if (!experiment.config().is_object()) throw DataError("{}: is damaged: config is not an object", path);
  if (run.steps().empty() && !std::filesystem::exists(run.final_model())) return std::nullopt;
  return experiment;
}

const Json& Experiment::field(const char* pointer) const {
  const Json::json_pointer place(pointer);
  if (!record_->contains(place)) {
    throw DataError("{}: has no {}, so it is damaged or not dew's; give another folder", path_.string(),
                    pointer + 1);
  }
  return record_->at(place);
}

void Experiment::check_continues(const TrainConfig& config, const Mixture& data) const {
  const std::string run = path_.parent_path().string();
  const auto check_identity = [&](const char* what, const char* pointer, const std::string& given) {
    const Json& stored = field(pointer);
    if (stored == given) return;
    throw DataError(
        "{} was trained on {:.400} with {} {:.40}, and {} has {} \"{}\"; give the run's own data, or a new "
        "folder",
        run, to_line(field("/dataset/path")), what, to_line(stored), data.describe(), what, given);
  };
  if (data.codec().is_text() && record_->contains("tokenizer"))
    check_identity("tokenizer", "/tokenizer/fingerprint", data.codec().fingerprint());
  check_identity("dataset", "/dataset/fingerprint", data.fingerprint());

  // Read again, so that keys which an older dew did not have take their defaults.
  std::vector<std::string> changes;
  try {
    changes = forbidden_changes(read_train_config(field("/config"), path_.string(), data), config);
  } catch (const UsageError& error) {
    throw DataError("{}", error.what());
  }
  if (changes.empty()) return;
  throw UsageError("{} cannot resume with other settings: {}; restore them, or give a new folder", run,
                   fmt::join(changes, "; "));
}

int64_t Experiment::count(const char* pointer) const {
  const Json& value = field(pointer);
  if (value.is_number_integer() && value.get<int64_t>() > 0) return value.get<int64_t>();
  throw DataError("{}: is damaged: {} is not a count", path_.string(), pointer + 1);
}

std::optional<int64_t> Experiment::micro_batch_on(const BackendTraits& device, int64_t ranks) const {
  const bool is_alike =
      field("/choices/device") == device.name && field("/choices").value("ranks", Json(1)) == ranks;
  return is_alike ? std::optional(count("/choices/micro_batch")) : std::nullopt;
}

void Experiment::adopt(const Launch& launch) {
  Json& record = *record_;
  record["config"] = *launch.config.resolved;
  record["choices"] = {{"device", launch.device.name},
                       {"precision", precision_name(launch.precision)},
                       {"ranks", launch.ranks.count()},
                       {"micro_batch", launch.micro_batch},
                       {"steps", launch.config.train.steps}};
  record_end({.status = "running"}, nullptr);
}

void Experiment::record_resume(const Launch& launch, int64_t step) {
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
