#include "train/run/run_checkpoints.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/console.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "base/stopwatch.h"
#include "interop/adapter.h"
#include "io/file/file_error.h"
#include "io/file/folder_lock.h"
#include "train/run/unsavable.h"

namespace dew {
namespace {

using namespace std::chrono_literals;

/// A shared disk that is full or unreachable often recovers quickly.
constexpr std::array kRetryPauses = {500ms, 2000ms};
/// A busy network disk's speed, assumed until a write has been timed.
constexpr double kSlowBytesPerSecond = 100e6;
/// Time to write the report, sync the files and exit.
constexpr double kSecondsToClose = 0.25;

}  // namespace

double RunCheckpoints::Write::perform() const {
  const Stopwatch clock;
  for (size_t failures = 0;; ++failures) {
    try {
      save_checkpoint(path, info, snapshot ? snapshot->tensors() : std::span<const StoredTensor>(),
                      scattered);
      break;
    } catch (const FileError& error) {
      if (failures == kRetryPauses.size()) {
        throw Unsavable(
            "{} (tried {} times); earlier checkpoints are unharmed, and the same command continues",
            error.what(), failures + 1);
      }
      std::this_thread::sleep_for(kRetryPauses[failures]);
    }
  }
  if (afterwards) afterwards();
  return clock.seconds();
}

RunCheckpoints::RunCheckpoints(const Parts& parts)
    : parts_(parts),
      size_(Snapshot::size_of(parts.weights.layout(), parts.config)),
      retention_(parts.config.checkpoint.retention) {
  if (parts.ranks.count() > 1) sharded_.emplace(parts.weights, parts.config, parts.ranks);
}

std::optional<RunState> RunCheckpoints::restore(Catalogue catalogue) {
  parts_.ranks.require_same("the number of checkpoints that they see", std::to_string(catalogue.size()),
                            kShareTheRun);
  while (!catalogue.empty()) {
    const int64_t newest = catalogue.rbegin()->first;
    RunState state;
    std::string fault;  // may be in a shard that only one rank reads
    try {
      state = load(newest);
    } catch (const DataError& error) {
      fault = error.what();
    }
    if ((fault = parts_.ranks.first_given(fault)).empty()) {
      for (const auto& [step, saved] : catalogue) unwanted_.merge(retention_.add(step, saved));
      return state;
    }
    catalogue.erase(newest);
    damaged_.push_back(newest);
    if (catalogue.empty()) {
      throw DataError("{}. No checkpoint is intact; remove {} to start again", fault,
                      parts_.run.checkpoints_folder().string());
    }
    console::warn("skipping {}", fault);
  }
  return std::nullopt;
}

RunState RunCheckpoints::load(int64_t step) {
  const Checkpoint checkpoint(parts_.run.checkpoint(step));
  RunState state = run_state_of(checkpoint, parts_.data.fingerprint());
  if (state.step != step) throw DataError("{}: holds step {}", checkpoint.path().string(), state.step);
  if (parts_.config.model.lora && !checkpoint.info().base)
    throw DataError("{}: names no base model", checkpoint.path().string());
  sharded_ ? sharded_->restore(checkpoint) : Snapshot::restore(parts_.weights, parts_.config, checkpoint);
  base_ = checkpoint.info().base;
  return state;
}

RunCheckpoints::Write RunCheckpoints::prepare(const Path& path, const RunState& state) const {
  Json config = *parts_.config.resolved;
  for (const auto& [key, value] : parts_.config.objective->fitted_settings(state.metrics))
    config["objective"][key] = value;
  return {.path = path,
          .info = {.config = to_line(config),
                   .codec = parts_.data.codec(),
                   .step = state.step,
                   .state = serialize(state, parts_.data.fingerprint(), parts_.choices.get())}};
}

RunCheckpoints::Write RunCheckpoints::prepare_checkpoint(const RunState& state, std::span<float> room) {
  wait();
  Write write = prepare(parts_.run.checkpoint(state.step), state);
  if (!sharded_) write.snapshot.emplace(parts_.weights, parts_.config, Snapshot::Options{.room = room});
  write.info.base = base_;
  unwanted_.merge(retention_.add(state.step, {state.metrics, state.is_for_score}));
  std::erase(damaged_, state.step);
  write.afterwards = [run = parts_.run, unwanted = std::exchange(unwanted_, {}),
                      damaged = std::exchange(damaged_, {})] {
    // Left in place, they would be taken for the run's latest.
    for (const int64_t step : damaged) set_aside(run.checkpoint(step));
    for (const int64_t step : unwanted) {
      FolderLock::require_held();
      if (!run.is_pinned(step)) std::filesystem::remove(run.checkpoint(step));
    }
  };
  return write;
}

void RunCheckpoints::on_lead(FunctionRef<void()> work) {
  parts_.ranks.lead_and_serve(work, [&](std::string_view request) { sharded_->serve(request); });
}

void RunCheckpoints::save(const RunState& state) {
  on_lead([&] { write_now(state); });
}

void RunCheckpoints::save_in_background(const RunState& state) {
  on_lead([&] { start_writing(state); });
}

void RunCheckpoints::write_now(const RunState& state) {
  Write write = prepare_checkpoint(state, {});
  if (sharded_) write.scattered = sharded_->tensors();
  const double seconds = write.perform();
  slowest_write_ = std::max(slowest_write_.value_or(0), seconds);
}

bool RunCheckpoints::copies_on_host() const {
  // An adapter is written in a fraction of a step, which is not worth the memory of a copy.
  return parts_.weights.backend().traits().host_addressable && !parts_.config.model.lora &&
         size_.bytes <= parts_.spare_bytes;
}

void RunCheckpoints::expect_save() {
  if (room_.valid() || !copies_on_host() || sharded_) return;
  const int64_t bytes = size_.room * size_of(DType::f32);
  auto room = std::make_shared<Buffer>(parts_.weights.backend().allocate(bytes));
  room_ = std::async(std::launch::async, [room, bytes] {
    constexpr int64_t kPageBytes = 4096;
    for (int64_t at = 0; at < bytes; at += kPageBytes) room->get()[at] = {};
    return room;
  });
}

void RunCheckpoints::start_writing(const RunState& state) {
  const bool trains_on_host = parts_.weights.backend().traits().host_addressable;
  // A copy of sharded weights would be the whole model on one rank.
  if (parts_.weights.sharding() != nullptr || (trains_on_host && !copies_on_host())) return write_now(state);
  std::span<float> room;  // a GPU's view is a copy already
  if (trains_on_host && !sharded_) {
    expect_save();
    room = {reinterpret_cast<float*>(room_.get()->get()), static_cast<size_t>(size_.room)};
  }
  auto write = std::make_unique<Write>(prepare_checkpoint(state, room));
  if (sharded_) write->scattered = sharded_->copy();
  writing_ = std::async(std::launch::async, [trains_on_host, owned = std::move(write)]() mutable {
    const std::unique_ptr<Write> mine = std::move(owned);  // so that the copy goes as soon as it is written
    if (!trains_on_host) return mine->perform();
    double seconds = 0;
    run_serially([&] { seconds = mine->perform(); });
    return seconds;
  });
}

void RunCheckpoints::wait() {
  if (writing_.valid()) slowest_write_ = std::max(slowest_write_.value_or(0), writing_.get());
}

void RunCheckpoints::poll() {
  if (writing_.valid() && writing_.wait_for(0s) == std::future_status::ready) wait();
}

void RunCheckpoints::set_base(OpenBase base) {
  base_ = std::move(base.name);
  base_model_ = std::move(base.model);
}

RemoteTensors RunCheckpoints::merged_model(int64_t step) const {
  const ModelSource& base = base_model_.value();
  if (base.weights_hash() != base_.value().hash) {
    throw DataError(
        "{}: was overwritten during the run, so the adapter cannot be merged into it; restore it, and the "
        "same command finishes",
        base.name());
  }
  const Checkpoint merged = folded_into(base, Checkpoint(parts_.run.checkpoint(step)));
  auto progress = std::make_shared<Progress>(
      Progress::Task{.label = "merging", .unit = "bytes", .total = bytes_in(merged.tensors())});
  return {merged.tensors(), [source = merged.source(merged.tensors()), progress](
                                const TensorChunk::Part& part, std::span<float> values) {
            source.read(part, values);
            progress->advance(std::ssize(bytes_of(values)));
          }};
}

std::optional<RunState> RunCheckpoints::earlier_best(const RunState& last) {
  if (!parts_.config.checkpoint.ends_with_best) return std::nullopt;
  wait();
  const std::optional<int64_t> step = best_step_in(parts_.run);
  if (!step || step == last.step) return std::nullopt;
  return run_state_of(Checkpoint(parts_.run.checkpoint(*step)), parts_.data.fingerprint());
}

void RunCheckpoints::save_final_model(const RunState& state, const std::optional<RunState>& best) {
  Write write = prepare(parts_.run.final_model(), best.value_or(state));
  if (best) write.info.state = with_run_end(write.info.state, state, parts_.data.fingerprint());
  if (base_) {
    wait();
    write.scattered = merged_model(write.info.step);
  } else if (best || sharded_) {
    const Checkpoint stored(parts_.run.checkpoint(write.info.step));
    write.scattered = {stored.weights(), [source = stored.source(stored.weights())](
                                             const TensorChunk::Part& part, std::span<float> values) {
                         source.read(part, values);
                       }};
  } else {
    write.snapshot.emplace(parts_.weights, parts_.config, Snapshot::Options{Snapshot::Contents::model});
  }
  write.perform();
}

double RunCheckpoints::seconds_to_save() const {
  const double one = slowest_write_.value_or(static_cast<double>(size_.bytes) / kSlowBytesPerSecond);
  // A write under way, the last checkpoint, and the final model if the run ends just then.
  const ParameterLayout& layout = parts_.weights.layout();
  const auto frozen_bytes =
      static_cast<double>((layout.count() - layout.trainable_count()) * size_of(DType::f32));
  return (writing_.valid() ? 3 : 2) * one + frozen_bytes / kSlowBytesPerSecond + kSecondsToClose;
}

}  // namespace dew
