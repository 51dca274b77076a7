#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/tokenizer.h"

// tiktoken's files: a line for each token, with its bytes in base64 and its rank, which is also its id.
namespace dew {

/// What a rank file does not hold.
struct RankSettings {
  std::string pattern;                // a known name, or a regular expression as tiktoken reads it
  std::vector<std::string> specials;  // NAME=ID, or NAME for the next id
  MarkerNames markers;                // one that is no token yet becomes a special token
};

/// Looks only at the first line.
bool is_rank_file(std::string_view content);

/// The tokenizer gives tiktoken's ids, and serialises as a tokenizer.json that gives them too.
Tokenizer read_rank_file(std::string_view content, std::string_view source, const RankSettings& settings);

/// Refuses a file of any other kind.
Tokenizer load_rank_file(const Path& file, const RankSettings& settings);

/// Holds the ordinary tokens only.
std::string write_rank_file(const Vocabulary& vocabulary);

/// The name by which --pattern knows the way that `vocabulary` splits text, if it has one.
std::optional<std::string_view> pattern_name(const Vocabulary& vocabulary);

/// Sets the pre-tokenizer from what --pattern takes: a name or an expression.
void set_pattern(Vocabulary& vocabulary, std::string_view given);

}  // namespace dew
