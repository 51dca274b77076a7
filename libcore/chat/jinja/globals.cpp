#include "chat/jinja/globals.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/printing.h"

namespace dew::jinja {
namespace {

List make_range(const Arguments& arguments) {
  constexpr size_t kMaxRange = 100'000;  // as in Jinja's sandbox
  const auto [first, second, third] = arguments.bind({{"start"}, {"stop", None{}}, {"step", int64_t{1}}});
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = (has_start ? second : first).to_integer(), step = third.to_integer();
  if (step == 0 || !arguments.keywords.members().empty())
    throw DataError("range has a step of zero, or a named argument");
  ListBuilder numbers;
  int64_t number = has_start ? first.to_integer() : 0;
  for (size_t count = 0; step > 0 ? number < stop : number > stop; ++count) {
    if (count == kMaxRange) throw DataError("a range has over {} numbers", kMaxRange);
    numbers.add(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return numbers.finish(List::Type::range);
}

Dict make_members(const Arguments& arguments) {
  if (arguments.positional.size() > 1)
    throw DataError("{} is given too many arguments", shown(arguments.callee));
  Dict members;
  members.reserve(arguments.keywords.members().size());
  for (const Value& source : arguments.positional) {
    if (const Dict* dict = source.dict()) {
      for (const auto& [key, value] : dict->members()) members.add(key, value);
      continue;
    }
    if (source.is_undefined()) refuse_value(source, "has no members");
    for (Iterator iterator(source); const auto element = iterator.next();) {
      const List pair = to_list(*element);
      if (pair.size != 2) refuse_value(*element, "is no pair of a key and a value");
      members.set(pair.elements()[0], pair.elements()[1]);
    }
  }
  for (const auto& [key, value] : arguments.keywords.members()) members.set(key, value);
  return members;
}

}  // namespace

std::optional<Global> Globals::find(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"range", "dict", "namespace", "raise_exception", "strftime_now", "cycler", "joiner", "lipsum"});
  const auto* found = std::ranges::find(kNames, name);
  return found == kNames.end() ? std::nullopt : std::optional(Global{*found});
}

Value Globals::call(Global function, const Arguments& arguments) {
  if (function.name == "range") return make_range(arguments);
  if (function.name == "dict") return shared_dict(make_members(arguments));
  if (function.name == "namespace") return Namespace{&namespaces_.emplace_back(make_members(arguments))};
  if (function.name == "strftime_now") return format_date(arguments.bind({{"format"}})[0].to_text(), today_);
  if (function.name == "raise_exception") {
    constexpr size_t kMaxMessageBytes = 1000;
    throw DataError("{}",
                    printable(to_str(arguments.bind({{"message"}})[0]).view().substr(0, kMaxMessageBytes)));
  }
  unsupported("the function " + shown(function.name));
}

}  // namespace dew::jinja
