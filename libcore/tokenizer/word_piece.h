#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "tokenizer/bpe/piece_map.h"
#include "tokenizer/piece_model.h"

namespace dew {

/// BERT's model: it takes the longest token that starts a word, then the longest that continues it, and so
/// on. A word that is too long, or that it cannot finish, is one unknown token.
class WordPiece : public PieceModel {
 public:
  explicit WordPiece(const WordPieceAlphabet& alphabet);

  void encode(std::span<Job> jobs) const override;

 private:
  struct Tokens {
    PieceMap<TokenId> ids;
    size_t longest = 0;  // in bytes

    void add(std::string_view text, TokenId id);
    /// The longest token that starts `word`, which then loses it; or kNoToken.
    TokenId take_longest(std::string_view& word) const;
  };

  /// Returns the number of ids, or 0 for an unknown word.
  size_t spell(std::string_view word, TokenId* ids) const;

  Tokens starting_;
  Tokens continuing_;  // without their prefix
  TokenId unknown_;
  int64_t max_word_characters_;
};

}  // namespace dew
