#include "train/run/run_state.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/json/json.h"

namespace dew {
namespace {

Json to_json(const EvaluationPass& pass) {
  const Evaluation& totals = pass.totals;
  Json terms = Json::array();
  for (size_t index = 0; index < totals.terms.size(); ++index) {
    const Evaluation::Term& term = totals.terms[index];
    terms.push_back({{"weight", term.weight},
                     {"loss_sum", term.loss_sum},
                     {"metric_sum", term.metric_sum},
                     {"count", totals.tally.counts[index]}});
  }
  return {{"count", pass.count},
          {"done", pass.done},
          {"terms", terms},
          {"extras", totals.tally.extras},
          {"tokens", totals.tally.tokens},
          {"bytes", totals.tally.bytes}};
}

/// Nothing where the record could not have come from a pass.
std::optional<EvaluationPass> pass_of(const Json& record) {
  EvaluationPass pass{.count = record.at("count"), .done = record.at("done")};
  pass.totals.tally = {.extras = record.value("extras", std::vector<double>()),
                       .tokens = record.at("tokens"),
                       .bytes = record.at("bytes")};
  for (const Json& term : record.at("terms")) {
    pass.totals.terms.push_back({term.at("weight"), term.at("loss_sum"), term.at("metric_sum")});
    pass.totals.tally.counts.push_back(term.at("count"));
  }
  if (pass.done < 1 || pass.done > pass.count || pass.totals.terms.empty()) return std::nullopt;
  return pass;
}

RunState state_in(const CheckpointInfo& info, const std::string& path, const std::string& dataset) {
  const Json record = info.parsed_state(path);
  if (!info.tokens() || record.value("dataset", Json()) != dataset)
    throw DataError("{}: is not a checkpoint of this run", path);

  RunState state{.step = info.step,
                 .tokens = *info.tokens(),
                 .validation_loss = info.validation_loss(),
                 .metrics = metrics_of(info)};
  try {
    if (record.contains("plateau")) {
      const Json& plateau = record["plateau"];
      state.plateau = {plateau.at("metric"), plateau.at("best"), plateau.at("stale"), plateau.at("step"),
                       plateau.value("targets", int64_t{0})};
    }
    if (!record.contains("passes")) return state;
    state.passes.emplace();
    for (const auto& entry : record["passes"].items()) {
      if (std::optional<EvaluationPass> pass = pass_of(entry.value())) (*state.passes)[entry.key()] = *pass;
    }
  } catch (const Json::exception&) {
    throw DataError("{}: is damaged: its training state is wrong; restore it from a copy", path);
  }
  return state;
}

}  // namespace

void Plateau::count(const PlateauRule& rule, int64_t at_step, const MetricValues& metrics) {
  const std::optional<double> cost = rule.metric.cost(metrics);
  if (rule.patience == 0 || !cost || at_step <= step) return;
  if (metric != rule.metric.name || !are_same_examples(targets, rule.metric.targets(metrics)) ||
      *cost < best - rule.min_delta) {
    *this = {.metric = rule.metric.name, .best = *cost};
  } else {
    ++stale;
  }
  step = at_step;
  targets = rule.metric.targets(metrics);
}

bool Plateau::is_reached(const PlateauRule& rule) const {
  return rule.patience > 0 && metric == rule.metric.name && stale >= rule.patience;
}

std::string serialize(const RunState& state, const std::string& dataset, const Json* choices) {
  Json record = {{"tokens", state.tokens}, {"dataset", dataset}};
  if (choices != nullptr) record["choices"] = *choices;
  if (state.validation_loss) record["validation_loss"] = *state.validation_loss;
  if (state.is_for_score) record["for_score"] = true;
  if (!state.metrics.empty()) record["scores"] = state.metrics;
  if (const Plateau& plateau = state.plateau; !plateau.metric.empty()) {
    record["plateau"] = {{"metric", plateau.metric},
                         {"best", plateau.best},
                         {"stale", plateau.stale},
                         {"step", plateau.step},
                         {"targets", plateau.targets}};
  }
  if (state.passes) {
    record["passes"] = Json::object();
    for (const auto& [name, pass] : *state.passes) record["passes"][name] = to_json(pass);
  }
  return to_line(record);
}

std::string with_run_end(const std::string& serialized, const RunState& end, const std::string& dataset) {
  Json record = parse_json(serialized, "the training state");
  record["run_end"] = {{"step", end.step},
                       {"state", parse_json(serialize(end, dataset), "the training state")}};
  return to_line(record);
}

RunState run_end_of(const Checkpoint& model, const std::string& dataset) {
  const CheckpointInfo& info = model.info();
  const Json end = info.parsed_state(model.path().string()).value("run_end", Json());
  if (!end.contains("state") || !end.value("step", Json()).is_number_unsigned())
    return run_state_of(model, dataset);
  return state_in({.codec = info.codec, .step = end["step"], .state = to_line(end["state"])}, model.path(),
                  dataset);
}

RunState run_state_of(const Checkpoint& checkpoint, const std::string& dataset) {
  return state_in(checkpoint.info(), checkpoint.path(), dataset);
}

}  // namespace dew
