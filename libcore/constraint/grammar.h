#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "constraint/constraint_spec.h"
#include "constraint/json/number_range.h"
#include "constraint/json/subschema.h"
#include "constraint/text_rule.h"

namespace dew::grammar {

struct ContainerRule;

/// The depth of a rule that no value satisfies.
constexpr int kImpossible = kMaxJsonDepth + 1;

/// The JSON values that may stand in one place: any of these.
struct ValueRule {
  Types literals = 0;  // of null, true and false
  std::vector<IntegerRange> integers;
  std::vector<DecimalRange> decimals;
  std::vector<TextRule> strings;
  std::vector<const ContainerRule*> containers;
  int depth = kImpossible;  // the least nesting of any such value; 0 for a scalar
};

/// One form of array or object.
struct ContainerRule {
  struct Property {
    std::string name;
    const ValueRule* value;
    bool is_required;
  };

  /// Keys that are not declared, and that the same patternProperties match.
  struct OtherKeys {
    TextRule keys;                      // which also matches `declared`
    std::vector<std::string> declared;  // sorted
    const ValueRule* value;
  };

  bool is_object = false;
  CountRange count;
  int depth = kImpossible;

  std::vector<const ValueRule*> items;  // by index; the last is that of all further ones
  bool has_unique_items = false;        // which are then strings of one rule, or integers of disjoint ranges

  std::vector<Property> properties;  // sorted
  TextRule names;                    // of the properties
  int64_t required = 0;              // how many of them are
  std::vector<OtherKeys> other_keys;
};

/// A compiled constraint: plain text, or a JSON value. It knows no tokenizer.
struct Grammar {
  std::optional<TextRule> text;
  std::deque<ValueRule> values;  // the first is the document's
  std::deque<ContainerRule> containers;
  int64_t cost = 0;  // in the Budget's units, which bound its bytes
};

/// Keeps recent grammars, so that equal specs share one. A UsageError names the spec's source and, in a
/// schema, the keyword.
std::shared_ptr<const Grammar> grammar_of(const ConstraintSpec& spec);

}  // namespace dew::grammar
