#include "objective/table/event_stages.h"

#include <algorithm>

#include "graph/logits.h"

namespace dew {

EventPasses::EventPasses(const EventFeed& feed, Weights& weights, int64_t batch) {
  Builder graph(weights.layout(), weights.options(batch));
  const Tensor hidden = graph.output(layers::cast(graph, feed.build(graph), DType::f32));
  stage_ = std::make_unique<Stage>(graph.finish(), hidden, weights.memory());
}

EventHeads::EventHeads(const EventFeed& feed, Weights& weights) : feed_(feed), weights_(weights) {
  for (size_t target = 0; target < feed.shape().targets.size(); ++target) {
    marginals_.push_back(build(target, /*is_conditional=*/false));
    if (feed.shape().targets[target].follows) conditionals_[target] = build(target, /*is_conditional=*/true);
  }
}

EventHeads::HeadStage EventHeads::build(size_t target, bool is_conditional) const {
  constexpr int64_t kMaxRows = 256;
  constexpr int64_t kMaxOutputs = 1 << 25;
  const EventShape::Target& shape = feed_.shape().targets[target];
  Builder graph(weights_.layout(),
                weights_.options(std::clamp<int64_t>(kMaxOutputs / shape.outputs(), 1, kMaxRows)));
  HeadStage built;
  Tensor state =
      layers::cast(graph, graph.batch_input("states", DType::f32, {1, feed_.width()}), weights_.compute());
  if (is_conditional) {
    const TargetCondition& condition = feed_.network().condition(target);
    const Tensor sum = condition.add_given(graph, state, feed_.declare_given(graph, target, 1));
    built.sums = graph.output(layers::cast(graph, sum, DType::f32));
    state = condition.state(graph, sum);
  }
  const TargetHead& head = feed_.network().head(target);
  const Tensor outputs =
      graph.output(layers::logits(graph, "outputs", head.input(graph, state), head.head(graph)));
  built.losses = graph.output(graph.value("losses", outputs, 1, DType::f32));
  const layers::Targets targets{
      .values = graph.batch_input("answers", shape.classes > 0 ? DType::i32 : DType::f32, {1, 1}),
      .weights = graph.batch_input("weights", DType::f32, {1, 1})};
  graph.emit(loss_op(target, outputs, targets, built.losses));
  built.stage = std::make_unique<Stage>(graph.finish(), outputs, weights_.memory());
  return built;
}

Op EventHeads::loss_op(size_t target, const Tensor& outputs, const layers::Targets& targets,
                       const Tensor& losses) const {
  const EventShape::Target& shape = feed_.shape().targets[target];
  if (shape.classes > 0) {
    return op::CrossEntropy{.logits = outputs,
                            .targets = targets.values,
                            .weights = targets.weights,
                            .losses = losses,
                            .classes = shape.classes};
  }
  if (shape.components > 0) {
    return op::LogisticMixture{.parameters = outputs,
                               .targets = targets.values,
                               .weights = targets.weights,
                               .losses = losses,
                               .components = shape.components,
                               .lowest = feed_.scale_of(target).scaled_lowest(feed_.column_of(target))};
  }
  return op::Regression{.estimates = outputs,
                        .targets = targets.values,
                        .weights = targets.weights,
                        .losses = losses,
                        .absolute = feed_.task().targets[target].real_loss == EventTask::RealLoss::absolute};
}

void EventHeads::marginal(size_t target, std::span<float> hidden, std::span<const float> answers,
                          Visitor visit) {
  run(marginals_[target], target, hidden, {}, answers, visit);
}

void EventHeads::conditional(size_t target, std::span<float> sums, std::span<const float> given,
                             std::span<const float> answers, Visitor visit) {
  run(conditionals_.at(target), target, sums, given, answers, visit);
}

void EventHeads::run(HeadStage& head, size_t target, std::span<float> states, std::span<const float> given,
                     std::span<const float> answers, Visitor visit) {
  auto& [executor, inputs, output] = *head.stage;
  const int64_t width = feed_.width();
  const int64_t total = std::ssize(states) / width;
  std::ranges::fill(inputs.get<float>("weights"), answers.empty() ? 0.F : 1.F);
  for (int64_t first = 0; first < total; first += executor.graph().batch_size) {
    const int64_t rows = std::min(total - first, executor.graph().batch_size);
    const std::span<float> chunk = states.subspan(first * width, rows * width);
    std::ranges::copy(chunk, inputs.get<float>("states").begin());
    if (head.sums) feed_.fill_given(inputs, target, 0, given.subspan(first, rows));
    if (!answers.empty()) feed_.fill_answer(inputs, "answers", target, 0, answers.subspan(first, rows));
    executor.run(inputs, rows);

    std::vector<float> losses(rows);
    executor.download(head.losses, std::span(losses));
    if (head.sums) executor.download(head.sums, chunk);
    outputs_.resize(std::max<size_t>(outputs_.size(), rows * output.cols));
    executor.download(output, std::span(outputs_).first(rows * output.cols));
    for (int64_t row = 0; row < rows; ++row) {
      visit(first + row,
            std::span(outputs_).subspan(row * output.cols, feed_.shape().targets[target].outputs()),
            losses[row]);
    }
  }
}

}  // namespace dew
