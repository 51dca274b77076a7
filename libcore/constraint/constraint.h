#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "constraint/constraint_spec.h"
#include "constraint/token_mask.h"
#include "tokenizer/tokenizer.h"

namespace dew {

namespace grammar {
struct Grammar;
class TokenIndex;
}  // namespace grammar

/// A compiled spec, for one tokenizer. Immutable. Making one again from the same text costs a look-up.
class Constraint {
 public:
  /// Throws a UsageError where the spec is wrong, or holds what dew cannot enforce.
  Constraint(const ConstraintSpec& spec, Tokenizer tokenizer);

  /// The same refusals, before there is a tokenizer.
  static void check(const ConstraintSpec& spec);

 private:
  friend class ConstrainedText;

  std::string source_;
  Tokenizer tokenizer_;
  std::shared_ptr<const grammar::Grammar> grammar_;
  std::shared_ptr<const grammar::TokenIndex> index_;
};

/// One output under a constraint. It decodes the tokens itself, so the constraint holds for the very bytes
/// that are printed.
class ConstrainedText {
 public:
  struct Options {
    bool continues_text = false;     // so that a space at its start is no prefix space
    bool strips_start = false;       // its first token loses its leading white space
    std::vector<TokenId> ends;       // tokens that end it, and are never text
    std::vector<std::string> stops;  // a token that begins one ends a whole match too, unless it can go on
  };

  /// The constraint must outlive it.
  ConstrainedText(const Constraint& constraint, Options options);
  ConstrainedText(ConstrainedText&&) noexcept;
  ~ConstrainedText();

  /// The tokens that may come next. Throws a DataError where the text is unfinished and there are none.
  const TokenMask& allowed();
  /// Whether the text matches, and no token can add to it.
  bool is_finished();
  /// Whether this token of allowed() ends the text, in place of adding to it.
  bool is_end(TokenId id);

  /// Takes any other token of allowed(), and returns its bytes, which last until the next call.
  std::string_view add(TokenId id);
  /// Whether the text's first `bytes` are a whole match.
  bool matches_at(size_t bytes) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dew
