// Jinja's filters that give a number.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/strings.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

/// Python's int() or float() of a string, or nothing where it spells no such number.
template <class Number>
std::optional<Number> parse_number(const Text& text) {
  const Text stripped = strip(text, None{}, Side::both);
  std::string_view rest = stripped.view();
  if (rest.starts_with('+') && !rest.starts_with("+-")) rest.remove_prefix(1);
  const auto is_digit = [](char byte) { return byte >= '0' && byte <= '9'; };
  std::string plain;
  for (size_t at = 0; at < rest.size(); ++at, charge()) {
    const char32_t code = first_character(rest.substr(at)).code;
    if (code >= 0x80 && unicode_class(code) == UnicodeClass::digit)
      unsupported("numbers whose digits are not ASCII");
    const bool parts_digits =
        code == '_' && at > 0 && at + 1 < rest.size() && is_digit(rest[at - 1]) && is_digit(rest[at + 1]);
    if (!parts_digits) plain += rest[at];
  }
  Number number{};
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (end != plain.data() + plain.size() || plain.empty() || plain.back() == ')') return std::nullopt;
  if (error != std::errc()) unsupported("numbers beyond 64 bits");
  return number;
}

std::optional<double> real_of(const Value& value) {
  if (value.is_undefined()) refuse_value(value, "is not a number");
  return value.text() != nullptr ? parse_number<double>(*value.text()) : value.number();
}

Value float_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  const std::optional<double> real = real_of(subject);
  return real ? Value(*real) : fallback;
}

Value int_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind({{"default", int64_t{0}}, {"base", int64_t{10}}});
  if (base.integer() != 10) unsupported("the filter \"int\" with a base");
  if (subject.kind() == Value::Kind::large_integer) return subject;
  if (const auto whole =
          subject.text() != nullptr ? parse_number<int64_t>(*subject.text()) : subject.integer())
    return *whole;
  const std::optional<double> real = real_of(subject);
  if (!real || std::isnan(*real) || (std::isinf(*real) && subject.text() != nullptr)) return fallback;
  if (std::abs(*real) >= 0x1p63) unsupported("numbers beyond 64 bits");
  return static_cast<int64_t>(*real);
}

Value abs_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return with_sign(std::signbit(subject.number().value_or(0)) ? Operator::subtract : Operator::add, subject);
}

Value round_filter(const Value& subject, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind({{"precision", int64_t{0}}, {"method", Text("common")}});
  const int64_t places = precision.to_integer();
  const std::string_view way = method.to_text().view();
  const std::optional<double> real = subject.number();
  if (!real) refuse_value(subject, "cannot be rounded");
  if (places < 0 || places > 15 || !std::isfinite(*real))
    unsupported("rounding this number to this precision");
  if (way == "common") {
    if (const auto whole = subject.integer()) return *whole;
    return parse_number<double>(Text::copy_of(fmt::format("{:.{}f}", *real, places))).value();
  }
  if (way != "ceil" && way != "floor") throw DataError("round's method must be common, ceil or floor");
  const double scale = std::pow(10.0, places);
  return (way == "ceil" ? std::ceil(*real * scale) : std::floor(*real * scale)) / scale + 0.0;  // never -0
}

Value length_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return static_cast<int64_t>(subject.length());
}

}  // namespace

std::span<const NamedBuiltin> number_filters() {
  static constexpr auto kFilters = std::to_array<NamedBuiltin>({
      {"length", length_filter},
      {"count", length_filter},
      {"int", int_filter},
      {"float", float_filter},
      {"abs", abs_filter},
      {"round", round_filter},
  });
  return kFilters;
}

}  // namespace dew::jinja
