#include "chat/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

/// How many bytes at one end of `text` are characters that pass `test`.
size_t run_at(std::string_view text, Side side, FunctionRef<bool(char32_t)> test) {
  size_t run = 0;
  while (run < text.size()) {
    charge();
    const Utf8Character character = side == Side::left ? first_character(text.substr(run))
                                                       : last_character(text.substr(0, text.size() - run));
    if (!test(character.code)) break;
    run += character.bytes;
  }
  return run;
}

/// Takes `size` bytes off one end of `rest`.
Text take_end(Text& rest, Side side, size_t size) {
  const size_t left = rest.size() - size;
  Text taken = side == Side::left ? rest.substr(0, size) : rest.substr(left);
  rest = side == Side::left ? rest.substr(size) : rest.substr(0, left);
  return taken;
}

List split_at_spaces(Text rest, int64_t limit, Side side) {
  ListBuilder words;
  for (; rest = strip(rest, None{}, side), !rest.empty(); limit -= limit > 0 ? 1 : 0) {
    const auto is_in_word = [](char32_t code) { return !is_python_space(code); };
    words.add(take_end(rest, side, limit == 0 ? rest.size() : run_at(rest.view(), side, is_in_word)));
  }
  return words.finish();
}

List split_at(Text rest, std::string_view separator, int64_t limit, Side side) {
  if (separator.empty()) throw DataError("a string cannot be split at an empty separator");
  ListBuilder parts;
  for (int64_t done = 0; done != limit; ++done) {
    const size_t at =
        side == Side::left ? find_first(rest.view(), separator) : find_last(rest.view(), separator);
    if (at == kNotFound) break;
    parts.add(take_end(rest, side, side == Side::left ? at : rest.size() - at - separator.size()));
    take_end(rest, side, separator.size());
  }
  parts.add(rest);
  return parts.finish();
}

}  // namespace

size_t count_characters(std::string_view text) {
  charge_bytes(text.size());
  // Stray continuation bytes at the start are one character, as next_character() sees them.
  return text.empty() ? 0 : text.size() - std::ranges::count_if(text.substr(1), is_continuation_byte);
}

size_t next_character(std::string_view text, size_t offset) {
  if (offset < text.size()) ++offset;
  while (offset < text.size() && is_continuation_byte(text[offset])) ++offset;
  return offset;
}

size_t character_offset(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset = next_character(text, offset);
  charge_bytes(offset);
  return offset;
}

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  // Unlike string_view::find, memmem takes linear time whatever the strings are.
  const auto* found =
      static_cast<const char*>(memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  const size_t at = found == nullptr ? kNotFound : found - text.data();
  charge_bytes(std::min(at, text.size()) - from + part.size());
  return at;
}

size_t find_last(std::string_view text, std::string_view part) {
  for (size_t end = text.size(); end >= part.size(); --end) {
    charge_bytes(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return kNotFound;
}

Text strip(const Text& text, const Value& characters, Side side) {
  const auto is_stripped = [&](char32_t code) {
    if (characters.is_none()) return is_python_space(code);
    const std::string_view listed = characters.text()->view();
    return run_at(listed, Side::left, [&](char32_t other) { return other != code; }) < listed.size();
  };
  if (!characters.is_none()) characters.to_text();
  std::string_view rest = text.view();
  if (side != Side::left) rest.remove_suffix(run_at(rest, Side::right, is_stripped));
  const size_t begin = side != Side::right ? run_at(rest, Side::left, is_stripped) : 0;
  return text.substr(begin, rest.size() - begin);
}

List split(const Text& text, const Value& separator, int64_t limit, Side side) {
  List parts = separator.is_none() ? split_at_spaces(text, limit, side)
                                   : split_at(text, separator.to_text().view(), limit, side);
  if (side == Side::left) return parts;
  ListBuilder in_order;
  for (size_t index = parts.size; index-- > 0;) in_order.add(parts.elements()[index]);
  return in_order.finish();
}

List split_lines(const Text& text, bool keeps_ends) {
  const auto is_in_line = [](char32_t code) {
    return std::u32string_view(U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029").find(code) == kNotFound;
  };
  ListBuilder lines;
  for (Text rest = text; !rest.empty();) {
    const size_t size = run_at(rest.view(), Side::left, is_in_line);
    const size_t end =
        rest.view().substr(size).starts_with("\r\n") ? size + 2 : next_character(rest.view(), size);
    lines.add(take_end(rest, Side::left, end).substr(0, keeps_ends ? end : size));
  }
  return lines.finish();
}

Text replace(const Text& text, const Text& old, const Text& replacement, int64_t limit) {
  TextBuilder output;
  size_t copied = 0;
  int64_t done = 0;
  for (size_t from = 0; done != limit && from <= text.size(); ++done) {
    const size_t at = find_first(text.view(), old.view(), from);
    if (at == kNotFound) break;
    output.append(text, copied, at - copied);
    output.append(replacement);
    copied = at + old.size();
    from = old.empty() ? std::max(at + 1, next_character(text.view(), at)) : copied;
  }
  if (done == 0) return text.as_markup(false);
  output.append(text, copied);
  return output.finish();
}

Text repeat(const Text& text, int64_t times) {
  TextBuilder output;
  for (; times > 0 && !text.empty(); --times) output.append(text);
  return output.finish().as_markup(text.is_markup());
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  if (count_characters(fill.view()) != 1) throw DataError("a string must be padded with one character");
  const auto length = static_cast<int64_t>(count_characters(text.view()));
  if (width <= length) return text;
  const int64_t margin = width - length;
  const int64_t left = side == Side::both   ? margin / 2 + (margin & width & 1)
                       : side == Side::left ? margin
                                            : 0;
  return (repeat(fill, left) + text + repeat(fill, margin - left)).as_markup(text.is_markup());
}

void append_escaped(TextBuilder& output, const Text& text, FunctionRef<std::string(char32_t)> escape) {
  charge(text.size() / 2);
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.view().substr(at));
    if (const std::string escaped = escape(character.code); !escaped.empty()) {
      output.append(text, copied, at - copied);
      output.append(escaped, text.origin_at(at));
      copied = at + character.bytes;
    }
    at += character.bytes;
  }
  output.append(text, copied);
}

Text escape_html(const Text& text) {
  if (text.is_markup()) return text;
  TextBuilder output;
  append_escaped(output, text, [](char32_t code) -> std::string {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '\'': return "&#39;";
      case '"': return "&#34;";
      default: return {};
    }
  });
  return output.finish().as_markup(true);
}

}  // namespace dew::jinja
