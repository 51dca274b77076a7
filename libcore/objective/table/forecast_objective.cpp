#include "objective/table/forecast_objective.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "graph/stage.h"
#include "objective/table/forecast_metrics.h"

namespace dew {
namespace {

const LossTerm kForecastTerm{.name = "forecast"};

}  // namespace

/// The examples of a split run through the origins for each target in turn, so that an evenly spread subset
/// has every target.
class ForecastObjective::ForecastScorer final : public Scorer, public SequenceScorer {
 public:
  ForecastScorer(const ForecastObjective& objective, Weights& weights, int64_t batch)
      : objective_(objective) {
    Builder graph(weights.layout(), weights.options(batch));
    const LossTerm term = objective.build(graph).front();
    losses_ = graph.output(term.scores.losses);
    graph.output(term.outputs);
    stage_ = std::make_unique<Stage>(graph.finish(), term.outputs, weights.memory());
  }

  void add(std::span<const Example> examples, Evaluation& totals) override {
    const ForecastOrigins& origins = objective_.origins(*examples.front().split, /*is_scored=*/true);
    for (const Example& example : examples) {
      if (origins.count() > 0)
        push(origins.read(example.index % origins.count()), example.index / origins.count(), totals);
    }
    flush(totals, nullptr);
  }

  void add(std::span<const EventSequence> sequences, Evaluation& totals, const Listener& listener) override {
    const size_t columns = objective_.schema_.columns.size();
    const ForecastOrigins origins(std::make_unique<RawSequences>(sequences, columns), objective_.schema_,
                                  objective_.origin_rules(/*is_scored=*/true));
    for (int64_t index = 0; index < origins.count(); ++index) {
      const ForecastOrigins::Window window = origins.read(index);
      for (size_t target = 0; target < objective_.task_.targets.size(); ++target) {
        push(window, target, totals);
        if (std::ssize(waiting_) == stage_->executor.graph().batch_size) flush(totals, listener);
      }
    }
    flush(totals, listener);
  }

 private:
  struct Waiting {
    ForecastOrigins::Window window;
    size_t target = 0;
    ViewScale scale;
  };

  void push(const ForecastOrigins::Window& window, size_t target, Evaluation& totals) {
    const size_t column = objective_.task_.targets[target];
    waiting_.push_back(
        {window, target,
         objective_.fill_example(stage_->inputs, std::ssize(waiting_), window, column, totals.tally)});
  }

  void flush(Evaluation& totals, const Listener& listener) {
    if (waiting_.empty()) return;
    const ForecastShape& shape = objective_.feed_.shape();
    const std::vector<float> outputs = stage_->run(std::ssize(waiting_), shape.mixture_width());
    std::vector<float> losses(waiting_.size() * shape.steps());
    stage_->executor.download(losses_, std::span(losses));
    totals.terms.resize(1);
    for (const float loss : losses) totals.terms.front().loss_sum += loss;
    for (int64_t row = 0; const Waiting& one : waiting_) {
      tally_forecast(objective_.feed_, one.window, one.target,
                     std::span(outputs).subspan(row * shape.mixture_width()), one.scale, totals.tally);
      if (listener) report_first_step(one, losses[row], listener);
      row += shape.steps();
    }
    waiting_.clear();
  }

  /// The density is that of the cell, so that events with different histories can be compared.
  void report_first_step(const Waiting& one, float loss, const Listener& listener) {
    const std::vector<size_t>& targets = objective_.task_.targets;
    std::optional<float>& log = event_.logs.emplace_back();
    if (!std::isnan(one.window.events.column(targets[one.target])[objective_.feed_.shape().context]))
      log = static_cast<float>(-loss - std::log(one.scale.deviation));
    if (event_.logs.size() < targets.size()) return;
    event_.sequence = one.window.sequence;
    event_.position = one.window.event;
    listener(std::exchange(event_, {}));
  }

