#include "infer/table/forecaster.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "objective/objective.h"

namespace dew {

Forecaster::Forecaster(ForecastModel& model, const PredictionOptions& options, PredictionVisitor visit)
    : model_(model),
      options_(options),
      steps_(options.steps.value_or(model.task.horizon)),
      layout_{.numbers_paths = options.paths && options.quantiles.empty(),
              .numbers_steps = true,
              .has_time = has_interval(model.schema)},
      visit_(std::move(visit)) {
  for (const size_t column : model.task.targets)
    layout_.targets.push_back({column, model.task.scales[column], !options.quantiles.empty()});
  if (options.probabilities || options.top > 0)
    throw UsageError("--probabilities and --top are for labels, and {} forecasts numbers; use --quantiles",
                     model.name);
  if (!options.quantiles.empty()) {
    if (steps_ > model.task.horizon) {
      throw UsageError("--quantiles: {} has them for {} steps; train with an objective.horizon of {}",
                       model.name, model.task.horizon, steps_);
    }
    // They are exact, and need no paths.
    options_.paths.reset();
    options_.rules.temperature = 0;
  }
  if (steps_ > (options_.draws() ? 1 : model.task.horizon))
    require_inputs_known(options_.draws() ? "drawing paths" : "--steps", model.name, model.schema,
                         model.task.inputs, layout_);

  constexpr int64_t kMaxWaitingValues = 1 << 18;
  const int64_t batch = std::clamp<int64_t>(kMaxWaitingValues / (steps_ * std::ssize(layout_.targets)), 1,
                                            scoring_batch(model.feed.shape().patches()));
  Builder graph(model.weights.layout(), model.weights.options(batch));
  const Tensor mixtures = graph.output(model.feed.build(graph));
  stage_ = std::make_unique<Stage>(graph.finish(), mixtures, model.weights.memory());
}

void Forecaster::add(const EventSequence& sequence) {
  const int64_t length = sequence.events.length();
  const TimeGrid grid(model_.schema, sequence.holes);
  for (int64_t seen = options_.after_every_event ? 1 + (length - 1) % options_.stride : length;
       seen <= length; seen += options_.stride)
    ask(sequence, grid, seen);
}

void Forecaster::ask(const EventSequence& sequence, const TimeGrid& grid, int64_t seen) {
  Query query{.recent = RecentEvents(model_.schema, sequence, seen, model_.config.context, grid)};
  Prediction next = Prediction::after_event(sequence, seen - 1);
  next.targets.resize(layout_.targets.size());
  for (; next.step <= steps_; ++next.step) {
    if (layout_.has_time) next.time = after_interval(model_.schema, next.time.value_or(query.recent.time));
    query.steps.push_back(next);
  }
  for (int64_t path = 1; path <= options_.paths.value_or(1); ++path) {
    for (Prediction& step : queries_.emplace_back(query).steps) step.path = path;
    if (std::ssize(queries_) == stage_->executor.graph().batch_size) flush();
  }
}

void Forecaster::flush() {
  const int64_t per_pass = options_.draws() ? 1 : model_.task.horizon;
  for (int64_t first = 0; !queries_.empty() && first < steps_; first += per_pass) {
    const Range range{first, std::min(first + per_pass, steps_)};
    for (size_t target = 0; target < layout_.targets.size(); ++target) forecast(target, range);
    if (range.end == steps_) break;
    for (Query& query : queries_) {
      for (int64_t step = range.begin; step < range.end; ++step)
        query.recent.append(layout_, query.steps[step]);
    }
  }
  for (const Query& query : std::exchange(queries_, {})) std::ranges::for_each(query.steps, std::ref(visit_));
}

void Forecaster::forecast(size_t target, Range range) {
  const size_t column = layout_.targets[target].column;
  std::vector<ViewScale> scales;
  for (const Query& query : queries_)
    scales.push_back(model_.feed.fill(stage_->inputs, std::ssize(scales),
                                      {query.recent.events, 0, query.recent.pad}, column));
  const std::vector<float> outputs = stage_->run(std::ssize(queries_), stage_->output.cols);
  require_finite(outputs, model_.name);

  for (size_t slot = 0; slot < queries_.size(); ++slot) {
    const auto in_units = [&](double relative) {
      return layout_.targets[target].scale.value(model_.schema.columns[column], scales[slot].cell(relative));
    };
    const std::span<const float> own = std::span(outputs).subspan(slot * outputs.size() / queries_.size());
    for (int64_t step = range.begin; step < range.end; ++step) {
      const LogisticMixture mixture = model_.feed.mixture(own, step - range.begin, column, scales[slot]);
      Prediction& prediction = queries_[slot].steps[step];
      for (const double share : options_.quantiles)
        prediction.targets[target].quantiles.push_back(in_units(mixture.quantile(share)));
      if (!options_.draws()) {
        prediction.targets[target].value = in_units(mixture.mean());
        continue;
      }
      const Random random = prediction.random(options_.seed).fork(target);
      prediction.targets[target].value =
          in_units(mixture.draw(options_.rules.temperature, random.uniform(0), random.uniform(1)));
    }
  }
}

}  // namespace dew
