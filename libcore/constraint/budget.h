#pragma once

#include <cstdint>
#include <stdexcept>

namespace dew::grammar {

struct OverBudget : std::runtime_error {
  OverBudget() : std::runtime_error("is too complex: it needs too large an automaton") {}
};

/// Bounds the time and memory of compiling one constraint. A unit is about a byte, or a few nanoseconds.
class Budget {
 public:
  static constexpr int64_t kLimit = 100'000'000;

  void spend(int64_t units) {
    spent_ += units;
    if (spent_ > kLimit) throw OverBudget();
  }
  int64_t spent() const { return spent_; }

 private:
  int64_t spent_ = 0;
};

}  // namespace dew::grammar
