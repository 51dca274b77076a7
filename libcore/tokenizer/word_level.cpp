#include "tokenizer/word_level.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>

#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/json_string.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr std::string_view kEndOfWord = "</w>";

std::string with_spaces(std::string token) {
  for (size_t at = 0; (at = token.find(kEndOfWord, at)) != std::string::npos;) {
    token.replace(at, kEndOfWord.size(), " ");
  }
  return token;
}

}  // namespace

Vocabulary WordLevel::read(const JsonField& top) {
  const auto words = std::make_shared<WordLevel>();
  Vocabulary vocabulary{.splitter = words, .word_level = words, .decoder = {.joins_words = true}};
  vocabulary.byte_ids.fill(kNoToken);

  const JsonField index = top["word_to_index"];
  index.for_each_member([&](std::string_view, const JsonField&) { ++words->token_count_; });
  if (words->token_count_ > kMaxVocabSize) {
    index.refuse(fmt::format("has more than the limit of {} tokens", kMaxVocabSize));
  }
  vocabulary.tokens.resize(words->token_count_);
  index.for_each_member([&](std::string_view token, const JsonField& field) {
    const auto id = static_cast<TokenId>(field.integer(0, words->token_count_ - 1));
    if (token.empty()) field.refuse("is an empty token");
    if (!words->symbols_.emplace(token, id).second) field.refuse("is listed twice");
    if (!vocabulary.tokens[id].empty()) field.refuse(fmt::format("shares id {} with another token", id));
    vocabulary.tokens[id] = with_spaces(std::string(token));
  });

  const auto id_of = [&](const JsonField& name) {
    const auto found = words->symbols_.find(std::string(name.string()));
    if (found == words->symbols_.end()) name.refuse("is not in word_to_index");
    if (const auto error = special_names_error(std::vector{found->first})) name.refuse("is wrong: " + *error);
    return found->second;
  };
  words->unknown_ = id_of(top["unk_token"]);
  for (const char* key : {"bos_token", "eos_token", "pad_token"}) {
    if (const TokenId id = id_of(top[key]); !vocabulary.is_special(id)) {
      vocabulary.specials.insert(std::ranges::upper_bound(vocabulary.specials, id), id);
    }
  }

  if (top["lowercase"].is_null()) top["lowercase"].refuse("is missing");
  words->lowercase_ = top["lowercase"].boolean(false);
  words->identity_ = fmt::format("word-level {} {}", words->lowercase_, words->unknown_);
  top["merges"].for_each_element([&](const JsonField& merge) {
    if (merge.size() != 2) merge.refuse("is not a pair of tokens");
    const std::string left(merge.at(0).string());
    const std::string right(merge.at(1).string());
    const TokenPair pair{words->add_symbol(left), words->add_symbol(right)};
    words->ranks_[pair.key()].push_back(static_cast<uint32_t>(words->merges_.size()));
    words->merges_.push_back({pair, words->add_symbol(left + right)});
    words->identity_ += json_string(left) + json_string(right);
  });
  return vocabulary;
}

WordLevel::Symbol WordLevel::add_symbol(const std::string& text) {
  return symbols_.emplace(text, static_cast<Symbol>(symbols_.size())).first->second;
}

void WordLevel::split(std::string_view text, Preceding /*preceding*/, PieceVisitor visit) const {
  PieceBatcher batcher(visit);
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [code, bytes] = first_character(text.substr(at));
    if (is_python_space(code)) {
      if (at > begin) batcher.add(text.substr(begin, at - begin), " ");
      begin = at + bytes;
    }
    at += bytes;
  }
  if (begin < text.size()) batcher.add(text.substr(begin), " ");
  batcher.flush();
}

size_t WordLevel::find_safe_split(std::string_view text, size_t from) const {
  return find_safe_split_between(text, from,
                                 [](char32_t /*left*/, char32_t right) { return is_python_space(right); });
}

void WordLevel::encode(std::span<Job> jobs) const {
  for (Job& job : jobs) {
    std::vector<Symbol> symbols = to_symbols(job.piece.substr(0, job.piece.size() - 1));
    if (!symbols.empty()) replay_merges(symbols);
    if (symbols.empty() || std::ranges::max(symbols) >= token_count_) symbols = {unknown_};
    job.count = std::ranges::copy(symbols, job.ids).out - job.ids;
  }
}

/// Nothing where a character is not known.
std::vector<WordLevel::Symbol> WordLevel::to_symbols(std::string_view word) const {
  std::u32string codes;
  for (; !word.empty(); word.remove_prefix(first_character(word).bytes)) codes += first_character(word).code;
  if (lowercase_) codes = lowered(codes);
  std::vector<Symbol> symbols;
  for (size_t at = 0; at <= codes.size(); ++at) {
    std::string text(at == codes.size() ? kEndOfWord : "");
    if (at < codes.size()) append_utf8(text, codes[at]);
    const auto found = symbols_.find(text);
    if (found == symbols_.end()) return {};
    symbols.push_back(found->second);
  }
  return symbols;
}

/// As Python's str.lower(): a dotted capital I keeps its dot, and a sigma that ends a word has its own form.
std::u32string WordLevel::lowered(std::u32string_view word) const {
  const auto next_is_cased = [&](auto from, auto end) {
    const auto next = std::find_if(from, end, [&](char32_t code) { return !case_ignorable_.contains(code); });
    return next != end && cased_.contains(*next);
  };
  std::u32string lower;
  for (const auto* at = word.begin(); at != word.end(); ++at) {
    if (*at == U'\u0130') {
      lower += U"i\u0307";
    } else if (*at == U'\u03A3' && next_is_cased(std::reverse_iterator(at), word.rend()) &&
               !next_is_cased(at + 1, word.end())) {
      lower += U'\u03C2';
    } else {
      lower += static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(*at)));
    }
  }
  return lower;
}

/// Merges apply once each, in order, so a pair that forms after its merge has run stays unmerged. Only merges
/// that apply cost time.
void WordLevel::replay_merges(std::vector<Symbol>& symbols) const {
  const auto end = static_cast<uint32_t>(symbols.size());
  std::vector<uint32_t> next(end);
  std::vector<uint32_t> previous(end + 1);
  std::iota(next.begin(), next.end(), 1);
  std::iota(previous.begin() + 1, previous.end(), 0);
  using Candidate = std::pair<uint32_t, uint32_t>;  // a rank and a position
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto pair_at = [&](uint32_t at) {
    return TokenPair{symbols[at], next[at] == end ? kNoToken : symbols[next[at]]};
  };
  const auto enqueue = [&](uint32_t at, uint32_t min_rank) {
    const auto found = ranks_.find(pair_at(at).key());
    if (found == ranks_.end()) return;
    const auto rank = std::ranges::lower_bound(found->second, min_rank);
    if (rank != found->second.end()) candidates.emplace(*rank, at);
  };
  for (uint32_t at = 0; at < end; ++at) enqueue(at, 0);
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    if (pair_at(at) != merges_[rank].pair) continue;
    symbols[at] = merges_[rank].result;
    symbols[next[at]] = kNoToken;
    next[at] = next[next[at]];
    previous[next[at]] = at;
    if (at > 0) enqueue(previous[at], rank + 1);
    enqueue(at, rank + 1);
  }
  std::erase(symbols, kNoToken);
}

}  // namespace dew
