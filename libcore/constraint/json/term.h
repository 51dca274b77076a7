#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "constraint/json/subschema.h"

namespace dew::grammar {

/// Subschemas that must all hold of one value, in the order of reading. None is null.
using Conjunction = std::vector<const Subschema*>;

/// Adds `schema`, unless it is null or there already.
void conjoin(Conjunction& schemas, const Subschema* schema);

/// One way to satisfy a conjunction: a branch has been picked for every anyOf and oneOf, and allOf and $ref
/// have been followed. So only the other keywords of `parts` still count.
struct Term {
  /// A branch that was picked of a oneOf.
  struct Pick {
    const Subschema* owner;
    const Subschema::Choice* choice;
    size_t branch;
  };

  Conjunction parts;
  Types types = kAnyType;
  std::vector<Pick> picks;

  // What the parts say together.

  CountRange count(CountRange Subschema::*limits) const;
  NumberBounds bounds() const;
  /// The least common multiple, or more than any 64-bit integer.
  Int128 multiple_of() const;
  /// The numbers or strings that its enums list and its other keywords allow. Nothing if it has no enum.
  std::optional<std::set<long double>> numbers() const;
  std::optional<std::set<std::string>> strings(SharedDfa StringPattern::*reading) const;
  /// What its patterns and formats allow.
  SharedDfa patterns(SharedDfa StringPattern::*reading, Budget& budget) const;

  size_t prefix_size() const;
  Conjunction item(size_t index) const;
  std::set<std::string> required() const;
};

/// The ways to satisfy `schemas` as well as `base`: their disjunctive normal form.
std::vector<Term> terms_of(const Conjunction& schemas, Budget& budget, const Term& base = {});

}  // namespace dew::grammar
