#include "constraint/constraint.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "constraint/grammar.h"
#include "constraint/matcher.h"
#include "constraint/token_index.h"
#include "tokenizer/detokenizer.h"
#include "tokenizer/unicode/strip.h"

namespace dew {

Constraint::Constraint(const ConstraintSpec& spec, Tokenizer tokenizer)
    : source_(spec.source),
      tokenizer_(std::move(tokenizer)),
      grammar_(grammar::grammar_of(spec)),
      index_(grammar::TokenIndex::of(tokenizer_)) {}

void Constraint::check(const ConstraintSpec& spec) {
  grammar::grammar_of(spec);
}

struct ConstrainedText::State {
  const Constraint& constraint;
  Options options;
  std::shared_ptr<const grammar::TokenIndex> first_index;
  grammar::Matcher matcher{*constraint.grammar_};
  Detokenizer detokenizer{constraint.tokenizer_};
  std::optional<TokenId> last;
  std::string text;
  std::vector<bool> matches = {matcher.is_complete()};  // by length in bytes
  std::optional<TokenMask> text_tokens;                 // that may come next, once they are known
  TokenMask allowed;

  std::string_view print(Detokenizer& printer, TokenId id) const {
    const std::string_view bytes = printer.add(id);
    return !last && options.strips_start ? without_leading_space(bytes) : bytes;
  }

  const TokenMask& next_text_tokens() {
    if (text_tokens) return *text_tokens;
    if (constraint.tokenizer_.vocabulary().decoder.joins_words) {
      text_tokens = next_words();
    } else {
      text_tokens = (last ? constraint.index_ : first_index)->allowed_after(matcher);
    }
    text_tokens->remove(options.ends);
    return *text_tokens;
  }

  /// At the word level, a token's closing space is printed only with the next word. So each token is tried in
  /// turn, and one that ends a word needs the text to take a space, or to end there.
  TokenMask next_words() const {
    const Tokenizer& tokenizer = constraint.tokenizer_;
    const auto ends_word = [&](TokenId id) { return tokenizer.token_bytes(id).ends_with(' '); };
    TokenMask mask(tokenizer.vocab_size());
    for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
      if (!grammar::is_text_token(tokenizer, id)) continue;
      Detokenizer trial = detokenizer;
      const std::string_view bytes = print(trial, id);
      if (bytes.empty() ? !last || ends_word(*last) : !matcher.might_add(bytes.front())) continue;
      grammar::Matcher after = matcher;
      if (after.add(bytes) && (!ends_word(id) || after.is_complete() || after.add(" "))) mask.add(id);
    }
    return mask;
  }
};

ConstrainedText::ConstrainedText(const Constraint& constraint, Options options) {
  std::erase_if(options.ends, [&](TokenId id) { return id >= constraint.tokenizer_.vocab_size(); });
  const grammar::Trimming trimming{.prefix_space = !options.continues_text,
                                   .white_space = options.strips_start};
  state_ =
      std::make_unique<State>(State{.constraint = constraint,
                                    .options = std::move(options),
                                    .first_index = grammar::TokenIndex::of(constraint.tokenizer_, trimming)});
  if (!trimming.prefix_space) state_->detokenizer.continue_text();
}

ConstrainedText::ConstrainedText(ConstrainedText&&) noexcept = default;
ConstrainedText::~ConstrainedText() = default;

const TokenMask& ConstrainedText::allowed() {
  State& state = *state_;
  const TokenMask& text_tokens = state.next_text_tokens();
  if (!state.matches.back()) {
    if (!text_tokens.is_empty()) return text_tokens;
    constexpr size_t kShownBytes = 40;
    throw DataError(
        "{}: the model has no token for what must follow {}; its tokenizer lacks a character that is needed",
        state.constraint.source_,
        shown(state.text.substr(state.text.size() - std::min(state.text.size(), kShownBytes))));
  }
  state.allowed = text_tokens;
  for (const std::string& stop : state.options.stops)
    state.allowed.add(state.constraint.index_->tokens_along(stop));
  state.allowed.add(state.options.ends);
  return state.allowed;
}

bool ConstrainedText::is_finished() {
  return state_->matches.back() && state_->next_text_tokens().is_empty();
}

bool ConstrainedText::is_end(TokenId id) {
  return !state_->next_text_tokens().contains(id);
}

std::string_view ConstrainedText::add(TokenId id) {
  State& state = *state_;
  const std::string_view bytes = state.print(state.detokenizer, id);
  state.detokenizer.continue_text();
  for (const char byte : bytes) {
    if (!state.matcher.add(static_cast<uint8_t>(byte)))
      throw InternalError("token {} breaks its constraint", id);
    state.matches.push_back(state.matcher.is_complete());
  }
  state.text += bytes;
  state.last = id;
  state.text_tokens.reset();
  return bytes;
}

bool ConstrainedText::matches_at(size_t bytes) const {
  return state_->matches[bytes];
}

}  // namespace dew
