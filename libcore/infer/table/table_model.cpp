#include "infer/table/table_model.h"

#include <algorithm>

#include "base/error.h"
#include "graph/logits.h"
#include "interop/language_model.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr int64_t kBatchEvents = 2048;
constexpr int64_t kMaxHeadRows = 256;
constexpr int64_t kMaxLogits = 1 << 22;

EventTask stored_task(const Checkpoint& checkpoint, int64_t context) {
  EventTask task;
  read_stored_section(checkpoint.info().config, checkpoint.path(), "objective", [&](Settings& part) {
    task = EventTask::read(part, checkpoint.info().codec.schema(), context);
  });
  return task;
}

}  // namespace

TableModel::TableModel(const Checkpoint& checkpoint, Backend& backend)
    : name(checkpoint.path().string()),
      schema(checkpoint.info().codec.schema()),
      config(stored_model_config(checkpoint.info().config, name, {})),
      task(stored_task(checkpoint, config.context)),
      feed(ParameterScope(parameters), config, task.shape(schema), task.is_causal()),
      weights(backend, parameters) {
  read_masters(checkpoint, weights);
}

EventPasses::EventPasses(TableModel& model) : model_(model) {
  Builder graph(model.weights.layout(),
                model.weights.options(std::max<int64_t>(1, kBatchEvents / model.config.context)));
  const Tensor hidden = graph.output(model.feed.build(graph));
  stage_ = std::make_unique<Stage>(graph.finish(), hidden, model.weights.memory());
}

std::span<const float> EventPasses::run(std::span<const EventView> views) {
  for (int64_t slot = 0; slot < std::ssize(views); ++slot)
    model_.feed.fill(stage_->inputs, slot, views[slot]);
  stage_->executor.run(stage_->inputs, std::ssize(views));
  hidden_.resize(views.size() * model_.config.context * model_.config.width);
  stage_->executor.download(stage_->output, std::span(hidden_));
  if (is_finite(hidden_)) return hidden_;
  throw DataError("{}: its hidden states hold NaN or infinity; look for a huge value in the table",
                  model_.name);
}

EventHeads::EventHeads(TableModel& model)
    : width_(model.config.width),
      shape_(model.feed.shape()),
      executor_(build(model), model.weights.memory()),
      inputs_(executor_.graph()),
      values_(outputs_.size()) {}

Graph EventHeads::build(TableModel& model) {
  int64_t logits = 1;
  for (const EventShape::Field& target : shape_.targets) logits += target.classes;
  Builder graph(model.weights.layout(),
                model.weights.options(std::clamp<int64_t>(kMaxLogits / logits, 1, kMaxHeadRows)));
  const Tensor hidden = graph.batch_input("hidden", DType::f32, {1, width_});
  for (size_t target = 0; target < shape_.targets.size(); ++target)
    outputs_.push_back(graph.output(layers::logits(graph, "logits", hidden, model.feed.head(graph, target))));
  return graph.finish();
}

void EventHeads::run(std::span<const float> hidden, FunctionRef<void(const Outputs&)> visit) {
  Outputs of_row(outputs_.size());
  while (!hidden.empty()) {
    const int64_t rows = std::min(std::ssize(hidden) / width_, executor_.graph().batch_size);
    std::ranges::copy(hidden.first(rows * width_), inputs_.get<float>("hidden").begin());
    hidden = hidden.subspan(rows * width_);
    executor_.run(inputs_, rows);
    for (size_t target = 0; target < outputs_.size(); ++target) {
      values_[target].resize(rows * outputs_[target].cols);
      executor_.download(outputs_[target], std::span(values_[target]));
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t target = 0; target < outputs_.size(); ++target) {
        of_row[target] =
            std::span(values_[target])
                .subspan(row * outputs_[target].cols, std::max<int64_t>(shape_.targets[target].classes, 1));
      }
      visit(of_row);
    }
  }
}

}  // namespace dew
