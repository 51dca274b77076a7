#pragma once

#include "interop/gguf/gguf_header.h"
#include "interop/model_source.h"

namespace dew {

/// Adds the keys that decide the ids of a text: the kind of tokenizer, its tokens, and its merges or scores.
void add_gguf_vocabulary(const ModelSource& source, GgufHeader& header);

}  // namespace dew
