#include "infer/score/canonical_json.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "io/file/byte_stream.h"
#include "io/json/json.h"

namespace dew {
namespace {

/// "-15e-1" for -1.50. A double would make long numbers that differ equal.
std::string canonical_number(std::string_view text) {
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  int32_t power = 0;
  if (mark < text.size()) {
    const std::string_view written = text.substr(mark + (text[mark + 1] == '+' ? 2 : 1));
    if (std::from_chars(written.begin(), written.end(), power).ec != std::errc()) return std::string(text);
  }
  const bool is_negative = text.starts_with('-');
  std::string digits(text.substr(0, mark).substr(is_negative ? 1 : 0));
  int64_t exponent = power;
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    exponent -= static_cast<int64_t>(digits.size() - point);
  }
  for (; digits.ends_with('0'); ++exponent) digits.pop_back();
  digits.erase(0, digits.find_first_not_of('0'));
  return digits.empty() ? "0" : fmt::format("{}{}e{}", is_negative ? "-" : "", digits, exponent);
}

class CanonicalWriter final : public nlohmann::json_sax<Json> {
 public:
  std::string take() { return std::move(open_.front().values.front()); }

  bool null() override { return add("null"); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add_number(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add_number(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return add_number(text); }
  bool string(string_t& value) override { return add(to_line(value)); }
  bool binary(binary_t& /*value*/) override { return false; }  // text has none
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_array() override { return add("[" + close() + "]"); }

  bool end_object() override {
    std::ranges::sort(open_.back().values);
    return add("{" + close() + "}");
  }

  bool key(string_t& name) override {
    open_.back().key = to_line(name) + ":";
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  struct Container {
    std::string key;  // of the next value; empty in an array
    std::vector<std::string> values;
  };

  bool add(const std::string& value) {
    open_.back().values.push_back(open_.back().key + value);
    return true;
  }

  bool add_number(std::string_view text) { return add(canonical_number(text)); }

  bool open() {
    open_.emplace_back();
    return std::ssize(open_) - 1 <= kMaxJsonDepth;
  }

  std::string close() {
    std::string joined = fmt::format("{}", fmt::join(open_.back().values, ","));
    open_.pop_back();
    return joined;
  }

  std::vector<Container> open_ = std::vector<Container>(1);  // the first receives the whole value
};

}  // namespace

std::optional<std::string> canonical_json(std::string_view text) {
  // The parser would skip a byte-order mark, and take a NUL for the end.
  if (text.starts_with(kUtf8Mark) || text.find('\0') != std::string_view::npos) return std::nullopt;
  CanonicalWriter writer;
  if (!Json::sax_parse(text, &writer)) return std::nullopt;
  return writer.take();
}

}  // namespace dew
