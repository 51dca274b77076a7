#include "interop/gguf/gguf_tokenizer.h"

#include "support/catch.h"
#include "support/scratch.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/sentencepiece_samples.h"

// sentencepiece_check.py compares both directions with llama.cpp.
namespace dew::test {
namespace {

struct TokenizerKeys {
  std::string model = "llama";
  std::vector<std::string> tokens = {"<unk>", "<s>",     "</s>", "\u2581", "a",
                                     "b",     "\u2581a", "ab",   "<x>",    "[PAD9]"};
  std::vector<int32_t> types = {2, 3, 3, 1, 1, 1, 1, 1, 4, 5};
  std::vector<float> scores = {0, 0, 0, 0, 0, 0, -2, -1, 0, 0};
  GgufHeader more;

  Tokenizer read() const {
    GgufHeader header = more;
    header.add_text("tokenizer.ggml.model", model);
    header.add_texts("tokenizer.ggml.tokens", tokens);
    header.add_integers("tokenizer.ggml.token_type", types);
    header.add_reals("tokenizer.ggml.scores", scores);
    const Scratch scratch;
    return read_gguf_tokenizer(GgufFile(scratch.write("model.gguf", header.serialize())));
  }

  std::string tokens_of(std::string_view text) const {
    const Tokenizer tokenizer = read();
    return spelled(tokenizer, tokenizer.encode(text, /*allow_special=*/true));
  }
};

TEST_CASE("a GGUF file's SentencePiece keys have llama.cpp's defaults", "[interop]") {
  TokenizerKeys keys;
  const Tokenizer tokenizer = keys.read();
  CHECK(tokenizer.vocab_size() == 9);
  CHECK(tokenizer.eos() == 2);
  CHECK(post_processor_tokens(tokenizer).before == std::vector<TokenId>{1});
  CHECK(keys.tokens_of("ab<x>a") == "_|ab|<x>|_a");
  keys.scores[6] = 1;
  CHECK(keys.tokens_of("ab") == "_a|b");
  keys.more.add_flag("tokenizer.ggml.add_space_prefix", false);
  CHECK(keys.tokens_of("ab<x>a") == "ab|<x>|a");

  std::ranges::fill(keys.scores, 0);
  keys.more.add_texts("tokenizer.ggml.merges", std::vector<std::string>{"a b"});
  CHECK(keys.tokens_of(" ab a") == "_|ab|_|a");
}

TEST_CASE("a GGUF file's faulty tokenizer is refused by its key", "[interop]") {
  const auto check = [](FunctionRef<void(TokenizerKeys&)> change, const std::string& message) {
    TokenizerKeys keys;
    change(keys);
    CHECK_THROWS_WITH(keys.read(), contains("model.gguf") && contains(message));
  };
  check([](TokenizerKeys& keys) { keys.model = "t5"; }, "tokenizer.ggml.model is \"t5\"");
  check([](TokenizerKeys& keys) { keys.types.pop_back(); }, "token_type has 9 values for 10 tokens");
  check([](TokenizerKeys& keys) { keys.tokens[5] = "\xff"; }, "not UTF-8");
  check([](TokenizerKeys& keys) { keys.tokens[5] = "a"; }, "listed twice");
  check([](TokenizerKeys& keys) { keys.more.add_count("tokenizer.ggml.eos_token_id", 9); },
        "eos_token_id is 9");
  const auto byte_level = [](const std::string& merge) {
    return [merge](TokenizerKeys& keys) {
      keys.model = "gpt2";
      keys.tokens[3] = "c";
      keys.tokens[6] = "d";
      keys.more.add_texts("tokenizer.ggml.merges", {&merge, 1});
      keys.more.add_text("tokenizer.ggml.pre", "viking");
    };
  };
  check(byte_level("a b"), "tokenizer.ggml.pre is \"viking\"");
  check(byte_level("b a"), "merges needs \"ba\"");
}

}  // namespace
}  // namespace dew::test
