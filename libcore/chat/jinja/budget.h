#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

// The limits of one render. They belong to the thread, so that values need no pointer to them.
namespace dew::jinja {

struct Budget {
  int64_t steps = 0;  // one is an expression, an element or kBytesPerStep of text
  int64_t bytes = 0;  // held at one time
  int depth = 0;      // of recursion
};

constexpr size_t kBytesPerStep = 16;

inline constinit thread_local Budget budget_left;

/// What a render may use, given how many values its variables hold and how many bytes of text.
Budget budget_for(int64_t values, int64_t text_bytes);

[[noreturn]] void refuse_steps();
[[noreturn]] void refuse_memory();
[[noreturn]] void refuse_depth();
/// For what Jinja or Python has and dew has not.
[[noreturn]] void unsupported(std::string_view what);

inline void charge(size_t steps = 1) {
  budget_left.steps -= static_cast<int64_t>(steps);
  if (budget_left.steps < 0) refuse_steps();
}

inline void charge_bytes(size_t bytes) {
  charge(1 + bytes / kBytesPerStep);
}

/// Counts its owner's memory against the budget.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  ~Reservation() { budget_left.bytes += bytes_; }

  /// Call it before allocating.
  void add(size_t bytes) {
    if (std::cmp_greater(bytes, budget_left.bytes)) refuse_memory();
    budget_left.bytes -= static_cast<int64_t>(bytes);
    bytes_ += static_cast<int64_t>(bytes);
  }

 private:
  int64_t bytes_ = 0;
};

/// One level of recursion, and one step.
class Recursion {
 public:
  Recursion() {
    charge();
    if (budget_left.depth == 0) refuse_depth();
    --budget_left.depth;
  }
  Recursion(const Recursion&) = delete;
  ~Recursion() { ++budget_left.depth; }
};

}  // namespace dew::jinja
