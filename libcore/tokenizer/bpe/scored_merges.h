#pragma once

#include <span>
#include <vector>

#include "tokenizer/vocabulary.h"

// SentencePiece and llama.cpp list no merges: they join the two neighbours that make the token of highest
// score.
namespace dew {

/// Each way to make a token from two others, the best first. `vocabulary` has characters, and `scores` one
/// for each of its ids.
std::vector<Merge> merges_from_scores(const Vocabulary& vocabulary, std::span<const double> scores);

/// By id: a token scores the more, the earlier a merge makes it.
std::vector<float> scores_from_merges(const Vocabulary& vocabulary);

/// The first token whose text merges differently by those scores than by the merges, or kNoToken.
TokenId first_token_that_scores_change(const Vocabulary& vocabulary);

}  // namespace dew
