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
  /// The case's tensor that starts one element past an aligned address, if any.
  int32_t misaligned = -1;
  /// The ops to check, where that is not all.
  std::function<bool(const Op&)> takes;
};

/// Every back end that this build and this machine can run.
std::vector<Subject> subjects();

/// Those that differ from one of these in a few ops alone. Only the op harness runs them.
std::vector<Subject> variants();

inline bool is_attention(const Op& op) {
  return std::holds_alternative<op::Attention>(op) || std::holds_alternative<op::AttentionBackward>(op);
}

}  // namespace dew::test
