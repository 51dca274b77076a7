#pragma once

#include <string>

#include "tokenizer/vocabulary.h"

namespace dew {

/// The added_tokens of a tokenizer.json.
std::string write_added_tokens(const Vocabulary& vocabulary);

/// A Hugging Face tokenizer.json for BPE. `post_processor` is JSON.
std::string write_hf_tokenizer(const Vocabulary& vocabulary, std::string_view post_processor = "null");

/// PyTensorForge's file. It holds only the standard layout with the ptf pattern, and three or more special
/// tokens. Unless others are given, the first of them are taken for BOS, EOS and padding.
std::string write_bytebpe_tokenizer(const Vocabulary& vocabulary, std::optional<TokenId> bos = std::nullopt,
                                    std::optional<TokenId> eos = std::nullopt);

/// What becomes of a character that has no token, in a few words. Empty where every character has tokens.
std::string unknown_rule_of(const Vocabulary& vocabulary);

/// For what a bytebpe file can hold, this is PyTensorForge's fingerprint.
std::string fingerprint_of(const Vocabulary& vocabulary);

}  // namespace dew
