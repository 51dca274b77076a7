#pragma once

#include "chat/jinja/value.h"

// Members and subscripts, as Jinja's immutable sandbox gives them. What is missing is undefined.
namespace dew::jinja {

/// `object.name`: a method, or else an item. So `schema.items` is a method even where there is such a key.
Value attribute_of(const Value& object, const Text& name);
/// `object[key]`: an item, or else a method.
Value item_of(const Value& object, const Value& key);
/// The bounds are integers or none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace dew::jinja
