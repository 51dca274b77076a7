#include "chat/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>

#include "base/error.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace dew::jinja {
namespace {

[[noreturn]] void refuse_operands(const Value& left, Operator operation, const Value& right) {
  constexpr std::array kSymbols = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                   "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  throw DataError("`{}` does not take {} and {}", kSymbols[static_cast<size_t>(operation)], left.described(),
                  right.described());
}

bool is_sequence_type(const List* list) {
  return list != nullptr && list->type <= List::Type::tuple;
}

/// A long double holds every 64-bit integer, so comparing them is exact, as in Python.
std::optional<long double> exact_number(const Value& value) {
  if (const auto integer = value.integer()) return *integer;
  if (const auto* large = value.as<LargeInteger>()) return large->value;
  return value.number();
}

bool are_equal_lists(const List& left, const List& right) {
  if (!left.has_indices() && !right.has_indices())
    unsupported("comparing the keys, values or items of dicts");
  return left.type == right.type && std::ranges::equal(left.elements(), right.elements(), are_equal);
}

bool are_equal_dicts(const Dict& left, const Dict& right) {
  return left.members().size() == right.members().size() &&
         std::ranges::all_of(left.members(), [&](const Dict::Member& member) {
           const Value* other = right.find(member.first);
           return other != nullptr && are_equal(member.second, *other);
         });
}

std::partial_ordering order_of(const Value& left, Operator comparison, const Value& right) {
  const Recursion recursion;
  if (const auto one = exact_number(left), other = exact_number(right); one && other) return *one <=> *other;
  if (left.text() != nullptr && right.text() != nullptr) {
    charge_bytes(std::min(left.text()->size(), right.text()->size()));
    return left.text()->view() <=> right.text()->view();
  }
  if (!is_sequence_type(left.list()) || right.list() == nullptr || left.list()->type != right.list()->type)
    refuse_operands(left, comparison, right);
  const std::span<const Value> ones = left.list()->elements(), others = right.list()->elements();
  const auto [one, other] = std::ranges::mismatch(ones, others, are_equal);
  if (one == ones.end() || other == others.end()) return ones.size() <=> others.size();
  return order_of(*one, comparison, *other);
}

bool is_in(const Value& element, const Value& container) {
  if (const Text* text = container.text()) {
    if (element.text() == nullptr) refuse_operands(element, Operator::in, container);
    return find_first(text->view(), element.text()->view()) != std::string_view::npos;
  }
  if (const Dict* dict = container.dict()) {
    require_hashable(element);
    return dict->find(element) != nullptr;
  }
  if (!is_iterable(container)) refuse_operands(element, Operator::in, container);
  Iterator iterator(container);
  while (const auto candidate = iterator.next()) {
    if (are_equal(*candidate, element)) return true;
  }
  return false;
}

void require_divisor(bool is_zero) {
  if (is_zero) throw DataError("it divides by zero");
}

double compute_reals(double left, Operator operation, double right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::power: {
      const double power = std::pow(left, right);
      if (!std::isfinite(power)) unsupported("a power that is not a finite real number");
      return power;
    }
    default: break;
  }
  require_divisor(right == 0);
  if (operation == Operator::divide) return left / right;
  const double truncated = std::fmod(left, right);
  const bool wraps = truncated != 0 && (truncated < 0) != (right < 0);
  if (operation == Operator::modulo) return wraps ? truncated + right : std::copysign(truncated, right);
  return std::copysign(std::round((left - truncated) / right - (wraps ? 1 : 0)), left / right);
}

