#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.h"
#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

// The operations of Python's str. They count in characters, and keep each byte's origin.
namespace dew::jinja {

size_t count_characters(std::string_view text);
/// The offset after the character at `offset`, or the size at the end.
size_t next_character(std::string_view text, size_t offset);
/// The offset of the character of this index, or the size if there is none.
size_t character_offset(std::string_view text, size_t index);

/// Offsets in bytes, or npos.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

enum class Side : uint8_t { left, right, both };

/// `characters` is a string, or none for white space.
Text strip(const Text& text, const Value& characters, Side side);
/// `separator` is a string, or none for runs of white space. A negative `limit` is no limit. It starts from
/// `side`.
List split(const Text& text, const Value& separator, int64_t limit, Side side);
List split_lines(const Text& text, bool keeps_ends);
Text replace(const Text& text, const Text& old, const Text& replacement, int64_t limit);
Text repeat(const Text& text, int64_t times);
/// Puts `fill` on `side` until there are `width` characters.
Text pad(const Text& text, int64_t width, const Text& fill, Side side);

/// Appends `text`, with each character for which `escape` gives a string replaced by that.
void append_escaped(TextBuilder& output, const Text& text, FunctionRef<std::string(char32_t)> escape);
/// Gives Markup, and leaves Markup as it is.
Text escape_html(const Text& text);

}  // namespace dew::jinja
