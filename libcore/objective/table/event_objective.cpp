#include "objective/table/event_objective.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/counted.h"
#include "base/error.h"
#include "base/ranking_metrics.h"
#include "objective/table/event_metrics.h"
#include "objective/table/event_scorer.h"

namespace dew {
namespace {

std::string term_name(const EventTask::Target& target) {
  return "target." + std::to_string(target.column);
}

/// Windows overlap only in long sequences, and never on an end event. Counting an event once for each window
/// that has it would teach that sequences go on for longer than they do.
void share_among_windows(const TableSplit& split, int64_t window, AskedView& view) {
  const int64_t context = std::ssize(view.questions);
  const int64_t own = split.place(window).first_event;
  std::vector<float> windows(context, 1);
  for (const int64_t direction : {-1, 1}) {
    for (int64_t other = window + direction; other >= 0 && other < split.windows(); other += direction) {
      const WindowPlace place = split.place(other);
      const int64_t shift = place.first_event - own;
      if (place.pad > 0 || std::abs(shift) >= context) break;
      for (int64_t row = std::max<int64_t>(shift, 0); row < std::min(context + shift, context); ++row)
        ++windows[row];
    }
  }
  for (int64_t row = 0; row < context; ++row) view.questions[row].weight = 1 / windows[row];
}

/// The hours and weekdays of a few events tell a sequence from all others, and a model would memorise what
/// follows. So half of the views lose their calendar, and the others half of its cells.
void hide_calendar(const TableSchema& schema, Random random, AskedView& view) {
  const bool hides_all = random.below(2, 0) == 0;
  for (size_t column = 0; column < schema.columns.size(); ++column) {
    if (!schema.columns[column].is_calendar()) continue;
    if (!view.masked) view.masked = view.events;
    const Random own = random.fork(column);
    for (int64_t at = 0; float& cell : view.masked->column(column)) {
      if (hides_all || own.below(2, at++) == 0) cell = kMaskId;
    }
  }
}

}  // namespace

class EventObjective::SplitScorer final : public Scorer {
 public:
  SplitScorer(const EventObjective& objective, Weights& weights, int64_t batch)
      : objective_(objective), scorer_(objective.feed_, weights, batch) {}

  void add(std::span<const Example> examples, Evaluation& totals) override {
    std::vector<int64_t> indices;
    for (const Example& example : examples) indices.push_back(example.index);
    scorer_.add(objective_.scored_views(*examples.front().split), indices, totals);
  }

 private:
  const EventObjective& objective_;
  EventScorer scorer_;
};

class EventObjective::RawScorer final : public SequenceScorer {
 public:
  RawScorer(const EventObjective& objective, Weights& weights)
      : objective_(objective), scorer_(objective.feed_, weights, scoring_batch(objective.model_.context)) {}

  void add(std::span<const EventSequence> sequences, Evaluation& totals, const Listener& listener) override {
    const size_t columns = objective_.schema_.columns.size();
    const ScoredViews views(std::make_unique<RawSequences>(sequences, columns), objective_.task_,
                            objective_.model_, columns, objective_.scoring_stride_);
    for (int64_t first = 0; first < views.examples(); first += scorer_.batch()) {
      std::vector<int64_t> examples(std::min(scorer_.batch(), views.examples() - first));
      std::iota(examples.begin(), examples.end(), first);
      scorer_.add(views, examples, totals, listener);
    }
  }

