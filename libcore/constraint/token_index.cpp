#include "constraint/token_index.h"

#include <map>
#include <string>
#include <utility>

#include "tokenizer/detokenizer.h"
#include "tokenizer/unicode/strip.h"

namespace dew::grammar {
namespace {

constexpr int64_t kMaxIndexes = 8;
constexpr int64_t kMaxMaskBytes = 64'000'000;

constexpr auto kCursorStep = [](const TextCursor& from, uint8_t byte, TextCursor& to) {
  to = from;
  return to.add(byte);
};

constexpr auto kMatcherStep = [](const Matcher& from, uint8_t byte, Matcher& to) {
  if (!from.might_add(byte)) return false;
  to = from;
  return to.add(byte);
};

/// A visitor for a walk.
auto adding_to(TokenMask& mask) {
  return [&mask](std::span<const TokenId> ids, const auto& /*state*/) {
    for (const TokenId id : ids) mask.add(id);
  };
}

}  // namespace

bool is_text_token(const Tokenizer& tokenizer, TokenId id) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (vocabulary.characters && vocabulary.characters->unknown == id) return false;
  return !vocabulary.tokens[id].empty() && !vocabulary.is_special(id);
}

std::shared_ptr<const TokenIndex> TokenIndex::of(const Tokenizer& tokenizer, Trimming trimming) {
  // An index keeps its vocabulary alive, so no other can have the address.
  static BoundedCache<std::pair<const Vocabulary*, Trimming>, TokenIndex> cache(kMaxIndexes);
  const TokenDecoder& decoder = tokenizer.vocabulary().decoder;
  if (decoder.stripped_spaces == 0 && !decoder.changes_first_token()) trimming.prefix_space = false;
  return cache.get({&tokenizer.vocabulary(), trimming},
                   [&] { return std::make_shared<const TokenIndex>(tokenizer, trimming); });
}

TokenIndex::TokenIndex(const Tokenizer& tokenizer, Trimming trimming)
    : tokenizer_(tokenizer), states_(kMaxMaskBytes) {
  std::vector<TokenTrie::Entry> with_quote;
  std::vector<TokenTrie::Entry> without_quote;
  for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
    if (!is_text_token(tokenizer, id)) continue;
    Detokenizer detokenizer(tokenizer);
    std::string_view bytes = trimming.prefix_space ? detokenizer.add(id) : tokenizer.token_bytes(id);
    if (trimming.white_space) bytes = without_leading_space(bytes);
    (bytes.find('"') == std::string_view::npos ? without_quote : with_quote).emplace_back(bytes, id);
  }
  with_quote_ = TokenTrie(std::move(with_quote));
  without_quote_ = TokenTrie(std::move(without_quote));
}

TokenMask TokenIndex::allowed_after(const Matcher& matcher) const {
  TokenMask mask(tokenizer_.vocab_size());
  with_quote_.walk(matcher, kMatcherStep, adding_to(mask));
  if (matcher.threads().empty()) without_quote_.walk(matcher, kMatcherStep, adding_to(mask));
  for (const Matcher::Thread& thread : matcher.threads()) add_allowed(thread.cursor, mask);
  return mask;
}

void TokenIndex::add_allowed(const TextCursor& cursor, TokenMask& mask) const {
  if (cursor.is_hemmed_in()) return without_quote_.walk(cursor, kCursorStep, adding_to(mask));
  const std::shared_ptr<const StateTokens> tokens = tokens_after(cursor);
  TokenMask fitting = tokens->mask;
  for (const auto& [rest, ids] : tokens->groups) {
    if (cursor.rule().fits(cursor.length(), rest)) continue;
    for (const TokenId id : ids) fitting.remove(id);
  }
  mask.add(fitting);
}

std::shared_ptr<const TokenIndex::StateTokens> TokenIndex::tokens_after(const TextCursor& cursor) const {
  const bool has_bounds = cursor.rule().has_bounds();
  return states_.get({cursor.rule().dfa->serial(), cursor.state(), cursor.reader(), has_bounds}, [&] {
    auto tokens = std::make_shared<StateTokens>(StateTokens{.mask = TokenMask(tokenizer_.vocab_size())});
    std::map<std::pair<int64_t, int64_t>, std::vector<TokenId>> by_lengths;
    const TextRule unbounded{cursor.rule().dfa};
    const auto visit = [&](std::span<const TokenId> ids, const TextCursor& after) {
      for (const TokenId id : ids) tokens->mask.add(id);
      if (!has_bounds) return;
      const Completions rest = after.completions();
      auto& group =
          by_lengths[{after.length() + rest.shortest, std::min(after.length() + rest.longest, kEndless)}];
      group.insert(group.end(), ids.begin(), ids.end());
    };
    without_quote_.walk(cursor.restarted_in(unbounded), kCursorStep, visit);

    tokens->cost = static_cast<int64_t>(2 * sizeof(StateTokens) + tokens->mask.bytes());
    for (auto& [lengths, ids] : by_lengths) {
      tokens->cost += static_cast<int64_t>(sizeof(StateTokens::Group) + ids.capacity() * sizeof(TokenId));
      tokens->groups.push_back(
          {{.count = 1, .shortest = lengths.first, .longest = lengths.second}, std::move(ids)});
    }
    return tokens;
  });
}

std::vector<TokenId> TokenIndex::tokens_along(std::string_view text) const {
  std::vector<TokenId> ids = without_quote_.tokens_along(text);
  for (const TokenId id : with_quote_.tokens_along(text)) ids.push_back(id);
  return ids;
}

}  // namespace dew::grammar
