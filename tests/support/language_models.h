#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"

// Checkpoints of small models with a byte tokenizer, whose EOS is 256.
namespace dew::test {

constexpr TokenId kByteEos = 256;

/// `model` is a config's section. `fill` gets each weight, filled with zeros.
void save_model(const Path& path, const std::string& model, FunctionRef<void(const StoredTensor&)> fill);

/// Every weight is large enough to matter.
void save_random_model(const Path& path, const std::string& model);

/// A model that is all but certain that `next[id]` follows each id listed, and has equal logits after others.
void save_scripted_model(const Path& path, const std::map<TokenId, TokenId>& next, int64_t context = 8);

}  // namespace dew::test
