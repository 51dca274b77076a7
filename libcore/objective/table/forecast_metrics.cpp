#include "objective/table/forecast_metrics.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace dew {
namespace {

/// One target's part of Tally::extras. Errors are those of cells, which are scaled as in training.
struct ForecastSums {
  enum Source : uint8_t { model, last, seasonal, sources };
  static constexpr size_t kSteps = 0;
  static constexpr size_t kCovered = 1;
  static constexpr size_t kSquared = 2;  // one for each source, as are the next
  static constexpr size_t kAbsolute = kSquared + sources;
  static constexpr size_t kCount = kAbsolute + sources;
};

/// The newest cell that is not missing, of those a multiple of `period` before `at` that lie in `known`.
/// Failing that, the training split's mean.
float repeated_cell(std::span<const float> cells, int64_t at, int64_t period, Range known) {
  for (at -= round_up(at - known.end + 1, period); at >= known.begin; at -= period) {
    if (!std::isnan(cells[at])) return cells[at];
  }
  return 0;
}

/// `name` is `mse` or `mae`, with any column.
void add_errors(const std::string& name, std::span<const double> sums, double factor, Metrics& all) {
  all.add(name, sums[ForecastSums::model] * factor);
  all.add("baseline_" + name, std::min(sums[ForecastSums::last], sums[ForecastSums::seasonal]) * factor);
  all.add("baseline_last_" + name, sums[ForecastSums::last] * factor);
  all.add("baseline_seasonal_" + name, sums[ForecastSums::seasonal] * factor);
}

void add_forecast_metrics(const std::string& suffix, std::span<const double> sums, double unit,
                          Metrics& all) {
  const double steps = sums[ForecastSums::kSteps];
  if (steps == 0) return;
  add_errors("mse" + suffix, sums.subspan(ForecastSums::kSquared), 1 / steps, all);
  add_errors("mae" + suffix, sums.subspan(ForecastSums::kAbsolute), unit / steps, all);
  all.add("coverage_80" + suffix, sums[ForecastSums::kCovered] / steps);
}

}  // namespace

void tally_forecast(const ForecastFeed& feed, const ForecastOrigins::Window& window, size_t target,
                    std::span<const float> outputs, const ViewScale& scale, Tally& tally) {
  const size_t column = feed.task().targets[target];
  const std::span<const float> cells = window.events.column(column);
  const Range known{window.pad, feed.shape().context};
  tally.extras.resize(feed.task().targets.size() * ForecastSums::kCount);
  const std::span<double> sums = std::span(tally.extras).subspan(target * ForecastSums::kCount);
  for (int64_t step = 0; step < window.steps; ++step) {
    const int64_t at = known.end + step;
    if (std::isnan(cells[at])) continue;
    const LogisticMixture mixture = feed.mixture(outputs, step, column, scale);
    const int64_t season = known.size() >= feed.task().season ? feed.task().season : 1;
    const std::array<double, ForecastSums::sources> guesses = {scale.cell(mixture.mean()),
                                                               repeated_cell(cells, at, 1, known),
                                                               repeated_cell(cells, at, season, known)};
    sums[ForecastSums::kSteps] += 1;
    sums[ForecastSums::kCovered] +=
        mixture.covers((cells[at] - scale.mean) / scale.deviation, kScoredInterval) ? 1 : 0;
    for (size_t source = 0; source < guesses.size(); ++source) {
      const double error = guesses[source] - cells[at];
      sums[ForecastSums::kSquared + source] += error * error;
      sums[ForecastSums::kAbsolute + source] += std::abs(error);
    }
  }
}

Metrics forecast_metrics(const ForecastFeed& feed, const Evaluation& evaluation) {
  const std::span<const double> extras = evaluation.tally.extras;
  std::array<double, ForecastSums::kCount> overall{};
  for (size_t index = 0; index < extras.size(); ++index) overall[index % overall.size()] += extras[index];
  Metrics all;
  all.add("loss", evaluation.loss());
  all.add_count("targets", overall[ForecastSums::kSteps]);
  add_forecast_metrics("", overall, 1, all);
  for (size_t target = 0; target * overall.size() < extras.size(); ++target) {
    const Column& column = feed.schema().columns[feed.task().targets[target]];
    add_forecast_metrics("/" + column.name, extras.subspan(target * overall.size()), column.unit(), all);
  }
  return all;
}

}  // namespace dew
