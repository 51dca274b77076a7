#pragma once

#include "tokenizer/formats/json_field.h"
#include "tokenizer/normalize/normalizer.h"

namespace dew {

/// A tokenizer.json's normalizer. A step that dew does not match exactly is refused, naming its key.
Normalizer read_normalizer(const JsonField& field);

}  // namespace dew
