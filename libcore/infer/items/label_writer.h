#pragma once

#include "infer/items/item_model.h"
#include "io/table/writer.h"

namespace dew {

/// Writes a row for each item: where it came from, and the class, classes or number that a model gives it.
class LabelWriter {
 public:
  struct Details {
    bool probabilities = false;  // of every class
    int64_t top = 0;             // of the likeliest
  };

  /// The schema must outlive it.
  LabelWriter(const TableDestination& destination, const ItemSchema& schema, Details details);

  void add(const ItemOrigin& origin, std::span<const float> outputs);
  void finish() { writer_.finish(); }

 private:
  const ItemSchema& schema_;
  Details details_;
  TableWriter writer_;
};

}  // namespace dew
