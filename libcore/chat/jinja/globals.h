#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <string_view>

#include "chat/jinja/arguments.h"
#include "chat/jinja/value.h"

namespace dew::jinja {

/// The functions that Jinja and transformers give every template, for one render.
class Globals {
 public:
  explicit Globals(std::chrono::sys_days today) : today_(today) {}

  static std::optional<Global> find(std::string_view name);
  Value call(Global function, const Arguments& arguments);

 private:
  std::chrono::sys_days today_;
  std::deque<Dict> namespaces_;
};

}  // namespace dew::jinja
