#include "infer/generate/generator.h"
#include "infer/random_model.h"
#include "support/catch.h"

// Sliding windows, whose cache is a ring, and LongRoPE, whose angles depend on a sequence's length.
namespace dew::test {
namespace {

Request request_of(Ids prompt, int64_t tokens, int64_t count = 1) {
  return {.prompt = std::move(prompt),
          .max_new_tokens = tokens,
          .ignore_eos = true,
          .logprobs = 0,
          .count = count};
}

/// Compares some of a sample's log-probabilities with those of whole passes.
void check_against_whole_passes(LanguageModel& model, Ids ids, const Completion& completion, size_t every) {
  for (size_t index = 0; index < completion.ids.size(); ids.push_back(completion.ids[index++])) {
    if (index % every != 0) continue;
    INFO(ids.size());
    CHECK(completion.logprobs[index].logprob ==
          Approx(log_probability(uncached_logits(model, ids), completion.ids[index])).margin(1e-4));
  }
}

}  // namespace

TEST_CASE("a ring gives the logits of whole passes, also where prompts share a start that it has lost") {
  const RandomModel source("llama", 2000,
                           GENERATE(R"("window":20,)", R"("window":64,"layer_types":["sliding","full"],)"));
  LanguageModel model = source.load();
  const Ids story = random_letters(700, 1);
  std::vector<Request> requests;
  for (const auto& [shared, tokens] :
       {std::pair{700, 10}, {690, 3}, {100, 300}, {700, 3}, {450, 3}, {330, 3}, {30, 3}}) {
    Ids prompt(story.begin(), story.begin() + shared);
    prompt.push_back(static_cast<TokenId>('A' + requests.size()));
    requests.push_back(request_of(prompt, tokens, 2));
  }
  const std::vector<Completion> completions = complete(model, requests, {.sequences = GENERATE(1, 4)});
  for (size_t index = 0; index < completions.size(); ++index)
    check_against_whole_passes(model, requests[index / 2].prompt, completions[index],
                               completions[index].ids.size() > 10 ? 99 : 2);
}

TEST_CASE("a sliding window bounds the cache") {
  const auto cache_bytes = [](const std::string& keys, int64_t length) {
    const RandomModel source("llama", 2000, keys);
    LanguageModel model = source.load();
    Generator generator(model, {});
    generator.submit(request_of(random_letters(length, 1), 2));
    while (!generator.is_idle()) generator.step({[](std::string_view) {}, [](const Completion&) {}});
    return generator.stats().cache_bytes;
  };
  CHECK(cache_bytes(R"("window":20,)", 1900) == cache_bytes(R"("window":20,)", 400));
  CHECK(cache_bytes(R"("window":20,)", 1900) < cache_bytes("", 400));
}

TEST_CASE("LongRoPE takes the factors of each sequence's own length, in any batch") {
  const RandomModel source("llama", 400,
                           R"("rope_dim":4,"rope_scaling":{"kind":"longrope","original_context":280,
      "short_factor":[1,2],"long_factor":[3,0.1],"attention_factor":1.2},)");
  LanguageModel model = source.load();
  const Ids story = random_letters(300, 1);
  // A long prompt whose first chunk is short, one that becomes long, and one that stays short.
  const std::vector<Request> requests = {request_of(story, 2),
                                         request_of({story.begin(), story.begin() + 277}, 7),
                                         request_of({story.begin(), story.begin() + 50}, 2)};
  const std::vector<Completion> completions = complete(model, requests, {.sequences = GENERATE(1, 4)});
  for (size_t index = 0; index < completions.size(); ++index)
    check_against_whole_passes(model, requests[index].prompt, completions[index], 1);
}

}  // namespace dew::test
