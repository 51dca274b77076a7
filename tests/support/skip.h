#pragma once

#include <fmt/format.h>

#include <string_view>

#include "base/version.h"

namespace dew::test {

/// Makes CTest report the test as skipped; Catch2 2 has no SKIP. The line overrides a failure too, so use it
/// only as `return skip(...)`, before any assertion.
inline void skip(std::string_view reason) {
  fmt::print("DEW_TEST_SKIPPED: {}\n", reason);
}

inline bool has_arrow() {
  return built_features().find("parquet") != std::string::npos;
}

inline bool has_onnx() {
  return built_features().find("onnx") != std::string::npos;
}

}  // namespace dew::test
