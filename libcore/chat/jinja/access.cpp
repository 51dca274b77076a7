#include "chat/jinja/access.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/loop.h"
#include "chat/jinja/strings.h"

namespace dew::jinja {
namespace {

using Names = std::span<const std::string_view>;

// All that Python has, and not only those that dew can call, since a template may only ask if one is defined.
constexpr auto kTextAttributes = std::to_array<std::string_view>(
    {"capitalize", "casefold",     "center",       "count",   "encode",     "endswith",    "expandtabs",
     "find",       "format",       "format_map",   "index",   "isalnum",    "isalpha",     "isascii",
     "isdecimal",  "isdigit",      "isidentifier", "islower", "isnumeric",  "isprintable", "isspace",
     "istitle",    "isupper",      "join",         "ljust",   "lower",      "lstrip",      "maketrans",
     "partition",  "removeprefix", "removesuffix", "replace", "rfind",      "rindex",      "rjust",
     "rpartition", "rsplit",       "rstrip",       "split",   "splitlines", "startswith",  "strip",
     "swapcase",   "title",        "translate",    "upper",   "zfill"});
constexpr auto kListAttributes = std::to_array<std::string_view>({"count", "index", "copy"});
constexpr auto kDictAttributes =
    std::to_array<std::string_view>({"get", "items", "keys", "values", "copy", "fromkeys"});
constexpr auto kLoopAttributes = std::to_array<std::string_view>({"cycle", "changed"});
// The sandbox hides these, and with them any key of the same name.
constexpr auto kDictMutators =
    std::to_array<std::string_view>({"clear", "pop", "popitem", "setdefault", "update"});
constexpr auto kNumberAttributes = std::to_array<std::string_view>(
    {"as_integer_ratio", "bit_count", "bit_length", "conjugate", "denominator", "hex", "imag", "is_integer",
     "numerator", "real", "to_bytes"});

Names method_names(const Value& object) {
  switch (object.kind()) {
    case Value::Kind::text: return kTextAttributes;
    case Value::Kind::dict: return kDictAttributes;
    case Value::Kind::loop: return kLoopAttributes;
    case Value::Kind::list:
      return Names(kListAttributes)
          .first(object.list()->type == List::Type::list ? 3
                 : object.list()->has_indices()          ? 2
                                                         : 0);
    default: return {};
  }
}

Undefined missing(const Value& key) {
  return {key.text() != nullptr && key.text()->is_borrowed() ? key.text()->view() : ""};
}

std::optional<Value> find_attribute(const Value& object, const Text& key) {
  const std::string_view name = key.view();
  const Names methods = method_names(object);
  if (const auto found = std::ranges::find(methods, name); found != methods.end()) {
    auto method = std::make_shared<Method>(Method{object, *found, {}});
    method->memory.add(2 * sizeof(Method));
    return std::shared_ptr<const Method>(std::move(method));
  }
  if (object.dict() != nullptr) {
    if (std::ranges::count(kDictMutators, name) > 0) return missing(key);
  } else if (const auto* name_space = object.as<Namespace>()) {
    const Value* member = name.starts_with('_') ? nullptr : name_space->members->find(name);
    if (member != nullptr) return *member;
  } else if (Loop* loop = object.shared<Loop>()) {
    return loop->attribute(name);
  } else if (object.kind() == Value::Kind::macro || (object.kind() < Value::Kind::text && !object.is_none() &&
                                                     std::ranges::count(kNumberAttributes, name) > 0)) {
    unsupported(fmt::format("the attribute {} of {}", shown(name), object.described()));
  }
  return std::nullopt;
}

std::optional<Value> find_item(const Value& object, const Value& key) {
  if (const Dict* dict = object.dict()) {
    const Value* item = dict->find(key);
    return item != nullptr ? std::optional(*item) : std::nullopt;
  }
  std::optional<int64_t> index = key.integer();
  const List* list = object.list();
  if (!index || (object.text() == nullptr && (list == nullptr || !list->has_indices()))) return std::nullopt;
  if (*index < 0) *index += static_cast<int64_t>(object.length());
  if (*index < 0) return std::nullopt;
  if (list != nullptr) return *index < list->size ? std::optional(list->elements()[*index]) : std::nullopt;
  const Text rest = object.text()->substr(character_offset(object.text()->view(), *index));
  if (rest.empty()) return std::nullopt;
  return rest.substr(0, next_character(rest.view(), 0));
}

void require_defined(const Value& object) {
  if (object.is_undefined()) refuse_value(object, "has no members");
}

}  // namespace

Value attribute_of(const Value& object, const Text& name) {
  require_defined(object);
  if (auto attribute = find_attribute(object, name)) return *std::move(attribute);
  const Value* item = object.dict() != nullptr ? object.dict()->find(name.view()) : nullptr;
  if (item != nullptr) return *item;
  return missing(name);
}

Value item_of(const Value& object, const Value& key) {
  require_defined(object);
  std::optional<Value> found = find_item(object, key);
  if (!found && key.text() != nullptr) found = find_attribute(object, *key.text());
  if (found) return *std::move(found);
  return missing(key);
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const Text* text = object.text();
  if (text == nullptr && (object.list() == nullptr || !object.list()->has_indices()))
    refuse_value(object, "cannot be sliced");
  const auto size = static_cast<int64_t>(object.length());
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.to_integer(), -size - 1, size + 1);
  if (stride == 0) throw DataError("a slice has a step of zero");
  const int64_t lowest = stride > 0 ? 0 : -1, highest = lowest + size;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is_none()) return fallback;
    const int64_t index = given.to_integer();
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  const int64_t begin = bound(start, stride > 0 ? lowest : highest),
                end = bound(stop, stride > 0 ? highest : lowest);

  if (stride == 1) {  // shares the original
    const auto count = static_cast<uint32_t>(std::max<int64_t>(end - begin, 0));
    if (const List* list = object.list())
      return List{list->owner, list->offset + static_cast<uint32_t>(begin), count, list->type};
    const Text rest = text->substr(character_offset(text->view(), begin));
    return rest.substr(0, character_offset(rest.view(), count));
  }
  const List all = to_list(object);
  ListBuilder elements;
  TextBuilder characters;
  for (int64_t index = begin; stride > 0 ? index < end : index > end; index += stride) {
    if (text != nullptr) {
      characters.append(*all.elements()[index].text());
    } else {
      elements.add(all.elements()[index]);
    }
  }
  if (text != nullptr) return characters.finish().as_markup(text->is_markup());
  return elements.finish(object.list()->type);
}

}  // namespace dew::jinja
