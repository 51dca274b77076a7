#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dew::jinja {

struct Token {
  enum class Kind : uint8_t {
    text,  // between tags
    output_begin,
    output_end,
    block_begin,
    block_end,
    name,
    string,
    integer,
    real,
    symbol,
    end
  };

  Kind kind;
  std::string text;  // a string's is decoded, and a number's has no underscores
  int line;
};

/// Applies Jinja's control of white space, with trim_blocks and lstrip_blocks. The last token is `end`.
std::vector<Token> tokenize(std::string_view source);

/// Throws a DataError about a line of the template.
[[noreturn]] void refuse_line(int line, std::string_view message);

}  // namespace dew::jinja
