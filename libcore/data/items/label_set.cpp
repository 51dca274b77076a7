#include "data/items/label_set.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/printable.h"
#include "data/items/item_schema.h"
#include "io/table/values.h"

namespace dew {
namespace {

std::optional<int64_t> whole_number_in(std::string_view text) {
  int64_t number = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  return fault == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::optional<bool> truth_of(std::string_view text) {
  return ColumnReading::boolean({text, CellKind::text});
}

/// The table reader keeps the values of True and 1.0, but not their spelling.
bool have_same_value(const std::string& label, const std::string& name) {
  if (truth_of(label)) return truth_of(label) == truth_of(name);
  if (whole_number_in(label) && whole_number_in(name)) return false;  // 7 and 007 may be two codes
  return parse_label_number(label) && parse_label_number(label) == parse_label_number(name);
}

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

void add_unless_blank(std::string_view name, std::vector<std::string>& names) {
  if (!without_blanks(name).empty()) names.emplace_back(without_blanks(name));
}

std::vector<std::string> separated_labels(std::string_view cell, char separator, bool has_quotes) {
  std::vector<std::string> names;
  for (cell = without_blanks(cell); !cell.empty(); cell = without_blanks(cell)) {
    const bool is_quoted = has_quotes && (cell.front() == '"' || cell.front() == '\'');
    const size_t end = std::min(is_quoted ? cell.find(cell.front(), 1) : cell.find(separator), cell.size());
    add_unless_blank(is_quoted ? cell.substr(1, end - 1) : cell.substr(0, end), names);
    cell.remove_prefix(std::min(end + 1, cell.size()));
  }
  return names;
}

std::vector<std::string> listed_labels(std::string_view cell) {
  // Only JSON spells letters with escapes.
  if (cell.find('\\') == std::string_view::npos || !Json::accept(cell))
    return separated_labels(cell.substr(1, cell.size() - 2), ',', /*has_quotes=*/true);
  std::vector<std::string> names;
  for (const Json& label : parse_json(cell, "a list of labels"))
    add_unless_blank(label.is_string() ? label.get<std::string>() : to_line(label), names);
  return names;
}

/// A name that joins labels of which one also occurs in another name, or nothing.
std::optional<std::string> joined_labels(const std::vector<std::string>& names) {
  std::map<std::string, std::string> found_in;
  for (const std::string& name : names) {
    const bool is_list = name.starts_with('[') && name.ends_with(']');
    const bool is_joined = is_list || name.find_first_of("|;") != std::string::npos;
    for (const std::string& label : is_joined ? LabelSplitter().split(name) : std::vector{name}) {
      const std::string& other = found_in.try_emplace(label, name).first->second;
      if (other != name) return is_joined ? name : other;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> parse_label_number(std::string_view text) {
  double number = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_number = fault == std::errc() && end == text.data() + text.size() && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

std::vector<std::string> LabelSplitter::split(std::string_view cell) {
  cell = without_blanks(cell);
  if (cell.starts_with('[') && cell.ends_with(']')) return listed_labels(cell);
  const char separator = cell.find('|') != std::string_view::npos   ? '|'
                         : cell.find(';') != std::string_view::npos ? ';'
                                                                    : ',';
  if (cell.find(separator) != std::string_view::npos) {
    if (separator_ == 0) std::tie(separator_, first_cell_) = std::tie(separator, cell);
    if (separator != separator_) {
      throw UsageError(
          "the labels {} have '{}' between them, and {} have '{}'; keep to one, or write each cell as a JSON "
          "list",
          shown(first_cell_), separator_, shown(cell), separator);
    }
  }
  return separated_labels(cell, separator, /*has_quotes=*/false);
}

void Annotation::set_number(double value, LabelType type) {
  const bool is_whole = value == std::floor(value) && std::abs(value) < 0x1p53;
  if (type != LabelType::classes) number = value;
  if (type != LabelType::number && is_whole) name = std::to_string(static_cast<int64_t>(value));
  if (type == LabelType::classes && !is_whole) name = fmt::format("{}", value);
}

LabelSet::LabelSet(std::vector<std::string> given, std::string option, LabelType type)
    : given_(std::move(given)), option_(std::move(option)), type_(type) {
  for (const std::string& name : given_) {
    if (!indices_.try_emplace(name, static_cast<uint32_t>(indices_.size())).second)
      throw UsageError("{}: {} is there twice", option_, shown(name));
  }
}

uint32_t LabelSet::index_among_given(const std::string& label, const std::string& item) const {
  const auto same =
      std::ranges::find_if(given_, [&](const std::string& name) { return have_same_value(label, name); });
  if (same != given_.end()) return static_cast<uint32_t>(same - given_.begin());
  const double place = parse_label_number(label).value_or(-1);
  // If the class names are numbers themselves, an unknown number is not read as an index.
  if (place >= 0 && place < static_cast<double>(given_.size()) && place == std::floor(place) &&
      !parse_label_number(given_[static_cast<size_t>(place)]))
    return static_cast<uint32_t>(place);
  throw DataError("{}: its label {} is not among the {} classes of {}; {}", item, shown(label), given_.size(),
                  option_, option_ == "--like" ? "leave it out, or drop that" : "add it there");
}

uint32_t LabelSet::add(const Annotation& annotation, const std::string& item) {
  ++count_;
  if (!annotation.name && first_fraction_.empty()) first_fraction_ = item;
  if (!annotation.number && first_word_.empty()) first_word_ = item;
  if (are_numbers() && !first_word_.empty()) {
    throw DataError("{}: has a number as its label, and {} has a name; --label-type class reads all as names",
                    first_fraction_, first_word_);
  }
  if (are_numbers()) return 0;
  const std::string& label = annotation.name.value();
  if (const auto found = indices_.find(label); found != indices_.end()) return found->second;
  if (given_.empty() && std::ssize(indices_) == kMaxItemClasses) {
    throw DataError(
        "{}: its label is one more than the limit of {} classes; say what they are with --label-type", item,
        kMaxItemClasses);
  }
  const uint32_t index =
      given_.empty() ? static_cast<uint32_t>(indices_.size()) : index_among_given(label, item);
  return indices_[label] = index;
}

/// `names` are sorted.
void LabelSet::refuse_if_unlike_classes(const std::vector<std::string>& names) const {
  const int64_t distinct = std::ssize(names);
  const bool seldom_repeat = 2 * distinct > count_;
  if (first_word_.empty()) {
    // Class numbers count up from 0 or 1 with few gaps.
    const double least = parse_label_number(names.front()).value_or(0);
    const double span = parse_label_number(names.back()).value_or(0) - least + 1;
    const bool count_up = std::abs(least) <= 1 && static_cast<double>(distinct) >= 0.9 * span;
    if (count_up || distinct <= (seldom_repeat ? 7 : kMaxUsualClasses)) return;
    throw DataError(
        "the labels are {} different whole numbers from {} to {}, which may be amounts or classes; say which "
        "with --label-type number or --label-type class",
        distinct, names.front(), names.back());
  }
  if (const std::optional<std::string> joined = joined_labels(names)) {
    throw DataError(
        "the label {} may be several labels or one class; say which with --label-type several or "
        "--label-type class",
        shown(*joined));
  }
  const auto is_sentence = [](const std::string& name) { return std::ranges::count(name, ' ') >= 2; };
  if (distinct > 1 && seldom_repeat && 2 * std::ranges::count_if(names, is_sentence) > distinct) {
    throw DataError(
        "{}: the labels, such as {}, seldom repeat and may be no classes; give --label-type class, or for "
        "images --label-type caption",
        first_word_, shown(*std::ranges::find_if(names, is_sentence)));
  }
}

LabelSet::Classes LabelSet::classes() const {
  Classes result{.names = given_};
  if (!given_.empty()) {
    result.places.resize(given_.size());
    std::iota(result.places.begin(), result.places.end(), 0);
    return result;
  }
  for (const auto& [name, index] : indices_) result.names.push_back(name);
  if (std::ranges::all_of(result.names,
                          [](const std::string& name) { return whole_number_in(name).has_value(); }))
    std::ranges::stable_sort(result.names, {}, whole_number_in);
  if (type_ == LabelType::inferred && !result.names.empty()) refuse_if_unlike_classes(result.names);
  result.places.resize(result.names.size());
  for (uint32_t place = 0; place < result.names.size(); ++place)
    result.places[indices_.at(result.names[place])] = place;
  return result;
}

}  // namespace dew
