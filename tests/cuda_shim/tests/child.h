#pragma once

#include <string>

#include "base/function_ref.h"

namespace dew::test {

/// Runs `action` in a child process. Returns what it printed on stderr if it died, and otherwise "".
std::string last_words(FunctionRef<void()> action);

}  // namespace dew::test
