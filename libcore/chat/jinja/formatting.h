#pragma once

#include <chrono>

#include "chat/jinja/arguments.h"
#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

namespace dew::jinja {

/// Python's `format % values`.
Text format_with_percent(const Text& format, const Value& values);
/// Python's str.format().
Text format_with_braces(const Text& format, const Arguments& arguments);
/// Python's strftime() for the start of a day, in the C locale and with no time zone.
Text format_date(const Text& format, std::chrono::sys_days day);

}  // namespace dew::jinja
