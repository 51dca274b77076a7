#include "objective/table/training_sample.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/arithmetic.h"

namespace dew {
namespace {

constexpr int64_t kPerRead = 1 << 12;

LogScale fit_log_scale(std::span<const double> values, double knee) {
  double sum = 0;
  double squares = 0;
  const double origin = std::asinh(values.front() / knee);
  for (const double value : values) {
    const double log = std::asinh(value / knee) - origin;
    sum += log;
    squares += log * log;
  }
  const auto count = static_cast<double>(values.size());
  return {knee, origin + sum / count,
          std::sqrt(std::max(squares / count - sum * sum / (count * count), 0.0))};
}

/// The mean log-likelihood, up to a constant, if the values are normal on the scale of this knee (Box and
/// Cox).
double normal_fit(std::span<const double> values, double knee) {
  double slopes = 0;
  for (const double value : values) slopes -= std::log(std::hypot(value, knee));
  return slopes / static_cast<double>(values.size()) - std::log(fit_log_scale(values, knee).deviation);
}

/// The squared error of repeating the last `period` cells, from some origins. Every period meets the same
/// ones.
double seasonal_error(std::span<const float> cells, int64_t period, int64_t context, int64_t horizon,
                      int64_t origins) {
  double error = 0;
  const int64_t first = std::min(context, std::ssize(cells) / 2);
  const int64_t stride = divide_up(std::ssize(cells) - first, origins) | 1;
  for (int64_t origin = std::max<int64_t>(first, 1); origin < std::ssize(cells); origin += stride) {
    const int64_t lag = period <= origin ? period : 1;
    for (int64_t step = 0; step < std::min(horizon, std::ssize(cells) - origin); ++step) {
      if (std::isnan(cells[origin + step])) continue;
      int64_t at = origin - lag + step % lag;
      while (std::isnan(cells[at]) && at - lag >= std::max<int64_t>(origin - context, 0)) at -= lag;
      const double miss = cells[origin + step] - (std::isnan(cells[at]) ? 0 : cells[at]);
      error += miss * miss;
    }
  }
  return error;
}

}  // namespace

const std::vector<Events>& TrainingSample::runs() {
  if (train_ == nullptr || !runs_.empty()) return runs_;
  constexpr int64_t kMaxCells = 1 << 24;
  const int64_t wanted = std::min<int64_t>(1 << 18, kMaxCells / std::ssize(schema_.columns));
  const int64_t thinning = divide_up(train_->elements(), wanted);
  int64_t passed = 0;
  int64_t taken = 0;
  for (int64_t index = 0; index < train_->pieces(); index += kPerRead) {
    for (const TableSplit::Piece& piece :
         train_->read_pieces(index, std::min(kPerRead, train_->pieces() - index))) {
      for (int64_t first = 0; first < piece.events; first += kPerRead) {
        const int64_t count = std::min(kPerRead, piece.events - first);
        if (taken * thinning <= std::exchange(passed, passed + count)) {
          train_->read_events(piece.first_event + first, count,
                              runs_.emplace_back(schema_.columns.size(), count), 0);
          run_starts_.push_back(piece.first_event + first);
          taken += count;
        }
      }
    }
  }
  return runs_;
}

Events TrainingSample::on_grid(int64_t run, std::span<const Hole> holes) const {
  const int64_t first = run_starts_[run];
  const int64_t end = first + runs_[run].length();
  const TimeGrid grid(schema_, holes_among(holes, first + 1, end));
  Events steps(schema_.columns.size(), std::min(grid.step_of(end) - first, 4 * runs_[run].length()));
  grid.read(first, first + steps.length(), runs_[run], first, steps, 0);
  return steps;
}

/// A sample could miss the one sequence that has negative values.
const TrainingSample::Extremes& TrainingSample::extremes(size_t column) {
  if (!extremes_.empty()) return extremes_[column];
  extremes_.resize(schema_.columns.size());
  Events events(extremes_.size(), kPerRead);
  for (int64_t first = 0; train_ != nullptr && first < train_->elements(); first += kPerRead) {
    const int64_t count = std::min(kPerRead, train_->elements() - first);
    train_->read_events(first, count, events, 0);
    for (size_t place = 0; place < extremes_.size(); ++place) {
      auto& [least, most] = extremes_[place];
      for (const float cell : events.column(place).first(schema_.columns[place].is_real() ? count : 0)) {
        const double value = value_of(schema_.columns[place], cell);
        least = std::fmin(least, value);
        most = std::fmax(most, value);
      }
    }
  }
  return extremes_[column];
}

std::vector<double> TrainingSample::values(size_t column) {
  const Column& described = schema_.columns[column];
  std::vector<double> all;
  for (const Events& run : runs()) {
    for (const float cell : run.column(column)) {
      if (!std::isnan(cell)) all.push_back(value_of(described, cell));
    }
  }
  std::ranges::sort(all);
  return all;
}

std::optional<double> TrainingSample::lowest(size_t column) {
  constexpr double kHeadroom = 1024;  // later values may be far smaller than those of training
  const auto [least, most] = extremes(column);
  return least >= 0 && least <= most ? std::optional(least / kHeadroom) : std::nullopt;
}

std::optional<LogScale> TrainingSample::log_scale(size_t column) {
  constexpr size_t kMaxFitted = 4096;
  constexpr double kMinGain = 0.05;  // in nats for each value
  const std::vector<double> all = values(column);
  const std::span positive(std::ranges::upper_bound(all, 0.0), all.end());
  if (positive.empty() || extremes(column).least < 0 || all.front() == all.back()) return std::nullopt;
  // Below a millionth of the deviation, a cell no longer tells values apart.
  const double smallest =
      std::max(positive[positive.size() / 100] / 4, schema_.columns[column].unit() * 1e-6);
  const auto fitted = [&](double knee, double headroom) {
    LogScale scale = fit_log_scale(all, knee);
    scale.highest = headroom * extremes(column).most;
    return scale;
  };
  if (column == schema_.gap_place()) return fitted(smallest, 2);

  std::vector<double> some;
  for (size_t at = 0; at < positive.size(); at += 1 + positive.size() / kMaxFitted)
    some.push_back(positive[at]);
  if (some.front() == some.back()) return std::nullopt;
  double best_fit = normal_fit(some, 1024 * some.back()) + kMinGain;  // which is as good as linear
  std::optional<LogScale> best;
  for (int step = 0; std::ldexp(smallest, step) < some.back(); ++step) {
    const double knee = std::ldexp(smallest, step);
    if (const double fit = normal_fit(some, knee); fit > best_fit) {
      best_fit = fit;
      best = fitted(knee, 10);  // prices and counts grow, where gaps seldom do
    }
  }
  return best;
}

double TrainingSample::repeat_share(size_t column) {
  double events = 0;
  double repeats = 0;
  for (const Events& run : runs()) {
    std::unordered_set<float> seen;
    for (const float cell : run.column(column)) {
      if (cell < kFirstLabelId) continue;
      events += 1;
      repeats += seen.insert(cell).second ? 0 : 1;
    }
  }
  return events > 0 ? repeats / events : 0;
}

int64_t TrainingSample::season(std::span<const size_t> columns, int64_t context, int64_t horizon) {
  constexpr int64_t kMaxPeriod = 2048;
  constexpr int64_t kMaxErrors = 1 << 17;  // for each period
  const int64_t origins = std::max<int64_t>(kMaxErrors / (horizon * std::ssize(columns)), 1);
  const int64_t used_runs = std::min(origins, std::ssize(runs()));
  std::vector<double> errors(std::min(context, kMaxPeriod));
  const std::vector<Hole> holes = train_ != nullptr ? train_->read_holes() : std::vector<Hole>();
  for (int64_t index = 0; index < used_runs; ++index) {
    const Events run = on_grid(index * std::ssize(runs()) / used_runs, holes);
    for (int64_t period = 1; period <= std::ssize(errors); ++period) {
      for (const size_t column : columns)
        errors[period - 1] +=
            seasonal_error(run.column(column), period, context, horizon, origins / used_runs);
    }
  }
  // A multiple of the true period does about as well, and may win by chance.
  constexpr double kSlack = 1.1;
  const int64_t best = 1 + std::ranges::min_element(errors) - errors.begin();
  int64_t period = std::min<int64_t>(best, 2);
  while (best % period != 0 || errors[period - 1] > kSlack * errors[best - 1]) ++period;
  return period;
}

}  // namespace dew
