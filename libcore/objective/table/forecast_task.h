#pragma once

#include <vector>

#include "data/table/schema.h"
#include "model/forecast_model.h"
#include "objective/table/real_scale.h"

namespace dew {

class TableSplit;

/// A config's `objective` section, for the kind `forecast`.
struct ForecastTask {
  int64_t horizon = 0;
  int64_t patch = 0;
  int64_t components = 0;
  int64_t season = 0;          // of the seasonal baseline
  std::vector<size_t> inputs;  // with the targets
  std::vector<size_t> targets;
  std::vector<RealScale> scales;  // for each column; none is a log scale

  /// Defaults that depend on the data are measured on `train`, which a stored config does not need.
  static ForecastTask read(Settings& settings, const TableSchema& schema, const ModelConfig& model,
                           const TableSplit* train = nullptr);

  /// Those that predicting needs from a table.
  std::vector<size_t> read_columns() const { return inputs; }
  ForecastShape shape(const TableSchema& schema, int64_t context) const;
};

}  // namespace dew
