#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include "tokenizer/vocabulary.h"

// What llama.cpp means by a GGUF file's tokenizer keys, for writing them and for reading them.
namespace dew {

/// The values of tokenizer.ggml.token_type.
enum class GgufTokenType : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

constexpr std::string_view kGgufByteLevel = "gpt2";
constexpr std::string_view kGgufSentencePiece = "llama";
constexpr std::string_view kGgufSpaceMark = "\u2581";

/// A GGUF file holds no pattern, only the name of one that llama.cpp has built in.
struct GgufPreTokenizer {
  std::string_view name;
  std::string_view pattern;  // as --pattern names it
  bool ignore_merges = false;
  bool nfc = false;  // the models of that name have it, though llama.cpp does not
};

/// Among equals, the first is the one to write.
std::span<const GgufPreTokenizer> gguf_pre_tokenizers();

/// The only general.name that dew writes, for the sake of the rule below.
constexpr std::string_view kGgufPhi3Name = "dew export with phi3 tokens";

/// The tokens to which llama.cpp gives rstrip if the model's name holds "phi3" or "phi-3", as no key can say
/// it. Nothing where the vocabulary lacks the tokens that it then demands.
std::optional<std::set<TokenId>> phi3_rstrip_tokens(const Vocabulary& vocabulary);

}  // namespace dew
