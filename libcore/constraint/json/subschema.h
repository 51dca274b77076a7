#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "constraint/json/number_range.h"
#include "constraint/regex/dfa.h"
#include "io/json/json.h"

namespace dew::grammar {

/// Its message starts with the JSON pointer of the keyword at fault.
struct SchemaError : std::runtime_error {
  SchemaError(const std::string& pointer, const std::string& cause);
};

/// A set of kinds of value. They are disjoint, so JSON Schema's "number" is two of them.
using Types = uint8_t;
constexpr Types kNull = 1, kTrue = 2, kFalse = 4, kInteger = 8, kFraction = 16, kString = 32, kArray = 64,
                kObject = 128, kAnyType = 255;

/// Limits on a count of characters, items or properties.
struct CountRange {
  int64_t least = 0;
  int64_t most = kEndless;

  void narrow(const CountRange& other) { *this = {std::max(least, other.least), std::min(most, other.most)}; }
  bool contains(int64_t count) const { return count >= least && count <= most; }
};

/// The strings that every validator finds a pattern in, and those that some validator may.
struct StringPattern {
  SharedDfa surely;
  SharedDfa possibly;
};

/// The keywords of one schema object, checked and in one spelling. A null subschema allows everything.
struct Subschema {
  /// anyOf, oneOf, or an enum with arrays or objects.
  struct Choice {
    std::vector<const Subschema*> branches;
    bool is_exclusive = false;
  };

  int64_t index = 0;    // in the order of reading
  std::string pointer;  // such as #/properties/name
  Types types = kAnyType;
  std::vector<const Subschema*> all_of;  // with $ref's target, and enum and const
  std::vector<Choice> choices;

  std::optional<std::set<long double>> numbers;  // the only ones allowed
  NumberBounds bounds;
  int64_t multiple_of = 1;

  std::optional<std::set<std::string>> strings;  // the only ones allowed
  CountRange length;
  int64_t format_length = kEndless;  // the most that dew writes
  std::vector<StringPattern> patterns;

  std::vector<const Subschema*> prefix_items;
  const Subschema* items = nullptr;
  CountRange item_count;
  bool unique_items = false;

  std::map<std::string, const Subschema*> properties;
  std::vector<std::pair<StringPattern, const Subschema*>> pattern_properties;
  const Subschema* additional_properties = nullptr;
  const Subschema* property_names = nullptr;
  std::set<std::string> required;
  CountRange property_count;
};

/// The root, and then every subschema that it can reach. Throws a SchemaError for a keyword that is malformed
/// or that dew does not enforce.
std::deque<Subschema> read_subschemas(const Json& root, Budget& budget);

}  // namespace dew::grammar
