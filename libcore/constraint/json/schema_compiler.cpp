#include "constraint/json/schema_compiler.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "constraint/json/one_of.h"
#include "constraint/json/term.h"

namespace dew::grammar {
namespace {

bool has_scalars(const ValueRule& value) {
  return value.literals != 0 || !value.integers.empty() || !value.decimals.empty() || !value.strings.empty();
}

/// Whether the container can be filled with values that nest no deeper than `depth`.
bool can_fill(const ContainerRule& container, int depth) {
  const auto [least, most] = container.count;
  if (std::max(least, container.required) > most) return false;
  if (!container.is_object) {
    const auto needed = std::span(container.items).first(std::min(least, std::ssize(container.items)));
    return std::ranges::all_of(needed, [&](const ValueRule* item) { return item->depth <= depth; });
  }
  int64_t keys = 0;
  for (const ContainerRule::Property& property : container.properties) {
    if (property.value->depth <= depth) ++keys;
    if (property.value->depth > depth && property.is_required) return false;
  }
  for (const ContainerRule::OtherKeys& others : container.other_keys) {
    if (others.value->depth <= depth) keys += others.keys.dfa->texts().count - std::ssize(others.declared);
  }
  return keys >= least;
}

/// Finds the least depth of every rule, shallowest first. What is left has no value at all.
void measure_depths(Grammar& grammar) {
  for (ValueRule& value : grammar.values) {
    if (has_scalars(value)) value.depth = 0;
  }
  bool has_progress = true;
  for (int depth = 1; depth < kImpossible && std::exchange(has_progress, false); ++depth) {
    for (ContainerRule& container : grammar.containers) {
      if (container.depth < kImpossible || !can_fill(container, depth - 1)) continue;
      container.depth = depth;
      has_progress = true;
    }
    for (ValueRule& value : grammar.values) {
      for (const ContainerRule* container : value.containers)
        value.depth = std::min(value.depth, container->depth);
    }
  }
}

/// Makes one ValueRule for each conjunction of subschemas that some value must satisfy.
class SchemaCompiler {
 public:
  SchemaCompiler(Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget), one_of_(budget) {}

  void compile(const Subschema& root) {
    rule_for({&root});
    for (; !unbuilt_.empty(); unbuilt_.pop_front()) {
      const auto& [schemas, rule] = *unbuilt_.front();
      const std::vector<Term> terms = checked_terms(schemas);
      *rule = scalars_of(terms);
      for (const Term& term : terms) {
        if ((term.types & kArray) != 0) rule->containers.push_back(array_of(term));
        if ((term.types & kObject) != 0) rule->containers.push_back(object_of(term));
      }
    }
  }

 private:
  /// Keys that match the same patterns, and the schemas of their values.
  struct KeyClass {
    SharedDfa keys;
    Conjunction value;
    bool is_matched = false;  // by a pattern of the part at hand
  };

  /// It is built later, so that rules may form cycles.
  const ValueRule* rule_for(const Conjunction& schemas) {
    budget_.spend(128 + 8 * std::ssize(schemas));
    const auto [entry, is_new] = rules_.try_emplace(schemas);
    if (is_new) {
      entry->second = &grammar_.values.emplace_back();
      unbuilt_.emplace_back(entry);
    }
    return entry->second;
  }

  std::vector<Term> checked_terms(const Conjunction& schemas) {
    std::vector<Term> terms = terms_of(schemas, budget_);
    for (const Term& term : terms) one_of_.check(term);
    return terms;
  }

  ValueRule scalars_of(const std::vector<Term>& terms) {
    ValueRule rule;
    std::vector<std::string> strings;
    std::set<long double> numbers;
    for (const Term& term : terms) {
      budget_.spend(sizeof(DecimalRange));
      rule.literals |= term.types & (kNull | kTrue | kFalse);
      if ((term.types & kString) != 0) {
        if (const auto listed = term.strings(&StringPattern::surely)) {
          strings.insert(strings.end(), listed->begin(), listed->end());
        } else if (TextRule text = text_rule_of(term); !text.is_empty()) {
          rule.strings.push_back(std::move(text));
        }
      }
      if ((term.types & (kInteger | kFraction)) == 0) continue;
      if (auto listed = term.numbers()) {
        numbers.merge(*listed);
      } else {
        add_numbers(rule, term.bounds(), (term.types & kFraction) == 0, term.multiple_of());
      }
    }
    if (!strings.empty()) rule.strings.push_back({one_of(std::move(strings), budget_)});
    for (const long double number : numbers)
      add_numbers(rule, {{number}, {number}}, number == std::floor(number));
    return rule;
  }

  static void add_numbers(ValueRule& rule, const NumberBounds& bounds, bool are_whole, Int128 step = 1) {
    if (are_whole) {
      if (const IntegerRange range(bounds, step); range.count() > 0) rule.integers.push_back(range);
    } else if (DecimalRange range(bounds); !range.is_empty()) {
      rule.decimals.push_back(std::move(range));
    }
  }

  TextRule text_rule_of(const Term& term) {
    CountRange length = term.count(&Subschema::length);
    for (const Subschema* part : term.parts) length.narrow({.most = part->format_length});
    return TextRule::make(term.patterns(&StringPattern::surely, budget_), length.least, length.most, budget_);
  }

  /// All the strings of a rule, in the form that can count them.
  SharedDfa strings_of(const ValueRule& rule) {
    SharedDfa all = one_of({}, budget_);
    for (const TextRule& text : rule.strings) all = either(all, text.with_bounds_built_in(budget_), budget_);
    return all;
  }

