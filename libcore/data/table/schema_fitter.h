#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/scaling.h"
#include "data/table/schema.h"
#include "data/table/sort/sorted_table.h"

namespace dew {

/// Fits a schema's labels and scales to the rows that are added.
class SchemaFitter {
 public:
  explicit SchemaFitter(const SortedTable& table);

  void add(std::span<const Word> rows);
  TableSchema finish() const;

 private:
  struct ColumnStats {
    bool is_real = false;
    std::vector<uint8_t> seen;  // by code
    RunningMoments moments;
  };

  void fit_labels(size_t index, Column& column) const;
  void fit_scale(const ColumnStats& stats, Column& column) const;

  const SortedTable& table_;
  std::vector<ColumnStats> stats_;
};

}  // namespace dew
