#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "constraint/regex/pattern_syntax.h"
#include "tokenizer/unicode/code_set.h"

namespace dew::grammar {

/// The characters that a part of a pattern matches, in ECMAScript and in Python.
class CharacterClass {
 public:
  CharacterClass() = default;
  explicit CharacterClass(const CodeSet& codes) : ecmascript_(codes), python_(codes) {}

  static CharacterClass dot();
  /// That of \d, \w, \s or their capitals.
  static std::optional<CharacterClass> shorthand(char32_t letter);
  /// That of \p{name}.
  static std::optional<CharacterClass> property(std::string_view name);

  CharacterClass operator|(const CharacterClass& other) const {
    return {ecmascript_ | other.ecmascript_, python_ | other.python_};
  }
  CharacterClass operator~() const { return {~ecmascript_, ~python_}; }

  /// Its one character, if it has just one.
  std::optional<char32_t> single() const;
  /// Nothing where that takes the cases of letters outside ASCII.
  std::optional<CharacterClass> in_either_case() const;
  CodeSet codes(Reading reading) const;

 private:
  CharacterClass(CodeSet ecmascript, CodeSet python)
      : ecmascript_(std::move(ecmascript)), python_(std::move(python)) {}

  CodeSet ecmascript_;
  CodeSet python_;
};

}  // namespace dew::grammar
