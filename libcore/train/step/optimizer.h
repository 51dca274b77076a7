#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "model/model_config.h"
#include "train/distributed/shards.h"
#include "train/step/orthogonalize.h"
#include "train/step/touched_rows.h"

namespace dew {

struct OptimizerConfig {
  /// Muon updates the blocks' matrices, and AdamW the rest.
  bool muon = true;
  double lr = 0.03;                 // of the blocks' matrices
  double adamw_lr = 0.01;           // of the head, gains and biases
  double embedding_lr = 0.1;        // of embeddings, and so of a tied head
  std::optional<double> vector_lr;  // of norms and biases, in place of adamw_lr
  double momentum = 0.9;
  MuonCoefficients coefficients = MuonCoefficients::polar_express;
  /// Muon orthogonalizes each head's queries, keys and values alone. In one matrix, the values' larger
  /// gradient takes most of the update.
  bool per_head = true;
  double beta1 = 0.5;
  double beta2 = 0.99;
  double weight_decay = 0;  // of all but gains and biases
  double clip = 1;

  /// For `step`, counted from 1.
  op::StepScalars scalars(int64_t step, double rate_scale) const;
};

OptimizerConfig read_optimizer_config(Settings& settings, const ModelConfig& model);

/// To two significant digits, so that the record of a rate that dew chose is easy to read.
double round_rate(double rate);

/// Muon needs each matrix whole on one rank.
Shards shards_for(const OptimizerConfig& config, const ParameterLayout& layout, World world);

/// One number for each weight in a range of the layout. A rank's pool holds those of its shards, end to end.
struct OptimizerState {
  std::string pool;
  Range range;

  bool covers(const Parameter& parameter) const {
    return parameter.trainable && parameter.offset >= range.begin && parameter.offset < range.end;
  }
  /// In a checkpoint.
  std::string name_for(const Parameter& parameter) const { return pool + "." + parameter.name; }
  int64_t pool_size(const Shards& shards) const { return shards.own_size(range); }
  /// The index in the pool of a flat-buffer offset that this rank owns.
  int64_t place_of(int64_t offset, const Shards& shards) const {
    return shards.own_size({range.begin, offset});
  }
};

/// Those that are not empty.
std::vector<OptimizerState> optimizer_state(const OptimizerConfig& config, const ParameterLayout& layout);

/// By the name of a sparse embedding. One that is not listed is searched for rows with a gradient.
using RowLists = std::map<std::string, TouchedRows::List>;

/// Emits the sum of the squares of this rank's shards of the gradients, into an f32 [1, 1].
void build_gradient_squares(Builder& graph, const Shards& shards, const Tensor& squares,
                            const RowLists& touched = {});

struct UpdateOperands {
  Tensor scalars;  // op::StepScalars
  Tensor squares;  // of all the gradients
  Tensor loss;     // only checked to be finite
  Tensor check;    // op::GradientCheck
  RowLists touched;
};

/// Emits one update: clip the gradients, change this rank's shards of the weights, and leave every gradient
/// at zero.
void build_update(Builder& graph, const OptimizerConfig& config, const Shards& shards,
                  const UpdateOperands& operands);

}  // namespace dew
