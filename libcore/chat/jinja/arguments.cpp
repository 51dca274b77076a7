#include "chat/jinja/arguments.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"

namespace dew::jinja {

void Arguments::add(Value value) {
  charge();
  memory.add(2 * sizeof(Value));
  positional.push_back(std::move(value));
}

void Arguments::add(const Text& name, Value value) {
  if (keywords.find(name.view()) != nullptr)
    throw DataError("the argument {} is given twice", shown(name.view()));
  keywords.add(name, std::move(value));
}

void Arguments::bind(std::span<const Parameter> parameters, std::span<Value> bound) const {
  if (positional.size() > parameters.size()) throw DataError("{} is given too many arguments", shown(callee));
  const std::span<const Parameter> named = parameters.subspan(positional.size());
  for (const Dict::Member& keyword : keywords.members()) {
    const std::string_view name = keyword.first.to_text().view();
    if (std::ranges::count(named, name, &Parameter::name) == 0)
      throw DataError("{} takes no argument {} here", shown(callee), shown(name));
  }
  auto next = std::ranges::copy(positional, bound.begin()).out;
  for (const Parameter& parameter : named) {
    const Value* given = keywords.find(parameter.name);
    if (given == nullptr && !parameter.fallback)
      throw DataError("{} needs the argument {}", shown(callee), shown(parameter.name));
    *next++ = given != nullptr ? *given : *parameter.fallback;
  }
}

}  // namespace dew::jinja
