#pragma once

#include <span>
#include <string_view>

#include "chat/jinja/arguments.h"
#include "chat/jinja/value.h"

namespace dew::jinja {

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

std::span<const NamedBuiltin> text_filters();
std::span<const NamedBuiltin> number_filters();
std::span<const NamedBuiltin> list_filters();
std::span<const NamedBuiltin> value_tests();
std::span<const NamedBuiltin> text_methods();
std::span<const NamedBuiltin> container_methods();

/// These give null for a name that dew lacks.
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);

Value call_method(const Method& method, const Arguments& arguments);

}  // namespace dew::jinja
