#include "constraint/json/term.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {
namespace {

constexpr size_t kMaxReferenceChain = 200;

class TermExpander {
 public:
  explicit TermExpander(Budget& budget) : budget_(budget) {}

  /// The ways to satisfy `schema` as well as one of `terms`.
  std::vector<Term> expand(std::vector<Term> terms, const Subschema& schema) {
    if (std::ranges::count(path_, &schema) > 0 || path_.size() == kMaxReferenceChain) {
      throw SchemaError(schema.pointer, path_.size() == kMaxReferenceChain
                                            ? "lies at the end of too long a chain of references"
                                            : "refers to itself with no array or object in between");
    }
    std::vector<Term> done;  // they hold the schema already
    std::vector<Term> open;
    for (Term& term : terms) {
      budget_.spend(cost_of(term));
      const bool is_done = std::ranges::count(term.parts, &schema) > 0;
      conjoin(term.parts, &schema);
      term.types &= schema.types;
      if (term.types != 0) (is_done ? done : open).push_back(std::move(term));
    }
    if (open.empty()) return done;
    path_.push_back(&schema);
    for (const Subschema* part : schema.all_of) open = expand(std::move(open), *part);
    for (const Subschema::Choice& choice : schema.choices) open = branch(open, schema, choice);
    path_.pop_back();
    std::ranges::move(open, std::back_inserter(done));
    return done;
  }

 private:
  static int64_t cost_of(const Term& term) {
    return 64 + 8 * std::ssize(term.parts) + 24 * std::ssize(term.picks);
  }

  std::vector<Term> branch(const std::vector<Term>& terms, const Subschema& owner,
                           const Subschema::Choice& choice) {
    std::vector<Term> all;
    for (size_t index = 0; index < choice.branches.size(); ++index) {
      for (Term& term : expand(terms, *choice.branches[index])) {
        if (choice.is_exclusive) term.picks.push_back({&owner, &choice, index});
        all.push_back(std::move(term));
      }
    }
    return all;
  }

  Budget& budget_;
  std::vector<const Subschema*> path_;
};

/// The values that every part with a list has in it, and that `holds` of.
template <class Value, class Holds>
std::optional<std::set<Value>> listed(const Conjunction& parts,
                                      std::optional<std::set<Value>> Subschema::*list, const Holds& holds) {
  std::optional<std::set<Value>> values;
  for (const Subschema* part : parts) {
    const std::optional<std::set<Value>>& own = part->*list;
    if (own && values) std::erase_if(*values, [&](const Value& value) { return !own->contains(value); });
    if (!values) values = own;
  }
  if (values) std::erase_if(*values, [&](const Value& value) { return !holds(value); });
  return values;
}

}  // namespace

void conjoin(Conjunction& schemas, const Subschema* schema) {
  if (schema == nullptr) return;
  const auto place = std::ranges::lower_bound(schemas, schema->index, {}, &Subschema::index);
  if (place == schemas.end() || *place != schema) schemas.insert(place, schema);
}

CountRange Term::count(CountRange Subschema::*limits) const {
  CountRange range;
  for (const Subschema* part : parts) range.narrow(part->*limits);
  return range;
}

NumberBounds Term::bounds() const {
  NumberBounds bounds;
  for (const Subschema* part : parts) {
    bounds.raise(part->bounds.least);
    bounds.lower(part->bounds.most);
  }
  return bounds;
}

Int128 Term::multiple_of() const {
  constexpr Int128 kTooLarge = Int128{1} << 64;
  Int128 multiple = 1;
  for (const Subschema* part : parts) {
    if (multiple >= kTooLarge) break;
    multiple *=
        part->multiple_of / std::gcd(static_cast<int64_t>(multiple % part->multiple_of), part->multiple_of);
  }
  return multiple;
}

std::optional<std::set<long double>> Term::numbers() const {
  return listed(parts, &Subschema::numbers, [&](long double value) {
    NumberBounds only = bounds();
    only.raise({value});
    only.lower({value});
    if (only.is_empty() || (types & (value == std::floor(value) ? kInteger : kFraction)) == 0) return false;
    return std::ranges::all_of(parts, [&](const Subschema* part) {
      return part->multiple_of == 1 || std::fmod(value, static_cast<long double>(part->multiple_of)) == 0;
    });
  });
}

std::optional<std::set<std::string>> Term::strings(SharedDfa StringPattern::*reading) const {
  return listed(parts, &Subschema::strings, [&](const std::string& text) {
    const int64_t length = std::ssize(text) - std::ranges::count_if(text, is_continuation_byte);
    const auto matches = [&](const StringPattern& pattern) { return (pattern.*reading)->matches(text); };
    return std::ranges::all_of(parts, [&](const Subschema* part) {
      return part->length.contains(length) && std::ranges::all_of(part->patterns, matches);
    });
  });
}

SharedDfa Term::patterns(SharedDfa StringPattern::*reading, Budget& budget) const {
  SharedDfa dfa = any_text();
  for (const Subschema* part : parts) {
    for (const StringPattern& pattern : part->patterns) dfa = intersection(dfa, pattern.*reading, budget);
  }
  return dfa;
}

size_t Term::prefix_size() const {
  size_t size = 0;
  for (const Subschema* part : parts) size = std::max(size, part->prefix_items.size());
  return size;
}

Conjunction Term::item(size_t index) const {
  Conjunction schemas;
  for (const Subschema* part : parts)
    conjoin(schemas, index < part->prefix_items.size() ? part->prefix_items[index] : part->items);
  return schemas;
}

std::set<std::string> Term::required() const {
  std::set<std::string> names;
  for (const Subschema* part : parts) names.insert(part->required.begin(), part->required.end());
  return names;
}

std::vector<Term> terms_of(const Conjunction& schemas, Budget& budget, const Term& base) {
  std::vector<Term> terms = {base};
  for (const Subschema* schema : schemas) terms = TermExpander(budget).expand(std::move(terms), *schema);
  // Reading a term takes time in proportion to its lists.
  for (const Term& term : terms) {
    for (const Subschema* part : term.parts) {
      const size_t values = part->strings ? part->strings->size() + part->numbers->size() : 0;
      budget.spend(static_cast<int64_t>(32 * (values + part->required.size() + part->prefix_items.size())));
    }
  }
  return terms;
}

}  // namespace dew::grammar
