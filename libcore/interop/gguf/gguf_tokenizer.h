#pragma once

#include "interop/gguf/gguf_file.h"
#include "interop/gguf/gguf_header.h"
#include "interop/model_source.h"

namespace dew {

/// Adds the tokenizer.* keys. Refuses a tokenizer whose pieces or merges llama.cpp would not match, and warns
/// of one that it matches only on most text.
void add_gguf_tokenizer(const ModelSource& source, GgufHeader& header);

/// The tokenizer that gives llama.cpp's ids, with the file's BOS and EOS. Its post-processor adds BOS where
/// llama.cpp does. Unused ids at the end are left out, so the model may have more rows.
Tokenizer read_gguf_tokenizer(const GgufFile& file);

}  // namespace dew
