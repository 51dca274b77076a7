#include "chat/jinja/value.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/strings.h"

namespace dew::jinja {
namespace {

constexpr size_t kContainerBytes = 128;  // with its shared pointer's counts and the allocator's headers

int depth_around(const Value& value) {
  constexpr int kMaxValueDepth = 128;
  const int depth = value.depth();
  if (depth >= kMaxValueDepth) refuse_depth();
  return depth + 1;
}

template <class Element>
void reserve_counted(std::vector<Element>& elements, Reservation& memory, size_t size) {
  if (size <= elements.capacity()) return;
  size = std::max(size, 2 * elements.capacity());
  memory.add((size - elements.capacity()) * sizeof(Element));
  elements.reserve(size);
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

std::optional<int64_t> Value::integer() const {
  if (const auto* integer = as<int64_t>()) return *integer;
  if (const auto* boolean = as<bool>()) return *boolean ? 1 : 0;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* real = as<double>()) return *real;
  if (const auto whole = integer()) return static_cast<double>(*whole);
  if (kind() == Kind::large_integer) unsupported("computing with integers beyond 64 bits");
  return std::nullopt;
}

bool Value::is_truthy() const {
  switch (kind()) {
    case Kind::undefined:
    case Kind::none: return false;
    case Kind::boolean: return *as<bool>();
    case Kind::integer:
    case Kind::real: return number() != 0.0;
    case Kind::text: return !text()->empty();
    case Kind::list:
    case Kind::dict: return length() > 0;
    default: return true;
  }
}

std::string Value::described() const {
  constexpr std::array kKinds = {
      "an undefined value", "none",     "a boolean", "an integer",  "an integer",  "a float",
      "a string",           "a list",   "a dict",    "a namespace", "a generator", "a loop",
      "a function",         "a method", "a macro"};
  constexpr std::array kLists = {"a list",        "a tuple",         "a range",
                                 "a dict's keys", "a dict's values", "a dict's items"};
  if (is_undefined() && !as<Undefined>()->name.empty())
    return "the undefined " + shown(as<Undefined>()->name);
  if (const auto* method = shared<const Method>()) return "the method " + shown(method->name);
  return list() != nullptr ? kLists[static_cast<size_t>(list()->type)] : kKinds[held_.index()];
}

int Value::depth() const {
  switch (kind()) {
    case Kind::list: return list()->owner->depth;
    case Kind::dict: return dict()->depth();
    case Kind::generator: return shared<Generator>()->depth;
    case Kind::method: return shared<const Method>()->object.depth() + 1;
    default: return 0;
  }
}

const Text& Value::to_text() const {
  if (text() == nullptr) refuse_value(*this, "stands where a string must");
  return *text();
}

int64_t Value::to_integer() const {
  if (const auto whole = integer()) return *whole;
  refuse_value(*this, "stands where an integer must");
}

size_t Value::length() const {
  switch (kind()) {
    case Kind::undefined: return 0;
    case Kind::text: return count_characters(text()->view());
    case Kind::list: return list()->size;
    case Kind::dict: return dict()->members().size();
    default: refuse_value(*this, "has no length");
  }
}

void refuse_value(const Value& value, std::string_view complaint) {
  throw DataError("{} {}", value.described(), complaint);
}

void ListBuilder::reserve(size_t size) {
  if (size > UINT32_MAX) refuse_memory();
  reserve_counted(elements_.values, elements_.memory, size);
}

void ListBuilder::add(Value value) {
  charge();
  reserve(elements_.values.size() + 1);
  elements_.depth = std::max(elements_.depth, depth_around(value));
  elements_.values.push_back(std::move(value));
}

List ListBuilder::finish(List::Type type) {
  elements_.memory.add(kContainerBytes);
  const auto size = static_cast<uint32_t>(elements_.values.size());
  return {std::make_shared<const Elements>(std::move(elements_)), 0, size, type};
}

List tuple_of(Value first, Value second) {
  ListBuilder pair;
  pair.reserve(2);
  pair.add(std::move(first));
  pair.add(std::move(second));
  return pair.finish(List::Type::tuple);
}

const Value* Dict::find(std::string_view key) const {
  charge(members_.size() / 2);
  for (const auto& [name, value] : members_) {
    const Text* text = name.text();
    if (text == nullptr || text->size() != key.size()) continue;
    charge(key.size() / kBytesPerStep);
    if (text->view() == key) return &value;
  }
  return nullptr;
}

const Value* Dict::find(const Value& key) const {
  if (const Text* text = key.text()) return find(text->view());
  for (const auto& [name, value] : members_) {
    if (are_equal(name, key)) return &value;
  }
  return nullptr;
}

void Dict::reserve(size_t size) {
  if (members_.capacity() == 0) memory_.add(kContainerBytes);
  reserve_counted(members_, memory_, size);
}

void Dict::add(Value key, Value value) {
  charge();
  reserve(members_.size() + 1);
  depth_ = std::max({depth_, depth_around(key), depth_around(value)});
  members_.emplace_back(std::move(key), std::move(value));
}

void Dict::set(Value key, Value value) {
  require_hashable(key);
  const Value* old = find(key);
  if (old == nullptr) return add(std::move(key), std::move(value));
  depth_ = std::max(depth_, depth_around(value));
  *const_cast<Value*>(old) = std::move(value);
}

Value shared_dict(Dict&& dict) {
  dict.reserve(0);
  return std::make_shared<const Dict>(std::move(dict));
}

void require_hashable(const Value& key) {
  charge();
  const List* list = key.list();
  if (list != nullptr && list->type == List::Type::tuple) {
    for (const Value& element : list->elements()) require_hashable(element);
  } else if (list != nullptr || key.dict() != nullptr) {
    refuse_value(key, "cannot be a key");
  }
}

Value make_generator(const Value& held, std::function<std::optional<Value>()> next) {
  auto generator = std::make_shared<Generator>();
  generator->memory.add(4 * kContainerBytes);
  generator->depth = depth_around(held);
  generator->next = std::move(next);
  return generator;
}

Iterator::Iterator(Value source) : source_(std::move(source)) {
  if (source_.kind() == Value::Kind::loop) unsupported("a loop over `loop`");
  if (!is_iterable(source_)) refuse_value(source_, "has no elements to go over");
}

std::optional<Value> Iterator::next() {
  const Recursion recursion;
  if (const List* list = source_.list()) {
    if (position_ < list->size) return list->elements()[position_++];
  } else if (const Dict* dict = source_.dict()) {
    if (position_ < dict->members().size()) return dict->members()[position_++].first;
  } else if (const Text* text = source_.text()) {
    const size_t begin = std::exchange(position_, next_character(text->view(), position_));
    if (begin < position_) return text->substr(begin, position_ - begin).as_markup(false);
  } else if (const Generator* generator = source_.shared<Generator>()) {
    return generator->next();
  }
  return std::nullopt;
}

bool is_iterable(const Value& value) {
  using enum Value::Kind;
  const Value::Kind kind = value.kind();
  return kind == undefined || kind == text || kind == list || kind == dict || kind == generator ||
         kind == loop;
}

List to_list(const Value& value) {
  if (const List* list = value.list()) return {list->owner, list->offset, list->size};
  ListBuilder elements;
  Iterator iterator(value);
  while (auto element = iterator.next()) elements.add(*std::move(element));
  return elements.finish();
}

}  // namespace dew::jinja
