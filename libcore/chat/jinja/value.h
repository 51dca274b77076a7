#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "chat/jinja/budget.h"
#include "chat/jinja/text.h"

// Python's values, as a sandboxed template sees them. They live no longer than their render.
namespace dew::jinja {

class Value;
class Dict;
class Loop;
struct Elements;
struct Generator;
struct Method;
struct Statement;

/// What a missing name or member gives. It prints as nothing, is false and is empty; most else is an error.
struct Undefined {
  std::string_view name;  // may be empty
};

struct None {};

/// An integer of the variables that is too large for int64_t. It can be printed, but not computed with.
struct LargeInteger {
  uint64_t value;
};

/// A list, or one of Python's other collections of elements.
struct List {
  enum class Type : uint8_t { list, tuple, range, dict_keys, dict_values, dict_items };

  std::shared_ptr<const Elements> owner;
  uint32_t offset = 0;
  uint32_t size = 0;
  Type type = Type::list;

  std::span<const Value> elements() const;
  bool has_indices() const { return type <= Type::range; }
};

/// The one mutable value. The render owns it, so one that holds itself does not leak.
struct Namespace {
  Dict* members;
};

/// A function that every template has, such as `range`.
struct Global {
  std::string_view name;
};

/// A macro or the body of a call block, with the frame in which it was defined.
struct Macro {
  const Statement* definition;
  size_t frame;
  uint64_t frame_serial;
};

class Value {
  using Variant = std::variant<Undefined, None, bool, int64_t, LargeInteger, double, Text, List,
                               std::shared_ptr<const Dict>, Namespace, std::shared_ptr<Generator>,
                               std::shared_ptr<Loop>, Global, std::shared_ptr<const Method>, Macro>;

 public:
  /// In the order of the variant.
  enum class Kind : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    large_integer,
    real,
    text,
    list,
    dict,
    name_space,
    generator,
    loop,
    global,
    method,
    macro
  };

  Value();
  template <class Type>
  requires(!std::is_same_v<Type, Value> && !std::is_pointer_v<Type> && std::is_constructible_v<Variant, Type>)
      Value(Type held)
      : held_(std::move(held)) {}  // NOLINT(google-explicit-constructor)
  // Out of line, since a variant's are long.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Kind kind() const { return static_cast<Kind>(held_.index()); }
  bool is_undefined() const { return kind() == Kind::undefined; }
  bool is_none() const { return kind() == Kind::none; }

  /// These give null for a value of another kind.
  template <class Type>
  const Type* as() const {
    return std::get_if<Type>(&held_);
  }
  template <class Type>
  Type* shared() const {
    const auto* pointer = as<std::shared_ptr<Type>>();
    return pointer != nullptr ? pointer->get() : nullptr;
  }
  const Text* text() const { return as<Text>(); }
  const List* list() const { return as<List>(); }
  const Dict* dict() const { return shared<const Dict>(); }
  /// A boolean counts as an integer, and both count as numbers.
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;

  bool is_truthy() const;
  /// Python's name for its type, or the name of what is undefined, for messages.
  std::string described() const;
  /// How many containers lie within each other here. It is limited, because destructors recurse.
  int depth() const;

  /// These throw for a value of another kind.
  const Text& to_text() const;
  int64_t to_integer() const;
  size_t length() const;

 private:
  Variant held_;
};

/// Throws "`value` `complaint`".
[[noreturn]] void refuse_value(const Value& value, std::string_view complaint);

struct Elements {
  std::vector<Value> values;
  int depth = 1;
  Reservation memory;
};

inline std::span<const Value> List::elements() const {
  return std::span(owner->values).subspan(offset, size);
}

class ListBuilder {
 public:
  void reserve(size_t size);
  void add(Value value);
  List finish(List::Type type = List::Type::list);

 private:
  Elements elements_;
};

List tuple_of(Value first, Value second);

/// Keeps its keys in the order written, and finds one by scanning.
class Dict {
 public:
  using Member = std::pair<Value, Value>;

  std::span<const Member> members() const { return members_; }
  int depth() const { return depth_; }
  const Value* find(std::string_view key) const;
  const Value* find(const Value& key) const;

  void reserve(size_t size);
  /// For a key that is known to be new.
  void add(Value key, Value value);
  void set(Value key, Value value);

 private:
  std::vector<Member> members_;
  int depth_ = 1;
  Reservation memory_;
};

Value shared_dict(Dict&& dict);
/// Throws for what Python cannot use as a key.
void require_hashable(const Value& key);

/// What filters such as `map` return. It is lazy, always true, has no length, and can be read only once.
struct Generator {
  std::function<std::optional<Value>()> next;
  int depth = 1;
  Reservation memory;
};

/// `held` is, or holds, each value that `next` keeps.
Value make_generator(const Value& held, std::function<std::optional<Value>()> next);

/// A method together with its object.
struct Method {
  Value object;
  std::string_view name;
  Reservation memory;
};

/// Python's iter(): a list's elements, a dict's keys or a string's characters.
class Iterator {
 public:
  explicit Iterator(Value source);
  std::optional<Value> next();

 private:
  Value source_;
  size_t position_ = 0;
};

bool is_iterable(const Value& value);
/// Python's list().
List to_list(const Value& value);

}  // namespace dew::jinja
