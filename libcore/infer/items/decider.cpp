#include "infer/items/decider.h"

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"

namespace dew {
namespace {

const DecisionObjective& decision_objective(const ItemModel& model) {
  if (const auto* objective = model.trained_as<DecisionObjective>()) return *objective;
  throw DataError("{}: is no decision model; make one of it with dew-window decisions and dew-train decision",
                  model.name);
}

double rounded_to_float(double value) {
  return shortest(static_cast<float>(value));
}

}  // namespace

Decider::Decider(ItemModel& model, Receiver receive)
    : model_(model),
      objective_(decision_objective(model)),
      passes_(objective_, model.weights, ItemPasses::Output::predictions),
      receive_(std::move(receive)) {}

void Decider::add(const Json& record, const std::string& place) {
  Json unanswered = record;
  for (const char* key : {"answers", "targets"}) unanswered.erase(key);
  Decision decision = read_decision(unanswered, place);
  const std::vector<TokenId> state = model_.schema().tokenizer.value().encode(decision.state);
  std::vector<Item> items;
  bool is_cut = false;
  for (const TypedQuestion& question : decision.questions) {
    auto [item, cuts] = encode_question(question, state, model_.schema(), place);
    items.push_back(std::move(item));
    is_cut = is_cut || cuts;
  }
  states_cut_ += is_cut ? 1 : 0;
  std::ranges::move(items, std::back_inserter(items_));
  records_.push_back({.questions = std::move(decision.questions)});
  if (std::ssize(items_) >= passes_.batch()) flush();
}

void Decider::add_failure(const std::string& message) {
  records_.push_back({.failure = message});
  if (std::ssize(records_) >= passes_.batch()) flush();
}

Json Decider::answer(const TypedQuestion& question, std::span<const float> scores) {
  if (!std::ranges::all_of(scores, [](float score) { return std::isfinite(score); }))
    throw DataError("{}: its outputs hold NaN or infinity; use an earlier checkpoint", model_.name);
  const std::optional<double> temperature = objective_.temperature(question.type);
  if (!temperature) uncalibrated_.insert(question.type);
  const std::vector<double> p = option_probabilities(scores, temperature.value_or(1));
  const size_t best = std::ranges::max_element(scores) - scores.begin();
  Json probabilities;
  double level = 0;
  for (size_t option = 0; option < p.size(); ++option) {
    probabilities[question.keys[option]] = rounded_to_float(p[option]);
    level += static_cast<double>(option) * p[option];
  }
  const std::array<Json, 3> by_type = {best == 1, question.keys[best], rounded_to_float(level)};
  const auto count = static_cast<double>(p.size());
  return {{"answer", by_type.at(static_cast<size_t>(question.type))},
          {"probabilities", probabilities},
          {"confidence", rounded_to_float((count * p[best] - 1) / (count - 1))}};
}

void Decider::flush() {
  std::vector<std::vector<float>> scores;
  DecisionObjective::score_options(passes_, items_, [&](size_t /*index*/, std::span<const float> own) {
    scores.emplace_back(own.begin(), own.end());
  });
  items_.clear();
  size_t next = 0;
  for (const Waiting& record : std::exchange(records_, {})) {
    Json answers = Json::object();
    for (const TypedQuestion& question : record.questions)
      answers[question.name] = answer(question, scores[next++]);
    receive_(record.failure.empty() ? Json{{"answers", answers}} : Json{{"error", record.failure}});
  }
}

void Decider::finish() {
  flush();
  if (states_cut_ > 0)
    console::warn("{} cut to fit the {} tokens that the model reads", counted(states_cut_, "state"),
                  model_.schema().text_length);
  for (const QuestionType type : uncalibrated_)
    console::warn(
        "{} has no temperature for the type {}, so those probabilities are not calibrated; a step gets one "
        "when it is validated on such questions",
        model_.name, kQuestionTypeNames.at(static_cast<size_t>(type)));
}

}  // namespace dew
