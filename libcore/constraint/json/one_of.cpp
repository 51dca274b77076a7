#include "constraint/json/one_of.h"

#include <fmt/format.h>

#include <algorithm>

namespace dew::grammar {
namespace {

constexpr int kMaxProofDepth = 16;

bool may_match_number(const Term& term) {
  if (const auto numbers = term.numbers()) return !numbers->empty();
  return !term.bounds().is_empty();
}

}  // namespace

void OneOfChecker::check(const Term& term) {
  for (const auto& [owner, choice, picked] : term.picks) {
    for (size_t other = 0; other < choice->branches.size(); ++other) {
      if (other == picked) continue;
      for (const Term& both : terms_of({choice->branches[other]}, budget_, term)) {
        if (!may_match(both)) continue;
        throw SchemaError(
            owner->pointer + "/oneOf",
            fmt::format("dew enforces oneOf only where no value can match two branches, and one "
                        "might match {} and {}; use anyOf, or require a property with a const in each",
                        picked, other));
      }
    }
  }
}

bool OneOfChecker::may_match(const Conjunction& schemas) {
  // A recursive schema meets itself here, and is taken to match.
  const auto [entry, is_new] = known_.try_emplace(schemas, true);
  if (!is_new || depth_ == kMaxProofDepth) return entry->second;
  ++depth_;
  entry->second =
      std::ranges::any_of(terms_of(schemas, budget_), [&](const Term& term) { return may_match(term); });
  --depth_;
  return entry->second;
}

bool OneOfChecker::may_match(const Term& term) {
  const auto has = [&](Types types) { return (term.types & types) != 0; };
  return has(kNull | kTrue | kFalse) || (has(kInteger | kFraction) && may_match_number(term)) ||
         (has(kString) && may_match_string(term)) || (has(kArray) && may_match_array(term)) ||
         (has(kObject) && may_match_object(term));
}

bool OneOfChecker::may_match_string(const Term& term) {
  if (const auto strings = term.strings(&StringPattern::possibly)) return !strings->empty();
  const Completions texts = term.patterns(&StringPattern::possibly, budget_)->texts();
  CountRange length = term.count(&Subschema::length);
  length.narrow({texts.shortest, texts.longest});
  return length.least <= length.most;
}

bool OneOfChecker::may_match_array(const Term& term) {
  const CountRange count = term.count(&Subschema::item_count);
  for (size_t index = 0; index <= term.prefix_size() && static_cast<int64_t>(index) < count.least; ++index) {
    if (!may_match(term.item(index))) return false;
  }
  return count.least <= count.most;
}

bool OneOfChecker::may_match_object(const Term& term) {
  const std::set<std::string> required = term.required();
  for (const std::string& name : required) {
    Conjunction value;
    for (const Subschema* part : term.parts) {
      if (const auto declared = part->properties.find(name); declared != part->properties.end()) {
        conjoin(value, declared->second);
      } else if (part->pattern_properties.empty()) {
        conjoin(value, part->additional_properties);
      }
    }
    if (!may_match(value)) return false;
  }
  const CountRange count = term.count(&Subschema::property_count);
  return std::max(count.least, std::ssize(required)) <= count.most;
}

}  // namespace dew::grammar
