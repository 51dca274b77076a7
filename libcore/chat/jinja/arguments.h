#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "chat/jinja/value.h"

namespace dew::jinja {

/// It is required if it has no default.
struct Parameter {
  std::string_view name;
  std::optional<Value> fallback = std::nullopt;
};

struct Arguments {
  std::string_view callee;  // for messages
  std::vector<Value> positional;
  Dict keywords;
  Reservation memory;

  void add(Value value);
  void add(const Text& name, Value value);

  /// One value for each parameter, by Python's rules.
  template <size_t kCount>
  std::array<Value, kCount> bind(const Parameter (&parameters)[kCount]) const {
    std::array<Value, kCount> bound;
    bind(parameters, bound);
    return bound;
  }
  void require_none() const { bind({}, {}); }

 private:
  void bind(std::span<const Parameter> parameters, std::span<Value> bound) const;
};

}  // namespace dew::jinja
