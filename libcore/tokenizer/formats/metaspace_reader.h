#pragma once

#include <optional>
#include <string>

#include "tokenizer/formats/json_field.h"
#include "tokenizer/pretokenize/metaspace.h"

namespace dew {

/// How a SentencePiece-style tokenizer.json treats spaces.
struct SpaceMarking {
  std::string mark;
  Metaspace::Settings settings;
};

/// From a Metaspace pre-tokenizer, or else from a normalizer that ends by replacing spaces. Nothing where the
/// file has neither, or is byte-level.
std::optional<SpaceMarking> read_space_marking(const JsonField& pre_tokenizer, const Normalizer& normalizer);

/// Of a Metaspace pre-tokenizer or decoder.
Metaspace::Settings read_metaspace_settings(const JsonField& step);

/// Drops the last step if it only marks spaces, which the Metaspace pre-tokenizer does too.
void drop_space_marking(Normalizer& normalizer, const std::string& mark);

}  // namespace dew
