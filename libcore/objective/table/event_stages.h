#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "graph/losses.h"
#include "graph/stage.h"
#include "model/weights.h"
#include "objective/table/event_feed.h"

// A model of events for scoring and predicting. The heads are graphs apart from the trunk, so that they run
// only on the rows that need them, and so that the host can choose each target before the next one sees it.
namespace dew {

/// The feed and the weights must outlive it.
class EventPasses {
 public:
  EventPasses(const EventFeed& feed, Weights& weights, int64_t batch);

  int64_t batch() const { return stage_->executor.graph().batch_size; }
  Inputs& inputs() { return stage_->inputs; }
  /// The last hidden states of the first slots, [examples * context, width].
  std::vector<float> run(int64_t examples) { return stage_->run(examples, stage_->output.cols); }

 private:
  std::unique_ptr<Stage> stage_;
};

/// The feed and the weights must outlive it.
class EventHeads {
 public:
  /// Gets a row's index, the head's outputs, which it may change, and the loss of the row's answer.
  using Visitor = FunctionRef<void(int64_t, std::span<float>, float)>;

  EventHeads(const EventFeed& feed, Weights& weights);

  /// From the hidden states alone, [rows, width]. `answers` has a cell for each row, or is empty for no
  /// losses.
  void marginal(size_t target, std::span<float> hidden, std::span<const float> answers, Visitor visit);
  /// For a target that follows another, whose cells are `given`. `sums` are those of TargetCondition: they
  /// start as the hidden states, and pass through this for each such target in turn.
  void conditional(size_t target, std::span<float> sums, std::span<const float> given,
                   std::span<const float> answers, Visitor visit);

 private:
  struct HeadStage {
    std::unique_ptr<Stage> stage;
    Tensor losses;
    Tensor sums;  // of a conditional head
  };

  HeadStage build(size_t target, bool is_conditional) const;
  Op loss_op(size_t target, const Tensor& outputs, const layers::Targets& targets,
             const Tensor& losses) const;
  void run(HeadStage& head, size_t target, std::span<float> states, std::span<const float> given,
           std::span<const float> answers, Visitor visit);

  const EventFeed& feed_;
  Weights& weights_;
  std::vector<HeadStage> marginals_;
  std::map<size_t, HeadStage> conditionals_;
  std::vector<float> outputs_;
};

}  // namespace dew
