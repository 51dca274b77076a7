#include "objective/table/event_feed.h"

#include <numeric>

namespace dew {
namespace {

void copy_ids(std::span<const float> cells, std::span<int32_t> ids) {
  std::ranges::transform(cells, ids.begin(), [](float cell) { return static_cast<int32_t>(cell); });
}

}  // namespace

EventFeed::EventFeed(const ParameterScope& scope, const ModelConfig& model, const TableSchema& schema,
                     const EventTask& task)
    : context_(model.context),
      width_(model.width),
      schema_(schema),
      task_(task),
      shape_(task.shape(schema)),
      network_(scope, model, shape_) {}

Tensor EventFeed::build(Builder& graph) const {
  std::vector<Tensor> ids;
  for (const EventField& field : shape_.inputs) {
    if (field.classes > 0) ids.push_back(graph.batch_input(field.ids_input(), DType::i32, {context_, 1}));
  }
  const int64_t features = shape_.real_features();
  const Tensor reals =
      features > 0 ? graph.batch_input("features", DType::f32, {context_, features}) : Tensor{};
  return network_(graph, ids, reals, sequence_inputs(graph, context_, task_.is_causal()));
}

int64_t EventFeed::fill(Inputs& inputs, int64_t slot, std::span<const EventView> views) const {
  int64_t padding = context_;
  for (const EventView& view : views) padding -= context_ - view.pad(context_);
  const auto for_each_view = [&](FunctionRef<void(const EventView&, int64_t, int64_t)> visit) {
    for (int64_t row = padding; const EventView& view : views) {
      visit(view, view.pad(context_), row);
      row += context_ - view.pad(context_);
    }
  };

  const int64_t width = shape_.real_features();
  const std::span<float> features = width > 0 ? inputs.cleared<float>("features", slot) : std::span<float>();
  int64_t feature = 0;
  for (const EventField& field : shape_.inputs) {
    const bool is_real = field.classes == 0;
    const std::span<int32_t> ids =
        is_real ? std::span<int32_t>() : inputs.cleared<int32_t>(field.ids_input(), slot);
    for_each_view([&](const EventView& view, int64_t pad, int64_t row) {
      const auto cells = view.events.column(field.column).subspan(view.start + pad, context_ - pad);
      if (!is_real) return copy_ids(cells, ids.subspan(row));
      for (const float cell : cells) {
        set_real_features(features.subspan(row++ * width + feature),
                          task_.scales[field.column].scaled(schema_.columns[field.column], cell));
      }
    });
    feature += is_real ? 2 : 0;
  }

  fill_one_sequence(inputs, slot, padding, context_);
  const std::span<int32_t> positions = inputs.get<int32_t>("positions").subspan(slot * context_);
  const std::span<int32_t> bounds = inputs.get<int32_t>("bounds").subspan(2 * slot * context_);
  for_each_view([&](const EventView& /*view*/, int64_t pad, int64_t first) {
    const int64_t end = first + context_ - pad;
    std::iota(positions.begin() + first, positions.begin() + end, static_cast<int32_t>(pad));
    // The first view also takes the padding, so that the bounds never fall from row to row.
    for (int64_t row = first == padding ? 0 : first; row < end; ++row) {
      bounds[2 * row] = static_cast<int32_t>(first);
      bounds[2 * row + 1] = static_cast<int32_t>(end);
    }
  });
  return context_ - padding;
}

Tensor EventFeed::declare_given(Builder& graph, size_t target, int64_t length) const {
  const bool is_real = column_of(shape_.targets[target].follows.value()).is_real();
  return graph.batch_input(given_input(target), is_real ? DType::f32 : DType::i32,
                           {length, is_real ? real_feature_count(1) : 1});
}

void EventFeed::fill_given(Inputs& inputs, size_t target, int64_t first, std::span<const float> cells) const {
  const size_t earlier = shape_.targets[target].follows.value();
  const Column& column = column_of(earlier);
  if (!column.is_real()) return copy_ids(cells, inputs.get<int32_t>(given_input(target)).subspan(first));
  const std::span<float> features = inputs.get<float>(given_input(target));
  for (const float cell : cells)
    set_real_features(features.subspan(first++ * real_feature_count(1)),
                      scale_of(earlier).scaled(column, cell));
}

void EventFeed::fill_answer(Inputs& inputs, const std::string& name, size_t target, int64_t first,
                            std::span<const float> cells) const {
  const Column& column = column_of(target);
  if (!column.is_real()) return copy_ids(cells, inputs.get<int32_t>(name).subspan(first));
  std::ranges::transform(cells, inputs.get<float>(name).begin() + first, [&](float cell) {
    return std::isnan(cell) ? 0 : scale_of(target).scaled(column, cell);
  });
}

}  // namespace dew
