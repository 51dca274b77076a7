#pragma once

#include <string>
#include <string_view>

// A pattern is a template's text between the parts of a reply, with a placeholder for each name in it. Models
// are loose with white space, so any amount matches where a pattern has some, at its start, and before a `<`.
namespace dew {

constexpr char kToolPlaceholder = '\x01';
constexpr char kCallIdPlaceholder = '\x02';
constexpr char kParameterPlaceholder = '\x03';

/// What stood for each placeholder.
struct PatternNames {
  std::string tool;
  std::string call_id;
  std::string parameter;
};

/// Takes a match off the start of `text`, or else changes nothing. White space at the pattern's end is taken
/// only as far as it is the same, since a value may follow.
bool take_pattern(std::string_view& text, std::string_view pattern, PatternNames* names = nullptr);

/// What each match starts with, after any white space: the first tag or word. It may be empty.
std::string_view first_marker(std::string_view pattern);

/// The offset of the first match's marker, or npos. A pattern without a marker is never found.
size_t find_pattern(std::string_view text, std::string_view pattern);

}  // namespace dew
