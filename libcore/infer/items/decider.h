#pragma once

#include <set>

#include "data/items/questions.h"
#include "infer/items/item_model.h"
#include "objective/items/decision.h"

namespace dew {

/// Answers records of questions in batches, and delivers the results in order.
class Decider {
 public:
  using Receiver = std::function<void(const Json&)>;

  /// The model must outlive it. Throws unless it is a decision model.
  Decider(ItemModel& model, Receiver receive);

  /// Throws, and keeps nothing of it, if the record cannot be asked.
  void add(const Json& record, const std::string& place);
  /// Takes the place of a record that was skipped, so that results stay in line with their inputs.
  void add_failure(const std::string& message);
  /// Answers all that is waiting.
  void flush();
  void finish();

 private:
  struct Waiting {
    std::vector<TypedQuestion> questions;
    std::string failure;
  };

  Json answer(const TypedQuestion& question, std::span<const float> scores);

  const ItemModel& model_;
  const DecisionObjective& objective_;
  ItemPasses passes_;
  Receiver receive_;
  std::vector<Waiting> records_;
  std::vector<Item> items_;
  int64_t states_cut_ = 0;
  std::set<QuestionType> uncalibrated_;
};

}  // namespace dew
