#include "tokenizer/pretokenize/bert_splitter.h"

#include <array>
#include <cstring>
#include <utility>

#include "tokenizer/unicode/traits.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr uint8_t kBreaksWord = CharacterTraits::space | CharacterTraits::punctuation;

char32_t with_plain_space(char32_t code) {
  return (CharacterTraits::table()[code] & CharacterTraits::space) != 0 ? ' ' : code;
}

}  // namespace

BertSplitter::BertSplitter(const Vocabulary& vocabulary, Stripping stripping)
    : stripping_(std::move(stripping)) {
  for (const TokenId id : vocabulary.normalized) {
    const std::string name = vocabulary.normalized_name_of(id);
    for (std::string_view rest = name; !rest.empty(); rest.remove_prefix(first_character(rest).bytes))
      in_names_.insert(with_plain_space(first_character(rest).code));
  }
}

void BertSplitter::split(std::string_view text, Preceding /*preceding*/, PieceVisitor visit) const {
  const CharacterTraits& traits = CharacterTraits::table();
  std::string pieces(text.size(), '\0');  // the text without its white space
  char* const out = pieces.data();
  std::array<size_t, kPiecesPerBatch + 1> starts;
  size_t count = 0;
  size_t size = 0;
  uint8_t previous = CharacterTraits::space;
  for (size_t at = 0; at < text.size();) {
    auto code = static_cast<char32_t>(static_cast<uint8_t>(text[at]));
    size_t bytes = 1;
    out[size] = text[at];
    if (code >= 0x80) [[unlikely]] {
      const Utf8Character character = first_character(text.substr(at));
      code = character.code;
      bytes = character.bytes;
      std::memcpy(out + size, &text[at], bytes);
    }
    // No branch for each character: it and its offset are always written, and kept only if they count.
    const uint8_t current = traits[code];
    const auto is_kept = static_cast<size_t>((current & CharacterTraits::space) == 0);
    starts[count] = size;
    count += is_kept & static_cast<size_t>(((previous | current) & kBreaksWord) != 0);
    size += is_kept * bytes;
    at += bytes;
    previous = current;
    if (count < starts.size()) continue;
    visit(pieces, starts);
    starts[0] = starts.back();
    count = 1;
  }
  starts[count] = size;
  if (count > 0) visit(pieces, std::span(starts).first(count + 1));
}

size_t BertSplitter::find_safe_split(std::string_view text, size_t from) const {
  return find_safe_split_between(text, from, [&](char32_t /*left*/, char32_t right) {
    return (CharacterTraits::table()[right] & kBreaksWord) != 0 &&
           !in_names_.contains(with_plain_space(right));
  });
}

}  // namespace dew
