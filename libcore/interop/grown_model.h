#pragma once

#include <span>

#include "interop/model_source.h"

namespace dew {

/// The size of its tokenizer's vocabulary, or 0 if it has none.
inline int64_t ids_of(const Codec& codec) {
  return codec.find_tokenizer() != nullptr ? codec.tokenizer().vocab_size() : 0;
}

/// `base` with the shapes of `wanted`, which may have a larger vocabulary and other parameters too. The rows
/// of new tokens, up to `ids`, get the mean of the others, which leaves the model's predictions nearly
/// unchanged.
Checkpoint grown_model(const ModelSource& base, int64_t ids, std::span<const ParameterSpec> wanted);

}  // namespace dew
