#include "objective/graph_scorer.h"

namespace dew {

GraphScorer::GraphScorer(const Objective& objective, Weights& weights, int64_t batch)
    : objective_(objective), executor_(build(weights, batch), weights.memory()), inputs_(executor_.graph()) {}

Graph GraphScorer::build(Weights& weights, int64_t batch) {
  Builder graph(weights.layout(), weights.options(batch));
  terms_ = objective_.build(graph);
  for (const LossTerm& term : terms_) {
    graph.output(term.scores.losses);
    if (term.scores.metrics) graph.output(term.scores.metrics);
    if (term.outputs) graph.output(term.outputs);
  }
  return graph.finish();
}

void GraphScorer::add(std::span<const Example> examples, Evaluation& totals) {
  while (!examples.empty()) {
    const MicroBatch packed = objective_.pack(inputs_, examples);
    add_batch(packed.slots, packed.tally, totals);
    examples = examples.subspan(packed.examples);
  }
}

void GraphScorer::add_batch(int64_t batch_size, const Tally& tally, Evaluation& totals) {
  executor_.run(inputs_, batch_size);
  totals.tally += tally;
  totals.terms.resize(terms_.size());
  for (size_t index = 0; index < terms_.size(); ++index) {
    const LossTerm& term = terms_[index];
    totals.terms[index].weight = term.weight;
    add_rows(term.scores.losses, batch_size, totals.terms[index].loss_sum);
    if (term.scores.metrics) add_rows(term.scores.metrics, batch_size, totals.terms[index].metric_sum);
    if (term.outputs)
      objective_.tally_outputs(inputs_, download(term.outputs, batch_size), batch_size, totals.tally);
  }
}

std::span<const float> GraphScorer::download(const Tensor& tensor, int64_t batch_size) {
  rows_.resize(tensor.size() / executor_.graph().batch_size * batch_size);
  executor_.download(tensor, std::span(rows_));
  return rows_;
}

void GraphScorer::add_rows(const Tensor& column, int64_t batch_size, double& total) {
  for (const float value : download(column, batch_size)) total += value;
}

}  // namespace dew
