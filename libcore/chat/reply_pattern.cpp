#include "chat/reply_pattern.h"

#include <algorithm>
#include <utility>

#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr std::string_view kPatternSpaces = " \t\r\n";

void skip_pattern_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kPatternSpaces), text.size()));
}

std::string* name_for(char placeholder, PatternNames& names) {
  if (placeholder == kToolPlaceholder) return &names.tool;
  if (placeholder == kCallIdPlaceholder) return &names.call_id;
  return placeholder == kParameterPlaceholder ? &names.parameter : nullptr;
}

}  // namespace

bool take_pattern(std::string_view& text, std::string_view pattern, PatternNames* names) {
  PatternNames found;
  std::string_view rest = text;
  const size_t end = pattern.find_last_not_of(kPatternSpaces) + 1;
  for (size_t at = 0; at < end; ++at) {
    const char wanted = pattern[at];
    const bool is_space = kPatternSpaces.find(wanted) != std::string_view::npos;
    if (at == 0 || is_space || wanted == '<') skip_pattern_spaces(rest);
    if (std::string* name = name_for(wanted, found)) {
      std::string ends = "<>(){}\"\r\n";
      if (wanted != kParameterPlaceholder) ends += " \t[],";
      ends += pattern.substr(at + 1, 1);
      const std::string_view given = rest.substr(0, rest.find_first_of(ends));
      if (given.empty() || (!name->empty() && *name != given)) return false;
      *name = given;
      rest.remove_prefix(given.size());
    } else if (!is_space) {
      if (!rest.starts_with(wanted)) return false;
      rest.remove_prefix(1);
    }
  }
  text = rest.substr(std::ranges::mismatch(rest, pattern.substr(end)).in1 - rest.begin());
  if (names != nullptr) *names = std::move(found);
  return true;
}

std::string_view first_marker(std::string_view pattern) {
  skip_pattern_spaces(pattern);
  pattern = pattern.substr(0, pattern.find_first_of(std::string{kToolPlaceholder, kCallIdPlaceholder,
                                                                kParameterPlaceholder, '\n'}));
  const size_t closing = pattern.find_first_of(">]");
  return without_trailing_space(closing == std::string_view::npos ? pattern : pattern.substr(0, closing + 1));
}

size_t find_pattern(std::string_view text, std::string_view pattern) {
  const std::string_view marker = first_marker(pattern);
  if (marker.empty()) return std::string_view::npos;
  size_t at = text.find(marker);
  for (; at != std::string_view::npos; at = text.find(marker, at + 1)) {
    if (std::string_view rest = text.substr(at); take_pattern(rest, pattern)) break;
  }
  return at;
}

}  // namespace dew
