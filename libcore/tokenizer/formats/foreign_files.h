#pragma once

#include <string_view>

#include "tokenizer/formats/json_field.h"

// Errors for files that are given as a tokenizer but are not a supported one. Each says what the file is.
namespace dew {

/// Returns unless `content` is compressed, UTF-16 or a Git LFS pointer.
void refuse_wrapped_text(std::string_view content, std::string_view source);

/// Returns if `content` may be JSON.
void refuse_other_formats(std::string_view content, std::string_view source);

/// Returns unless `top` is a tokenizer.json whose model is not BPE.
void refuse_other_models(const JsonField& top);

[[noreturn]] void refuse_other_json(const JsonField& top);

}  // namespace dew