 private:
  const EventObjective& objective_;
  EventScorer scorer_;
};

EventObjective::EventObjective(const ModelConfig& model, TableSchema schema, EventTask task)
    : model_(model),
      schema_(std::move(schema)),
      task_(std::move(task)),
      feed_(scope(), model, schema_, task_) {
  for (size_t target = 0; target < task_.targets.size(); ++target) {
    if (feed_.shape().targets[target].is_large)
      samplers_.try_emplace(target, term_name(task_.targets[target]), feed_.column_of(target),
                            task_.negatives);
  }
}

ViewLayout EventObjective::layout_of(const TableSplit& split) const {
  return {.window_length = split.window_length(),
          .max_target_offset = split.window_length() - split.context(),
          .context = model_.context,
          .target_offset = task_.target_offset,
          .stride = task_.view_stride};
}

void EventObjective::prepare(const Split& split) {
  const ViewLayout layout = layout_of(split.as<TableSplit>());
  if (layout.last_start() < 0) {
    throw UsageError("{0}: has a context of {1}, and model.context is {2}; make it again with --context {2}",
                     split.folder().string(), split.context(), layout.context);
  }
  if (layout.target_offset > layout.max_target_offset) {
    throw UsageError(
        "{0}: holds targets up to {1} ahead, and objective.target_offset is {2}; make it again with "
        "--max-target-offset {2}",
        split.folder().string(), layout.max_target_offset, layout.target_offset);
  }
}

const PackedViews& EventObjective::packed_views(const Split& split) const {
  const auto& table = split.as<TableSplit>();
  return packed_views_.try_emplace(&split, table, layout_of(table), task_.packs).first->second;
}

const ScoredViews& EventObjective::scored_views(const Split& split) const {
  if (!scored_views_.contains(&split)) {
    scored_views_.try_emplace(&split, std::make_unique<StoredSequences>(split.as<TableSplit>()), task_,
                              model_, schema_.columns.size(), scoring_stride_);
  }
  return scored_views_.at(&split);
}

int64_t EventObjective::examples(const Split& split) const {
  if (const int64_t count = packed_views(split).count(); count > 0) return count;
  throw DataError(
      "{}: no sequence of its split {} has more than {}, so there is nothing to learn; check --id",
      split.folder().string(), split.name(),
      counted(layout_of(split.as<TableSplit>()).max_target_offset, "event"));
}

layers::Scores EventObjective::build_loss(Builder& graph, size_t target, const std::string& name,
                                          const Tensor& state, const layers::Targets& targets,
                                          const layers::Negatives& negatives) const {
  const EventShape::Target& shape = feed_.shape().targets[target];
  const TargetHead& head = feed_.network().head(target);
  const Tensor x = head.input(graph, state);
  if (negatives.ids) return layers::sampled_softmax(graph, name, x, head.table(), targets, negatives);
  if (shape.classes > 0) return layers::cross_entropy(graph, name, x, head.head(graph), targets);
  if (shape.components > 0) {
    return layers::mixture_loss(graph, name, head.linear()(graph, x), targets, shape.components,
                                feed_.scale_of(target).scaled_lowest(feed_.column_of(target)));
  }
  return layers::regression(graph, name, x, head.head(graph), targets,
                            task_.targets[target].real_loss == EventTask::RealLoss::absolute);
}

std::vector<LossTerm> EventObjective::build(Builder& graph) const {
  const Tensor hidden = feed_.build(graph);
  Tensor sum = hidden;
  std::vector<LossTerm> terms;
  for (size_t index = 0; index < task_.targets.size(); ++index) {
    const EventShape::Target& shape = feed_.shape().targets[index];
    LossTerm term{.name = term_name(task_.targets[index]), .weight = task_.targets[index].weight};
    if (shape.follows) term.weight /= 2;
    layers::Targets targets =
        term.declare_targets(graph, shape.classes > 0 ? DType::i32 : DType::f32, model_.context);
    const layers::Negatives negatives =
        shape.is_large && graph.options().training ? samplers_.at(index).declare(graph) : layers::Negatives();
    term.scores = build_loss(graph, index, term.name, hidden, targets, negatives);
    terms.push_back(term);
    if (!shape.follows) continue;

    const TargetCondition& condition = feed_.network().condition(index);
    sum = condition.add_given(graph, sum, feed_.declare_given(graph, index, model_.context));
    term.name += ".joint";
    targets.scale = term.declare_scale(graph);
    term.scores = build_loss(graph, index, term.name, condition.state(graph, sum), targets, negatives);
    terms.push_back(term);
  }
  return terms;
}

AskedView EventObjective::ask(const EventView& view, const MaskPlan& mask_plan) const {
  const int64_t last_target = view.start + task_.target_offset + model_.context - 1;
  AskedView asked = AskedView::ask(
      feed_, view, task_.kind == EventTask::Kind::final_value ? last_target : AskedView::kNoEvent, mask_plan);
  if (task_.packs) asked.skip_rows_before(view.pad(model_.context));
  return asked;
}

Tally EventObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  Tally tally;
  for (int64_t slot = 0; const Example& example : examples) {
    const auto& split = example.split->as<TableSplit>();
    Events events(schema_.columns.size(), split.window_length());
    std::vector<AskedView> views;
    for (Random random = example.random(); const Views::Place place : packed_views(split)[example.index]) {
      const EventView view{events, place.start, split.read(place.window, events)};
      const int64_t valid = model_.context - view.pad(model_.context);
      views.push_back(ask(view, task_.is_causal() ? MaskPlan() : task_.masking.draw(valid, random)));
      if (schema_.end_column && view.first_valid == 0) share_among_windows(split, place.window, views.back());
      hide_calendar(schema_, random.fork("calendar"), views.back());
      random = random.fork("next view");
    }
    tally += fill_example(inputs, slot++, views);
  }
  fill_negatives(inputs, Random(examples.front().batch_noise));
  return tally;
}