Value compute_integers(int64_t left, Operator operation, int64_t right) {
  int64_t result = 1;
  bool overflows = false;
  if (operation == Operator::add) {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (operation == Operator::subtract) {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (operation == Operator::multiply) {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (operation == Operator::power && right >= 0) {
    for (; right > 0 && !overflows; --right, charge())
      overflows = __builtin_mul_overflow(result, left, &result);
  } else if (operation == Operator::power || operation == Operator::divide) {
    return compute_reals(static_cast<double>(left), operation, static_cast<double>(right));
  } else if (left == INT64_MIN && right == -1) {
    overflows = true;
  } else {
    require_divisor(right == 0);
    const bool wraps = left % right != 0 && (left < 0) != (right < 0);  // Python rounds down
    result =
        operation == Operator::modulo ? left % right + (wraps ? right : 0) : left / right - (wraps ? 1 : 0);
  }
  if (overflows) unsupported("computing with integers beyond 64 bits");
  return result;
}

std::optional<Value> add_sequences(const Value& left, const Value& right) {
  if (const Text* one = left.text(), *other = right.text(); one != nullptr && other != nullptr) {
    if (!one->is_markup() && !other->is_markup()) return *one + *other;
    return (escape_html(*one) + escape_html(*other)).as_markup(true);
  }
  const List *one = left.list(), *other = right.list();
  if (!is_sequence_type(one) || other == nullptr || one->type != other->type) return std::nullopt;
  ListBuilder sum;
  sum.reserve(size_t{one->size} + other->size);
  for (const List* list : {one, other}) {
    for (const Value& element : list->elements()) sum.add(element);
  }
  return sum.finish(one->type);
}

std::optional<Value> repeat_sequence(const Value& sequence, int64_t times) {
  if (const Text* text = sequence.text()) return repeat(*text, times);
  if (!is_sequence_type(sequence.list())) return std::nullopt;
  ListBuilder product;
  for (; times > 0 && sequence.is_truthy(); --times) {
    for (const Value& element : sequence.list()->elements()) product.add(element);
  }
  return product.finish(sequence.list()->type);
}

}  // namespace

bool are_equal(const Value& left, const Value& right) {
  const Recursion recursion;
  if (const Text* text = left.text()) {
    if (right.text() == nullptr || right.text()->size() != text->size()) return false;
    charge_bytes(text->size());
    return text->view() == right.text()->view();
  }
  if (const auto number = exact_number(left)) return number == exact_number(right);
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Value::Kind::undefined:
    case Value::Kind::none: return true;
    case Value::Kind::list: return are_equal_lists(*left.list(), *right.list());
    case Value::Kind::dict:
      return left.dict() == right.dict() || are_equal_dicts(*left.dict(), *right.dict());
    case Value::Kind::name_space: return left.as<Namespace>()->members == right.as<Namespace>()->members;
    default: unsupported("comparing " + left.described());
  }
}

bool compare(const Value& left, Operator comparison, const Value& right) {
  switch (comparison) {
    case Operator::equal: return are_equal(left, right);
    case Operator::not_equal: return !are_equal(left, right);
    case Operator::in: return is_in(left, right);
    case Operator::not_in: return !is_in(left, right);
    case Operator::less: return std::is_lt(order_of(left, comparison, right));
    case Operator::less_equal: return std::is_lteq(order_of(left, comparison, right));
    case Operator::greater: return std::is_gt(order_of(left, comparison, right));
    default: return std::is_gteq(order_of(left, comparison, right));
  }
}

Value compute(const Value& left, Operator operation, const Value& right) {
  if (operation == Operator::concatenate) return to_str(left) + to_str(right);
  if (operation == Operator::modulo && left.text() != nullptr)
    return format_with_percent(*left.text(), right);
  const std::optional<int64_t> one = left.integer(), other = right.integer();
  if (one && other) return compute_integers(*one, operation, *other);
  if (left.number() && right.number()) return compute_reals(*left.number(), operation, *right.number());
  std::optional<Value> result;
  if (operation == Operator::add) result = add_sequences(left, right);
  if (operation == Operator::multiply && (one || other))
    result = repeat_sequence(one ? right : left, one ? *one : *other);
  if (!result) refuse_operands(left, operation, right);
  return *std::move(result);
}

Value with_sign(Operator sign, const Value& value) {
  if (const auto integer = value.integer()) return compute_integers(0, sign, *integer);
  const std::optional<double> real = value.number();
  if (!real) refuse_value(value, "cannot have a sign");
  return sign == Operator::add ? *real : -*real;
}

}  // namespace dew::jinja
