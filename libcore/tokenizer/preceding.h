#pragma once

#include <cstdint>

#include "tokenizer/vocabulary.h"

namespace dew {

/// What comes just before a text that is encoded as one part of a longer one. It decides whether the part
/// gets a prefix space, and whether it loses its leading white space to a token with rstrip.
struct Preceding {
  enum class Kind : uint8_t { nothing, text, token };

  static Preceding nothing() { return {}; }
  static Preceding text() { return {.kind = Kind::text}; }
  /// A special or added token.
  static Preceding token(TokenId id) { return {.kind = Kind::token, .id = id}; }

  Kind kind = Kind::nothing;
  TokenId id = kNoToken;
};

}  // namespace dew
