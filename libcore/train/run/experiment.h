#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/run_folder.h"
#include "comm/ranks.h"
#include "train/config/config.h"

namespace dew {

constexpr int kRunVersion = 1;

/// One invocation of the trainer on a run.
struct Launch {
  const TrainConfig& config;
  const Mixture& data;
  const BackendTraits& device;
  const Ranks& ranks;
  const std::vector<std::string>& command_line;
  std::optional<int64_t> trial;       // of a sweep
  std::optional<double> time_budget;  // in seconds, if that set the steps
  PassPlan pass;
  DType precision = DType::f32;
  int64_t parameters = 0;

  /// What decides the run's rounding, and its budget, as experiment.json and each checkpoint record them.
  Json choices() const;
};

/// A run's experiment.json. Each change is written at once, atomically.
class Experiment {
 public:
  static Experiment start(const RunFolder& run, const Launch& launch);
  /// The record of the work to continue. A run that saved nothing has none, and simply starts again.
  /// One that is missing or damaged is rebuilt, in memory, from the newest checkpoint that opens.
  static std::optional<Experiment> open_if_saved(const RunFolder& run);

  const Json& config() const { return field("/config"); }

  /// The part of it that the user gave at the last launch. Empty if that was not recorded.
  const Json& given() const { return field("/given"); }
  bool has_given() const { return has_given_; }

  /// Whether an earlier release started the run, from the config of this name.
  bool began_in_earlier_release(const std::string& config) const;

  /// Each throws, naming the differences, unless the run may go on with this data or config.
  void check_data(const Mixture& data) const;
  void check_settings(const TrainConfig& config, const Mixture& data) const;

  /// The recorded config, read again, so that keys which an older dew did not have take their defaults.
  TrainConfig read_config(const Mixture& data) const;

  /// The seconds of --budget, if that set the steps.
  std::optional<double> time_budget() const;

  /// The step from which the last launch resumed, or -1 if it started the run.
  int64_t last_resumed_step() const;

  /// The absolute path of a LoRA run's base, which its checkpoints do not hold.
  std::optional<std::string> base() const;
  void record_base(const std::string& path);

  /// The last launch's micro-batch, if it had this kind of device and rank count. Another size would round
  /// differently.
  std::optional<int64_t> micro_batch_on(const BackendTraits& device, int64_t ranks, int64_t fsdp) const;

  /// The last launch's precision, as train.precision spells it, or null.
  Json precision() const;
  /// The same, if that launch had this kind of device.
  std::optional<DType> precision_on(const BackendTraits& device) const;

  void record_resume(const Launch& launch, int64_t step);

  struct Outcome {
    std::string status;  // running, stopped, failed or finished
    std::string reason;  // may be empty
  };
  void record_end(const Outcome& outcome, const Json& final_metrics);

 private:
  Experiment(Path path, Json record);
  static Experiment open(const RunFolder& run);
  static std::optional<Experiment> rebuild(const RunFolder& run, const std::string& fault);
  const Json& field(const char* pointer) const;
  void adopt(const Launch& launch);

  Path path_;
  std::shared_ptr<Json> record_;
  bool has_given_ = true;
  std::string fault_;  // why it was rebuilt, or empty
};

}  // namespace dew
