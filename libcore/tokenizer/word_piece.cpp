#include "tokenizer/word_piece.h"

#include <algorithm>

#include "tokenizer/unicode/unicode.h"

namespace dew {

WordPiece::WordPiece(const WordPieceAlphabet& alphabet)
    : unknown_(alphabet.unknown), max_word_characters_(alphabet.max_word_characters) {
  starting_.ids.reserve(alphabet.model_size);
  for (TokenId id = 0; id < alphabet.model_size; ++id) {
    const std::string_view spelling = alphabet.spellings[id];
    starting_.add(spelling, id);
    if (spelling.starts_with(alphabet.prefix)) continuing_.add(spelling.substr(alphabet.prefix.size()), id);
  }
}

void WordPiece::Tokens::add(std::string_view text, TokenId id) {
  if (text.empty()) return;
  ids[text] = id;
  longest = std::max(longest, text.size());
}

TokenId WordPiece::Tokens::take_longest(std::string_view& word) const {
  for (size_t length = std::min(word.size(), longest); length > 0; --length) {
    if (length < word.size() && is_continuation_byte(word[length])) continue;
    if (const TokenId* id = ids.find(word.substr(0, length))) {
      word.remove_prefix(length);
      return *id;
    }
  }
  return kNoToken;
}

size_t WordPiece::spell(std::string_view word, TokenId* ids) const {
  if (std::ssize(word) > max_word_characters_ &&
      std::ssize(word) - std::ranges::count_if(word, is_continuation_byte) > max_word_characters_)
    return 0;
  size_t count = 0;
  for (; !word.empty(); ++count) {
    ids[count] = (count == 0 ? starting_ : continuing_).take_longest(word);
    if (ids[count] == kNoToken) return 0;
  }
  return count;
}

void WordPiece::encode(std::span<Job> jobs) const {
  for (Job& job : jobs) {
    job.count = spell(job.piece, job.ids);
    if (job.count == 0) job.ids[job.count++] = unknown_;
  }
}

}  // namespace dew
