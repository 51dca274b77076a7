#include "train/run/run_contents.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/recorded_config.h"
#include "checkpoint/stored_paths.h"
#include "io/file/atomic.h"
#include "io/file/folder_lock.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

/// A job script may well send its output into the folder before dew starts, and a fresh volume is not empty.
bool is_harmless(const Path& path) {
  const Path name = path.filename();
  const Path extension = path.extension();
  return name == kLockFile || name == "lost+found" || name == ".gitkeep" || name == ".DS_Store" ||
         is_temporary(path) || extension == ".log" || extension == ".out" || extension == ".err";
}

Json as_stored(const TrainConfig& config) {
  return parse_json(without_absolute_paths(to_line(*config.resolved)), "the config");
}

}  // namespace

bool holds_run(const RunFolder& run) {
  if (run.path().empty()) throw UsageError("the run's path is empty");
  if (run.path() == "-") throw UsageError("-o -: a run is a folder, so it cannot go to stdout; name one");
  if (!fs::exists(run.path())) return false;
  if (!fs::is_directory(run.path()))
    throw DataError("{}: is a file; give a folder for the run", run.path().string());
  if (run.holds_run()) return true;
  for (const fs::directory_entry& entry : fs::directory_iterator(run.path())) {
    if (is_harmless(entry.path())) continue;
    throw DataError("{}: holds {} and no experiment.json, so it is not a run; give a new or empty folder",
                    run.path().string(), entry.path().filename().string());
  }
  return false;
}

OwnCheckpoints::OwnCheckpoints(const Experiment& experiment, const Mixture& data)
    : data_(data),
      recorded_(experiment.read_config(data)),
      last_resumed_step_(experiment.last_resumed_step()) {}

std::vector<std::string> OwnCheckpoints::differences(const Checkpoint& checkpoint) {
  const CheckpointInfo& info = checkpoint.info();
  const std::string path = checkpoint.path();
  const Json dataset = info.parsed_state(path).value("dataset", Json());
  if (dataset != data_.fingerprint())
    return {fmt::format("the data's fingerprint was {:.40} and is now \"{}\"", to_line(dataset),
                        data_.fingerprint())};
  if (info.config != last_text_) {
    try {
      Json config = parse_json(info.config, path);
      complete_recorded_config(config);
      last_ = read_train_config(config, path, data_);
    } catch (const UsageError& error) {
      return {error.what()};
    }
    last_text_ = info.config;
  }
  Json expected = as_stored(recorded_);
  for (const auto& [key, value] : recorded_.objective->fitted_settings(metrics_of(info)))
    expected["objective"][key] = value;
  std::vector<std::string> changes = forbidden_changes(as_stored(last_), expected);
  // The budget shapes the schedule. Only what came before the last resume can have had another.
  if (info.step > last_resumed_step_ && last_.train.steps != recorded_.train.steps)
    changes.push_back(
        fmt::format("train.steps was {} and is now {}", last_.train.steps, recorded_.train.steps));
  return changes;
}

void OwnCheckpoints::require(const Checkpoint& checkpoint) {
  const std::vector<std::string> changes = differences(checkpoint);
  if (changes.empty()) return;
  throw DataError("{}: is not a checkpoint of this run: {}; move it out of the run's folder",
                  checkpoint.path().string(), fmt::join(changes, "; "));
}

}  // namespace dew
