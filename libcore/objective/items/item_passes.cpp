#include "objective/items/item_passes.h"

#include "base/error.h"

namespace dew {

ItemPasses::ItemPasses(const ItemObjective& objective, Weights& weights, Output output)
    : objective_(objective) {
  Builder graph(weights.layout(), weights.options(objective.inference_batch()));
  const Tensor values =
      output == Output::features ? objective.build_features(graph) : objective.build_predictions(graph);
  if (!values)
    throw UsageError("this model draws images, and makes no vectors of them; dew-sample generate takes it");
  const Tensor result = graph.output(layers::cast(graph, values, DType::f32));
  stage_ = std::make_unique<Stage>(graph.finish(), result, weights.memory());
}

int64_t ItemPasses::batch() const {
  constexpr int64_t kTexts = 2048;
  return objective_.schema().image ? stage_->inputs.batch_size() : kTexts;
}

void ItemPasses::each(std::span<const Item> items, FunctionRef<void(size_t, std::span<const float>)> visit) {
  for (size_t done = 0; done < items.size();) {
    const FilledItems filled = objective_.fill_features(stage_->inputs, items.subspan(done));
    const std::vector<float> values = stage_->run(filled.slots, width());
    for (const int64_t row : filled.rows) visit(done++, std::span(values).subspan(row * width()));
  }
}

std::vector<float> ItemPasses::run(std::span<const Item> items) {
  std::vector<float> values;
  each(items, [&](size_t /*index*/, std::span<const float> rows) {
    values.insert(values.end(), rows.begin(), rows.begin() + width());
  });
  return values;
}

}  // namespace dew
