#include "interop/gguf/gguf_vocabulary.h"

#include <algorithm>
#include <array>

namespace dew {

std::span<const GgufPreTokenizer> gguf_pre_tokenizers() {
  static constexpr auto kKnown = std::to_array<GgufPreTokenizer>({
      {"gpt-2", "gpt2"},
      {"phi-2", "gpt2"},
      {.name = "olmo", .pattern = "gpt2", .nfc = true},  // Pythia's too
      {.name = "mpt", .pattern = "gpt2", .nfc = true},
      {.name = "llama-bpe", .pattern = "llama3", .ignore_merges = true},
      {.name = "llama3", .pattern = "llama3", .ignore_merges = true},
      {.name = "llama-v3", .pattern = "llama3", .ignore_merges = true},
      {"smaug-bpe", "llama3"},  // SmolLM3's too
      {"dbrx", "llama3"},       // OLMo 2's and Phi-4's too
      {.name = "qwen2", .pattern = "qwen2", .nfc = true},
      {.name = "deepseek-r1-qwen", .pattern = "qwen2", .nfc = true},
      {"stablelm2", "qwen2"},
      {"smollm", "smollm2"},
      {"refact", "smollm2"},  // Granite 3's too
      {"starcoder", "smollm2"},
      {"gpt-4o", "o200k"},  // Phi-4-mini's too
      {.name = "tekken", .pattern = "tekken", .ignore_merges = true},
  });
  return kKnown;
}

std::optional<std::set<TokenId>> phi3_rstrip_tokens(const Vocabulary& vocabulary) {
  std::set<TokenId> ids(vocabulary.specials.begin(), vocabulary.specials.end());
  ids.insert(vocabulary.added.begin(), vocabulary.added.end());
  const auto is_named = [&](std::string_view name) {
    return [&vocabulary, name](TokenId id) { return vocabulary.tokens[id] == name; };
  };
  for (const std::string_view name : {"<unk>", "<s>", "<|endoftext|>"}) {
    if (std::erase_if(ids, is_named(name)) == 0) return std::nullopt;
  }
  return std::ranges::any_of(ids, is_named("</s>")) ? std::optional(ids) : std::nullopt;
}

}  // namespace dew
