#include <set>

#include "constraint/matching.h"
#include "infer/generate/generator.h"
#include "infer/random_model.h"
#include "support/catch.h"
#include "support/thread_scope.h"
#include "tokenizer/sentencepiece_samples.h"

namespace dew::test {
namespace {

/// Samples from logits that never change: `liked` in falling order, and then all others alike.
struct FixedLogits {
  Completion sample(Request request) const {
    std::vector<float> logits(model.tokenizer.vocab_size(), 0);
    for (size_t rank = 0; rank < liked.size(); ++rank)
      logits[liked[rank]] = 1000.0F - 30.0F * static_cast<float>(rank);
    Sequence sequence(model, std::make_shared<Request>(std::move(request)), 0);
    for (TokenChooser chooser; !sequence.finished();) sequence.extend(logits, chooser);
    return sequence.completion();
  }

  Request request(std::string_view pattern, RequestSettings settings = {}) const {
    settings.constraint = regex_spec(pattern);
    return make_request(model, {model.tokenizer.eos().value()}, settings);
  }

  /// The text, with "..." after one that was cut.
  std::string text(std::string_view pattern, const RequestSettings& settings = {}) const {
    const Completion completion = sample(request(pattern, settings));
    return completion.text + (completion.finish_reason == FinishReason::length ? "..." : "");
  }

  RandomModel files{"llama", 16};
  LanguageModel model = files.load();
  Ids liked;
};

TEST_CASE("a constrained sample ends only in a whole match", "[constraint]") {
  FixedLogits fixed;
  fixed.liked = {kByteEos, ';', 'a'};
  CHECK(fixed.text("a{2,4}") == "aa");
  CHECK(fixed.text("a{2,4}", {.ignore_eos = true}) == "aaaa");
  CHECK(fixed.text("[a;]{2,4}", {.stop_ids = {';'}, .ignore_eos = true}) == "aa");
  CHECK(fixed.text("").empty());
  // No further token is needed to learn that nothing can follow.
  CHECK(fixed.text("a{3}", {.max_new_tokens = 3}) == "aaa");
  CHECK(fixed.text("a{3}", {.max_new_tokens = 2}) == "aa...");
  CHECK(fixed.text("a{200}", {.default_limit = 16}) == std::string(200, 'a'));
}

TEST_CASE("a stop string counts only after a whole match", "[constraint]") {
  FixedLogits fixed;
  fixed.liked = {';', 'a'};
  const RequestSettings settings{.stops = std::vector<std::string>{";;"}};
  CHECK(fixed.text(";;;a", settings) == ";;;a");
  CHECK(fixed.text("a;;[a;]*", settings) == "a;;");
  CHECK(fixed.text("a{2,9}", settings) == "aa");  // the pattern leaves no room to spell it
}

TEST_CASE("no sampling rule draws a token that the constraint forbids", "[constraint]") {
  FixedLogits fixed;
  fixed.liked = {'x', 'y', 'a', 'b'};
  CHECK(fixed.text("[ab]{3}", {.greedy = true}) == "aaa");
  CHECK(fixed.text("[ab]{3}", {.top_k = 1}) == "aaa");
  CHECK(fixed.text("[ab]{3}", {.top_p = 0.5, .min_p = 0.5}) == "aaa");
  CHECK(fixed.text("[ab]{3}", {.frequency_penalty = 1e6}) == "aba");
  const std::string hot = fixed.text("[ab]{60}", {.temperature = 1e300});
  CHECK(std::set(hot.begin(), hot.end()) == std::set{'a', 'b'});

  fixed.model.generation.rules.suppress_tokens = {'a', 'x', 'y'};
  CHECK(fixed.text("[ab][xy]{9}") == "bxxxxxxxxx");
}

TEST_CASE("a constraint holds for the text that is printed", "[constraint]") {
  FixedLogits fixed;
  fixed.model.tokenizer = SentencePieceFile({"_", "a"}, {{"_", "a"}}, /*bytes=*/0).tokenizer();
  const TokenId word = fixed.model.tokenizer.encode("a").front();
  fixed.liked = {word};
  CHECK(fixed.sample(fixed.request("a a")).ids == Ids{word, word});
  CHECK(fixed.text(" a") == " a");

  Request continuing = fixed.request(" a");
  continuing.prompt = {word};
  CHECK(fixed.sample(continuing).ids == Ids{word});
  continuing.strips_start = true;
  CHECK(fixed.sample(continuing).text == " a");

  CHECK_THROWS_WITH(fixed.text("a b"),
                    contains(R"(--regex: the model has no token for what must follow "a ")"));
}

TEST_CASE("a word-level token ends a word only where a space or the end may follow", "[constraint]") {
  FixedLogits fixed;
  fixed.model.tokenizer = Tokenizer::parse(R"({"lowercase": false, "merges": [["a", "</w>"]],
      "word_to_index": {"a": 0, "</w>": 1, "a</w>": 2, "<bos>": 3, "<eos>": 4, "<pad>": 5, "<unk>": 6},
      "bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>", "unk_token": "<unk>"})",
                                           "words.json");
  fixed.liked = {6, 1, 2, 0};
  const Completion completion = fixed.sample(fixed.request("aa a"));
  CHECK(completion.text == "aa a");
  CHECK(completion.ids == Ids{0, 2, 2});
}

TEST_CASE("batches and threads change no constrained sample", "[constraint]") {
  const RandomModel files("llama", 64);
  LanguageModel model = files.load();
  const auto samples = [&](int64_t together, int threads) {
    const ThreadScope scope(threads);
    std::vector<Request> requests;
    for (const ConstraintSpec& spec :
         {schema_spec(R"({"type": "array", "items": {"type": "string", "maxLength": 3}})"),
          regex_spec("[a-z]{1,20}[0-9]+")})
      requests.push_back(make_request(model, {'a'}, {.max_new_tokens = 40, .count = 8, .constraint = spec}));
    std::vector<Ids> ids;
    for (const Completion& each : complete(model, std::move(requests), {.sequences = together}))
      ids.push_back(each.ids);
    return ids;
  };
  const std::vector<Ids> batched = samples(16, 3);
  CHECK(batched == samples(1, 1));
  CHECK(std::set(batched.begin(), batched.end()).size() > 8);
}

}  // namespace
}  // namespace dew::test
