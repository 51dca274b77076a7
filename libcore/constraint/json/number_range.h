#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace dew::grammar {

__extension__ using Int128 = __int128;

/// The limits that a schema sets on a number. A long double holds every 64-bit integer and every double.
struct NumberBounds {
  struct Bound {
    long double value;
    bool is_exclusive = false;
  };

  Bound least{-std::numeric_limits<long double>::infinity()};
  Bound most{std::numeric_limits<long double>::infinity()};

  void raise(Bound bound);
  void lower(Bound bound);
  bool is_empty() const;
};

/// The multiples of a step within bounds and 64 bits, each in its one spelling: no -0, fraction or exponent.
class IntegerRange {
 public:
  IntegerRange(const NumberBounds& bounds, Int128 step);

  /// How many of them start with `prefix`, up to kEndless.
  int64_t count(std::string_view prefix = "") const;
  bool contains(std::string_view text) const;
  bool overlaps(const IntegerRange& other) const { return least_ <= other.most_ && other.least_ <= most_; }

  auto operator<=>(const IntegerRange&) const = default;

 private:
  Int128 count_within(Int128 least, Int128 most) const;

  Int128 least_;
  Int128 most_;
  Int128 step_;
};

/// The numbers within bounds that are finite in a double, with a limited number of digits. An exponent may
/// follow only a number that is in range without it, so that a model is never forced to write one.
class DecimalRange {
 public:
  explicit DecimalRange(const NumberBounds& bounds);

  bool is_empty() const { return !positive_ && !negative_; }
  bool has_prefix(std::string_view prefix) const { return allows(prefix, /*is_whole=*/false); }
  bool contains(std::string_view text) const { return allows(text, /*is_whole=*/true); }

 private:
  /// 0.DIGITS times ten to the exponent, compared exactly. A number within the bounds' shortest digits is
  /// also within the bounds once it is rounded to a double.
  struct Magnitude {
    int exponent = std::numeric_limits<int>::min();  // of zero
    std::string digits;                              // with no zero at either end

    static Magnitude of(std::string_view digits, int whole_digits);
    static Magnitude of(double value);
    auto operator<=>(const Magnitude&) const = default;
  };

  /// The magnitudes that may follow one sign.
  struct Side {
    Magnitude least;
    Magnitude most;
    int whole_digits;
    int fraction_digits;

    Side(double from, double to);
    bool contains(const Magnitude& magnitude) const { return least <= magnitude && magnitude <= most; }
    bool has_prefix(const std::string& digits, int whole) const;
  };

  bool allows(std::string_view text, bool is_whole) const;

  std::optional<Side> positive_;  // or zero
  std::optional<Side> negative_;
};

}  // namespace dew::grammar
