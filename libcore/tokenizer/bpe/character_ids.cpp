#include "tokenizer/bpe/character_ids.h"

#include <algorithm>
#include <utility>

#include "tokenizer/unicode/unicode.h"

namespace dew {

CharacterIds::CharacterIds(const Vocabulary& vocabulary)
    : byte_ids_(vocabulary.byte_ids),
      unknown_(vocabulary.characters.value().unknown),
      fuses_unknown_(vocabulary.characters.value().fuses_unknown) {
  const CharacterAlphabet& characters = vocabulary.characters.value();
  for (TokenId id = 0; id < std::ssize(characters.spellings); ++id) {
    const std::string& spelling = characters.spellings[id];
    if (spelling.empty() || spelling == " " || vocabulary.is_special(id)) continue;
    if (first_character(spelling).bytes == std::ssize(spelling))
      ids_[spelling == characters.space_mark ? " " : spelling] = id;
  }
}

TokenId* CharacterIds::write(std::string_view piece, TokenId* out, bool& lost) const {
  const auto id_of = [&](char byte) { return byte_ids_[static_cast<uint8_t>(byte)]; };
  // As in Hugging Face, the unknown token waits for a known character, so fallback bytes can overtake it.
  bool has_unknown = false;
  const auto flush = [&] {
    if (std::exchange(has_unknown, false)) *out++ = unknown_;
  };
  while (!piece.empty()) {
    const std::string_view character = piece.substr(0, first_character(piece).bytes);
    piece.remove_prefix(character.size());
    if (const TokenId* id = ids_.find(character)) {
      flush();
      *out++ = *id;
    } else if (std::ranges::count(character, kNoToken, id_of) == 0) {
      out = std::ranges::transform(character, out, id_of).out;
    } else if (unknown_ != kNoToken) {
      if (!fuses_unknown_) flush();
      has_unknown = true;
    } else {
      lost = true;
    }
  }
  flush();
  return out;
}

}  // namespace dew
