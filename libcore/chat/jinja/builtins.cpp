#include "chat/jinja/builtins.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/loop.h"

namespace dew::jinja {
namespace {

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->function;
}

}  // namespace

Builtin find_filter(std::string_view name) {
  for (const auto table : {text_filters(), number_filters(), list_filters()}) {
    if (const Builtin filter = find_builtin(table, name)) return filter;
  }
  return nullptr;
}

Builtin find_test(std::string_view name) {
  return find_builtin(value_tests(), name);
}

Value call_method(const Method& method, const Arguments& arguments) {
  const auto& [object, name, memory] = method;
  const bool takes_keywords = name == "split" || name == "rsplit" || name == "splitlines" || name == "format";
  if (!takes_keywords && !arguments.keywords.members().empty())
    throw DataError("the method {} takes no arguments by name", shown(name));
  if (Loop* loop = object.shared<Loop>()) return loop->call_method(name, arguments);
  const Builtin function =
      find_builtin(object.text() != nullptr ? text_methods() : container_methods(), name);
  if (function == nullptr) unsupported(fmt::format("the method {} of {}", shown(name), object.described()));
  return function(object, arguments);
}

}  // namespace dew::jinja
