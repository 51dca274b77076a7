#include "tracking/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

#include "base/units.h"
#include "checkpoint/metric.h"

namespace dew {
namespace {

constexpr double kWorst = std::numeric_limits<double>::infinity();

bool differs(std::span<const RunRecord> runs, std::string_view key) {
  std::set<std::string> values;
  for (const RunRecord& run : runs) {
    if (run.settings.empty()) continue;
    const Setting* setting = run.setting(key);
    values.insert(setting != nullptr ? setting->json : "null");
  }
  return values.size() > 1;
}

/// A metric of the best validation.
std::optional<double> best_metric(const RunRecord& run, std::string_view metric) {
  const BestScore* best = run.best(run.ranked_validation);
  return best != nullptr ? best->find(metric) : std::nullopt;
}

/// Lower is better.
double cost_of(std::optional<double> score, std::string_view metric) {
  return !score ? kWorst : Metric::rises(metric) ? -*score : *score;
}

/// Whether `val` has the same examples in all the runs that have one.
bool share_validation(std::span<const RunRecord> runs) {
  std::set<int64_t> targets;
  for (const RunRecord& run : runs) {
    if (const BestScore* score = run.best(kValidationLines)) targets.insert(score->targets);
  }
  return targets.size() <= 1;
}

/// Whether another run has scored more of its validation split than this one has so far.
bool has_partial_score(const RunRecord& run, std::span<const RunRecord> runs) {
  const BestScore* own = run.widest_validation();
  return own != nullptr && run.status != "finished" && std::ranges::any_of(runs, [&](const RunRecord& other) {
           const BestScore* theirs = other.widest_validation();
           return theirs != nullptr && theirs->targets > own->targets;
         });
}

std::string count_text(std::optional<double> count) {
  return count ? format_count(*count) : "-";
}

std::string score_text(std::optional<double> score) {
  return score ? fmt::format("{:#.5g}", *score) : "-";
}

std::string progress_text(const RunRecord& run) {
  const bool is_short = run.budget && static_cast<double>(run.step) < *run.budget;
  return is_short ? fmt::format("{}/{:.0f}", run.step, *run.budget) : std::to_string(run.step);
}

}  // namespace

std::vector<std::string> differing_settings(std::span<const RunRecord> runs) {
  std::vector<std::string> keys;
  std::set<std::string_view> seen;
  for (const RunRecord& run : runs) {
    for (const Setting& setting : run.settings) {
      if (seen.insert(setting.key).second && differs(runs, setting.key)) keys.push_back(setting.key);
    }
  }
  return keys;
}

std::vector<std::string> setting_texts(const RunRecord& run, std::span<const std::string> keys) {
  std::vector<std::string> texts;
  for (const std::string& key : keys) {
    const Setting* setting = run.setting(key);
    texts.push_back(setting != nullptr ? setting->text : "-");
  }
  return texts;
}

std::vector<std::string> evaluated_splits(std::span<const RunRecord> runs) {
  std::vector<std::string> splits;
  for (const RunRecord& run : runs) {
    for (const BestScore& score : run.best_scores) {
      if (std::ranges::find(splits, score.split) != splits.end()) continue;
      splits.insert(score.split == kValidationLines ? splits.begin() : splits.end(), score.split);
    }
  }
  return splits;
}

std::string comparable_metric(std::span<const RunRecord> runs) {
  if (tokenizers_differ(runs)) return "bits_per_byte";
  const auto is_shared = [&](const RunRecord& run) { return run.measure == runs.front().measure; };
  return !runs.empty() && std::ranges::all_of(runs, is_shared) ? runs.front().measure : "loss";
}

bool tokenizers_differ(std::span<const RunRecord> runs) {
  return differs(runs, "tokenizer.fingerprint");
}

bool objectives_differ(std::span<const RunRecord> runs) {
  return differs(runs, "objective.kind");
}

bool validations_differ(std::span<const RunRecord> runs) {
  std::set<int64_t> targets;
  for (const RunRecord& run : runs) {
    const BestScore* score = run.widest_validation();
    if (score != nullptr && run.status == "finished") targets.insert(score->targets);
  }
  return targets.size() > 1 && !tokenizers_differ(runs);
}

const RunRecord* run_with_best_model(std::span<const RunRecord> runs) {
  const std::string metric = comparable_metric(runs);
  const auto sort_key = [&](const RunRecord& run) {
    // Only the last step is scored on the whole split.
    const BestScore* widest = run.ends_with_best ? run.best(kValidationLines) : run.widest_validation();
    const std::optional<double> score =
        widest != nullptr ? run.final_metric(widest->split, metric) : std::nullopt;
    return std::tuple(run.status != "finished", cost_of(score, metric),
                      run.last(kTrainingLines, "loss").value_or(kWorst));
  };
  const RunRecord* best = nullptr;
  for (const RunRecord& run : runs) {
    if (run.has_model && (best == nullptr || sort_key(run) < sort_key(*best))) best = &run;
  }
  return best;
}

void rank_runs(std::vector<RunRecord>& runs) {
  const std::string metric = comparable_metric(runs);
  std::set<std::string> partial;
  const bool is_shared = share_validation(runs);
  for (RunRecord& run : runs) {
    if (is_shared || run.widest_validation() == nullptr) continue;
    run.ranked_validation = run.widest_validation()->split;
    if (has_partial_score(run, runs)) partial.insert(run.name);
  }
  const auto sort_key = [&](const RunRecord& run) {
    const std::optional<double> score = best_metric(run, metric);
    return std::tuple(!score, partial.contains(run.name), cost_of(score, metric),
                      run.last(kTrainingLines, "loss").value_or(kWorst));
  };
  std::ranges::stable_sort(runs, {}, sort_key);
}

std::vector<std::vector<std::string>> score_table(std::span<const RunRecord> runs) {
  std::vector<std::string> splits = evaluated_splits(runs);
  std::erase_if(splits,
                [](const std::string& split) { return is_validation(split) && split != kValidationLines; });
  const bool by_bytes = tokenizers_differ(runs);
  const std::string measure = by_bytes || comparable_metric(runs) == "loss" ? "" : " " + runs.front().measure;
  std::vector<std::string> headings = {"run", "status", "step", "tokens", "parameters", "train loss"};
  for (const std::string& split : splits) headings.push_back(fmt::format("best {}{} (step)", split, measure));
  if (by_bytes) headings.emplace_back("val bits/byte");

  std::vector<std::vector<std::string>> rows = {headings};
  for (const RunRecord& run : runs) {
    rows.push_back({run.name, run.status, progress_text(run), count_text(run.last(kTrainingLines, "tokens")),
                    count_text(run.parameters), score_text(run.last(kTrainingLines, "loss"))});
    for (const std::string& split : splits) {
      const BestScore* best = run.best(split == kValidationLines ? run.ranked_validation : split);
      rows.back().push_back(best != nullptr ? fmt::format("{} ({})", score_text(best->value), best->step)
                                            : "-");
    }
    if (by_bytes) rows.back().push_back(score_text(best_metric(run, "bits_per_byte")));
  }
  return rows;
}

}  // namespace dew
