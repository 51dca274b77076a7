#pragma once

#include <string>
#include <string_view>

#include "io/json/json.h"
#include "tokenizer/formats/json_field.h"

// transformers' BertTokenizer and its kin take only the tokens from a vocab.txt or a tokenizer.json, and make
// the pipeline from tokenizer_config.json.
namespace dew {

/// `name` is as tokenizer_class() gives it.
bool is_bert_class(std::string_view name);

/// The special tokens of such a class, by role, where the settings name none.
Json bert_default_tokens(std::string_view name);

/// A tokenizer.json with the tokens of a vocab.txt, one on each line. Its pipeline is left to fill.
std::string vocab_txt_as_json(std::string_view content, std::string_view source);

/// The members of the WordPiece tokenizer.json `top` that such a class replaces. `added_tokens` are those of
/// the whole folder.
JsonMembers bert_members(const JsonField& top, const Json& settings, const Json& added_tokens,
                         std::string_view source);

}  // namespace dew
