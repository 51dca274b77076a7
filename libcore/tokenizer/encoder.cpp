#include "tokenizer/encoder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/special_matcher.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Appends the id of each special or added token in `text`, and passes each segment between them, with what
/// precedes it, to `encode_segment`. Returns what ends the text.
template <class EncodeSegment>
Preceding encode_names(const SpecialMatcher& names, const Stripping& stripping, std::string_view text,
                       Preceding preceding, std::vector<TokenId>& ids, const EncodeSegment& encode_segment) {
  const auto segment_start = [&](size_t at) {
    return stripping.right.contains(preceding.id) ? text.size() - after_rstrip(text.substr(at)).size() : at;
  };
  size_t begin = segment_start(0);
  // As in Hugging Face, the search continues inside white space that a token has stripped.
  for (auto match = names.find(text, 0); match; match = names.find(text, match->end)) {
    std::string_view segment = text.substr(begin, std::max(begin, match->begin) - begin);
    if (stripping.left.contains(match->id)) segment = before_lstrip(segment);
    if (!segment.empty()) encode_segment(segment, preceding);
    ids.push_back(match->id);
    preceding = Preceding::token(match->id);
    begin = segment_start(match->end);
  }
  return begin < text.size() ? encode_segment(text.substr(begin), preceding) : preceding;
}

}  // namespace

Encoder::Encoder(Tokenizer tokenizer, size_t cache_bytes)
    : tokenizer_(std::move(tokenizer)), cache_(cache_bytes) {}

Preceding Encoder::encode(std::string_view text, bool allow_special, std::vector<TokenId>& ids,
                          Preceding preceding) {
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  const Stripping& stripping = stripping_of(vocabulary);
  const auto encode_normalized = [&](std::string_view segment, Preceding before) {
    encode_pieces(segment, before, ids);
    return Preceding::text();
  };
  const auto encode_raw = [&](std::string_view segment, Preceding before) {
    // A normalized token is found only after normalising, so it starts no new text for the normalizer.
    const bool continues =
        before.kind == Preceding::Kind::text || std::ranges::binary_search(vocabulary.normalized, before.id);
    return encode_names(tokenizer_.normalized_matcher(allow_special), stripping,
                        vocabulary.normalizer.apply(segment, continues, normalized_), before, ids,
                        encode_normalized);
  };
  return encode_names(tokenizer_.special_matcher(allow_special), stripping, text, preceding, ids, encode_raw);
}

void Encoder::encode_pieces(std::string_view text, Preceding preceding, std::vector<TokenId>& ids) {
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  const auto encode_batch = [&](std::string_view whole, std::span<const size_t> bounds) {
    cache_.encode(tokenizer_.model(), whole, bounds, ids);
  };
  if (vocabulary.splitter) return vocabulary.splitter->split(text, preceding, encode_batch);
  std::array<size_t, kPiecesPerBatch + 1> bounds;
  for (size_t begin = 0; begin < text.size();) {
    bounds[0] = begin;
    const size_t count = find_pieces(vocabulary.pattern, text, begin, std::span(bounds).subspan(1));
    encode_batch(text, std::span(bounds).first(count + 1));
    begin = bounds[count];
  }
}

}  // namespace dew
