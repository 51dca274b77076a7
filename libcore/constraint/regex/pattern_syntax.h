#pragma once

#include <cstdint>
#include <string_view>

#include "tokenizer/pretokenize/regex_syntax.h"

// The syntax that ECMAScript and Python share. The tokenizer's parser reads Oniguruma's, in which brackets
// nest and \d is any digit, so only its tree and its error serve here.
namespace dew::grammar {

/// The two dialects differ outside ASCII, on such classes as \w and \S. What dew writes must match in both,
/// and what it takes for a mismatch must match in neither.
enum class Reading : uint8_t { in_both, in_either };

/// The tree has characters, sequences, alternations, repeats, text_start and text_end. A lookahead occurs
/// only straight after the ^ that opens a pattern of one alternative. Throws a RegexError.
RegexNode parse_pattern(std::string_view pattern, Reading reading);

}  // namespace dew::grammar
