#include "infer/table/path_summary.h"

#include <algorithm>
#include <map>

namespace dew {
namespace {

using Draws = std::vector<const Prediction*>;

/// Interpolates between sorted values, as NumPy does.
double sample_quantile(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

Prediction::Target summarize_real(const Draws& draws, size_t target, std::span<const double> quantiles) {
  std::vector<double> values;
  for (const Prediction* draw : draws) values.push_back(draw->targets[target].value);
  std::ranges::sort(values);
  Prediction::Target summary{.value = sample_quantile(values, 0.5)};
  for (const double share : quantiles) summary.quantiles.push_back(sample_quantile(values, share));
  return summary;
}

int32_t most_common_id(const Draws& draws, size_t target) {
  std::map<int32_t, int64_t> counts;
  for (const Prediction* draw : draws) ++counts[draw->targets[target].id];
  return std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
}

}  // namespace

std::vector<Prediction> summarize_paths(std::span<const Prediction> paths, const TableSchema& schema,
                                        const PredictionLayout& layout, std::span<const double> quantiles) {
  std::vector<Draws> running;  // by step
  for (const Prediction& draw : paths) {
    running.resize(std::max<size_t>(running.size(), draw.step));
    if (!is_end(draw, layout, schema)) running[draw.step - 1].push_back(&draw);
  }

  std::vector<Prediction> steps;
  for (Draws& draws : running) {
    Prediction& summary =
        steps.emplace_back(Prediction{.sequence = paths.front().sequence, .after = paths.front().after});
    summary.step = std::ssize(steps);
    summary.targets.resize(layout.targets.size());
    if (2 * std::ssize(draws) < paths.back().path) {
      summary.targets.back().id = kEndId;
      break;
    }
    for (size_t target = 0; target < layout.targets.size(); ++target) {
      summary.targets[target] = schema.columns[layout.targets[target].column].is_real()
                                    ? summarize_real(draws, target, quantiles)
                                    : Prediction::Target{.id = most_common_id(draws, target)};
    }
    std::ranges::sort(draws, {}, &Prediction::time);
    summary.time = draws[draws.size() / 2]->time;
  }
  return steps;
}

}  // namespace dew
