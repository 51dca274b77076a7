#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "chat/jinja/arguments.h"
#include "chat/jinja/value.h"

namespace dew::jinja {

/// The variable `loop`. As in Jinja, it reads ahead only when asked, which shows where the loop's condition
/// depends on what its body does.
class Loop {
 public:
  using Source = std::function<std::optional<Value>()>;

  Loop(Source source, int64_t depth0);

  /// Moves to the next element, and gives null after the last.
  const Value* advance();
  /// Drops all that it holds, which may refer to frames that are ending, or to itself.
  void close();

  std::optional<Value> attribute(std::string_view name);
  Value call_method(std::string_view name, const Arguments& arguments);

  std::function<Value(const Value&)> recurse;  // empty unless the loop is recursive

 private:
  /// Whether there is an element of this index.
  bool reaches(size_t index);

  Source source_;
  bool is_exhausted_ = false;
  std::vector<Value> elements_;  // all that were read
  size_t started_ = 0;           // iterations
  int64_t depth0_;
  std::optional<Value> last_changed_;
  Reservation memory_;
};

}  // namespace dew::jinja
