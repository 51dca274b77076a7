#include "chat/jinja/formatting.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cmath>
#include <ctime>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace dew::jinja {
namespace {

/// Goes through a format, copying the text between its fields.
class FormatReader {
 public:
  explicit FormatReader(const Text& format) : format_(format) {
    if (format.is_markup()) unsupported("formatting with a string that is marked safe");
  }

  /// Copies up to the next of `marks`, which stands for itself where it is doubled. False at the end.
  bool find_field(std::string_view marks) {
    while (true) {
      const size_t plain = std::min(rest().find_first_of(marks), rest().size());
      output.append(format_, at_, plain);
      field_start_ = at_ += plain;
      if (rest().size() < 2 || rest()[0] != rest()[1]) return !rest().empty();
      output.append(format_, at_, 1);
      at_ += 2;
    }
  }

  /// The next character if it is one of `choices`, or else 0.
  char take_one(std::string_view choices) {
    return !rest().empty() && choices.find(rest()[0]) != std::string_view::npos ? format_.view()[at_++]
                                                                                : '\0';
  }

  std::string_view take_until(std::string_view ends) {
    const std::string_view taken = rest().substr(0, rest().find_first_of(ends));
    charge(taken.size());
    at_ += taken.size();
    return taken;
  }

  std::optional<int> take_number() {
    constexpr int kLargest = 1000;
    std::optional<int> number;
    while (const char digit = take_one("0123456789")) {
      charge();
      number = number.value_or(0) * 10 + (digit - '0');
      if (*number > kLargest) refuse_field();
    }
    return number;
  }

  /// The character that precedes an alignment, if there is one.
  std::optional<Text> take_fill() {
    const size_t size = next_character(rest(), 0);
    if (size == rest().size() || std::string_view("<>^").find(rest()[size]) == std::string_view::npos ||
        rest()[0] == '}')
      return std::nullopt;
    return format_.substr(std::exchange(at_, at_ + size), size);
  }

  Origin field_origin() const { return format_.origin_at(field_start_); }

  [[noreturn]] void refuse_field() const {
    unsupported("the format " + shown(format_.view().substr(field_start_, at_ + 1 - field_start_)));
  }

  TextBuilder output;

 private:
  std::string_view rest() const { return format_.view().substr(at_); }

  const Text& format_;
  size_t at_ = 0;
  size_t field_start_ = 0;
};

/// How to write one value.
struct FieldStyle {
  Text fill{" "};
  char align = '\0';  // '<', '>', '^', or '=' for padding after the sign
  char sign = '\0';   // '+' or ' '
  int width = 0;
  std::optional<int> precision;
  char type = '\0';
};

Text aligned(const Text& text, const FieldStyle& style) {
  if (style.align != '^')
    return pad(text, style.width, style.fill, style.align == '<' ? Side::right : Side::left);
  const auto length = static_cast<int64_t>(count_characters(text.view()));
  return pad(pad(text, (style.width + length) / 2, style.fill, Side::left), style.width, style.fill,
             Side::right);
}

Text format_text(const Text& text, const FieldStyle& style) {
  return aligned(style.precision ? text.substr(0, character_offset(text.view(), *style.precision)) : text,
                 style);
}

Text format_number(const Value& value, const FieldStyle& style) {
  std::string digits;
  if (!value.number()) refuse_value(value, "cannot be formatted as a number");
  if (std::string_view("eEfFgG").find(style.type) != std::string_view::npos) {
    const double real =
        std::isnan(*value.number()) ? NAN : *value.number();  // Python prints no sign on a NaN
    charge(style.precision.value_or(0));
    digits =
        fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", style.precision.value_or(6), style.type)), real);
  } else if (style.precision) {
    unsupported("a precision in this format");
  } else if (style.type == '\0') {
    digits = to_str(value.integer() ? Value(*value.integer()) : value).view();
  } else {
    digits = fmt::format(fmt::runtime(fmt::format("{{:{}}}", style.type)), value.to_integer());
  }
  if (style.sign != '\0' && digits[0] != '-') digits.insert(0, 1, style.sign);
  const Text text = Text::copy_of(digits);
  if (style.align != '=') return aligned(text, style);
  const size_t sign = digits[0] == '-' || style.sign != '\0' ? 1 : 0;
  return text.substr(0, sign) +
         pad(text.substr(sign), style.width - static_cast<int>(sign), style.fill, Side::left);
}

Text format_percent_field(FormatReader& reader, const Value& value) {
  FieldStyle style;
  while (const char flag = reader.take_one("-+ 0")) {
    charge();
    if (flag == '-' || (flag == '0' && style.align != '<')) style.align = flag == '-' ? '<' : '=';
    if (flag == '+' || (flag == ' ' && style.sign != '+')) style.sign = flag;
  }
  style.width = reader.take_number().value_or(0);
  if (reader.take_one(".") != '\0') style.precision = reader.take_number().value_or(0);
  style.type = reader.take_one("srdioxXeEfFgG");
  if (style.type == '\0') reader.refuse_field();
  if (style.type == 's' || style.type == 'r')
    return format_text(style.type == 's' ? to_str(value) : to_repr(value), style);
  if (style.align == '=') style.fill = Text("0");
  if (style.type == 'i') style.type = 'd';
  const auto* real = value.as<double>();
  const bool truncates = style.type == 'd' && real != nullptr;
  if (truncates && !(std::abs(*real) < 0x1p63)) unsupported("integers beyond 64 bits");
  return format_number(truncates ? Value(static_cast<int64_t>(*real)) : value, style);
}

Text format_brace_field(FormatReader& reader, Value value) {
  if (reader.take_one("!") != '\0') {
    const char conversion = reader.take_one("sr");
    if (conversion == '\0') reader.refuse_field();
    value = conversion == 's' ? to_str(value) : to_repr(value);
  }
  reader.take_one(":");
  if (reader.take_one("}") != '\0') return to_str(value);
  FieldStyle style;
  const std::optional<Text> fill = reader.take_fill();
  style.align = reader.take_one("<>^");
  style.sign = reader.take_one("+ ");
  const bool has_zeros = reader.take_one("0") != '\0';
  style.fill = fill.value_or(Text(has_zeros ? "0" : " "));
  style.width = reader.take_number().value_or(0);
  if (reader.take_one(".") != '\0' && !(style.precision = reader.take_number())) reader.refuse_field();
  const Text* text = value.text();
  style.type = reader.take_one(text != nullptr ? "s" : "dboxXeEfFgG");
  if (reader.take_one("}") == '\0' || (text != nullptr && style.sign != '\0')) reader.refuse_field();
  if (style.align == '\0') style.align = text != nullptr ? '<' : has_zeros ? '=' : '>';
  return text != nullptr ? format_text(*text, style) : format_number(value, style);
}

}  // namespace

