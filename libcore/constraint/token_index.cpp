#include "constraint/token_index.h"

#include <algorithm>
#include <iterator>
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
  return [&mask](std::span<const TokenId> ids, const auto& /*state*/) { mask.add(ids); };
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
    : tokenizer_(tokenizer), all_plain_(tokenizer.vocab_size()), states_(kMaxMaskBytes) {
  std::vector<TokenTrie::Entry> with_quote;
  std::vector<TokenTrie::Entry> plain;
  std::vector<TokenTrie::Entry> others;
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '\\'; };
  for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
    if (!is_text_token(tokenizer, id)) continue;
    Detokenizer detokenizer(tokenizer);
    std::string_view bytes = trimming.prefix_space ? detokenizer.add(id) : tokenizer.token_bytes(id);
    if (trimming.white_space) bytes = without_leading_space(bytes);
    const bool has_quote = bytes.find('"') != std::string_view::npos;
    (has_quote ? with_quote : std::ranges::all_of(bytes, is_plain) ? plain : others).emplace_back(bytes, id);
  }
  for (const auto& [bytes, id] : plain) all_plain_.add(id);
  with_quote_ = TokenTrie(std::move(with_quote));
  plain_ = TokenTrie(std::move(plain));
  others_ = TokenTrie(std::move(others));
}

TokenMask TokenIndex::allowed_after(const Matcher& matcher) const {
  TokenMask mask(tokenizer_.vocab_size());
  with_quote_.walk(matcher, kMatcherStep, adding_to(mask));
  if (matcher.threads().empty()) {
    for (const TokenTrie* trie : {&plain_, &others_}) trie->walk(matcher, kMatcherStep, adding_to(mask));
  }
  for (const Matcher::Thread& thread : matcher.threads()) add_allowed(thread.cursor, mask);
  return mask;
}

void TokenIndex::add_allowed(const TextCursor& cursor, TokenMask& mask) const {
  if (cursor.is_hemmed_in()) {
    for (const TokenTrie* trie : {&plain_, &others_}) trie->walk(cursor, kCursorStep, adding_to(mask));
    return;
  }
  const std::shared_ptr<const StateTokens> tokens = tokens_after(cursor);
  TokenMask fitting = tokens->mask;
  for (const auto& [rest, ids] : tokens->groups) {
    if (!cursor.rule().fits(cursor.length(), rest)) fitting.remove(ids);
  }
  mask.add(fitting);
}

std::shared_ptr<const TokenIndex::StateTokens> TokenIndex::tokens_after(const TextCursor& cursor) const {
  const bool has_bounds = cursor.rule().has_bounds();
  return states_.get({cursor.rule().dfa->serial(), cursor.state(), cursor.reader(), has_bounds}, [&] {
    const TextRule unbounded{cursor.rule().dfa};
    const TextCursor start = cursor.restarted_in(unbounded);
    auto tokens = std::make_shared<StateTokens>(StateTokens{.mask = mask_after(start)});
    if (has_bounds) tokens->groups = groups_after(start);
    size_t bytes = 2 * sizeof(StateTokens) + tokens->mask.bytes();
    for (const StateTokens::Group& group : tokens->groups)
      bytes += sizeof(group) + group.ids.capacity() * sizeof(TokenId);
    tokens->cost = static_cast<int64_t>(bytes);
    return tokens;
  });
}

TokenMask TokenIndex::mask_after(const TextCursor& start) const {
  TokenMask mask = start.is_between_characters() ? all_plain_ : TokenMask(tokenizer_.vocab_size());
  others_.walk(start, kCursorStep, adding_to(mask));
  if (!start.is_between_characters()) {
    plain_.walk(start, kCursorStep, adding_to(mask));
    return mask;
  }
  // A pattern such as .{1,200} is in a new state after every token, and allows nearly all. Removing the rest
  // spares a branch at each node that cannot be predicted.
  const Dfa& dfa = *start.rule().dfa;
  plain_.walk(
      start.state(),
      [&](int32_t from, uint8_t byte, int32_t& to) { return (to = dfa.next(from, byte)) != Dfa::kDead; },
      [](std::span<const TokenId> /*ids*/, int32_t /*state*/) {},
      [&](std::span<const TokenId> ids) { mask.remove(ids); });
  return mask;
}

std::vector<TokenIndex::StateTokens::Group> TokenIndex::groups_after(const TextCursor& start) const {
  std::map<std::pair<int64_t, int64_t>, std::vector<TokenId>> by_lengths;
  const auto visit = [&](std::span<const TokenId> ids, const TextCursor& after) {
    const Completions rest = after.completions();
    auto& group =
        by_lengths[{after.length() + rest.shortest, std::min(after.length() + rest.longest, kEndless)}];
    group.insert(group.end(), ids.begin(), ids.end());
  };
  for (const TokenTrie* trie : {&plain_, &others_}) trie->walk(start, kCursorStep, visit);
  std::vector<StateTokens::Group> groups;
  for (auto& [lengths, ids] : by_lengths)
    groups.push_back({{.count = 1, .shortest = lengths.first, .longest = lengths.second}, std::move(ids)});
  return groups;
}

std::vector<TokenId> TokenIndex::tokens_along(std::string_view text) const {
  std::vector<TokenId> ids;
  for (const TokenTrie* trie : {&with_quote_, &plain_, &others_})
    std::ranges::copy(trie->tokens_along(text), std::back_inserter(ids));
  return ids;
}

}  // namespace dew::grammar
