#include "constraint/json/number_range.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "constraint/regex/dfa.h"

namespace dew::grammar {
namespace {

constexpr size_t kIntegerDigits = 20;  // of 2^64
constexpr int kWholeDigits = 21;       // JavaScript prints up to this many, and these, with no exponent
constexpr int kFractionDigits = 24;
constexpr size_t kExponentDigits = 3;

bool take_byte(std::string_view& text, char byte) {
  const bool is_there = text.starts_with(byte);
  if (is_there) text.remove_prefix(1);
  return is_there;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

/// The value of an integer's digits. Nothing for any other text.
std::optional<Int128> integer_of(std::string_view text, bool is_negative) {
  const std::string_view digits = take_digits(text);
  if (digits.empty() || !text.empty() || digits.size() > kIntegerDigits) return std::nullopt;
  if (digits.front() == '0' && (is_negative || digits.size() > 1)) return std::nullopt;
  Int128 value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

Int128 floor_divide(Int128 value, Int128 divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

/// The double nearest to a bound on its inner side, which lies toward `inward`.
double innermost(NumberBounds::Bound bound, double inward) {
  constexpr long double kLargest = std::numeric_limits<double>::max();
  const auto value = static_cast<double>(std::clamp(bound.value, -kLargest, kLargest));
  // From 2^53 on, a validator that compares integers exactly can tell a bound from its shortest digits.
  return bound.is_exclusive || std::abs(value) >= 0x1p53 ? std::nextafter(value, inward) : value;
}

}  // namespace

void NumberBounds::raise(Bound bound) {
  if (bound.value > least.value || (bound.value == least.value && bound.is_exclusive)) least = bound;
}

void NumberBounds::lower(Bound bound) {
  if (bound.value < most.value || (bound.value == most.value && bound.is_exclusive)) most = bound;
}

bool NumberBounds::is_empty() const {
  return least.value > most.value || (least.value == most.value && (least.is_exclusive || most.is_exclusive));
}

IntegerRange::IntegerRange(const NumberBounds& bounds, Int128 step) : step_(step) {
  constexpr Int128 kSigned = std::numeric_limits<int64_t>::max();
  constexpr Int128 kUnsigned = std::numeric_limits<uint64_t>::max();
  const auto whole = [](long double value) {
    return static_cast<Int128>(std::clamp(value, -0x1p70L, 0x1p70L));
  };
  const auto& [least, most] = bounds;
  least_ = least.is_exclusive ? whole(std::floor(least.value)) + 1 : whole(std::ceil(least.value));
  most_ = most.is_exclusive ? whole(std::ceil(most.value)) - 1 : whole(std::floor(most.value));
  least_ = std::max(least_, -kSigned - 1);
  most_ = std::min(most_, std::isinf(most.value) && least_ <= kSigned ? kSigned : kUnsigned);
}

Int128 IntegerRange::count_within(Int128 least, Int128 most) const {
  least = std::max(least, least_);
  most = std::min(most, most_);
  return least > most ? 0 : floor_divide(most, step_) - floor_divide(least - 1, step_);
}

int64_t IntegerRange::count(std::string_view prefix) const {
  const bool is_negative = take_byte(prefix, '-');
  Int128 total = 0;
  if (prefix.empty()) {
    total = count_within(least_, is_negative ? -1 : most_);
  } else if (const std::optional<Int128> value = integer_of(prefix, is_negative); value == 0) {
    total = count_within(0, 0);
  } else if (value) {
    // With each further digit, the magnitudes are a run ten times as long.
    for (Int128 first = *value, width = 1; first <= (is_negative ? -least_ : most_);
         first *= 10, width *= 10) {
      const Int128 last = first + width - 1;
      total += is_negative ? count_within(-last, -first) : count_within(first, last);
    }
  }
  return static_cast<int64_t>(std::min<Int128>(total, kEndless));
}

bool IntegerRange::contains(std::string_view text) const {
  const bool is_negative = take_byte(text, '-');
  const std::optional<Int128> magnitude = integer_of(text, is_negative);
  if (!magnitude) return false;
  const Int128 value = is_negative ? -*magnitude : *magnitude;
  return count_within(value, value) > 0;
}

DecimalRange::Magnitude DecimalRange::Magnitude::of(std::string_view digits, int whole_digits) {
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string_view::npos) return {};
  return {.exponent = whole_digits - static_cast<int>(first),
          .digits = std::string(digits.substr(first, digits.find_last_not_of('0') + 1 - first))};
}

DecimalRange::Magnitude DecimalRange::Magnitude::of(double value) {
  std::array<char, 32> buffer{};
  std::string text(
      buffer.data(),
      std::to_chars(buffer.begin(), buffer.end(), std::abs(value), std::chars_format::scientific).ptr);
  std::erase(text, '.');
  const size_t mark = text.find('e');
  return of(text.substr(0, mark), std::stoi(text.substr(mark + 1)) + 1);
}

/// The limits on digits stretch, so that the least has room and the most can be spelt exactly.
DecimalRange::Side::Side(double from, double to)
    : least(Magnitude::of(from)),
      most(Magnitude::of(to)),
      whole_digits(from < 1 ? kWholeDigits : std::max(kWholeDigits, least.exponent + 1)),
      fraction_digits(std::max(from == to ? 1 : kFractionDigits,
                               to == 0 ? 0 : static_cast<int>(most.digits.size()) - most.exponent)) {}

/// Whether some number in range starts with `digits`, and has `whole` of its digits before the point.
bool DecimalRange::Side::has_prefix(const std::string& digits, int whole) const {
  const Magnitude lowest = Magnitude::of(digits, whole);
  if (lowest >= least) return lowest <= most;
  return Magnitude::of(digits + std::string(whole + fraction_digits - digits.size(), '9'), whole) >= least;
}

DecimalRange::DecimalRange(const NumberBounds& bounds) {
  const double least = innermost(bounds.least, HUGE_VAL);
  const double most = innermost(bounds.most, -HUGE_VAL);
  if (bounds.is_empty() || least > most) return;
  if (most >= 0) positive_.emplace(std::max(least, 0.0), most);
  if (least < 0) negative_.emplace(std::max(-most, 0.0), -least);
}

bool DecimalRange::allows(std::string_view text, bool is_whole) const {
  const std::optional<Side>& side = take_byte(text, '-') ? negative_ : positive_;
  if (!side) return false;
  const std::string_view whole = take_digits(text);
  if (whole.empty()) return text.empty() && !is_whole;
  const bool has_point = take_byte(text, '.');
  const std::string_view fraction = take_digits(text);
  if (std::ssize(whole) > side->whole_digits || std::ssize(fraction) > side->fraction_digits) return false;
  if (whole.front() == '0' && whole.size() > 1) return false;
  const std::string digits = std::string(whole).append(fraction);
  const auto point = static_cast<int>(whole.size());

  if (text.empty() && !is_whole) {
    const int furthest = has_point || whole == "0" ? point : side->whole_digits;
    for (int place = point; place <= furthest; ++place) {
      if (side->has_prefix(digits, place)) return true;
    }
    return false;
  }
  if ((has_point && fraction.empty()) || !side->contains(Magnitude::of(digits, point))) return false;
  if (text.empty()) return true;

  if (side->least == side->most || (!take_byte(text, 'e') && !take_byte(text, 'E'))) return false;
  const int sign = !take_byte(text, '+') && take_byte(text, '-') ? -1 : 1;
  const std::string_view exponent = take_digits(text);
  if (!text.empty() || exponent.size() > kExponentDigits) return false;
  // An exponent of 0 is in range, and a further digit only moves away from it.
  if (exponent.empty()) return !is_whole;
  return side->contains(Magnitude::of(digits, point + sign * std::stoi(std::string(exponent))));
}

}  // namespace dew::grammar
