#pragma once

#include <optional>

#include "tokenizer/formats/json_field.h"
#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/vocabulary.h"

namespace dew {

/// Whether a pre_tokenizer has a step of this type.
bool has_step(const JsonField& field, std::string_view type);

/// Refuses all but a few steps of known types, with one ByteLevel among them.
void check_pre_tokenizer(const JsonField& field);

/// Sets the vocabulary's pattern from a checked pre_tokenizer, or its splitter if no scanner is equivalent.
/// Vocabulary::normalized must already be set.
void read_pre_tokenizer(const JsonField& field, const Stripping& stripping, Vocabulary& vocabulary);

/// The Pattern that splits the text between added tokens, even if those tokens need a splitter.
std::optional<Pattern> pattern_between_names(const Vocabulary& vocabulary);

}  // namespace dew
