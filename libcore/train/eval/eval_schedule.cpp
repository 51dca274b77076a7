#include "train/eval/eval_schedule.h"

#include <algorithm>
#include <cmath>

#include "base/console.h"
#include "base/progress.h"
#include "train/distributed/totals.h"
#include "train/run/unsavable.h"

namespace dew {
namespace {

MetricValues metrics_of(const EvalSchedule::Results& results) {
  MetricValues metrics;
  for (const auto& [name, measured] : results) {
    for (const Metrics::Scalar& scalar : measured.scalars) {
      if (std::isfinite(scalar.value)) metrics[name + "." + scalar.name] = scalar.value;
    }
  }
  return metrics;
}

}  // namespace

void refuse_divergence(int64_t step, const std::string& what) {
  throw Unsavable(
      "step {}: {}: {} is not finite, and no checkpoint holds it. Start a new run with a "
      "lower optimizer.lr; train.init_from can take over a checkpoint of this one",
      step, kDiverged, what);
}

EvalSchedule::EvalSchedule(const Parts& parts) : parts_(parts), config_(parts.config) {
  if (!parts.suites.all().empty())
    evaluator_.emplace(*config_.objective, parts.model.weights(), parts.micro_batch);
  if (config_.train.ema > 0) average_.emplace(parts.model.weights());
}

bool EvalSchedule::is_due(int64_t step) const {
  return step == config_.train.steps ||
         std::ranges::any_of(parts_.suites.of_answers(),
                             [&](const AnswerSuite& suite) { return is_due_at(step, suite.every()); }) ||
         (config_.eval.has_previews && is_due_at(step, config_.eval.every)) ||
         std::ranges::any_of(parts_.suites.all(), [&](const Suite& suite) { return suite.is_due(step); });
}

bool EvalSchedule::wants_previews(const RunState& state) const {
  return config_.eval.has_previews && (state.has_ended(config_) || is_due_at(state.step, config_.eval.every));
}

EvalSchedule::Results EvalSchedule::evaluate(RunState& state, const Pauses& pauses) {
  if (!state.passes) state.passes.emplace();
  Results results;
  std::vector<Preview> previews;
  const auto work = [&] {
    results = score_all({state, pauses});
    if (!wants_previews(state)) return;
    on_lead(pauses, [&](FunctionRef<void()> pause) {
      previews = parts_.model.previews(
          {config_.eval.prompts, config_.eval.preview_tokens, parts_.data.main(), pause});
    });
  };
  average_ ? average_->during(work) : work();

  if (parts_.metrics != nullptr) log(state.step, results, previews);
  for (const auto& [name, metrics] : results) {
    if (name == kValidation) state.validation_loss = metrics.find("loss");
  }
  state.passes.reset();
  return results;
}

void EvalSchedule::log(int64_t step, const Results& results, const std::vector<Preview>& previews) const {
  for (const auto& [name, metrics] : results) parts_.metrics->add(step, name, metrics);
  for (const Preview& preview : previews) parts_.metrics->add_preview(step, preview);
}

void EvalSchedule::on_lead(const Pauses& pauses, FunctionRef<void(FunctionRef<void()>)> work) {
  const auto pause = [&] {
    parts_.ranks.call_workers();
    pauses.in_lead_work();
  };
  parts_.ranks.lead_and_serve([&] { work(pause); },
                              [&](std::string_view /*request*/) { pauses.in_lead_work(); });
}

void EvalSchedule::probe(const Suite::Part& part, EvaluationPass& pass, const Pauses& pauses) {
  if (!pass.totals.tally.extras.empty()) return;
  Tally found;
  on_lead(pauses, [&](FunctionRef<void()> pause) {
    found = config_.objective->probe({parts_.model.weights(), *part.dataset, pause}, *part.split, pass.count);
  });
  pass.totals.tally += total_over(parts_.ranks, found);
}

EvalSchedule::Results EvalSchedule::score_all(const Round& round) {
  RunState& state = round.state;
  const bool is_last = state.step == config_.train.steps;
  const std::string watched = config_.eval.plateau.metric.suite();  // or one part of it, as in val/books
  const auto is_on_cadence = [&](const std::string& name, bool is_due) {
    const bool is_watched = config_.eval.plateau.patience > 0 && name == watched.substr(0, watched.find('/'));
    return state.step == 0 || (is_due && (!is_last || is_watched));
  };
  Results on_cadence;
  for (const Suite& suite : parts_.suites.all()) {
    if (is_on_cadence(suite.name, suite.is_due(state.step))) score(suite, round, on_cadence);
  }
  for (const AnswerSuite& suite : parts_.suites.of_answers()) {
    if (is_on_cadence(suite.name(), is_due_at(state.step, suite.every()))) score(suite, round, on_cadence);
  }
  state.metrics = metrics_of(on_cadence);
  state.plateau.count(config_.eval.plateau, state.step, state.metrics);
  if (!state.has_ended(config_)) return on_cadence;

  // Scores under one name always cover the same examples, so that they can be ranked and plotted.
  Results at_end;
  for (const Suite& suite : parts_.suites.all()) {
    score(suite, round, at_end);
    const auto is_sampled = [&](const Suite::Part& part) {
      return evaluator_->count(*part.split, suite.windows) < evaluator_->count(*part.split, 0);
    };
    if (!suite.is_scored_whole_at_end || std::ranges::none_of(suite.parts, is_sampled)) continue;
    Suite whole{.name = kWholeValidation, .parts = suite.parts};
    for (Suite::Part& part : whole.parts) part.name.replace(0, suite.name.size(), whole.name);
    score(whole, round, at_end);
  }
  for (const AnswerSuite& suite : parts_.suites.of_answers()) score(suite, round, at_end);
  state.metrics = metrics_of(at_end);
  return at_end;
}

/// A pass that this step has already made costs nothing more.
void EvalSchedule::score(const Suite& suite, const Round& round, Results& results) {
  std::vector<Evaluation> evaluations;
  std::vector<double> shares;
  Results of_parts;
  for (const Suite::Part& part : suite.parts) {
    const int64_t count = evaluator_->count(*part.split, suite.windows);
    // A saved pass resumes only over the same examples, which another release may number differently.
    const std::string key = fmt::format("{}/{}/{}/{}", part.dataset->fingerprint(), part.split->name(), count,
                                        evaluator_->count(*part.split, 0));
    EvaluationPass& pass = (*round.state.passes)[key];
    pass.count = count;
    Progress progress({.label = "score " + suite.name, .unit = "windows", .total = count, .done = pass.done});
    const auto after_batch = [&](int64_t done) {
      progress.advance(done);
      if (!std::isfinite(pass.totals.loss())) {
        refuse_divergence(round.state.step, suite.name == kValidation || suite.name == kWholeValidation
                                                ? "the validation loss"
                                                : "the loss on " + suite.name);
      }
      round.pauses.between_batches();
    };
    const auto total = [&](const Evaluation& own) { return total_over(parts_.ranks, own); };
    evaluator_->finish(*part.split, pass, after_batch, {parts_.ranks.world(), total});
    probe(part, pass, round.pauses);
    // Its loss of 0 would beat every real one.
    if (pass.totals.targets() == 0) {
      console::warn("{} of {} holds no target of this objective, so it gets no score", part.split->name(),
                    part.dataset->folder().string());
      continue;
    }
    evaluations.push_back(pass.totals);
    shares.push_back(part.share);
    if (suite.parts.size() > 1) of_parts.emplace_back(part.name, config_.objective->metrics(pass.totals));
  }
  if (evaluations.empty()) return;
  results.emplace_back(
      suite.name,
      config_.objective->metrics(evaluations.size() == 1 ? evaluations.front() : blend(evaluations, shares)));
  results.insert(results.end(), of_parts.begin(), of_parts.end());
}

void EvalSchedule::score(const AnswerSuite& suite, const Round& round, Results& results) {
  EvaluationPass& pass = (*round.state.passes)[suite.fingerprint()];
  results.emplace_back(suite.name(), suite.finish(pass, parts_.ranks, round.pauses.in_lead_work,
                                                  round.pauses.between_batches));
}

}  // namespace dew
