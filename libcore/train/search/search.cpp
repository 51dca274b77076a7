#include "train/search/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/counted.h"
#include "base/printable.h"
#include "io/file/output.h"
#include "train/config/config_file.h"
#include "train/run/run_state.h"
#include "train/run/unsavable.h"
#include "train/search/trial_store.h"

namespace dew {
namespace {

/// Asynchronous successive halving (Li et al., 2020). At a quarter of its steps, a trial goes on if it is in
/// the best third of those that have come as far, and at half, if in the better half.
constexpr int64_t kQuarters = 4;
constexpr std::array<int64_t, 2> kKeepsOneIn = {3, 2};
constexpr size_t kRungs = kKeepsOneIn.size();

bool is_weak(const Trial& trial, const std::vector<Trial>& all) {
  const size_t rung = trial.costs.size() - 1;
  int64_t rivals = 0;
  int64_t better = 0;
  for (const Trial& other : all) {
    if (other.number == trial.number || other.state == Trial::State::failed || other.costs.size() <= rung)
      continue;
    ++rivals;
    better += other.costs[rung] < trial.costs[rung] ? 1 : 0;
  }
  return better > 0 && kKeepsOneIn.at(rung) * better >= rivals;
}

/// Only the lead has the store and the trial.
class Worker {
 public:
  explicit Worker(const Search& search) : search_(search), ranks_(search.ranks) {
    if (ranks_.leads()) store_.emplace(search.folder, search.sweep, search.identity);
  }

  ExitStatus run() {
    while (true) {
      std::string claimed;
      if (store_ && (trial_ = store_->claim()))
        claimed = to_line({{"number", trial_->number}, {"values", search_.sweep.values_at(trial_->point)}});
      if ((claimed = ranks_.from_lead(claimed)).empty()) break;
      const Json trial = parse_json(claimed, "a trial");
      if (!attempt(trial["number"], trial["values"])) return ExitStatus::stopped_early;
    }
    if (store_) report();
    return ExitStatus::done;
  }

 private:
  /// Returns false where the worker must stop. Values that are refused or diverge are a result like any
  /// other.
  bool attempt(int64_t number, const Json& values) {
    console::note("trial {} of {}: {}", number, search_.sweep.trials(), to_line(values));
    try {
      const bool has_finished = train_trial(number, as_overrides(values)) == ExitStatus::done;
      if (has_finished) end_trial(Trial::State::finished);
      return ranks_.lead_decides([&] { return trial_->state != Trial::State::open; });
    } catch (const Error& error) {
      const SharedFailure failure = ranks_.share(error);
      if (failure.status() != ExitStatus::bad_usage &&
          std::string_view(failure.what()).find(kDiverged) == std::string_view::npos)
        throw SharedFailure(failure);
      console::warn("trial {} failed: {}", number, failure.what());
      end_trial(Trial::State::failed, failure.what());
      return true;
    }
  }

  ExitStatus train_trial(int64_t number, std::vector<std::string> values) {
    const RunFolder folder(trial_folder(search_.folder, number));
    TrainConfig config = search_.config_for(values, folder);
    const int64_t quarter = divide_up(config.train.steps, kQuarters);
    if (search_.sweep.stops_early() && (config.eval.every == 0 || config.eval.every > quarter)) {
      values.push_back(fmt::format("eval.every={}", quarter));
      config = search_.config_for(values, folder);
    }
    TrainingJob job = search_.job_for(config, folder);
    const Metric& metric = config.checkpoint.retention.best_metric;
    const auto is_validated = [](const Mixture::Part& part) { return part.dataset->has_split(kValidation); };
    if (metric.suite() == kValidation && std::ranges::none_of(job.data.parts(), is_validated))
      throw UsageError("a search ranks its trials by {}, and the data has no val split; make it with one",
                       metric.name);
    job.trial = number;
    job.after_evaluation = [&](const RunState& state) {
      const std::optional<double> cost = metric.cost(state.metrics);
      return ranks_.from_lead(store_ && cost ? record(*cost, state.step / quarter, state.has_ended(config))
                                             : "");
    };
    return train(job);
  }

  /// Returns why the trial should stop, or "". A resumed one passes rungs that it has been judged at.
  std::string record(double cost, size_t quarters, bool has_ended) {
    Trial& trial = *trial_;
    const size_t rungs = has_ended ? kRungs : std::min(quarters, kRungs);
    if (!has_ended && trial.costs.size() >= rungs) return "";
    trial.costs.resize(rungs, cost);
    if (has_ended) trial.costs.push_back(cost);
    if (!has_ended && search_.sweep.stops_early() && is_weak(trial, store_->all()))
      trial.state = Trial::State::pruned;
    store_->save(trial);
    return trial.state == Trial::State::pruned ? "the search" : "";
  }

  void end_trial(Trial::State state, const std::string& reason = "") {
    if (!store_) return;
    trial_->state = state;
    trial_->reason = reason;
    store_->save(*trial_);
  }

  void report() const {
    const std::vector<Trial> all = store_->all();
    const std::vector<Trial> ranked = ranked_trials(all);
    const auto count = [&](Trial::State state) { return std::ranges::count(all, state, &Trial::state); };
    if (const int64_t open = count(Trial::State::open); open > 0)
      return console::note("nothing is left to take; other workers still have {}", counted(open, "trial"));
    const Trial& best = ranked.front();
    if (best.state != Trial::State::finished)
      throw UsageError("no trial finished; trial {}: {}", ranked.back().number, ranked.back().reason);
    console::note("{} finished, {} stopped early and {} failed; the best is {}, which scored {:.5g}",
                  counted(count(Trial::State::finished), "trial"), count(Trial::State::pruned),
                  count(Trial::State::failed), to_line(search_.sweep.values_at(best.point)),
                  best.costs.empty() ? 0 : std::abs(best.costs.back()));
    output::line("{}", printable(trial_folder(search_.folder, best.number).string()));
  }

  const Search& search_;
  Ranks& ranks_;
  std::optional<TrialStore> store_;
  std::optional<Trial> trial_;
};

}  // namespace

ExitStatus search(const Search& search) {
  return Worker(search).run();
}

}  // namespace dew
