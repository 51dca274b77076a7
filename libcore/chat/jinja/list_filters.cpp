// Jinja's filters that go over elements, and `default`.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/letter_case.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace dew::jinja {
namespace {

/// Follows a filter's `attribute`: none, an index, or a path such as "function.name".
Value follow(Value element, const Value& attribute, const Value& fallback = None{}) {
  const auto step = [&](const Value& key) {
    element = item_of(element, key);
    if (element.is_undefined() && !fallback.is_none()) element = fallback;
  };
  if (const Text* path = attribute.text()) {
    const List keys = split(*path, Text("."), -1, Side::left);
    for (const Value& key : keys.elements()) {
      const std::string_view name = key.text()->view();
      uint32_t index = 0;
      const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
      step(error == std::errc() && end == name.data() + name.size() ? Value(int64_t{index}) : key);
    }
  } else if (!attribute.is_none()) {
    step(attribute);
  }
  return element;
}

Value key_of(const Value& element, const Value& attribute, const Value& is_case_sensitive) {
  Value key = follow(element, attribute);
  if (key.text() == nullptr || is_case_sensitive.is_truthy()) return key;
  return change_case(*key.text(), Casing::lower);
}

List sorted_by(const List& list, bool is_reversed, FunctionRef<Value(const Value&)> key) {
  ListBuilder builder;
  for (const Value& element : list.elements()) builder.add(key(element));
  const List keys = builder.finish();
  std::vector<uint32_t> order(list.size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](uint32_t one, uint32_t other) {
    return compare(keys.elements()[is_reversed ? other : one], Operator::less,
                   keys.elements()[is_reversed ? one : other]);
  });
  ListBuilder sorted;
  for (const uint32_t index : order) sorted.add(list.elements()[index]);
  return sorted.finish();
}

/// A generator of what `convert` makes of each element, where it makes anything. `convert` keeps only `held`.
/// As in Python, nothing is read, and so nothing fails, before the first element is asked for.
Value converted(const Value& source, const Value& held, std::function<std::optional<Value>(Value)> convert) {
  return make_generator(tuple_of(source, held),
                        [source, convert = std::move(convert),
                         iterator = std::optional<Iterator>()]() mutable -> std::optional<Value> {
                          if (!iterator) iterator.emplace(source);
                          while (auto element = iterator->next()) {
                            if (auto result = convert(*std::move(element))) return result;
                          }
                          return std::nullopt;
                        });
}

/// The filter or test that the argument at `position` names, with the arguments after it.
class NamedCall {
 public:
  NamedCall(const Arguments& arguments, size_t position, Builtin (*find)(std::string_view))
      : name_(arguments.positional[position].to_text()), function_(find(name_.view())) {
    auto rest = std::make_shared<Arguments>();
    rest->callee = name_.view();
    for (const Value& value : std::span(arguments.positional).subspan(position + 1)) rest->add(value);
    for (const auto& [name, value] : arguments.keywords.members()) rest->keywords.add(name, value);
    rest_ = std::move(rest);
  }

  Value operator()(const Value& subject) const {
    if (function_ == nullptr) unsupported("the filter or test " + shown(name_.view()));
    return function_(subject, *rest_);
  }

 private:
  Text name_;
  Builtin function_;
  std::shared_ptr<const Arguments> rest_;
};

List values_of(const Arguments& arguments) {
  ListBuilder values;
  for (const Value& value : arguments.positional) values.add(value);
  for (const Dict::Member& keyword : arguments.keywords.members()) values.add(keyword.second);
  return values.finish();
}

Value map_filter(const Value& subject, const Arguments& arguments) {
  const Value source = subject.is_truthy() ? subject : Value();
  if (!arguments.positional.empty())
    return converted(source, values_of(arguments), NamedCall(arguments, 0, find_filter));
  const auto bound = arguments.bind({{"attribute"}, {"default", None{}}});
  return converted(source, values_of(arguments),
                   [bound](Value element) { return follow(std::move(element), bound[0], bound[1]); });
}

template <bool kKeepsPassing, bool kHasAttribute>
Value select_filter(const Value& subject, const Arguments& arguments) {
  constexpr size_t kTestPosition = kHasAttribute ? 1 : 0;
  if (kHasAttribute && arguments.positional.empty())
    throw DataError("{} needs an attribute", arguments.callee);
  const Value attribute = kHasAttribute ? arguments.positional[0] : None{};
  std::optional<NamedCall> test;
  if (arguments.positional.size() > kTestPosition) test.emplace(arguments, kTestPosition, find_test);
  return converted(subject.is_truthy() ? subject : Value(), values_of(arguments), [=](Value element) {
    const Value tested = follow(element, attribute);
    const bool passes = test ? (*test)(tested).is_truthy() : tested.is_truthy();
    return passes == kKeepsPassing ? std::optional(std::move(element)) : std::nullopt;
  });
}

Value unique_filter(const Value& subject, const Arguments& arguments) {
  const auto bound = arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  Dict seen;
  ListBuilder kept;
  const List all = to_list(subject);
  for (const Value& element : all.elements()) {
    const size_t before = seen.members().size();
    seen.set(key_of(element, bound[1], bound[0]), None{});
    if (seen.members().size() > before) kept.add(element);
  }
  return converted(kept.finish(), None{}, std::identity());
}

