#include "model/trial.h"

#include <algorithm>
#include <cmath>

#include "graph/logits.h"
#include "model/text_transformer.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"

namespace dew::test {

ListedObjective::ListedObjective(const ModelConfig& model, std::vector<Row> rows)
    : Objective(language_model_parameters(model)),
      causal_(model, Tokenizer::parse(byte_vocabulary(), "bytes"), model.context),
      rows_(std::move(rows)) {}

Tally ListedObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  Tally tally;
  int64_t item = 0;
  for (const Example& example : examples) {
    const Row& row = rows_.at(example.index);
    tally += causal_.fill_example(inputs, item++, row.ids, row.weights);
  }
  return tally;
}

std::vector<Example> rows_from(int64_t first, int64_t count) {
  std::vector<Example> examples(count);
  for (Example& example : examples) example.index = first++;
  return examples;
}

ModelTrial::ModelTrial(const Subject& subject, const ModelConfig& config, std::vector<Row> rows,
                       const Arrays& initial)
    : model(config),
      backend(subject.make()),
      objective(config, std::move(rows)),
      weights(*backend, objective.parameters(), subject.compute) {
  set_weights(weights, initial);
}

void set_weights(Weights& weights, const Arrays& initial) {
  REQUIRE(initial.size() == weights.layout().all().size());
  weights.edit([&](std::span<float> flat) {
    for (const auto& [name, values] : initial) {
      const std::span<float> part = part_of(flat, weights.layout().at(name));
      REQUIRE(part.size() == values.size());
      std::copy(values.begin(), values.end(), part.begin());
    }
  });
}

Arrays read_pool(Weights& weights, const std::string& pool) {
  const HostView view(weights.memory(), pool, weights.layout().trainable_size());
  Arrays arrays;
  for (const Parameter& parameter : weights.layout().all()) {
    if (!parameter.trainable) continue;
    const std::span<float> part = part_of(view.values(), parameter);
    arrays[parameter.name].assign(part.begin(), part.end());
  }
  return arrays;
}

std::vector<float> ModelTrial::logits(int64_t count) {
  Builder graph(weights.layout(), weights.options(count));
  const Tensor ids = graph.batch_input("ids", DType::i32, {model.context, 1});
  const Tensor positions = graph.batch_input("positions", DType::i32, {model.context, 1});
  const TextTransformer network(model);
  const Tensor hidden = network(graph, ids, {.positions = positions, .length = model.context});
  const Tensor all = graph.output(layers::logits(graph, "logits", hidden, network.head(graph)));
  Executor executor(graph.finish(), weights.memory());
  Inputs inputs(executor.graph());
  for (int64_t row = 0; row < ids.rows; ++row) {
    const auto position = static_cast<int32_t>(row % model.context);
    inputs.get<TokenId>("ids")[row] = objective.rows().at(row / model.context).ids.at(position);
    inputs.get<int32_t>("positions")[row] = position;
  }
  executor.run(inputs, count);
  return download_logits(executor, all, all.rows);
}

std::vector<float> download_logits(Executor& executor, const Tensor& logits, int64_t rows) {
  std::vector<float> padded(rows * logits.cols);
  executor.download(logits, std::span(padded));
  std::vector<float> kept;
  for (auto row = padded.begin(); row != padded.end(); row += logits.cols) {
    kept.insert(kept.end(), row, row + kVocabSize);
  }
  return kept;
}

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return NAN;
  double difference = 0;
  double length = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    difference += std::pow(actual[index] - expected[index], 2);
    length += std::pow(expected[index], 2);
  }
  return difference == 0 ? 0 : std::sqrt(difference / length);
}

double tolerance(const Subject& subject) {
  return subject.compute == DType::f32 ? 1e-5 : 0.05;
}

void check_close(const Arrays& actual, const Arrays& expected, double most) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& [name, values] : expected) {
    INFO(name);
    CHECK(relative_error(actual.at(name), values) <= most);
  }
}

}  // namespace dew::test
