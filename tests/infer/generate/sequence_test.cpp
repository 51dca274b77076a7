#include "infer/generate/sequence.h"

#include "infer/random_model.h"
#include "support/catch.h"
#include "tokenizer/sentencepiece_samples.h"

namespace dew::test {
namespace {

TEST_CASE("generated text keeps its first space only where it continues the prompt") {
  const RandomModel random("llama", 16);
  LanguageModel model = random.load();
  model.tokenizer = SentencePieceFile({"_", "a"}, {{"_", "a"}}, /*bytes=*/0).tokenizer();
  const TokenId word = model.tokenizer.encode("a").front();
  const auto text_after = [&](Ids prompt, bool is_reply) {
    Sequence sequence(model,
                      std::make_shared<Request>(
                          Request{.prompt = std::move(prompt), .max_new_tokens = 2, .is_reply = is_reply}),
                      0);
    std::vector<float> logits(model.tokenizer.vocab_size(), 0);
    logits[word] = 100;
    for (TokenChooser chooser; !sequence.finished();) sequence.extend(logits, chooser);
    return sequence.completion().text;
  };
  const TokenId bos = model.tokenizer.bos().value();
  CHECK(text_after({bos, word}, /*is_reply=*/false) == " a a");
  CHECK(text_after({bos, word}, /*is_reply=*/true) == "a a");
  CHECK(text_after({bos}, /*is_reply=*/false) == "a a");
}

}  // namespace
}  // namespace dew::test
