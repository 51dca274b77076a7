#pragma once

#include "base/world.h"
#include "graph/executor.h"
#include "model/model_config.h"

namespace dew {

/// Scores each option of a question: a small MLP reads its marker's last hidden state, and to that is added
/// `similarity` times the cosine between the means of the option's states and of the state's. The MLP alone
/// learns the options that it is trained on; the cosine is what carries over to new ones.
class OptionHead {
 public:
  /// Where a question's parts are in its sequence.
  struct Spans {
    std::vector<Range> markers, options;
    Range state;
  };

  OptionHead(const ParameterScope& scope, const ModelConfig& model, float similarity);

  /// The ranges that the encoder is to pool, with the markers first.
  std::vector<Range> vectors_of(const Spans& spans) const;
  int64_t vectors_for(int64_t options) const { return similarity_ > 0 ? 2 * options + 1 : options; }
  /// For a question whose vectors start at `row`.
  void fill(Inputs& inputs, int64_t row, int64_t options) const;

  /// f32, with an option's score in the first column of its marker's row.
  Tensor operator()(Builder& graph, const Tensor& vectors) const;

 private:
  float similarity_;
  layers::Linear hidden_, score_;
};

}  // namespace dew
