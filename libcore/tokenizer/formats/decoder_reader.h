#pragma once

#include "tokenizer/formats/json_field.h"
#include "tokenizer/token_decoder.h"
#include "tokenizer/vocabulary.h"

namespace dew {

/// A tokenizer.json's decoder. Where it is null, the tokens decode to the text that they were made from. A
/// step that dew does not match exactly is refused, naming its key.
TokenDecoder read_decoder(const JsonField& field, const std::optional<CharacterAlphabet>& characters);

/// The same for WordPiece, whose model has `prefix`.
TokenDecoder read_word_piece_decoder(const JsonField& field, const std::string& prefix);

}  // namespace dew
