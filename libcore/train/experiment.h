#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/run_folder.h"
#include "comm/ranks.h"
#include "train/config.h"

namespace dew {

constexpr int kRunVersion = 1;

/// One job's work on a run.
struct Launch {
  const TrainConfig& config;
  const Mixture& data;
  const BackendTraits& device;
  const Ranks& ranks;
  const std::vector<std::string>& command_line;
  std::optional<int64_t> trial;  // of a sweep
  int64_t micro_batch = 0;
  DType precision = DType::f32;
  int64_t parameters = 0;
};

/// A run's experiment.json. Each change is written at once, atomically.
class Experiment {
 public:
  static Experiment start(const RunFolder& run, const Launch& launch);
  /// The record of the work to continue. A run that saved nothing has none, and simply starts again.
  static std::optional<Experiment> open_if_saved(const RunFolder& run);

  const Json& config() const { return field("/config"); }

  /// Throws, naming each difference, unless the run may go on with this config and data.
  void check_continues(const TrainConfig& config, const Mixture& data) const;

  /// What was chosen last, if that was for this kind of device and as many ranks. Another would round
  /// differently.
  std::optional<int64_t> micro_batch_on(const BackendTraits& device, int64_t ranks) const;

  /// The budget when the run last started or resumed.
  int64_t steps() const { return count("/choices/steps"); }

  void record_resume(const Launch& launch, int64_t step);

  struct Outcome {
    std::string status;  // running, stopped, failed or finished
    std::string reason;  // may be empty
  };
  void record_end(const Outcome& outcome, const Json& final_metrics);

 private:
  Experiment(Path path, Json record);
  const Json& field(const char* pointer) const;
  int64_t count(const char* pointer) const;
  void adopt(const Launch& launch);

  Path path_;
  std::shared_ptr<Json> record_;
};

}  // namespace dew
