#include "infer/table/predictor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "infer/table/path_summary.h"
#include "objective/table/table_objective.h"

namespace dew {
namespace {

/// Bounds the predictions that are buffered until their batch's last step.
constexpr int64_t kMaxWaitingNumbers = 1 << 22;
constexpr int64_t kDefaultSummarizedPaths = 200;

PredictionLayout layout_for(const TableModel& model, const PredictionOptions& options) {
  PredictionLayout layout{.numbers_paths = options.paths && options.quantiles.empty(),
                          .numbers_steps = options.steps.has_value()};
  for (const EventShape::Target& target : model.feed.shape().targets) {
    layout.targets.push_back({target.column, model.task.scales[target.column],
                              target.components > 0 && !options.quantiles.empty()});
  }
  layout.has_time =
      model.task.predicts_next() && (predicts_gap(model) || (options.steps && has_interval(model.schema)));
  return layout;
}

void check_options(const PredictionOptions& options, const TableModel& model,
                   const PredictionLayout& layout) {
  if (options.steps > 1 && !model.task.predicts_next()) {
    throw UsageError(
        "--steps: {} does not predict the very next event; that takes objective.kind causal with a "
        "target_offset of 1, or masked",
        model.name);
  }
  if (options.steps > 1) require_inputs_known("--steps", model.name, model.schema, model.task.inputs, layout);
  if (options.after_every_event && options.steps)
    throw UsageError("--all excludes --steps, but for a forecaster");
  if (options.stride > 1 && !model.task.is_causal())
    throw UsageError("--stride: {} is a masked model, which needs a view for each prediction; drop it",
                     model.name);
  require_stride_in_context(options.stride, model.config.context, model.name);
  if (options.quantiles.empty()) return;
  if (std::ranges::none_of(layout.targets, &PredictionLayout::Target::has_quantiles))
    throw UsageError(
        "--quantiles: {} has no real target with a distribution; train with objective.real_loss mixture",
        model.name);
  if (options.steps > 1 && (options.probabilities || options.top > 0))
    throw UsageError(
        "--quantiles: with --steps it sums up many paths, which have no --probabilities or --top; drop "
        "those");
}

/// With quantiles, the first step needs no paths and later ones need many.
PredictionOptions with_paths(PredictionOptions options, bool summarizes) {
  if (!options.quantiles.empty())
    options.paths = summarizes ? options.paths.value_or(kDefaultSummarizedPaths) : 1;
  if (summarizes && !options.draws()) options.rules.temperature = 1;
  if (summarizes && *options.paths * *options.steps > kMaxWaitingNumbers)
    throw UsageError("--quantiles: {} paths of {} steps are more than {} events; lower --count or --steps",
                     *options.paths, *options.steps, kMaxWaitingNumbers);
  return options;
}

PredictionOptions for_each_path(PredictionOptions options, bool summarizes) {
  if (summarizes) options.quantiles.clear();
  return options;
}

int64_t numbers_per_query(const TableModel& model, const PredictionOptions& options) {
  int64_t numbers = 0;
  for (const EventTask::Target& target : model.task.targets)
    numbers +=
        16 + 2 * options.top + (options.probabilities ? model.schema.columns[target.column].classes() : 0);
  return numbers * options.steps.value_or(1);
}

}  // namespace

Predictor::Predictor(TableModel& model, const PredictionOptions& options, PredictionVisitor visit)
    : model_(model),
      layout_(layout_for(model, options)),
      summarizes_(!options.quantiles.empty() && options.steps > 1),
      options_(with_paths(options, summarizes_)),
      visit_(std::move(visit)),
      passes_(model),
      chooser_(model, for_each_path(options_, summarizes_)),
      batch_(
          std::clamp<int64_t>(kMaxWaitingNumbers / numbers_per_query(model, options), 1, passes_.batch())) {
  check_options(options, model, layout_);
}

void Predictor::add(const EventSequence& sequence) {
  seen_.assign(model_.task.targets.size(), {});
  seen_events_ = 0;
  const int64_t length = sequence.events.length();
  if (!options_.after_every_event) return ask(sequence, length, 1);
  const int64_t first_rows =
      model_.task.shares_first_view(model_.config) ? model_.config.context : options_.stride;
  int64_t seen = length;
  while (seen > first_rows) seen -= options_.stride;
  ask(sequence, seen, seen);
  while (seen < length) ask(sequence, seen += options_.stride, options_.stride);
}

/// `end` never falls within a sequence.
std::vector<std::vector<int32_t>> Predictor::seen_until(const EventSequence& sequence, int64_t end) {
  const std::vector<EventTask::Target>& targets = model_.task.targets;
  if (std::ranges::none_of(targets, &EventTask::Target::excludes_seen)) return {};
  std::vector<std::vector<int32_t>> ids(targets.size());
  for (size_t target = 0; target < targets.size(); ++target) {
    if (!targets[target].excludes_seen) continue;
    for (const float cell : sequence.events.column(targets[target].column).first(end).subspan(seen_events_))
      seen_[target].add(cell);
    ids[target].assign(seen_[target].ids().begin(), seen_[target].ids().end());
  }
  seen_events_ = end;
  return ids;
}

void Predictor::ask(const EventSequence& sequence, int64_t seen, int64_t rows) {
  Query query{.recent = RecentEvents(model_.schema, sequence, seen, model_.config.context)};
  for (int64_t event = seen - rows; event < seen; ++event) {
    query.predictions.push_back(Prediction::after_event(sequence, event));
    query.times.push_back(sequence.times[event]);
    query.rows.push_back({.excluded = seen_until(sequence, event + 1)});
  }
  for (int64_t path = 1; path <= options_.paths.value_or(1); ++path) {
    for (Prediction& prediction : queries_.emplace_back(query).predictions) prediction.path = path;
    if (queries_.size() == batch_) flush();
  }
}

void Predictor::flush() {
  std::vector<Query*> running;
  for (Query& query : queries_) running.push_back(&query);
  while (!running.empty()) {
    take_step(running);
    std::erase_if(running, [](const Query* query) { return query->rows.empty(); });
  }
  for (const Query& query : std::exchange(queries_, {})) {
    if (!summarizes_) {
      std::ranges::for_each(query.predictions, std::ref(visit_));
      continue;
    }
    paths_.insert(paths_.end(), query.predictions.begin(), query.predictions.end());
    if (paths_.back().path == options_.paths)
      std::ranges::for_each(
          summarize_paths(std::exchange(paths_, {}), model_.schema, layout_, options_.quantiles),
          std::ref(visit_));
  }
}

void Predictor::take_step(std::span<Query* const> queries) {
  std::vector<EventView> views;
  views.reserve(queries.size());
  for (const Query* query : queries)
    views.push_back({query->recent.events, model_.task.is_causal() ? 0 : 1, query->recent.pad});
  const std::vector<float> all = passes_.run(views);

  const int64_t width = model_.config.width;
  std::vector<float> hidden;
  std::vector<EventChooser::Row> rows;
  for (int64_t end = 0; Query * query : queries) {
    end += model_.config.context * width;
    hidden.insert(hidden.end(), all.begin() + end - std::ssize(query->rows) * width, all.begin() + end);
    for (size_t at = query->predictions.size() - query->rows.size();
         const EventChooser::Row& row : query->rows)
      rows.push_back({&query->predictions[at++], row.excluded});
  }
  chooser_.choose(hidden, rows);
  for (size_t at = 0; Query * query : queries) {
    for (const EventTime time : query->times) finish_event(*rows[at++].prediction, time);
    roll_forward(*query);
  }
}

/// An end event has no other values, and no time.
void Predictor::finish_event(Prediction& prediction, EventTime last_time) const {
  if (is_end(prediction, layout_, model_.schema)) {
    for (Prediction::Target& target : std::span(prediction.targets).first(prediction.targets.size() - 1)) {
      target.id = kMaskId;
      target.value = NAN;
    }
    return;
  }
  if (!layout_.has_time) return;
  const auto gap =
      std::ranges::find(layout_.targets, model_.schema.gap_place(), &PredictionLayout::Target::column);
  prediction.time = predicts_gap(model_) ? after_gap(model_.schema, last_time,
                                                     prediction.targets[gap - layout_.targets.begin()].value)
                                         : after_interval(model_.schema, last_time);
}

void Predictor::roll_forward(Query& query) const {
  const Prediction& last = query.predictions.back();
  if (last.step == options_.steps.value_or(1) || is_end(last, layout_, model_.schema))
    return query.rows.clear();
  query.recent.append(layout_, last);
  query.times = {query.recent.time};
  std::vector<std::vector<int32_t>>& excluded = query.rows.front().excluded;
  for (size_t target = 0; target < excluded.size(); ++target) {
    if (model_.task.targets[target].excludes_seen) excluded[target].push_back(last.targets[target].id);
  }
  Prediction next{.sequence = last.sequence, .after = last.after, .path = last.path, .step = last.step + 1};
  query.predictions.push_back(std::move(next));
}

}  // namespace dew
