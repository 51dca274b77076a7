#pragma once

#include "graph/layers.h"

// A head and its loss run in chunks of rows, so the full logits never exist.
namespace dew::layers {

struct Targets {
  Tensor values;   // i32 [rows, 1] of ids, or f32 [rows, outputs] of numbers
  Tensor weights;  // f32 [rows, 1]
  Tensor scale;    // f32 [1, 1], for training: multiplies the sum of the losses
};

struct Scores {
  Tensor losses;   // f32 [rows, 1], weighted
  Tensor metrics;  // optional f32 [rows, 1]: 1 if the top class is right, or the absolute error; absent in
                   // training
};

// Losses that end the graph: the backward pass starts from each of these. With a head, each chunk's backward
// ops follow at once, so its logits are computed once.

Scores cross_entropy(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                     const Targets& targets);
/// The mean squared or absolute error of a head's outputs.
Scores regression(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                  const Targets& targets, bool absolute);
/// The classes that stand in for all in a sampled softmax. See op::SampledSoftmax.
struct Negatives {
  Tensor ids;
  Tensor corrections;
};

/// Cross-entropy against a sample of the rows of `head`, in a graph for training. Only the rows of the
/// targets and the negatives are read, or get a gradient.
Scores sampled_softmax(Builder& graph, const std::string& name, const Tensor& hidden, const Embedding& head,
                       const Targets& targets, const Negatives& negatives);

/// The negative log-likelihood under a mixture in each row of `parameters`. See op::LogisticMixture.
Scores mixture_loss(Builder& graph, const std::string& name, const Tensor& parameters, const Targets& targets,
                    int64_t components, float lowest = -INFINITY);
/// -log sigmoid(logit) where the target is 1, and -log sigmoid(-logit) where it is 0. `logit` is f32 [rows,
/// 1].
Scores logistic_loss(Builder& graph, const std::string& name, const Tensor& logit, const Targets& targets);
/// Takes any f32 [rows, 1] as the rows' losses. It reads no target values.
Scores as_loss(Builder& graph, const std::string& name, const Tensor& losses, const Targets& targets);

/// A teacher's predictions. Where one model pads its vocabulary further, the other's classes count.
struct SoftTargets {
  Tensor hidden;
  Head head;
  float temperature = 1;  // divides both models' logits
  Tensor scale;           // as in Targets
};

struct DistillationScores {
  Scores cross_entropy;
  Scores divergence;  // KL(teacher || model)
};

/// Both losses from one pass over each model's logits, in a graph for training.
DistillationScores distillation(Builder& graph, const std::string& name, const Tensor& hidden,
                                const Head& head, const Targets& targets, const SoftTargets& teacher);

/// weights[row] * log p(ids[row]) as f32 [rows, 1], for further ops. A row of weight 0 may hold anything. The
/// backward pass recomputes the logits.
Tensor log_probabilities(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                         const Tensor& ids, const Tensor& weights);

}  // namespace dew::layers
