#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/random.h"
#include "graph/executor.h"
#include "graph/logits.h"
#include "interop/language_model.h"
#include "model/text_transformer.h"
#include "support/language_models.h"
#include "support/scratch.h"

namespace dew::test {

using Ids = std::vector<TokenId>;

struct RandomModel {
  /// `more` is further keys of the `model` section, each with a comma after it.
  explicit RandomModel(const std::string& family, int64_t context, const std::string& more = "") {
    save_random_model(
        scratch / "model",
        fmt::format(R"({{{}"family":"{}","layers":2,"width":32,"heads":4,"kv_heads":2,"context":{}}})", more,
                    family, context));
  }
  LanguageModel load(WeightFormat format = WeightFormat::f32) const {
    return load_language_model(ModelSource(scratch / "model"), *backend, format);
  }

  Scratch scratch;
  std::unique_ptr<Backend> backend = make_cpu_backend();
};

inline Ids random_letters(int64_t count, uint64_t seed) {
  Ids ids(count);
  for (int64_t index = 0; index < count; ++index) {
    ids[index] = 'a' + static_cast<TokenId>(Random(seed).below(26, index));
  }
  return ids;
}

/// The logits after all of `ids`, as training computes them: with no cache.
inline std::vector<float> uncached_logits(LanguageModel& model, std::span<const TokenId> ids) {
  const int64_t length = std::ssize(ids);
  Builder graph(model.weights.layout(), model.weights.options(1));
  const Tensor input = graph.batch_input("ids", DType::i32, {length, 1});
  const AttentionInputs attending{.positions = graph.batch_input("positions", DType::i32, {length, 1}),
                                  .length = length};
  const Tensor hidden = model.network(graph, input, attending);
  const Tensor all = graph.output(layers::logits(graph, "logits", hidden, model.network.head(graph)));
  Executor executor(graph.finish(), model.weights.memory());
  Inputs inputs(executor.graph());
  std::ranges::copy(ids, inputs.get<TokenId>("ids").begin());
  std::iota(inputs.get<int32_t>("positions").begin(), inputs.get<int32_t>("positions").end(), 0);
  executor.run(inputs, 1);
  std::vector<float> logits(all.size());
  executor.download(all, std::span(logits));
  return {logits.end() - all.cols, logits.end() - all.cols + model.config.vocab_size};
}

inline double log_probability(const std::vector<float>& logits, TokenId id) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit);
  return logits[id] - std::log(sum);
}

}  // namespace dew::test
