#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "cuda_shim/controls.h"
#include "infer/generate/decoder.h"
#include "model/trial.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// The logits after prompts of unequal length in two sequences, and after each of several more ids.
std::vector<float> decode(LanguageModel model) {
  Decoder decoder(model, 2);
  decoder.reserve(32);
  const std::vector<TokenId> ids = {5, 200, 17, 17, 93, 256, 0, 41, 8, 130, 77, 64};
  const std::span<const TokenId> all(ids);
  std::vector<Decoder::Feed> feeds = {{.start = 0, .ids = all.first(7)}, {.start = 16, .ids = all.last(3)}};
  std::vector<float> logits;
  for (size_t step = 0; step < 5; ++step) {
    decoder.run(feeds);
    if (step == 0) {  // the second sequence moves into a larger cache
      decoder.reserve(48);
      decoder.copy({16}, {feeds[1].start = 32}, 3);
    }
    for (size_t index = 0; index < feeds.size(); ++index) {
      Decoder::Feed& feed = feeds[index];
      const std::span<const float> row = decoder.logits(index);
      logits.insert(logits.end(), row.begin(), row.end());
      feed.position += std::ssize(feed.ids);
      feed.ids = all.subspan(step + index, 1);
    }
  }
  return logits;
}

}  // namespace

TEST_CASE("decoding through the cache with graph replay gives the CPU's logits") {
  const std::string model = GENERATE(
      R"({"layers": 2, "width": 32, "heads": 2, "kv_heads": 1, "head_dim": 64, "context": 16})",
      R"({"family": "gpt2", "layers": 2, "width": 24, "heads": 2, "context": 16})",
      R"({"layers": 2, "width": 32, "heads": 2, "kv_heads": 1, "context": 16, "window": 4, "rope_dim": 8,
                   "layer_types": ["sliding", "full"], "qk_norm_over": "projection", "norm_placement": "sandwich",
                   "activation": "gelu_erf", "attention_cap": 1, "logit_cap": 2, "attention_scale": 0.5})");
  const WeightFormat format = GENERATE(WeightFormat::automatic, WeightFormat::q4);
  INFO(model);
  const Scratch scratch;
  save_random_model(scratch / "model", model);
  const auto decode_on = [&](const std::unique_ptr<Backend>& backend) {
    return decode(load_language_model(ModelSource(scratch / "model"), *backend, format));
  };
  cuda::shim::counters = {};
  const std::vector<float> replayed = decode_on(make_cuda_backend());
  CHECK(cuda::shim::counters.graph_launches >= 6);
  CHECK(relative_error(replayed, decode_on(make_cpu_backend())) < tolerance({.compute = DType::bf16}));
  CHECK((decode_on(make_cuda_backend({.graphs = false})) == replayed));
}

}  // namespace dew::test
