#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/json/json.h"

namespace dew::jinja {

/// A range of bytes.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const Span&) const = default;
};

/// Both lists are in order, and their spans do not overlap.
struct Rendered {
  std::string text;
  std::vector<Span> data;       // what came from users' text; none is empty, and no two touch
  std::vector<Span> generated;  // one for each generation block that ran
};

constexpr int64_t kMaxSourceBytes = 200'000;

struct Syntax;

/// A chat template, run as transformers runs it, in bounded time and memory. Every fault is a DataError
/// without a file name. Copies share the parsed template, and any number of threads may render at once.
class Program {
 public:
  explicit Program(std::string_view source);

  /// `data` and `trusted` are objects of variables; a name in both is taken from `trusted`. Every string in
  /// `data` is users' text, keys included, except the "role" of each of `messages` and the "type" of its
  /// content's parts. `strftime_now` formats the start of `today`.
  Rendered render(const Json& data, const Json& trusted, std::chrono::sys_days today) const;

  bool has_generation_blocks() const;
  /// Whether it may read a variable, or call a function, of this name that it has not set itself.
  bool mentions(std::string_view variable_or_function) const;

 private:
  std::shared_ptr<const Syntax> syntax_;
};

}  // namespace dew::jinja
