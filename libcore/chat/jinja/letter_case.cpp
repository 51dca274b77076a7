#include "chat/jinja/letter_case.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

char32_t mapped(utf8proc_int32_t (*map)(utf8proc_int32_t), char32_t code) {
  return static_cast<char32_t>(map(static_cast<utf8proc_int32_t>(code)));
}

using CodeRanges = std::initializer_list<std::pair<char32_t, char32_t>>;

bool is_within(char32_t code, CodeRanges ranges) {
  return std::ranges::any_of(ranges,
                             [&](const auto& range) { return code >= range.first && code <= range.second; });
}

// The ranges are those parts of Unicode's Other_Lowercase and Other_Uppercase that have no other case.
bool is_small(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  if (category == UTF8PROC_CATEGORY_LM) {
    return is_within(code, {{0x2B0, 0x2B8},
                            {0x2C0, 0x2C1},
                            {0x2E0, 0x2E4},
                            {0x37A, 0x37A},
                            {0x10FC, 0x10FC},
                            {0x1D2C, 0x2C7D},
                            {0xA69C, 0xA69D},
                            {0xA770, 0xA770},
                            {0xA7F2, 0xA7F9},
                            {0xAB5C, 0xAB69},
                            {0x10780, 0x10780},
                            {0x10783, 0x107BA},
                            {0x1E030, 0x1E06D}});
  }
  return category == UTF8PROC_CATEGORY_LL || code == U'ª' || code == U'º' ||
         (mapped(utf8proc_toupper, code) != code && category != UTF8PROC_CATEGORY_LT);
}

bool is_cased(char32_t code) {
  return is_small(code) || category_of(code) == UTF8PROC_CATEGORY_LU ||
         mapped(utf8proc_tolower, code) != code ||
         is_within(code, {{0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}});
}

bool is_case_ignorable(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::u32string_view(U"'.:·\u0387\u055f\u05f4‘’\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a")
                 .find(code) != std::u32string_view::npos;
}

bool starts_with_cased(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(first_character(text).bytes)) {
    if (!is_case_ignorable(first_character(text).code)) return is_cased(first_character(text).code);
  }
  return false;
}

void append_lower(std::string& output, char32_t code, bool ends_word) {
  if (code == U'İ') {
    output += "i\u0307";
  } else {
    append_utf8(output, ends_word ? U'ς' : mapped(utf8proc_tolower, code));
  }
}

/// utf8proc maps one character to one. Those that become several, such as ß, are those that fold to several.
void append_capital(std::string& output, char32_t code, bool is_title) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), folded.data(),
                                             folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || category_of(code) == UTF8PROC_CATEGORY_LU) {
    return append_utf8(output, mapped(is_title ? utf8proc_totitle : utf8proc_toupper, code));
  }
  if (is_title && (code == U'ŉ' || folded[count - 1] == U'ι'))
    unsupported(fmt::format("the title case of U+{:04X}", static_cast<uint32_t>(code)));
  for (int index = 0; index < count; ++index)
    append_utf8(output, is_title && index > 0 ? folded[index] : utf8proc_toupper(folded[index]));
}

}  // namespace

Text change_case(const Text& text, Casing casing) {
  charge(2 * text.size());
  TextBuilder output;
  bool follows_cased = false;
  bool is_in_word = false;  // as follows_cased, but looking past accents and apostrophes
  for (size_t at = 0; at < text.size();) {
    const auto [code, bytes] = first_character(text.view().substr(at));
    std::string changed;
    if (code == kStrayByte) {
      changed = text.view()[at];
    } else if (casing == Casing::upper || (casing == Casing::capitalize && at == 0) ||
               (casing == Casing::title && !follows_cased)) {
      append_capital(changed, code, casing != Casing::upper);
    } else {
      append_lower(changed, code,
                   code == U'Σ' && is_in_word && !starts_with_cased(text.view().substr(at + bytes)));
    }
    output.append(changed, text.origin_at(at));
    follows_cased = is_cased(code);
    if (!is_case_ignorable(code)) is_in_word = follows_cased;
    at += bytes;
  }
  return output.finish().as_markup(text.is_markup());
}

bool has_case(const Text& text, Casing casing) {
  charge(text.size());
  bool has_letter = false;
  for (std::string_view rest = text.view(); !rest.empty(); rest.remove_prefix(first_character(rest).bytes)) {
    const char32_t code = first_character(rest).code;
    if (!is_cased(code)) continue;
    if (category_of(code) == UTF8PROC_CATEGORY_LT || is_small(code) != (casing == Casing::lower))
      return false;
    has_letter = true;
  }
  return has_letter;
}

}  // namespace dew::jinja
