#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/splits/splitting.h"
#include "data/store/array_writer.h"
#include "data/table/sort/sort_options.h"
#include "data/table/table_manifest.h"
#include "data/table/table_plan.h"
#include "io/table/options.h"

namespace dew {

struct TableDatasetOptions {
  TableOptions input;
  /// Where either is given, `input` is the whole training split and no ratios apply.
  std::vector<std::string> val_paths;
  std::vector<std::string> test_paths;

  ColumnChoices columns;
  /// --like: replaces `columns`, and the labels and scales fitted to the training split.
  std::optional<TableSchema> like;

  int64_t context = 0;
  int64_t max_target_offset = 1;
  /// For train, val and test. The last one given applies to later splits; the default is the context.
  std::vector<int64_t> strides;
  Placement placement = Placement::distribute;

  Ratios ratios{"0.9,0.1"};
  SplitBy split_by = SplitBy::document;
  uint64_t seed = 0;
  SequenceCuts cuts;  // in place of those three

  SortOptions sorting;
  bool allows_repeats = false;  // one file may duplicate another's rows
  int64_t shard_bytes = kShardBytes;
};

/// Sorts a table into a dataset at `folder`, in bounded memory. The folder is written atomically.
TableManifest write_table_dataset(const TableDatasetOptions& options, const Path& folder);

}  // namespace dew
