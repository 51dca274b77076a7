#include "objective/table/event_scorer.h"

#include <algorithm>
#include <deque>
#include <numbers>
#include <numeric>
#include <utility>

#include "objective/table/event_metrics.h"

namespace dew {
namespace {

std::vector<int32_t> ranks_by_count(const Column& column) {
  if (column.counts.empty()) return {};
  std::vector<int32_t> labels(column.counts.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::stable_sort(labels, std::greater(), [&](int32_t label) { return column.counts[label]; });
  std::vector<int32_t> ranks(column.classes());
  for (int32_t rank = 1; const int32_t label : labels) ranks[kFirstLabelId + label] = rank++;
  return ranks;
}

/// A point estimate stands for the distribution whose log-likelihood its loss is: normal, or Laplace's.
float log_likelihood(const EventFeed& feed, size_t target, float loss) {
  const EventTask::RealLoss kind = feed.task().targets[target].real_loss;
  if (!feed.column_of(target).is_real() || kind == EventTask::RealLoss::mixture) return -loss;
  return -loss - (kind == EventTask::RealLoss::squared ? std::log(std::numbers::pi_v<float>) / 2
                                                       : std::numbers::ln2_v<float>);
}

}  // namespace

/// The rows that have a question, of all examples.
struct EventScorer::Batch {
  struct Row {
    AskedRow asked;
    int64_t sequence = 0;
    int64_t position = 0;  // in the sequence, of the first event of its view
  };

  /// The chain of targets so far, with some values for them: see EventHeads::conditional().
  struct Chain {
    std::vector<float> sums;
    std::vector<float> cells;  // of the last target in it
  };

  std::deque<std::vector<AskedView>> views;
  std::vector<Row> rows;
  int64_t events = 0;
  std::vector<float> hidden;  // [rows, width]
  Chain answered;
  Chain predicted;

