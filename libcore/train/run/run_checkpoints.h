#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <set>

#include "checkpoint/retention.h"
#include "data/mixture.h"
#include "train/distributed/sharded_state.h"
#include "train/run/run_state.h"
#include "train/run/snapshot.h"

namespace dew {

constexpr auto kShareTheRun = "put the run's folder on a file system that all hosts share";

/// A LoRA run's base. Its files stay open for the final merge, so they may be moved or replaced meanwhile.
struct OpenBase {
  BaseModel name;
  ModelSource model;
};

/// Saves and restores a run's checkpoints. Its arguments must outlive it. The destructor waits for a write in
/// progress. Every rank takes part, and the lead writes.
class RunCheckpoints {
 public:
  struct Parts {
    const RunFolder& run;
    const TrainConfig& config;
    const Mixture& data;
    Weights& weights;
    Ranks& ranks;
    int64_t spare_bytes = 0;              // of the device's memory, while training
    std::shared_ptr<const Json> choices;  // Launch::choices()
  };

  explicit RunCheckpoints(const Parts& parts);

  /// Loads the newest of `catalogue` that is intact, and says which it skipped. Nothing where there are none.
  std::optional<RunState> restore(Catalogue catalogue);

  /// What a LoRA run's checkpoints name as their base. restore() sets it too.
  const std::optional<BaseModel>& base() const { return base_; }
  void set_base(OpenBase base);
  void move_base(std::string path) { base_.value().path = std::move(path); }

  /// Whether keep_best would keep a checkpoint of this state.
  bool is_among_best(const RunState& state) const { return retention_.is_among_best(state.metrics); }

  /// Then removes the checkpoints that no rule keeps any longer, unless they are pinned.
  void save(const RunState& state);
  /// The same, but returns once it has a copy, where there is memory for one. It waits for an earlier write.
  void save_in_background(const RunState& state);
  /// Starts to allocate that copy, whose page faults would be most of the pause. The memory is then kept.
  void expect_save();
  bool is_writing() const { return writing_.valid(); }
  /// Each rethrows a background write's error; only wait() blocks.
  void poll();
  void wait();

  /// The weights alone. The adapter of this step's checkpoint is merged into its base, a few rows at a time.
  /// With `best`, that is the step whose model it is.
  void save_final_model(const RunState& state, const std::optional<RunState>& best);
  /// If the config asks for the best step's model, and that is not the last: its state.
  std::optional<RunState> earlier_best(const RunState& last);

  /// A conservative estimate of how long it would take to end the run now.
  double seconds_to_save() const;

 private:
  struct Write {
    Path path;
    CheckpointInfo info;
    std::optional<Snapshot> snapshot;
    RemoteTensors scattered;  // those that are not in the snapshot
    std::function<void()> afterwards;

    /// Returns the seconds that it took.
    double perform() const;
  };

  RunState load(int64_t step);
  Write prepare(const Path& path, const RunState& state) const;
  RemoteTensors merged_model(int64_t step) const;
  Write prepare_checkpoint(const RunState& state, std::span<float> room);
  void on_lead(FunctionRef<void()> work);
  void write_now(const RunState& state);
  void start_writing(const RunState& state);
  bool copies_on_host() const;

  Parts parts_;
  Snapshot::Size size_;
  std::optional<ShardedState> sharded_;  // where there are several ranks
  RetentionTracker retention_;
  std::set<int64_t> unwanted_;  // removed by the next save
  std::optional<BaseModel> base_;
  std::optional<ModelSource> base_model_;
  std::vector<int64_t> damaged_;  // skipped by restore(), and set aside by the next save
  std::optional<double> slowest_write_;
  std::shared_future<std::shared_ptr<Buffer>> room_;
  std::future<double> writing_;  // declared last, since the write reads room_
};

}  // namespace dew
