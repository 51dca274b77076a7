#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "io/json/json.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/tokenizer.h"

namespace dew {

constexpr int64_t kMaxTokenizerFileBytes = 1'000'000'000;

enum class TokenizerFormat : uint8_t { hf, bytebpe, word_level };

struct TokenizerFile {
  TokenizerFormat format;
  Vocabulary vocabulary;
  MarkerNames markers;  // those that the file itself names
  /// Whether it has truncation or padding settings, left over from its last use. dew ignores them.
  bool truncates_or_pads = false;
};

inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

/// A merge is written as "left right" or as ["left", "right"].
std::pair<std::string_view, std::string_view> merge_halves(const JsonField& merge);

/// Of a tokenizer.json's model.
bool is_word_piece(const JsonField& model);

/// Reads any TokenizerFormat. A feature that dew does not match exactly is refused, naming its key.
TokenizerFile read_tokenizer(std::string_view json, std::string_view source);

/// The markers that a tokenizer_config.json names.
MarkerNames read_marker_names(const Json& config, std::string_view source);

/// A tokenizer_config.json gives a token as its name, or as an object with that as "content".
Json token_content(const Json& token);

}  // namespace dew