  ContainerRule& add_container(bool is_object, CountRange count) {
    budget_.spend(2 * sizeof(ContainerRule));
    return grammar_.containers.emplace_back(ContainerRule{.is_object = is_object, .count = count});
  }

  const ContainerRule* array_of(const Term& term) {
    ContainerRule& array = add_container(/*is_object=*/false, term.count(&Subschema::item_count));
    const auto unique = std::ranges::find(term.parts, true, &Subschema::unique_items);
    if (unique != term.parts.end() && array.count.most > 1) {
      make_unique(array, term, **unique);
    } else {
      for (size_t index = 0; index <= term.prefix_size(); ++index)
        array.items.push_back(rule_for(term.item(index)));
    }
    return &array;
  }

  /// Only where each value has one spelling can the values that are left be counted.
  void make_unique(ContainerRule& array, const Term& term, const Subschema& owner) {
    const std::vector<Term> terms = checked_terms(term.item(0));
    ValueRule& item = grammar_.values.emplace_back(scalars_of(terms));
    std::ranges::sort(item.integers);
    const auto is_other = [](const Term& each) { return (each.types & ~(kString | kInteger)) != 0; };
    if (term.prefix_size() > 0 || std::ranges::any_of(terms, is_other) ||
        std::ranges::adjacent_find(item.integers, &IntegerRange::overlaps) != item.integers.end()) {
      throw SchemaError(owner.pointer + "/uniqueItems",
                        "dew enforces uniqueItems only where one schema makes all items strings or integers; "
                        "remove it");
    }
    if (!item.strings.empty()) item.strings = {TextRule{strings_of(item)}};
    int64_t values = item.strings.empty() ? 0 : item.strings.front().dfa->texts().count;
    for (const IntegerRange& range : item.integers) values = std::min(values + range.count(), kEndless);
    array.count.narrow({.most = values});
    array.items = {&item};
    array.has_unique_items = true;
  }

  const ContainerRule* object_of(const Term& term) {
    ContainerRule& object = add_container(/*is_object=*/true, term.count(&Subschema::property_count));
    const std::set<std::string> required = term.required();
    std::set<std::string> declared = required;
    Conjunction name_schemas;
    for (const Subschema* part : term.parts) {
      for (const auto& [name, value] : part->properties) declared.insert(name);
      conjoin(name_schemas, part->property_names);
    }
    const SharedDfa keys =
        name_schemas.empty() ? any_text() : strings_of(scalars_of(checked_terms(name_schemas)));

    for (const std::string& name : declared) {
      const ValueRule* value =
          keys->matches(name) ? rule_for(property(term, name)) : &grammar_.values.emplace_back();
      object.properties.push_back({name, value, required.contains(name)});
    }
    object.names = {one_of({declared.begin(), declared.end()}, budget_)};
    object.required = std::ssize(required);
    for (const KeyClass& each : key_classes(term, keys)) {
      ContainerRule::OtherKeys others{.keys = TextRule{each.keys}, .value = rule_for(each.value)};
      budget_.spend(64 * std::ssize(declared));
      std::ranges::copy_if(declared, std::back_inserter(others.declared),
                           [&](const std::string& name) { return each.keys->matches(name); });
      object.other_keys.push_back(std::move(others));
    }
    return &object;
  }

  /// Where validators differ on whether a pattern matches the name, the value satisfies both outcomes.
  Conjunction property(const Term& term, const std::string& name) {
    Conjunction value;
    for (const Subschema* part : term.parts) {
      budget_.spend(16 + std::ssize(name) * std::ssize(part->pattern_properties));
      const auto declared = part->properties.find(name);
      bool is_additional = declared == part->properties.end();
      if (!is_additional) conjoin(value, declared->second);
      for (const auto& [pattern, schema] : part->pattern_properties) {
        if (pattern.possibly->matches(name)) conjoin(value, schema);
        if (pattern.surely->matches(name)) is_additional = false;
      }
      if (is_additional) conjoin(value, part->additional_properties);
    }
    return value;
  }

  /// Splits `keys` by each pattern in turn. Those on which validators differ are left out.
  std::vector<KeyClass> key_classes(const Term& term, const SharedDfa& keys) {
    std::vector<KeyClass> classes = {{.keys = keys}};
    for (const Subschema* part : term.parts) {
      for (const auto& [pattern, schema] : part->pattern_properties) {
        for (size_t index = 0, count = classes.size(); index < count; ++index) {
          KeyClass matched{intersection(classes[index].keys, pattern.surely, budget_), classes[index].value,
                           true};
          conjoin(matched.value, schema);
          classes[index].keys = difference(classes[index].keys, pattern.possibly, budget_);
          if (!matched.keys->is_empty()) classes.push_back(std::move(matched));
        }
      }
      for (KeyClass& each : classes) {
        if (!std::exchange(each.is_matched, false)) conjoin(each.value, part->additional_properties);
      }
    }
    std::erase_if(classes, [](const KeyClass& each) { return each.keys->is_empty(); });
    return classes;
  }

  using Rules = std::map<Conjunction, ValueRule*>;

  Grammar& grammar_;
  Budget& budget_;
  OneOfChecker one_of_;
  Rules rules_;
  std::deque<Rules::const_iterator> unbuilt_;
};

}  // namespace

void compile_schema(const Json& schema, Grammar& grammar, Budget& budget) {
  const std::deque<Subschema> subschemas = read_subschemas(schema, budget);
  SchemaCompiler(grammar, budget).compile(subschemas.front());
  measure_depths(grammar);
  if (grammar.values.front().depth == kImpossible) {
    throw SchemaError(
        "#",
        "no value satisfies the schema; look for limits that contradict each other, or a required "
        "property that is not allowed or recurses for ever");
  }
}

}  // namespace dew::grammar
