#pragma once

#include <span>
#include <vector>

#include "infer/table/prediction.h"
#include "infer/table/table_model.h"

namespace dew {

/// Turns hidden states into events, one target after another.
class EventChooser {
 public:
  struct Row {
    Prediction* prediction = nullptr;
    std::vector<std::vector<int32_t>> excluded;  // for each target, or empty
  };

  /// The model must outlive it.
  EventChooser(TableModel& model, PredictionOptions options);

  /// Sets the targets of each row's prediction. `hidden` is [rows, width].
  void choose(std::span<float> hidden, std::span<const Row> rows);

 private:
  void describe(size_t target, std::span<const float> outputs, Prediction::Target& described);
  /// Whether the target is drawn, and not guessed.
  bool draws(size_t target) const;
  double draw(size_t target, std::span<const float> outputs, const Prediction& prediction);

  const TableModel& model_;
  PredictionOptions options_;
  EventHeads heads_;
  TokenChooser labels_;
};

/// Whether a model draws the time between events, on a scale that keeps it from running backwards.
bool predicts_gap(const TableModel& model);

}  // namespace dew
