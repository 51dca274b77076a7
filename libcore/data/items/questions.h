#pragma once

#include "data/items/item_schema.h"

// The records of decision models: typed questions about a state. docs/encoders.md has their form.
namespace dew {

struct TypedQuestion {
  std::string name;
  QuestionType type = QuestionType::choice;
  std::string instructions;
  std::vector<std::string> keys;     // of the options, as answers name them
  std::vector<std::string> options;  // as the model reads them
  std::vector<float> targets;        // empty if it has no answer
};

struct Decision {
  std::string state;
  std::vector<TypedQuestion> questions;
};

/// A DataError starts with `place`.
Decision read_decision(const Json& record, const std::string& place);

/// The question as a model takes it, and whether its state must be cut to fit. Refuses one that leaves no
/// room for a state.
std::pair<Item, bool> encode_question(const TypedQuestion& question, std::span<const TokenId> state,
                                      const ItemSchema& schema, const std::string& place);

/// Those of the instructions and the options, with the most markers and separators that a model adds.
int64_t tokens_beside_state(const Item& question);

}  // namespace dew
