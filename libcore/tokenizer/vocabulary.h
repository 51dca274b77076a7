#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/normalize/normalizer.h"
#include "tokenizer/pretokenize/pattern.h"
#include "tokenizer/token_decoder.h"

namespace dew {

class Splitter;
class WordLevel;

using TokenId = int32_t;

constexpr TokenId kByteTokens = 256;
constexpr TokenId kNoToken = -1;
constexpr int64_t kMaxVocabSize = 1 << 22;
constexpr int64_t kMaxVocabularyBytes = 250'000'000;
constexpr size_t kMaxSpecialBytes = 256;

struct TokenPair {
  TokenId left;
  TokenId right;

  /// Orders pairs by left id, then right id.
  uint64_t key() const { return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right); }
  bool operator==(const TokenPair&) const = default;
};

struct Merge {
  TokenPair pair;
  TokenId result;
  bool operator==(const Merge&) const = default;
};

/// What SentencePiece-style BPE has in place of the byte-level alphabet. Its merges start from characters.
struct CharacterAlphabet {
  std::string space_mark;              // the character that spells a space, usually U+2581
  std::vector<std::string> spellings;  // by id: the token's string in a tokenizer.json, or empty if unused
  bool has_byte_fallback = false;      // a character with no token becomes tokens such as <0xE9>
  TokenId unknown = kNoToken;          // for a character that has neither
  bool fuses_unknown = false;          // one unknown token stands for a run of such characters
};

/// What WordPiece has in place of an alphabet and merges.
struct WordPieceAlphabet {
  std::vector<std::string> spellings;  // by id: the token's string in a tokenizer.json, or empty if unused
  TokenId model_size = 0;              // later tokens are only found by name
  std::string prefix;                  // of a token that continues a word, usually ##
  TokenId unknown = kNoToken;
  int64_t max_word_characters = 0;  // a longer word is unknown
};

/// A tokenizer apart from any file format: its tokens, and the stages of its pipeline. Encoding goes through
/// the normalizer, the pre-tokenizer (`splitter` or `pattern`) and the model (`word_level`, `word_piece` or
/// the merges).
struct Vocabulary {
  Pattern pattern = Pattern::gpt2;
  std::vector<std::string> tokens;  // by id: its bytes, a special or added token's name, or empty if unused
  /// By byte, or kNoToken. With `characters`, it is an ASCII character's token or else the fallback one.
  std::array<TokenId, kByteTokens> byte_ids;
  std::vector<Merge> merges;      // by rank
  std::vector<TokenId> specials;  // ascending
  std::vector<TokenId> added;     // ascending: not special, but always matched before pre-tokenization
  /// Ascending: added tokens whose name is the byte-level form of an ordinary token, as "é" is of the byte
  /// 0xE9. `tokens` holds their bytes.
  std::vector<TokenId> aliases;
  Normalizer normalizer;
  bool ignore_merges = false;  // a piece that is a token becomes that token, whatever the merges would make
  /// If set, this pre-tokenizes text, and `pattern` is ignored.
  std::shared_ptr<const Splitter> splitter;
  /// These four need a splitter.
  std::vector<TokenId> normalized;  // ascending: tokens with "normalized": true, matched in normalised text
  std::shared_ptr<const WordLevel> word_level;  // turns words into ids, in place of bytes and merges
  std::optional<CharacterAlphabet> characters;
  std::optional<WordPieceAlphabet> word_piece;
  TokenDecoder decoder;

  /// The standard layout: ids 0-255 for the bytes, 256 + r for merge r, then the specials. Throws a DataError
  /// that starts with `source` where these make no tokenizer.
  static Vocabulary standard(Pattern pattern, std::span<const TokenPair> pairs,
                             std::span<const std::string> special_names, std::string_view source);

  /// By id, the tokens' strings in a tokenizer.json. Null where they follow from the bytes.
  const std::vector<std::string>* spellings() const;
  /// Does nothing where there are no spellings(). `id` is in `tokens`.
  void set_spelling(TokenId id, std::string_view spelling);

  bool has_standard_layout() const;
  bool is_special(TokenId id) const;
  /// Special or added.
  bool is_named(TokenId id) const;
  /// The token's string in a tokenizer.json. Special and added tokens are matched in text by it.
  std::string name_of(TokenId id) const;
  /// What a token in `normalized` is matched by.
  std::string normalized_name_of(TokenId id) const;
};

/// Why one of `names` cannot be a special token, or nothing if all can.
std::optional<std::string> special_names_error(std::span<const std::string> names);

/// GPT-2's byte-level alphabet, which writes each byte as one visible character: a space is U+0120.
std::string to_byte_level(std::string_view bytes);
/// The inverse. Nothing if a character is outside that alphabet.
std::optional<std::string> from_byte_level(std::string_view characters);

}  // namespace dew
