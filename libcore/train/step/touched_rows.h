#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/executor.h"

namespace dew {

/// The rows of a sparse embedding that a step's passes look up. The update then reads no others.
class TouchedRows {
 public:
  /// Operands of the update graph. See op::SparseAdamW.
  struct List {
    Tensor rows;
    Tensor mask;
  };

  /// One for each sparse embedding whose gradient comes only from looking up ids that are inputs of `pass`.
  static std::vector<TouchedRows> find(const Graph& pass, const ParameterLayout& layout,
                                       int64_t micro_batches);

  const std::string& table() const { return table_; }
  List declare(Builder& update) const;
  void fill(std::span<Inputs> micro_batches, Inputs& update) const;

 private:
  std::string table_;
  std::vector<std::string> id_inputs_;
  int64_t capacity_ = 0;
};

}  // namespace dew
