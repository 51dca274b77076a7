#pragma once

#include <cstddef>
#include <string_view>

#include "tokenizer/pretokenize/regex_syntax.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {

/// A parser's place in the text of a regular expression.
class RegexCursor {
 protected:
  explicit RegexCursor(std::string_view regex) : regex_(regex) {}

  bool at_end() const { return at_ == regex_.size(); }
  bool is_next(std::string_view text) const { return regex_.substr(at_).starts_with(text); }

  bool take(std::string_view text) {
    if (!is_next(text)) return false;
    at_ += text.size();
    return true;
  }

  char32_t take_character() {
    if (at_end()) throw RegexError("ends too soon: a bracket is not closed, or a backslash escapes nothing");
    const auto [code, bytes] = first_character(regex_.substr(at_));
    at_ += bytes;
    return code;
  }

  std::string_view regex_;
  size_t at_ = 0;
};

}  // namespace dew
