#include "constraint/grammar.h"

#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.h"
#include "base/printable.h"
#include "constraint/bounded_cache.h"
#include "constraint/json/schema_compiler.h"
#include "constraint/regex/pattern_dfa.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {
namespace {

SharedDfa choice_dfa(const ConstraintSpec& spec, Budget& budget) {
  if (spec.choices.empty()) throw UsageError("{}: has no text to choose from", spec.source);
  for (const std::string& choice : spec.choices) {
    if (!is_utf8(choice)) throw UsageError("{}: {} is not UTF-8", spec.source, shown(choice));
  }
  return one_of(spec.choices, budget);
}

SharedDfa regex_dfa(const ConstraintSpec& spec, Budget& budget) {
  SharedDfa dfa = compile_pattern(spec.text, Extent::whole, Reading::in_both, budget);
  if (dfa->is_empty()) throw RegexError("matches no text");
  return dfa;
}

std::shared_ptr<const Grammar> compile(const ConstraintSpec& spec) try {
  using SpecKind = ConstraintSpec::Kind;
  Budget budget;
  budget.spend(std::ssize(spec.text));
  auto grammar = std::make_shared<Grammar>();
  if (spec.kind == SpecKind::regex || spec.kind == SpecKind::choice) {
    grammar->text =
        TextRule{spec.kind == SpecKind::regex ? regex_dfa(spec, budget) : choice_dfa(spec, budget)};
  } else if (spec.kind == SpecKind::json_object) {
    compile_schema(Json{{"type", "object"}}, *grammar, budget);
  } else {
    compile_schema(parse_json(spec.text, spec.source), *grammar, budget);
  }
  grammar->cost = budget.spent();
  return grammar;
} catch (const RegexError& error) {
  throw UsageError("{}: the pattern {}", spec.source, error.what());
} catch (const SchemaError& error) {
  throw UsageError("{}: {}", spec.source, error.what());
} catch (const OverBudget& error) {
  throw UsageError("{}: {}; use smaller counts or fewer alternatives", spec.source, error.what());
}

}  // namespace

std::shared_ptr<const Grammar> grammar_of(const ConstraintSpec& spec) {
  using Key = std::tuple<ConstraintSpec::Kind, std::string, std::vector<std::string>>;
  static BoundedCache<Key, Grammar> cache(Budget::kLimit);
  return cache.get({spec.kind, spec.text, spec.choices}, [&] { return compile(spec); });
}

}  // namespace dew::grammar
