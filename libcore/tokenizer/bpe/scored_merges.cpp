#include "tokenizer/bpe/scored_merges.h"

#include <algorithm>
#include <tuple>

#include "tokenizer/bpe/merger.h"
#include "tokenizer/bpe/piece_map.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

/// Finding a token's merges is quadratic in its length. SentencePiece's own limit is 512 characters.
constexpr size_t kMaxScoredTokenBytes = 2048;

bool takes_part_in_merges(const Vocabulary& vocabulary, TokenId id) {
  const std::string& spelling = vocabulary.characters.value().spellings[id];
  return !spelling.empty() && spelling.size() <= kMaxScoredTokenBytes && !vocabulary.is_special(id) &&
         id != vocabulary.characters.value().unknown && fallback_byte(spelling) < 0 &&
         spelling.find(' ') == std::string::npos;
}

}  // namespace

std::vector<Merge> merges_from_scores(const Vocabulary& vocabulary, std::span<const double> scores) {
  const std::vector<std::string>& spellings = vocabulary.characters.value().spellings;
  PieceMap<TokenId> ids;
  ids.reserve(spellings.size());
  for (TokenId id = 0; id < std::ssize(spellings); ++id) {
    if (takes_part_in_merges(vocabulary, id)) ids[spellings[id]] = id;
  }
  std::vector<Merge> merges;
  for (TokenId id = 0; id < std::ssize(spellings); ++id) {
    if (!takes_part_in_merges(vocabulary, id)) continue;
    const std::string_view spelling = spellings[id];
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      const TokenId* left = is_continuation_byte(spelling[cut]) ? nullptr : ids.find(spelling.substr(0, cut));
      const TokenId* right = left != nullptr ? ids.find(spelling.substr(cut)) : nullptr;
      if (right != nullptr) merges.push_back({{*left, *right}, id});
    }
  }
  // Among equal scores SentencePiece takes the leftmost pair, so a run of spaces grows from its left end.
  std::ranges::stable_sort(merges, std::greater(), [&](const Merge& merge) {
    return std::tuple(scores[merge.result], spellings[merge.pair.left].size(),
                      spellings[merge.pair.right].size());
  });
  return merges;
}

std::vector<float> scores_from_merges(const Vocabulary& vocabulary) {
  // Counting tokens, where ranks could pass 2^24, keeps the scores distinct as floats.
  const auto lowest = -static_cast<float>(vocabulary.tokens.size());
  std::vector<float> scores(vocabulary.tokens.size(), lowest);
  float next = 0;
  for (const Merge& merge : vocabulary.merges) {
    if (scores[merge.result] == lowest) scores[merge.result] = next--;
  }
  return scores;
}

TokenId first_token_that_scores_change(const Vocabulary& vocabulary) {
  Vocabulary scored = vocabulary;
  const std::vector<float> scores = scores_from_merges(vocabulary);
  scored.merges = merges_from_scores(vocabulary, std::vector<double>(scores.begin(), scores.end()));
  const Merger by_merges(vocabulary);
  const Merger by_scores(scored);
  const CharacterAlphabet& characters = vocabulary.characters.value();
  for (TokenId id = 0; id < std::ssize(characters.spellings); ++id) {
    // An added token is found before merging, unless the text has a space for its mark.
    const std::string& spelling = characters.spellings[id];
    const bool is_found =
        vocabulary.is_named(id) && spelling.find(characters.space_mark) == std::string::npos;
    if (is_found || !takes_part_in_merges(vocabulary, id)) continue;
    std::string text;
    append_replaced(text, spelling, characters.space_mark, " ");
    std::vector<TokenId> wanted;
    std::vector<TokenId> found;
    by_merges.merge(text, wanted);
    by_scores.merge(text, found);
    if (wanted != found) return id;
  }
  return kNoToken;
}

}  // namespace dew
