#include "chat/jinja/budget.h"

#include <algorithm>

#include "base/error.h"

namespace dew::jinja {

Budget budget_for(int64_t values, int64_t text_bytes) {
  // Real templates scan all the messages for each message, hence the square.
  constexpr int64_t kMaxSquared = 20'000;
  const int64_t squared = std::min(values, kMaxSquared);
  return {.steps = 4'000'000 + 1000 * values + 4 * squared * squared + 32 * text_bytes,
          .bytes = 32'000'000 + 2000 * values + 64 * text_bytes,
          .depth = 1000};
}

void refuse_steps() {
  throw DataError("it takes more work than dew allows for a conversation of this size");
}

void refuse_memory() {
  throw DataError("it takes more memory than dew allows for a conversation of this size");
}

void refuse_depth() {
  throw DataError("its calls or values are nested more deeply than dew allows");
}

void unsupported(std::string_view what) {
  throw DataError("dew does not support {}", what);
}

}  // namespace dew::jinja
