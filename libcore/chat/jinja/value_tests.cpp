// Jinja's tests: what may follow `is`.
#include <array>

#include "chat/jinja/builtins.h"
#include "chat/jinja/letter_case.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"

namespace dew::jinja {
namespace {

using Kind = Value::Kind;

template <Kind... kKinds>
Value kind_test(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return ((subject.kind() == kKinds) || ...);
}

template <auto kPredicate>
Value plain_test(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return kPredicate(subject);
}

bool is_defined(const Value& value) {
  return !value.is_undefined();
}
bool is_true(const Value& value) {
  return value.kind() == Kind::boolean && value.is_truthy();
}
bool is_false(const Value& value) {
  return value.kind() == Kind::boolean && !value.is_truthy();
}
bool is_escaped(const Value& value) {
  return value.text() != nullptr && value.text()->is_markup();
}
bool is_lower_case(const Value& value) {
  return has_case(to_str(value), Casing::lower);
}
bool is_upper_case(const Value& value) {
  return has_case(to_str(value), Casing::upper);
}
bool is_odd(const Value& value) {
  return are_equal(compute(value, Operator::modulo, int64_t{2}), int64_t{1});
}
bool is_even(const Value& value) {
  return are_equal(compute(value, Operator::modulo, int64_t{2}), int64_t{0});
}

/// To Jinja, that is whatever has a length and takes a subscript.
bool is_sequence(const Value& value) {
  if (const List* list = value.list()) return list->has_indices();
  return value.is_undefined() || value.text() != nullptr || value.dict() != nullptr;
}

template <Operator kComparison>
Value comparison_test(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  return compare(subject, kComparison, other);
}

Value divisibleby_test(const Value& subject, const Arguments& arguments) {
  const auto [divisor] = arguments.bind({{"num"}});
  return are_equal(compute(subject, Operator::modulo, divisor), int64_t{0});
}

Value sameas_test(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  if (subject.kind() != other.kind() || subject.is_undefined() || !are_equal(subject, other)) return false;
  if (subject.dict() != nullptr) return subject.dict() == other.dict();
  if (subject.is_none() || subject.kind() == Kind::boolean || subject.kind() == Kind::name_space) return true;
  unsupported("the test \"sameas\" on " + subject.described());  // Python may or may not share equal ones
}

}  // namespace

std::span<const NamedBuiltin> value_tests() {
  static constexpr auto kTests = std::to_array<NamedBuiltin>({
      {"defined", plain_test<is_defined>},
      {"undefined", kind_test<Kind::undefined>},
      {"none", kind_test<Kind::none>},
      {"boolean", kind_test<Kind::boolean>},
      {"true", plain_test<is_true>},
      {"false", plain_test<is_false>},
      {"integer", kind_test<Kind::integer, Kind::large_integer>},
      {"float", kind_test<Kind::real>},
      {"number", kind_test<Kind::boolean, Kind::integer, Kind::large_integer, Kind::real>},
      {"string", kind_test<Kind::text>},
      {"mapping", kind_test<Kind::dict>},
      {"sequence", plain_test<is_sequence>},
      {"iterable", plain_test<is_iterable>},
      {"callable", kind_test<Kind::undefined, Kind::loop, Kind::global, Kind::method, Kind::macro>},
      {"escaped", plain_test<is_escaped>},
      {"lower", plain_test<is_lower_case>},
      {"upper", plain_test<is_upper_case>},
      {"odd", plain_test<is_odd>},
      {"even", plain_test<is_even>},
      {"divisibleby", divisibleby_test},
      {"sameas", sameas_test},
      {"in", comparison_test<Operator::in>},
      {"==", comparison_test<Operator::equal>},
      {"eq", comparison_test<Operator::equal>},
      {"equalto", comparison_test<Operator::equal>},
      {"!=", comparison_test<Operator::not_equal>},
      {"ne", comparison_test<Operator::not_equal>},
      {"<", comparison_test<Operator::less>},
      {"lt", comparison_test<Operator::less>},
      {"lessthan", comparison_test<Operator::less>},
      {"<=", comparison_test<Operator::less_equal>},
      {"le", comparison_test<Operator::less_equal>},
      {">", comparison_test<Operator::greater>},
      {"gt", comparison_test<Operator::greater>},
      {"greaterthan", comparison_test<Operator::greater>},
      {">=", comparison_test<Operator::greater_equal>},
      {"ge", comparison_test<Operator::greater_equal>},
  });
  return kTests;
}

}  // namespace dew::jinja
