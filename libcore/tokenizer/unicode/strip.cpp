#include "tokenizer/unicode/strip.h"

#include <algorithm>
#include <array>

#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr auto kStrippedSpaces = std::to_array<std::string_view>(
    {" ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
     "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
     "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"});

}  // namespace

std::string_view without_leading_space(std::string_view text) {
  while (true) {
    const auto* space =
        std::ranges::find_if(kStrippedSpaces, [&](auto one) { return text.starts_with(one); });
    if (space == kStrippedSpaces.end()) return text;
    text.remove_prefix(space->size());
  }
}

std::string_view without_trailing_space(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(kStrippedSpaces, [&](auto one) { return text.ends_with(one); });
    if (space == kStrippedSpaces.end()) return text;
    text.remove_suffix(space->size());
  }
}

std::string_view without_outer_space(std::string_view text) {
  return without_leading_space(without_trailing_space(text));
}

std::string_view before_lstrip(std::string_view text) {
  while (!text.empty() && unicode_class(last_character(text).code) == UnicodeClass::space)
    text.remove_suffix(last_character(text).bytes);
  return text;
}

std::string_view after_rstrip(std::string_view text) {
  while (!text.empty() && unicode_class(first_character(text).code) == UnicodeClass::space)
    text.remove_prefix(first_character(text).bytes);
  return text;
}

}  // namespace dew
