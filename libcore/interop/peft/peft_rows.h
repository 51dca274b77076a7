#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interop/foreign_tensors.h"
#include "interop/model_source.h"

namespace dew {

/// rows += scale * left right, where `left` has the weight's row numbers. Both name matrices of
/// PeftEdits::tensors. A bias has no `right`.
struct LowRankUpdate {
  std::string left;
  std::string right;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t rank = 1;
  float scale = 1;
};

/// What an adapter does to one of dew's weights, in this order.
struct WeightEdit {
  /// How many of its rows are in PeftEdits::tensors, under its own name.
  int64_t replaced_rows = 0;
  /// The rows of the matrix `token_rows` replace those of these ids.
  std::vector<int64_t> tokens;
  std::string token_rows;
  std::vector<LowRankUpdate> updates;
};

struct PeftEdits {
  /// The base's, but it may have another vocabulary size, an untied head, or a key-value head for each
  /// query's.
  ModelConfig model;
  std::vector<PlacedTensor> tensors;
  std::map<std::string, WeightEdit> weights;
};

/// The weights of `edits.model`, which are computed as they are read.
std::shared_ptr<const RowSource> edited_rows(ModelSource base, PeftEdits edits);

}  // namespace dew