void EventObjective::fill_negatives(Inputs& inputs, Random random) const {
  for (const auto& [target, sampler] : samplers_) sampler.fill(inputs, random.fork(target));
}

Tally EventObjective::fill_example(Inputs& inputs, int64_t slot, std::span<const AskedView> views) const {
  const AskedExample example = fill_views(feed_, inputs, slot, views);
  Tally tally{.tokens = example.events};
  std::vector<std::vector<float>> answers;  // [target][row]
  for (size_t index = 0; const EventTask::Target& target : task_.targets) {
    const LossTerm names{.name = term_name(target)};
    const std::span<float> weights = inputs.cleared<float>(names.weights_input(), slot);
    std::vector<float>& cells = answers.emplace_back(model_.context);
    for (const AskedRow& row : example.rows) {
      const float answer = cells[row.row] = row.answer(target.column);
      if (!feed_.column_of(index).is_missing(answer))
        weights[row.row] = row.question.weight * target.weight_of(answer);
    }
    feed_.fill_answer(inputs, names.targets_input(), index, slot * model_.context, cells);
    const std::optional<size_t> earlier = feed_.shape().targets[index].follows;
    if (earlier) feed_.fill_given(inputs, index, slot * model_.context, answers[*earlier]);
    tally.counts.insert(tally.counts.end(), earlier ? 2 : 1,
                        std::accumulate(weights.begin(), weights.end(), 0.0));
    ++index;
  }
  return tally;
}

std::unique_ptr<Scorer> EventObjective::make_scorer(Weights& weights, int64_t batch) const {
  return std::make_unique<SplitScorer>(*this, weights, batch);
}

std::unique_ptr<SequenceScorer> EventObjective::make_sequence_scorer(Weights& weights) const {
  return std::make_unique<RawScorer>(*this, weights);
}

Metrics EventObjective::metrics(const Evaluation& evaluation) const {
  return event_metrics(feed_, evaluation);
}

bool EventObjective::can_rank_by(std::string_view metric) const {
  return is_event_metric(feed_, metric);
}

/// A recommender goes by NDCG, since the step with the lowest loss often ranks items poorly.
std::string EventObjective::main_metric() const {
  if (!task_.is_ranking) return "loss";
  return std::string(kNdcg.name) + "/" + schema_.columns[task_.item_column(schema_).value()].name;
}

std::vector<size_t> EventObjective::used_columns() const {
  std::set<size_t> places(task_.inputs.begin(), task_.inputs.end());
  for (const EventTask::Target& target : task_.targets) places.insert(target.column);
  if (task_.kind == EventTask::Kind::next_occurrence) places.insert(task_.occurrence.column);
  return {places.begin(), places.end()};
}

void EventObjective::set_scoring(const TableScoring& scoring) {
  if (scoring.per_event && task_.kind != EventTask::Kind::causal)
    throw UsageError(
        "--per-event: needs a model that predicts each event, with objective.kind causal, ranking or "
        "forecast");
  scoring.check_stride(model_.context);
  scoring_stride_ = scoring.stride.value_or(1);
  if (scoring.exclude_seen) task_.set_exclude_seen(*scoring.exclude_seen, schema_);
}

}  // namespace dew
