#pragma once

#include <string>

#include "base/function_ref.h"

namespace dew::test {

/// What `action` printed on stderr.
std::string stderr_of(FunctionRef<void()> action);

}  // namespace dew::test
