// The methods of Python's str, list and dict.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/letter_case.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/strings.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

/// For the methods in which Markup would escape an argument.
const Text& without_markup(const Value& subject, const Arguments& arguments) {
  if (subject.text()->is_markup())
    unsupported(fmt::format("{}() on a string that is marked safe", arguments.callee));
  return *subject.text();
}

template <Casing kCasing>
Value case_method(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return change_case(*subject.text(), kCasing);
}

template <Casing kCasing>
Value has_case_method(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return has_case(*subject.text(), kCasing);
}

template <bool (*kTest)(char32_t)>
Value class_method(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  std::string_view rest = subject.text()->view();
  for (; !rest.empty() && kTest(first_character(rest).code); charge())
    rest.remove_prefix(first_character(rest).bytes);
  return rest.empty() && subject.is_truthy();
}

bool is_letter_code(char32_t code) {
  return unicode_class(code) == UnicodeClass::letter;
}
bool is_decimal_code(char32_t code) {
  return unicode_class(code) == UnicodeClass::digit;
}
bool is_alphanumeric_code(char32_t code) {
  return is_letter_code(code) || is_decimal_code(code) || unicode_class(code) == UnicodeClass::numeral;
}
bool is_digit_code(char32_t code) {
  if (unicode_class(code) == UnicodeClass::numeral) unsupported("isdigit() on numerals such as ² and ½");
  return is_decimal_code(code);
}

template <Side kSide>
Value strip_method(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", None{}}});
  return strip(*subject.text(), characters, kSide);
}

template <Side kSide>
Value split_method(const Value& subject, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind({{"sep", None{}}, {"maxsplit", int64_t{-1}}});
  return split(*subject.text(), separator, limit.to_integer(), kSide);
}

Value splitlines_method(const Value& subject, const Arguments& arguments) {
  const auto [keeps_ends] = arguments.bind({{"keepends", false}});
  return split_lines(*subject.text(), keeps_ends.is_truthy());
}

template <Side kSide>
Value partition_method(const Value& subject, const Arguments& arguments) {
  const auto [separator] = arguments.bind({{"sep"}});
  const Text& text = *subject.text();
  const List parts = split(text, separator.to_text(), 1, kSide);
  const size_t begin = parts.size == 1 && kSide == Side::right ? 0 : parts.elements()[0].text()->size();
  const size_t size = parts.size == 1 ? 0 : separator.text()->size();
  ListBuilder three;
  for (const Text& part : {text.substr(0, begin), text.substr(begin, size), text.substr(begin + size)})
    three.add(part);
  return three.finish(List::Type::tuple);
}

/// The part that the optional `start` and `end` choose, or nothing where they cross.
std::optional<Text> searched_part(const Value& subject, const Value& start, const Value& end) {
  if (start.is_none() && end.is_none()) return *subject.text();
  const Value head = slice_of(subject, None{}, end, None{});
  const auto length = static_cast<int64_t>(subject.length());
  const int64_t given = start.is_none() ? 0 : start.to_integer();
  const int64_t begin = given < 0 ? std::max<int64_t>(given + length, 0) : given;
  if (std::cmp_greater(begin, head.length())) return std::nullopt;
  return head.text()->substr(character_offset(head.text()->view(), begin));
}

template <Side kSide>
bool has_affix(const Text& text, const Value& affix) {
  const std::string_view bytes = affix.to_text().view();
  charge_bytes(bytes.size());
  return kSide == Side::left ? text.view().starts_with(bytes) : text.view().ends_with(bytes);
}

template <Side kSide>
Value affix_method(const Value& subject, const Arguments& arguments) {
  const auto [affix, start, end] = arguments.bind({{"affix"}, {"start", None{}}, {"end", None{}}});
  const std::optional<Text> part = searched_part(subject, start, end);
  const bool is_tuple = affix.list() != nullptr && affix.list()->type == List::Type::tuple;
  return std::ranges::any_of(
      is_tuple ? affix.list()->elements() : std::span(&affix, 1),
      [&](const Value& one) { return has_affix<kSide>(part.value_or(Text()), one) && part; });
}

template <Side kSide>
Value remove_affix_method(const Value& subject, const Arguments& arguments) {
  const auto [affix] = arguments.bind({{"affix"}});
  const Text& text = *subject.text();
  const size_t size = has_affix<kSide>(text, affix) ? affix.text()->size() : 0;
  return text.substr(kSide == Side::left ? size : 0, text.size() - size);
}

template <Side kSide, bool kMustFind>
Value find_method(const Value& subject, const Arguments& arguments) {
  const auto [sought, start, end] = arguments.bind({{"sub"}, {"start", None{}}, {"end", None{}}});
  const std::string_view bytes = sought.to_text().view();
  if (const std::optional<Text> part = searched_part(subject, start, end)) {
    const size_t at = kSide == Side::left ? find_first(part->view(), bytes) : find_last(part->view(), bytes);
    if (at != std::string_view::npos)
      return static_cast<int64_t>(
          count_characters({subject.text()->view().data(), part->view().data() + at}));
  }
  if (kMustFind) throw DataError("{}() does not find its string", arguments.callee);
  return int64_t{-1};
}

