#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/rounding.h"
#include "model/weights.h"

namespace dew {

/// Fills new weights a few rows at a time, in the form in which the back end holds them. It drops the rows of
/// other ranks' shards.
class WeightLoader {
 public:
  /// Allocates the weights, which must outlive it.
  explicit WeightLoader(Weights& weights);

  /// Sets each row once. A vector's rows are its entries, and a packed matrix's start at a panel. Several
  /// threads may call it at once where the host can address the back end.
  void store(const Parameter& parameter, int64_t first_row, std::span<float> values,
             Rounding rounding = Rounding::nearest) const;
  /// Makes one row of a packed matrix zeros.
  void clear_row(const Parameter& parameter, int64_t row) const;

 private:
  /// `parameter` is one of Weights::held(), and its rows count from its own first.
  void store_held(const Parameter& parameter, int64_t first_row, std::span<float> values,
                  Rounding rounding) const;
  /// The panels of `rows` rows from `first_row` on.
  op::Panels panels_at(const Parameter& parameter, int64_t first_row, int64_t rows) const;

  const Weights& weights_;
  Backend& backend_;
  std::byte* masters_;
  std::byte* packed_ = nullptr;
};

}  // namespace dew
