#include "tokenizer/pretokenize/metaspace.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "tokenizer/formats/json_string.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {

Metaspace::Metaspace(Settings settings, const Vocabulary& vocabulary, Stripping stripping)
    : settings_(settings), mark_(vocabulary.characters.value().space_mark), stripping_(std::move(stripping)) {
  find_cuts(vocabulary);
  find_safe_splits(vocabulary);
}

std::string Metaspace::with_spaces(std::string_view text) const {
  std::string spaced;
  append_replaced(spaced, text, mark_, " ");
  return spaced;
}

/// The first merge across a cut would have a left half that ends in the one byte, and a right half that
/// starts with the other.
void Metaspace::find_cuts(const Vocabulary& vocabulary) {
  const CharacterAlphabet& characters = vocabulary.characters.value();
  const auto has_id = [&](int byte) { return vocabulary.byte_ids[byte] != kNoToken; };
  const bool has_all_bytes = std::ranges::count(vocabulary.byte_ids, kNoToken) == 0;
  for (int right = 0; right < kByteTokens; ++right) {
    if (is_continuation_byte(static_cast<char>(right))) continue;
    // A character with no token joins its neighbours: it is left out, or fused with the next unknown one.
    const bool is_known =
        has_id(right) && fallback_byte(characters.spellings[vocabulary.byte_ids[right]]) < 0;
    for (int left = 0; left < kByteTokens; ++left) {
      const bool left_stays = characters.unknown != kNoToken || (left < 0x80 && has_id(left));
      cuts_.at(static_cast<char>(left), static_cast<char>(right)) = has_all_bytes || (is_known && left_stays);
    }
  }
  for (const Merge& merge : vocabulary.merges) {
    const std::string& left = characters.spellings[merge.pair.left];
    const std::string& right = characters.spellings[merge.pair.right];
    cuts_.at(left.ends_with(mark_) ? ' ' : left.back(), right.starts_with(mark_) ? ' ' : right.front()) = 0;
  }
  for (int left = 0; left < kByteTokens && settings_.splits; ++left)
    cuts_.at(static_cast<char>(left), ' ') = 1;
}

void Metaspace::find_safe_splits(const Vocabulary& vocabulary) {
  safe_splits_ = cuts_;
  for (const TokenId id : vocabulary.normalized) {
    const std::string name = with_spaces(vocabulary.normalized_name_of(id));
    for (size_t at = 1; at < name.size(); ++at) safe_splits_.at(name[at - 1], name[at]) = 0;
    // The text after the token must know that it follows one.
    for (int right = 0; right < kByteTokens; ++right)
      safe_splits_.at(name.back(), static_cast<char>(right)) = 0;
  }
}

void Metaspace::split(std::string_view text, Preceding preceding, PieceVisitor visit) const {
  if (text.empty()) return;
  const bool may_prepend =
      preceding.kind == Preceding::Kind::nothing
          ? settings_.scheme != PrependScheme::never
          : preceding.kind == Preceding::Kind::token && settings_.scheme == PrependScheme::always;
  const bool prepends = may_prepend && !text.starts_with(' ') && !text.starts_with(mark_);
  std::string spaced(prepends ? " " : "");
  if (prepends || text.find(mark_) != std::string_view::npos) {
    append_replaced(spaced, text, mark_, " ");
    text = spaced;
  }

  std::array<size_t, kPiecesPerBatch + 1> bounds;
  bounds[0] = 0;
  size_t count = 1;
  for (size_t at = 1; at < text.size();) {
    // No branch for each byte: its offset is always written, and kept only if it is a cut.
    for (const size_t end = std::min(text.size(), at + bounds.size() - count); at < end; ++at) {
      bounds[count] = at;
      count += cuts_.at(text[at - 1], text[at]);
    }
    if (count <= kPiecesPerBatch / 2) continue;
    visit(text, std::span(bounds).first(count));
    bounds[0] = bounds[std::exchange(count, 1) - 1];
  }
  bounds[count] = text.size();
  visit(text, std::span(bounds).first(count + 1));
}

size_t Metaspace::find_safe_split(std::string_view text, size_t from) const {
  for (size_t at = from + 1; at + kMaxUtf8Bytes <= text.size(); ++at) {
    const std::string_view before = text.substr(0, at);
    const char left = before.ends_with(mark_) ? ' ' : before.back();
    const char right = text.substr(at).starts_with(mark_) ? ' ' : text[at];
    if (safe_splits_.at(left, right) == 0) continue;
    // A token may strip the white space from either side.
    if (!stripping_.any() || unicode_class(last_character(before).code) != UnicodeClass::space) return at;
  }
  return std::string_view::npos;
}

std::string Metaspace::identity() const {
  return fmt::format(R"({{"type": "Metaspace", "replacement": {}, "prepend_scheme": "{}", "split": {}}})",
                     json_string(mark_), kSchemeNames[static_cast<size_t>(settings_.scheme)],
                     settings_.splits);
}

}  // namespace dew
