#include "constraint/regex/character_class.h"

#include <array>

namespace dew::grammar {
namespace {

CodeSet set_of(std::u32string_view members) {
  CodeSet codes;
  for (const char32_t code : members) codes = codes | CodeSet(code, code);
  return codes;
}

}  // namespace

CharacterClass CharacterClass::dot() {
  return {~set_of(U"\n\r\u2028\u2029"), ~set_of(U"\n")};
}

std::optional<CharacterClass> CharacterClass::shorthand(char32_t letter) {
  static const CharacterClass kDigit(CodeSet('0', '9'), CodeSet::named("Nd"));
  static const CharacterClass kWord(CodeSet('0', '9') | CodeSet('A', 'Z') | CodeSet('a', 'z') | set_of(U"_"),
                                    CodeSet::named("L") | CodeSet::named("N") | set_of(U"_"));
  static const CharacterClass kSpace(CodeSet::named("Z") | set_of(U"\t\n\v\f\r\uFEFF"),
                                     CodeSet::named("White_Space") | CodeSet(0x1C, 0x1F));
  const size_t index = std::u32string_view(U"dwsDWS").find(letter);
  if (index == std::u32string_view::npos) return std::nullopt;
  const CharacterClass& members = *std::array{&kDigit, &kWord, &kSpace}[index % 3];
  return index < 3 ? members : ~members;
}

std::optional<CharacterClass> CharacterClass::property(std::string_view name) {
  if (name.starts_with("Script=") || name.starts_with("sc=")) name.remove_prefix(name.find('=') + 1);
  const std::optional<CodeSet> codes = CodeSet::property(name == "Letter" ? "L" : name);
  if (!codes || name.ends_with(" step")) return std::nullopt;
  return CharacterClass(*codes);
}

std::optional<char32_t> CharacterClass::single() const {
  const std::vector<char32_t>& bounds = python_.bounds();
  return bounds.size() == 2 && bounds[0] + 1 == bounds[1] ? std::optional(bounds[0]) : std::nullopt;
}

std::optional<CharacterClass> CharacterClass::in_either_case() const {
  if (ecmascript_.bounds() != python_.bounds()) return *this;  // a shorthand, which has both cases or neither
  static const CodeSet kCased = CodeSet::named("Cased");
  if (!python_.is_ascii() && !(python_ & kCased).is_ascii()) return std::nullopt;
  CharacterClass both = *this;
  for (char32_t lower = 'a'; lower <= 'z'; ++lower) {
    const char32_t upper = lower - 'a' + 'A';
    if (!python_.contains(lower) && !python_.contains(upper)) continue;
    const CodeSet letters = CodeSet(lower, lower) | CodeSet(upper, upper);
    // Python also folds the dotted and dotless i, the Kelvin sign and the long s.
    const auto* others = lower == 'i'   ? U"\u0130\u0131"
                         : lower == 'k' ? U"\u212A"
                         : lower == 's' ? U"\u017F"
                                        : U"";
    both = both | CharacterClass(letters, letters | set_of(others));
  }
  return both;
}

CodeSet CharacterClass::codes(Reading reading) const {
  if (ecmascript_.bounds() == python_.bounds()) return python_;
  return reading == Reading::in_both ? ecmascript_ & python_ : ecmascript_ | python_;
}

}  // namespace dew::grammar
