#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "constraint/bounded_cache.h"
#include "constraint/matcher.h"
#include "constraint/token_mask.h"
#include "constraint/token_trie.h"
#include "tokenizer/tokenizer.h"

namespace dew::grammar {

/// What a text's first token loses when it is printed.
struct Trimming {
  bool prefix_space = false;  // as SentencePiece's decoders have it
  bool white_space = false;

  auto operator<=>(const Trimming&) const = default;
};

/// Whether a token stands for text. Special, unused and unknown ones do not.
bool is_text_token(const Tokenizer& tokenizer, TokenId id);

/// A vocabulary, arranged to find the tokens that a matcher allows. Safe to share between threads.
///
/// Outside strings few bytes are allowed, and walking a trie is quick. Inside one, most tokens are. But only
/// the few with a quote can leave it, and what the others do depends on the string's automaton alone. So
/// their masks are cached by its state, and serve every schema and every place in a document.
class TokenIndex {
 public:
  /// Keeps recent ones, so that all requests to a model share them.
  static std::shared_ptr<const TokenIndex> of(const Tokenizer& tokenizer, Trimming trimming = {});

  TokenIndex(const Tokenizer& tokenizer, Trimming trimming);

  TokenMask allowed_after(const Matcher& matcher) const;
  /// The tokens that start with `text`, or that it starts with.
  std::vector<TokenId> tokens_along(std::string_view text) const;

  const int64_t cost = 1;  // for the cache

 private:
  /// The tokens without a quote that can follow a state of an automaton.
  struct StateTokens {
    /// Tokens after which the text's end is equally far, counted from before them.
    struct Group {
      Completions rest;
      std::vector<TokenId> ids;
    };

    TokenMask mask;
    std::vector<Group> groups;  // only for a rule with bounds on the length
    int64_t cost = 0;           // in bytes
  };

  /// The automaton's serial and state, the character that was begun, and whether there are groups.
  using StateKey = std::tuple<uint64_t, int32_t, CharacterReader, bool>;

  void add_allowed(const TextCursor& cursor, TokenMask& mask) const;
  std::shared_ptr<const StateTokens> tokens_after(const TextCursor& cursor) const;
  TokenMask mask_after(const TextCursor& start) const;
  std::vector<StateTokens::Group> groups_after(const TextCursor& start) const;

  Tokenizer tokenizer_;
  TokenTrie with_quote_;
  TokenTrie plain_;  // printable ASCII with no quote or backslash, so each byte is a character anywhere
  TokenTrie others_;
  TokenMask all_plain_;
  mutable BoundedCache<StateKey, StateTokens> states_;
};

}  // namespace dew::grammar
