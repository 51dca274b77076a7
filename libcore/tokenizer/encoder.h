#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/bpe/piece_cache.h"
#include "tokenizer/preceding.h"
#include "tokenizer/tokenizer.h"

namespace dew {

/// Runs the pipeline on one thread: it finds the special and added tokens, and passes the text between them
/// through the normalizer, the pre-tokenizer and the model. It caches the ids of the pieces that it has seen.
class Encoder {
 public:
  static constexpr size_t kDefaultCacheBytes = 30'000'000;

  /// The cache grows with use, up to about `cache_bytes`.
  explicit Encoder(Tokenizer tokenizer, size_t cache_bytes = kDefaultCacheBytes);

  /// Appends to `ids`, and returns what precedes any text that follows this.
  Preceding encode(std::string_view text, bool allow_special, std::vector<TokenId>& ids,
                   Preceding preceding = Preceding::nothing());

 private:
  void encode_pieces(std::string_view text, Preceding preceding, std::vector<TokenId>& ids);

  Tokenizer tokenizer_;
  PieceCache cache_;
  std::string normalized_;
};

}  // namespace dew
