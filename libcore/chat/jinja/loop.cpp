#include "chat/jinja/loop.h"

#include "base/error.h"
#include "chat/jinja/operators.h"

namespace dew::jinja {

Loop::Loop(Source source, int64_t depth0) : source_(std::move(source)), depth0_(depth0) {
  memory_.add(sizeof(Loop));
}

bool Loop::reaches(size_t index) {
  while (index >= elements_.size() && !is_exhausted_) {
    if (std::optional<Value> element = source_()) {
      memory_.add(sizeof(Value));
      elements_.push_back(*std::move(element));
    } else {
      is_exhausted_ = true;
    }
  }
  return index < elements_.size();
}

const Value* Loop::advance() {
  return reaches(started_) ? &elements_[started_++] : nullptr;
}

void Loop::close() {
  source_ = nullptr;
  recurse = nullptr;
  elements_ = {};
  last_changed_.reset();
}

std::optional<Value> Loop::attribute(std::string_view name) {
  if (!source_) unsupported("using `loop` after its loop");
  const auto index = static_cast<int64_t>(started_);
  const auto length = [&] {
    reaches(SIZE_MAX);
    return static_cast<int64_t>(elements_.size());
  };
  if (name == "index0") return index - 1;
  if (name == "index") return index;
  if (name == "first") return index == 1;
  if (name == "last") return !reaches(started_);
  if (name == "length") return length();
  if (name == "revindex0") return length() - index;
  if (name == "revindex") return length() - index + 1;
  if (name == "previtem") return index > 1 ? elements_[started_ - 2] : Undefined{"previtem"};
  if (name == "nextitem") return reaches(started_) ? elements_[started_] : Undefined{"nextitem"};
  if (name == "depth0") return depth0_;
  if (name == "depth") return depth0_ + 1;
  return std::nullopt;
}

Value Loop::call_method(std::string_view name, const Arguments& arguments) {
  if (!source_) unsupported("using `loop` after its loop");
  const std::vector<Value>& given = arguments.positional;
  if (name == "cycle") {
    if (given.empty()) throw DataError("loop.cycle is given nothing to cycle through");
    return given[(started_ - 1) % given.size()];
  }
  ListBuilder values;
  for (const Value& value : given) values.add(value);
  const std::optional<Value> before = std::exchange(last_changed_, values.finish());
  return !before || !are_equal(*before, *last_changed_);
}

}  // namespace dew::jinja