  // Of the current target.
  std::deque<SeenLabels> seen_labels;
  std::vector<std::span<const int32_t>> seen;  // for each row
  std::vector<float> losses;                   // for each row, given the answers before it
};

EventScorer::EventScorer(const EventFeed& feed, Weights& weights, int64_t batch)
    : feed_(feed), passes_(feed, weights, batch), heads_(feed, weights) {
  for (size_t target = 0; target < feed.task().targets.size(); ++target)
    popularity_.push_back(ranks_by_count(feed.column_of(target)));
}

EventScorer::Batch EventScorer::read(const ScoredViews& views, std::span<const int64_t> examples) {
  const EventTask& task = feed_.task();
  Batch batch;
  std::vector<int64_t> places;  // of the rows, among all of the batch
  for (int64_t slot = 0; slot < std::ssize(examples); ++slot) {
    std::vector<AskedView>& asked = batch.views.emplace_back();
    std::vector<Batch::Row> origins;
    const Range packed = views.views_of(examples[slot]);
    for (int64_t index = packed.begin; index < packed.end; ++index) {
      const ScoredViews::View view = views.read(index);
      const MaskPlan mask_plan = task.is_causal()
                                     ? MaskPlan()
                                     : task.masking.draw(feed_.context() - view.pad, Random(0).fork(index));
      asked.push_back(AskedView::ask(feed_, {view.events, 0, view.pad},
                                     view.has_later_answer ? view.events.length() - 1 : AskedView::kNoEvent,
                                     mask_plan));
      asked.back().skip_rows_before(view.first_scored);
      origins.push_back({.sequence = view.sequence, .position = view.position});
    }
    const AskedExample example = fill_views(feed_, passes_.inputs(), slot, asked);
    batch.events += example.events;
    for (const AskedRow& row : example.rows) {
      batch.rows.emplace_back(origins[row.view - asked.data()]).asked = row;
      places.push_back(slot * feed_.context() + row.row);
    }
  }
  const std::vector<float> hidden = passes_.run(std::ssize(examples));
  for (const int64_t place : places)
    std::copy_n(&hidden[place * feed_.width()], feed_.width(), std::back_inserter(batch.hidden));
  batch.answered.sums = batch.predicted.sums = batch.hidden;
  return batch;
}

/// A sequence's whole past counts, however long the context is.
void EventScorer::find_seen(const ScoredViews& views, size_t target, Batch& batch) const {
  batch.seen.assign(batch.rows.size(), {});
  batch.seen_labels.clear();
  if (!feed_.task().targets[target].excludes_seen) return;
  std::vector<std::pair<const SeenLabels*, size_t>> prefixes;
  for (int64_t sequence = -1, known = 0; const Batch::Row& row : batch.rows) {
    const int64_t end = row.position + row.asked.question.last_seen + 1;
    if (std::exchange(sequence, row.sequence) != row.sequence || end < known) {
      batch.seen_labels.emplace_back();
      known = 0;
    }
    Events past(feed_.schema().columns.size(), end - known);
    views.sequences().read(sequence, std::exchange(known, end), end, past, 0);
    for (const float cell : past.column(feed_.task().targets[target].column))
      batch.seen_labels.back().add(cell);
    prefixes.emplace_back(&batch.seen_labels.back(), batch.seen_labels.back().ids().size());
  }
  for (size_t row = 0; const auto& [labels, count] : prefixes) batch.seen[row++] = labels->ids().first(count);
}

std::optional<int64_t> EventScorer::popularity_rank(size_t target, int32_t id,
                                                    std::span<const int32_t> seen) const {
  const std::vector<int32_t>& ranks = popularity_[target];
  if (ranks.empty() || id < kFirstLabelId || std::ranges::count(seen, id) > 0) return std::nullopt;
  return ranks[id] - std::ranges::count_if(seen, [&](int32_t other) { return ranks[other] < ranks[id]; });
}

void EventScorer::score_target(size_t target, Batch& batch, Evaluation& totals) {
  const EventTask::Target& wanted = feed_.task().targets[target];
  const EventShape::Target& shape = feed_.shape().targets[target];
  const Column& column = feed_.column_of(target);
  TargetSums sums(totals.tally, target);
  const size_t rows = batch.rows.size();
  std::vector<float> answers(rows), predicted(rows), marginal_losses(rows);
  std::vector<double> guesses(rows), values(rows);
  for (size_t row = 0; row < rows; ++row) answers[row] = batch.rows[row].asked.answer(wanted.column);

  heads_.marginal(target, batch.hidden, answers, [&](int64_t row, std::span<float> outputs, float loss) {
    marginal_losses[row] = loss;
    exclude(outputs, batch.seen[row]);
    guesses[row] = best_guess(feed_, target, outputs);
    if (column.is_missing(answers[row])) return;
    if (shape.components > 0) {
      const float answer = feed_.scale_of(target).scaled(column, answers[row]);
      sums.add(TargetSums::covered,
               mixture_of(feed_, target, outputs).covers(answer, kScoredInterval) ? 1 : 0);
    } else if (!column.is_real()) {
      const auto id = static_cast<int32_t>(answers[row]);
      sums.add_rank(TargetSums::ranking, rank_of(outputs, id));
      sums.add_rank(TargetSums::popularity, popularity_rank(target, id, batch.seen[row]));
    }
  });
  batch.losses = marginal_losses;
  if (shape.follows) {
    heads_.conditional(
        target, batch.answered.sums, batch.answered.cells, answers,
        [&](int64_t row, std::span<float> /*outputs*/, float loss) { batch.losses[row] = loss; });
    heads_.conditional(target, batch.predicted.sums, batch.predicted.cells, {},
                       [&](int64_t row, std::span<float> outputs, float /*loss*/) {
                         exclude(outputs, batch.seen[row]);
                         guesses[row] = plausible_guess(feed_, target, guesses[row], outputs);
                       });
  }
  for (size_t row = 0; row < rows; ++row) {
    if (column.is_real()) values[row] = real_value(feed_, target, guesses[row]);
    predicted[row] = column.is_real() ? column.normalize(values[row]) : static_cast<float>(guesses[row]);
  }

  Evaluation::Term& term = totals.terms[target];
  term.weight = wanted.weight;
  for (size_t row = 0; row < rows; ++row) {
    const float answer = answers[row];
    if (column.is_missing(answer)) continue;
    const float weight = wanted.weight_of(answer);
    totals.tally.counts[target] += weight;
    term.loss_sum += weight * (static_cast<double>(marginal_losses[row]) + batch.losses[row]) / 2;
    term.metric_sum += column.is_real()           ? std::abs(values[row] - column.restore(answer))
                       : predicted[row] == answer ? 1
                                                  : 0;
    const auto& [view, question, place] = batch.rows[row].asked;
    const bool has_last = question.last_seen != AskedView::kNoEvent;
    sums.add_baselines(
        column, answer,
        has_last ? std::optional(view->events.column(wanted.column)[question.last_seen]) : std::nullopt);
  }
  if (wanted.column == feed_.schema().end_place()) return;
  batch.answered.cells = std::move(answers);
  batch.predicted.cells = std::move(predicted);
}

void EventScorer::add(const ScoredViews& views, std::span<const int64_t> examples, Evaluation& totals,
                      const Listener& listener) {
  const std::vector<EventTask::Target>& targets = feed_.task().targets;
  totals.terms.resize(targets.size());
  totals.tally.counts.resize(targets.size());
  totals.tally.extras.resize(TargetSums::index(targets.size(), 0));
  Batch batch = read(views, examples);
  totals.tally.tokens += batch.events;

  std::vector<EventLikelihood> likelihoods(listener ? batch.rows.size() : 0);
  for (size_t target = 0; target < targets.size(); ++target) {
    find_seen(views, target, batch);
    score_target(target, batch, totals);
    for (size_t index = 0; index < likelihoods.size(); ++index) {
      const Batch::Row& row = batch.rows[index];
      EventLikelihood& event = likelihoods[index];
      event.sequence = row.sequence;
      event.position = row.position + row.asked.question.answer;
      std::optional<float>& log = event.logs.emplace_back();
      if (!feed_.column_of(target).is_missing(row.asked.answer(targets[target].column)))
        log = log_likelihood(feed_, target, batch.losses[index]);
    }
  }
  for (const EventLikelihood& event : likelihoods) listener(event);
}

}  // namespace dew