Value count_parts_method(const Value& subject, const Arguments& arguments) {
  const auto [sought, start, end] = arguments.bind({{"sub"}, {"start", None{}}, {"end", None{}}});
  const bool is_empty = sought.to_text().empty();
  const std::optional<Text> part = searched_part(subject, start, end);
  if (!part) return int64_t{0};
  return static_cast<int64_t>(is_empty ? count_characters(part->view()) + 1
                                       : split(*part, sought, -1, Side::left).size - 1);
}

Value replace_method(const Value& subject, const Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind({{"old"}, {"new"}, {"count", int64_t{-1}}});
  return replace(without_markup(subject, arguments), old.to_text(), replacement.to_text(),
                 limit.to_integer());
}

Value join_method(const Value& subject, const Arguments& arguments) {
  const auto [parts] = arguments.bind({{"iterable"}});
  const Text& separator = without_markup(subject, arguments);
  const List list = to_list(parts);
  TextBuilder output;
  for (const Value& part : list.elements()) {
    if (&part != list.elements().data()) output.append(separator);
    output.append(part.to_text());
  }
  return output.finish();
}

template <Side kSide>
Value pad_method(const Value& subject, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind({{"width"}, {"fillchar", Text(" ")}});
  return pad(without_markup(subject, arguments), width.to_integer(), fill.to_text(), kSide);
}

Value zfill_method(const Value& subject, const Arguments& arguments) {
  const auto [width] = arguments.bind({{"width"}});
  const Text& text = without_markup(subject, arguments);
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  return text.substr(0, sign) +
         pad(text.substr(sign), std::max<int64_t>(width.to_integer(), 0) - sign, Text("0"), Side::left);
}

Value format_method(const Value& subject, const Arguments& arguments) {
  return format_with_braces(*subject.text(), arguments);
}

Value get_method(const Value& subject, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  require_hashable(key);
  const Value* found = subject.dict()->find(key);
  return found != nullptr ? *found : fallback;
}

template <List::Type kType>
Value view_method(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  ListBuilder view;
  view.reserve(subject.length());
  for (const auto& [key, value] : subject.dict()->members())
    view.add(kType == List::Type::dict_items  ? tuple_of(key, value)
             : kType == List::Type::dict_keys ? key
                                              : value);
  return view.finish(kType);
}

Value copy_method(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return subject;
}

Value count_elements_method(const Value& subject, const Arguments& arguments) {
  const Value sought = arguments.bind({{"value"}})[0];
  return int64_t{std::ranges::count_if(subject.list()->elements(),
                                       [&](const Value& one) { return are_equal(one, sought); })};
}

Value index_method(const Value& subject, const Arguments& arguments) {
  const Value sought = arguments.bind({{"value"}})[0];
  const std::span<const Value> elements = subject.list()->elements();
  const auto found = std::ranges::find_if(elements, [&](const Value& one) { return are_equal(one, sought); });
  if (found == elements.end()) throw DataError("index() does not find its element");
  return int64_t{found - elements.begin()};
}

}  // namespace

std::span<const NamedBuiltin> text_methods() {
  static constexpr auto kMethods = std::to_array<NamedBuiltin>({
      {"split", split_method<Side::left>},
      {"rsplit", split_method<Side::right>},
      {"splitlines", splitlines_method},
      {"partition", partition_method<Side::left>},
      {"rpartition", partition_method<Side::right>},
      {"strip", strip_method<Side::both>},
      {"lstrip", strip_method<Side::left>},
      {"rstrip", strip_method<Side::right>},
      {"startswith", affix_method<Side::left>},
      {"endswith", affix_method<Side::right>},
      {"removeprefix", remove_affix_method<Side::left>},
      {"removesuffix", remove_affix_method<Side::right>},
      {"find", find_method<Side::left, false>},
      {"rfind", find_method<Side::right, false>},
      {"index", find_method<Side::left, true>},
      {"rindex", find_method<Side::right, true>},
      {"count", count_parts_method},
      {"replace", replace_method},
      {"join", join_method},
      {"format", format_method},
      {"ljust", pad_method<Side::right>},
      {"rjust", pad_method<Side::left>},
      {"center", pad_method<Side::both>},
      {"zfill", zfill_method},
      {"lower", case_method<Casing::lower>},
      {"upper", case_method<Casing::upper>},
      {"capitalize", case_method<Casing::capitalize>},
      {"title", case_method<Casing::title>},
      {"islower", has_case_method<Casing::lower>},
      {"isupper", has_case_method<Casing::upper>},
      {"isspace", class_method<is_python_space>},
      {"isalpha", class_method<is_letter_code>},
      {"isalnum", class_method<is_alphanumeric_code>},
      {"isdecimal", class_method<is_decimal_code>},
      {"isdigit", class_method<is_digit_code>},
  });
  return kMethods;
}

std::span<const NamedBuiltin> container_methods() {
  static constexpr auto kMethods = std::to_array<NamedBuiltin>({
      {"get", get_method},
      {"items", view_method<List::Type::dict_items>},
      {"keys", view_method<List::Type::dict_keys>},
      {"values", view_method<List::Type::dict_values>},
      {"copy", copy_method},
      {"count", count_elements_method},
      {"index", index_method},
  });
  return kMethods;
}

}  // namespace dew::jinja
