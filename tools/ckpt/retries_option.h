#pragma once

#include <cstdint>

#include "common/command.h"

namespace dew {

inline void add_retries_option(Command command, int64_t& retries) {
  constexpr double kMaxRetries = 1000;
  command.option("--retries", retries, "How often in a row to repeat a request that failed")
      .range(0, kMaxRetries)
      .show_default();
}

}  // namespace dew