Value items_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  if (subject.is_undefined()) return converted(subject, None{}, std::identity());
  return make_generator(subject, [subject, index = size_t{0}]() mutable -> std::optional<Value> {
    if (subject.dict() == nullptr) refuse_value(subject, "has no items, as a dict has");
    if (index == subject.length()) return std::nullopt;
    const Dict::Member& member = subject.dict()->members()[index++];
    return tuple_of(member.first, member.second);
  });
}

Value reverse_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  Value reversed =
      slice_of(subject.text() != nullptr ? subject : to_list(subject), None{}, None{}, int64_t{-1});
  if (subject.text() != nullptr || subject.kind() == Value::Kind::generator) return reversed;
  return converted(reversed, None{}, std::identity());
}

Value sort_filter(const Value& subject, const Arguments& arguments) {
  const auto bound = arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  const Value& attribute = bound[2];
  const List attributes = attribute.text() != nullptr ? split(*attribute.text(), Text(","), -1, Side::left)
                                                      : tuple_of(attribute, attribute);
  return sorted_by(to_list(subject), bound[0].to_integer() != 0, [&](const Value& element) {
    ListBuilder keys;
    for (const Value& one : attributes.elements()) keys.add(key_of(element, one, bound[1]));
    return Value(keys.finish());
  });
}

Value dictsort_filter(const Value& subject, const Arguments& arguments) {
  const auto bound = arguments.bind({{"case_sensitive", false}, {"by", Text("key")}, {"reverse", false}});
  const std::string_view by = bound[1].to_text().view();
  if (by != "key" && by != "value") throw DataError("dictsort sorts by key or by value");
  if (subject.dict() == nullptr) refuse_value(subject, "has no items, as a dict has");
  return sorted_by(to_list(items_filter(subject, {})), bound[2].to_integer() != 0,
                   [&](const Value& item) { return key_of(item, int64_t{by == "key" ? 0 : 1}, bound[0]); });
}

template <Operator kBeats>
Value extreme_filter(const Value& subject, const Arguments& arguments) {
  const auto [is_case_sensitive, attribute] =
      arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  Value best;
  std::optional<Value> best_key;
  for (Iterator iterator(subject); auto element = iterator.next();) {
    Value key = key_of(*element, attribute, is_case_sensitive);
    if (best_key && !compare(key, kBeats, *best_key)) continue;
    best = *element;
    best_key = std::move(key);
  }
  return best;
}

Value sum_filter(const Value& subject, const Arguments& arguments) {
  auto [attribute, sum] = arguments.bind({{"attribute", None{}}, {"start", int64_t{0}}});
  if (sum.text() != nullptr) throw DataError("sum cannot add strings");
  double lost = 0;  // Python compensates the rounding of floats, by Neumaier's method
  for (Iterator iterator(subject); auto element = iterator.next();) {
    const Value term = follow(*element, attribute);
    const Value total = compute(sum, Operator::add, term);
    if (const auto* one = sum.as<double>(), *other = term.as<double>(); one != nullptr && other != nullptr) {
      const double rounded = *total.as<double>();
      lost += std::abs(*one) >= std::abs(*other) ? (*one - rounded) + *other : (*other - rounded) + *one;
    }
    sum = total;
  }
  return lost != 0 && std::isfinite(lost) ? compute(sum, Operator::add, lost) : sum;
}

Value join_filter(const Value& subject, const Arguments& arguments) {
  const auto [between, attribute] = arguments.bind({{"d", Text()}, {"attribute", None{}}});
  const Text separator = to_str(between);
  TextBuilder output;
  Iterator iterator(subject);
  for (bool is_first = true; auto element = iterator.next(); is_first = false) {
    if (!is_first) output.append(separator);
    output.append(to_str(follow(*element, attribute)));
  }
  return output.finish();
}

Value list_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return to_list(subject);
}

Value first_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return Iterator(subject).next().value_or(Value());
}

Value last_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  if (subject.kind() == Value::Kind::generator)
    refuse_value(subject, "has no last element before it is made a list");
  return item_of(subject.text() != nullptr ? subject : to_list(subject), int64_t{-1});
}

Value default_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, replaces_false] = arguments.bind({{"default_value", Text()}, {"boolean", false}});
  return subject.is_undefined() || (replaces_false.is_truthy() && !subject.is_truthy()) ? fallback : subject;
}

}  // namespace

std::span<const NamedBuiltin> list_filters() {
  static constexpr auto kFilters = std::to_array<NamedBuiltin>({
      {"default", default_filter},
      {"d", default_filter},
      {"list", list_filter},
      {"first", first_filter},
      {"last", last_filter},
      {"join", join_filter},
      {"items", items_filter},
      {"map", map_filter},
      {"select", select_filter<true, false>},
      {"reject", select_filter<false, false>},
      {"selectattr", select_filter<true, true>},
      {"rejectattr", select_filter<false, true>},
      {"unique", unique_filter},
      {"reverse", reverse_filter},
      {"sort", sort_filter},
      {"dictsort", dictsort_filter},
      {"min", extreme_filter<Operator::less>},
      {"max", extreme_filter<Operator::greater>},
      {"sum", sum_filter},
  });
  return kFilters;
}

}  // namespace dew::jinja