  const ForecastObjective& objective_;
  std::unique_ptr<Stage> stage_;
  Tensor losses_;
  std::vector<Waiting> waiting_;
  EventLikelihood event_;  // its targets may lie in two batches
};

ForecastObjective::ForecastObjective(const ModelConfig& model, TableSchema schema, ForecastTask task)
    : schema_(std::move(schema)), task_(std::move(task)), feed_(scope(), model, schema_, task_) {}

ForecastOrigins::Rules ForecastObjective::origin_rules(bool is_scored) const {
  return {.context = feed_.shape().context,
          .horizon = task_.horizon,
          .needs_whole_horizon = is_scored && !scoring_.per_event,
          .stride = scoring_.stride.value_or(1),
          .starts_at_events = scoring_.per_event};
}

const ForecastOrigins& ForecastObjective::origins(const Split& split, bool is_scored) const {
  const std::pair key(&split, is_scored);
  if (!origins_.contains(key)) {
    origins_.try_emplace(key, std::make_unique<StoredSequences>(split.as<TableSplit>()), schema_,
                         origin_rules(is_scored));
  }
  return origins_.at(key);
}

int64_t ForecastObjective::examples(const Split& split) const {
  if (const int64_t count = origins(split, /*is_scored=*/false).count(); count > 0)
    return count * std::ssize(task_.targets);
  throw DataError(
      "{}: no sequence of its split {} has more than 1 event, so there is nothing to learn; check --id",
      split.folder().string(), split.name());
}

/// At least 1, so that a split with no target still gives an evaluation.
int64_t ForecastObjective::scored_examples(const Split& split) const {
  return std::max<int64_t>(origins(split, /*is_scored=*/true).count() * std::ssize(task_.targets), 1);
}

std::vector<LossTerm> ForecastObjective::build(Builder& graph) const {
  const Tensor mixtures = feed_.build(graph);
  LossTerm term = kForecastTerm;
  const layers::Targets targets = term.declare_targets(graph, DType::f32, feed_.shape().steps());
  term.scores = layers::mixture_loss(graph, term.name, mixtures, targets, task_.components);
  if (!graph.options().training) term.outputs = layers::cast(graph, mixtures, DType::f32);
  return {term};
}

ViewScale ForecastObjective::fill_example(Inputs& inputs, int64_t slot, const ForecastOrigins::Window& window,
                                          size_t column, Tally& tally) const {
  // After a nearly flat history, one jump would otherwise outweigh the rest of the batch.
  constexpr float kMaxRelative = 100;
  const int64_t context = feed_.shape().context;
  const ViewScale scale = feed_.fill(inputs, slot, {window.events, 0, window.pad}, column);
  const std::span<float> answers = inputs.cleared<float>(kForecastTerm.targets_input(), slot);
  const std::span<float> weights = inputs.cleared<float>(kForecastTerm.weights_input(), slot);
  tally.tokens += context - window.pad;
  tally.counts.resize(1);
  for (int64_t step = 0; step < window.steps; ++step) {
    const float cell = window.events.column(column)[context + step];
    if (std::isnan(cell)) continue;
    answers[step] = std::clamp(scale.relative(cell), -kMaxRelative, kMaxRelative);
    tally.counts.front() += weights[step] = 1;
  }
  return scale;
}

Tally ForecastObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  Tally tally;
  for (int64_t slot = 0; const Example& example : examples) {
    const ForecastOrigins& all = origins(*example.split, /*is_scored=*/false);
    fill_example(inputs, slot++, all.read(example.index % all.count()),
                 task_.targets[example.index / all.count()], tally);
  }
  return tally;
}

std::unique_ptr<Scorer> ForecastObjective::make_scorer(Weights& weights, int64_t batch) const {
  return std::make_unique<ForecastScorer>(*this, weights, batch);
}

std::unique_ptr<SequenceScorer> ForecastObjective::make_sequence_scorer(Weights& weights) const {
  return std::make_unique<ForecastScorer>(*this, weights, scoring_batch(feed_.shape().patches()));
}

Metrics ForecastObjective::metrics(const Evaluation& evaluation) const {
  return forecast_metrics(feed_, evaluation);
}

bool ForecastObjective::can_rank_by(std::string_view metric) const {
  const std::string_view measure = metric.substr(0, metric.find('/'));
  const auto is_named = [&](size_t column) {
    return metric.substr(measure.size()) == "/" + schema_.columns[column].name;
  };
  return metric == "loss" || ((measure == "mse" || measure == "mae") &&
                              (measure == metric || std::ranges::any_of(task_.targets, is_named)));
}

void ForecastObjective::set_scoring(const TableScoring& scoring) {
  if (scoring.exclude_seen == true) throw UsageError("--exclude-seen: the model predicts no labels; drop it");
  scoring.check_stride(feed_.shape().context);
  scoring_ = scoring;
}

}  // namespace dew