Text format_with_percent(const Text& format, const Value& values) {
  const bool is_tuple = values.list() != nullptr && values.list()->type == List::Type::tuple;
  std::span<const Value> unused = is_tuple ? values.list()->elements() : std::span(&values, 1);
  FormatReader reader(format);
  while (reader.find_field("%")) {
    reader.take_one("%");
    const Value* value = unused.empty() ? nullptr : unused.data();
    if (!unused.empty()) unused = unused.subspan(1);
    if (reader.take_one("(") != '\0') {
      const std::string_view key = reader.take_until(")");
      reader.take_one(")");
      value = values.dict() != nullptr ? values.dict()->find(key) : nullptr;
    }
    if (value == nullptr) throw DataError("the format {} lacks a value", shown(format.view()));
    reader.output.append(format_percent_field(reader, *value));
  }
  // Python lets anything that takes a subscript go unused, as it might have been a dict.
  const bool may_go_unused = values.dict() != nullptr || values.is_undefined() ||
                             (!is_tuple && values.list() != nullptr && values.list()->has_indices());
  if (!unused.empty() && !may_go_unused)
    throw DataError("the format {} has too many values", shown(format.view()));
  return reader.output.finish();
}

Text format_with_braces(const Text& format, const Arguments& arguments) {
  FormatReader reader(format);
  size_t automatic = 0;
  bool has_numbers = false;
  while (reader.find_field("{}")) {
    if (reader.take_one("{") == '\0') reader.refuse_field();
    const std::optional<int> number = reader.take_number();
    const std::string_view name = number ? "" : reader.take_until("!:}.[");
    const Value* value = nullptr;
    if (name.empty()) {
      const size_t index = number ? *number : automatic++;
      if (index < arguments.positional.size()) value = &arguments.positional[index];
    } else {
      value = arguments.keywords.find(name);
    }
    has_numbers |= number.has_value();
    if (has_numbers && automatic > 0)
      throw DataError("the format {} numbers only some fields", shown(format.view()));
    if (value == nullptr) throw DataError("the format {} lacks a value", shown(format.view()));
    reader.output.append(format_brace_field(reader, *value));
  }
  return reader.output.finish();
}

Text format_date(const Text& format, std::chrono::sys_days day) {
  static const locale_t kLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::time_t seconds = std::chrono::sys_seconds(day).time_since_epoch().count();
  std::tm time{};
  gmtime_r(&seconds, &time);
  FormatReader reader(format);
  while (reader.find_field("%")) {
    std::string field(1, reader.take_one("%"));
    if (reader.take_one("zZ") != '\0') continue;
    if (reader.take_one("f") != '\0') {
      reader.output.append("000000", reader.field_origin());
      continue;
    }
    if (const char flag = reader.take_one("-_0^")) field += flag;
    field += reader.take_one("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY");
    if (field.back() == '\0') reader.refuse_field();
    std::array<char, 64> written{};
    const size_t size = strftime_l(written.data(), written.size(), field.c_str(), &time, kLocale);
    reader.output.append({written.data(), size}, reader.field_origin());
  }
  return reader.output.finish();
}

}  // namespace dew::jinja
