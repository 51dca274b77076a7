#pragma once

#include <optional>

#include "interop/onnx/onnx_builder.h"
#include "objective/table/real_scale.h"

// The host's arithmetic on real columns, as ONNX nodes. It is in f64 and rounds to f32 where the host does.
namespace dew {

/// As Column::normalize().
OnnxValue normalized_cells(const Column& column, const OnnxValue& values);
/// As RealScale::scaled().
OnnxValue scaled_cells(const Column& column, const RealScale& scale, const OnnxValue& cells);
/// As set_real_features(), with a new last axis of 2.
OnnxValue real_features_of(const OnnxValue& scaled);
/// Reshapes each part to rows of `columns`, joins them side by side, and pads them with zeros to `width`.
OnnxValue feature_rows(const std::vector<OnnxValue>& parts, int64_t columns, int64_t width);

/// From what a model predicts to the table's units or, on a log scale, to asinh(value / knee).
struct Unscaling {
  double factor = 1;
  double shift = 0;

  Unscaling(const Column& column, const RealScale& scale);
};

/// The rest of RealScale::value(), after the Unscaling.
OnnxValue table_values(const Column& column, const RealScale& scale, const OnnxValue& unscaled);

/// As LogisticMixture. Each member is [..., components], and each result [..., 1].
struct OnnxMixture {
  OnnxValue weights, locations, scales;

  /// From the parameters of op::LogisticMixture along the last axis.
  static OnnxMixture of(const OnnxValue& parameters, int64_t components);

  /// The distribution of factor * x + shift.
  OnnxMixture mapped(const OnnxOperand& factor, const OnnxOperand& shift) const;
  /// All that lies below `lowest` counts as `lowest`.
  OnnxValue mean(std::optional<double> lowest) const;
  OnnxValue quantile(const OnnxValue& share) const;
  OnnxValue mass_below(const OnnxValue& value) const;
};

}  // namespace dew
