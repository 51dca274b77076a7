// Jinja's filters that give a string, and transformers' `tojson`.
#include <array>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/letter_case.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

Value string_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return to_str(subject);
}

Value safe_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return to_str(subject).as_markup(true);
}

Value escape_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return escape_html(to_str(subject));
}

template <Casing kCasing>
Value case_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  return change_case(to_str(subject), kCasing);
}

/// Unlike the method, it starts a word only after white space, a hyphen or an opening bracket.
Value title_filter(const Value& subject, const Arguments& arguments) {
  arguments.require_none();
  const Text text = to_str(subject);
  const auto parts_words = [&](size_t at) {
    const char32_t code = first_character(text.view().substr(at)).code;
    return is_python_space(code) || std::u32string_view(U"-({[<").find(code) != std::u32string_view::npos;
  };
  TextBuilder output;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const size_t second = end = next_character(text.view(), begin);
    while (end < text.size() && parts_words(end) == parts_words(begin))
      end = next_character(text.view(), end);
    output.append(change_case(text.substr(begin, second - begin), Casing::upper));
    output.append(change_case(text.substr(second, end - second), Casing::lower));
  }
  return output.finish();
}

Value trim_filter(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", None{}}});
  return strip(to_str(subject), characters, Side::both);
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind({{"old"}, {"new"}, {"count", None{}}});
  return replace(to_str(subject), to_str(old), to_str(replacement),
                 limit.is_none() ? -1 : limit.to_integer());
}

Value center_filter(const Value& subject, const Arguments& arguments) {
  const auto [width] = arguments.bind({{"width", int64_t{80}}});
  return pad(to_str(subject), width.to_integer(), Text(" "), Side::both);
}

/// A string as it is, or that many spaces.
Text indentation(const Value& width) {
  return width.text() != nullptr ? *width.text() : repeat(Text(" "), width.to_integer());
}

Value indent_filter(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] =
      arguments.bind({{"width", int64_t{4}}, {"first", false}, {"blank", false}});
  const Text indent = indentation(width);
  if (indent.is_markup()) unsupported("indenting with a string that is marked safe");
  const List lines = split_lines(subject.to_text() + Text("\n"), /*keeps_ends=*/false);
  TextBuilder output;
  for (const Value& line : lines.elements()) {
    const bool is_first = &line == lines.elements().data();
    if (!is_first) output.append("\n");
    if (is_first ? first.is_truthy() : blank.is_truthy() || line.is_truthy()) output.append(indent);
    output.append(*line.text());
  }
  return output.finish().as_markup(subject.text()->is_markup());
}

Value truncate_filter(const Value& subject, const Arguments& arguments) {
  const auto [length, cuts_words, end, leeway] = arguments.bind(
      {{"length", int64_t{255}}, {"killwords", false}, {"end", Text("...")}, {"leeway", None{}}});
  const int64_t limit = length.to_integer(), slack = leeway.is_none() ? 5 : leeway.to_integer();
  const auto end_length = static_cast<int64_t>(end.length());
  if (limit < end_length || slack < 0) throw DataError("truncate is given too small a length or leeway");
  if (static_cast<int64_t>(subject.length()) - limit <= slack) return subject;
  if (subject.to_text().is_markup() || end.to_text().is_markup())
    unsupported("truncating a string that is marked safe");
  const Text kept = slice_of(subject, None{}, limit - end_length, None{}).to_text();
  return kept.substr(0, cuts_words.is_truthy() ? kept.size() : find_last(kept.view(), " ")) + *end.text();
}

Value format_filter(const Value& subject, const Arguments& arguments) {
  if (arguments.keywords.members().empty()) {
    ListBuilder values;
    for (const Value& value : arguments.positional) values.add(value);
    return format_with_percent(to_str(subject), values.finish(List::Type::tuple));
  }
  if (!arguments.positional.empty())
    throw DataError("format takes its values by position or by name, not both");
  Dict values;
  for (const auto& [name, value] : arguments.keywords.members()) values.add(name, value);
  return format_with_percent(to_str(subject), shared_dict(std::move(values)));
}

Value tojson_filter(const Value& subject, const Arguments& arguments) {
  const auto [ascii, indent, separators, sorts] = arguments.bind(
      {{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style;
  style.escapes_non_ascii = ascii.is_truthy();
  style.sorts_keys = sorts.is_truthy();
  if (!indent.is_none() && subject.text() == nullptr) {
    style.indent = indentation(indent);
    style.after_element = Text(",");
  }
  if (!separators.is_none()) {
    const List pair = to_list(separators);
    if (pair.size != 2) throw DataError("tojson takes two separators");
    style.after_element = pair.elements()[0].to_text();
    style.after_key = pair.elements()[1].to_text();
  }
  return to_json(subject, style);
}

}  // namespace

std::span<const NamedBuiltin> text_filters() {
  static constexpr auto kFilters = std::to_array<NamedBuiltin>({
      {"string", string_filter},
      {"safe", safe_filter},
      {"escape", escape_filter},
      {"e", escape_filter},
      {"lower", case_filter<Casing::lower>},
      {"upper", case_filter<Casing::upper>},
      {"capitalize", case_filter<Casing::capitalize>},
      {"title", title_filter},
      {"trim", trim_filter},
      {"replace", replace_filter},
      {"center", center_filter},
      {"indent", indent_filter},
      {"truncate", truncate_filter},
      {"format", format_filter},
      {"tojson", tojson_filter},
  });
  return kFilters;
}

}  // namespace dew::jinja
