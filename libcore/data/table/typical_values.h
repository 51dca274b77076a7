#pragma once

#include "data/table/schema.h"
#include "data/table/table_dataset.h"

namespace dew {

/// Sets each column's counts and most common label, or its median, from `train`, in bounded memory. The first
/// label wins a tie.
void measure_typical_values(const TableSplit& train, TableSchema& schema);

}  // namespace dew
