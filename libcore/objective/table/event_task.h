#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/schema.h"
#include "model/event_model.h"
#include "objective/masking.h"
#include "objective/table/real_scale.h"

namespace dew {

class TableSplit;

/// A config's `objective` section, for a table.
struct EventTask {
  enum class Kind : uint8_t { causal, final_value, next_occurrence, masked };
  enum class RealLoss : uint8_t { mixture, squared, absolute };

  struct Target {
    size_t column = 0;
    float weight = 1;
    std::vector<float> class_weights;  // by id; empty where all are 1
    RealLoss real_loss = RealLoss::mixture;
    bool excludes_seen = false;  // labels that a sequence has had are neither predicted nor ranked

    float weight_of(float cell) const {
      return class_weights.empty() ? 1 : class_weights[static_cast<size_t>(cell)];
    }
  };

  /// The events that next_occurrence waits for.
  struct Occurrence {
    size_t column = 0;
    std::vector<int32_t> ids;  // ascending
  };

  Kind kind = Kind::causal;
  bool is_ranking = false;  // the kind `ranking`, which is `causal` with other defaults
  int64_t target_offset = 1;
  int64_t view_stride = 0;  // 0 for one view of each window
  std::vector<size_t> inputs;
  std::vector<Target> targets;
  Occurrence occurrence;
  Masking masking;
  bool packs = false;     // short views share an example
  bool is_joint = false;  // each target sees the ones before it in its event
  int64_t components = 0;
  int64_t max_dense_labels = 0;
  int64_t negatives = 0;
  std::vector<size_t> tied;
  std::vector<RealScale> scales;  // for each column

  /// Defaults that depend on the data are measured on `train`, which a stored config does not need.
  static EventTask read(Settings& settings, const TableSchema& schema, const ModelConfig& model,
                        const TableSplit* train = nullptr);

  /// For --exclude-seen and --include-seen. Where the model excludes nothing, the first means the target with
  /// the most labels.
  void set_exclude_seen(bool excludes, const TableSchema& schema);

  /// Whether what it predicts is the event right after those that it has read.
  bool predicts_next() const { return kind == Kind::masked || (kind == Kind::causal && target_offset == 1); }
  bool is_causal() const { return kind != Kind::masked; }
  /// Whether a causal model has no absolute positions, so that all rows whose whole history fits can share
  /// one view.
  bool shares_first_view(const ModelConfig& model) const {
    return is_causal() && model.position != Position::learned;
  }
  bool is_large(const Column& column) const {
    return !column.is_real() && column.classes() - kFirstLabelId > max_dense_labels;
  }
  /// Those that predicting needs from a table: the inputs, and the targets whose past labels are excluded.
  std::vector<size_t> read_columns() const;
  std::vector<size_t> target_columns() const;
  /// The target with the most labels, which is what a recommender ranks.
  std::optional<size_t> item_column(const TableSchema& schema) const;
  EventShape shape(const TableSchema& schema) const;
};

/// The columns that `inputs` lists, or its default.
std::vector<size_t> read_inputs(Settings& settings, const TableSchema& schema);

}  // namespace dew
