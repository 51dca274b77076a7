#pragma once

#include <cstdint>

#include "chat/jinja/value.h"

// Python's operators.
namespace dew::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in
};

bool are_equal(const Value& left, const Value& right);
/// For the operators from `equal` on.
bool compare(const Value& left, Operator comparison, const Value& right);
/// For the others.
Value compute(const Value& left, Operator operation, const Value& right);
/// Unary `add` or `subtract`.
Value with_sign(Operator sign, const Value& value);

}  // namespace dew::jinja
