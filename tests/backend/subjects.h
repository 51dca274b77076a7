#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace dew::test {

/// A back end under test, in one compute type.
struct Subject {
  std::string name;
  std::function<std::unique_ptr<Backend>()> make;
  DType compute = DType::f32;
  /// Each count must give the same bits.
  std::vector<int> thread_counts = {1};
  /// Leaves out the large cases.
  bool slow = false;
  /// It differs from another subject only in the ops that use the CPU's units, so the others are left out.
  bool only_units = false;
  /// The case's tensor that starts one element past an aligned address, if any.
  int32_t misaligned = -1;
};

/// Every back end that this build and this machine can run.
std::vector<Subject> subjects();

}  // namespace dew::test
