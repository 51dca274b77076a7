#include "common/context_option.h"

namespace dew {

void ContextOption::add_to(Command command) {
  command.option("--extend-context", factor, "Make a RoPE model's context this many times longer")
      .value_name("FACTOR")
      .range(1, 1024);
  command.option("--rope-scaling", method, "How to extend it (default: ntk)")
      .choices({"linear", "ntk", "yarn"});
}

ContextExtension ContextOption::extension() const {
  using enum RopeScaling::Kind;
  if (factor != 1)
    return {.kind = method == "linear" ? linear : method == "yarn" ? yarn : ntk, .factor = factor};
  if (!method.empty()) throw UsageError("--rope-scaling needs --extend-context with a factor above 1");
  return {};
}

}  // namespace dew
