#pragma once

#include "tokenizer/formats/json_field.h"
#include "tokenizer/normalize/normalizer.h"

namespace dew {

/// The normalizer of BPE. A step that dew does not match exactly is refused, naming its key.
Normalizer read_normalizer(const JsonField& field);

/// The same for WordPiece, which has other steps. NFKC becomes NFKD and NFC.
Normalizer read_word_piece_normalizer(const JsonField& field);

}  // namespace dew
