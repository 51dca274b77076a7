#pragma once

#include <algorithm>
#include <cmath>

#include "data/table/events.h"
#include "graph/executor.h"
#include "objective/table/event_task.h"

namespace dew {

/// A run of events, as long as the model's context.
struct EventView {
  const Events& events;
  int64_t start = 0;        // in `events`; below 0, the view is left-padded
  int64_t first_valid = 0;  // in `events`; earlier ones are padding

  int64_t pad(int64_t context) const { return std::clamp<int64_t>(first_valid - start, 0, context); }
};

/// How events reach a model, in training and in prediction alike.
class EventFeed {
 public:
  /// `schema` and `task` must outlive it.
  EventFeed(const ParameterScope& scope, const ModelConfig& model, const TableSchema& schema,
            const EventTask& task);

  const TableSchema& schema() const { return schema_; }
  const EventTask& task() const { return task_; }
  const EventShape& shape() const { return shape_; }
  const EventTransformer& network() const { return network_; }
  int64_t context() const { return context_; }
  int64_t width() const { return width_; }
  const Column& column_of(size_t target) const { return schema_.columns[shape_.targets[target].column]; }
  const RealScale& scale_of(size_t target) const { return task_.scales[shape_.targets[target].column]; }

  /// Declares the inputs and builds the model. Returns its last hidden state, [examples * context, width].
  Tensor build(Builder& graph) const;
  /// Fills one slot with views that fit in it together. Their rows, less their padding, follow each other and
  /// end with the slot. Each attends only to itself, at the positions that it would have alone. Returns how
  /// many rows are not padding.
  int64_t fill(Inputs& inputs, int64_t slot, std::span<const EventView> views) const;

  /// Declares the input with the values of the target that `target` follows, for examples of `length` rows.
  Tensor declare_given(Builder& graph, size_t target, int64_t length) const;
  static std::string given_input(size_t target) { return "given." + std::to_string(target); }
  /// Sets its rows from `first` on.
  void fill_given(Inputs& inputs, size_t target, int64_t first, std::span<const float> cells) const;
  /// The same for the input `name`, which has a loss's targets.
  void fill_answer(Inputs& inputs, const std::string& name, size_t target, int64_t first,
                   std::span<const float> cells) const;

 private:
  int64_t context_;
  int64_t width_;
  const TableSchema& schema_;
  const EventTask& task_;
  EventShape shape_;
  EventTransformer network_;
};

/// Writes a real's two features: its value, and a 1 if it is missing.
inline void set_real_features(std::span<float> features, float value) {
  features[0] = std::isnan(value) ? 0 : value;
  features[1] = std::isnan(value) ? 1 : 0;
}

}  // namespace dew
