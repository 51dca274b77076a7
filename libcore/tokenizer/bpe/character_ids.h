#pragma once

#include <array>
#include <string_view>

#include "tokenizer/bpe/piece_map.h"
#include "tokenizer/vocabulary.h"

namespace dew {

/// The tokens that SentencePiece-style BPE starts from: a character's own, or else those of its bytes, or
/// else the unknown token.
class CharacterIds {
 public:
  /// `vocabulary` has characters.
  explicit CharacterIds(const Vocabulary& vocabulary);

  /// Writes at most one id for each byte, and returns their end. Sets `lost` if a character is left out.
  TokenId* write(std::string_view piece, TokenId* out, bool& lost) const;

 private:
  PieceMap<TokenId> ids_;  // by character, with a space for its mark
  std::array<TokenId, kByteTokens> byte_ids_;
  TokenId unknown_;
  bool fuses_unknown_;
};

}  // namespace dew
