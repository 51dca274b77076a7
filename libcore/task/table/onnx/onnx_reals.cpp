#include "task/table/onnx/onnx_reals.h"

#include <cmath>
#include <limits>

#include "backend/ops/table_loss_ops.h"

namespace dew {
namespace {

// ONNX Runtime has these three only for f32.

OnnxValue softplus_of(const OnnxValue& x) {
  return x.apply("Max", {x.like(0)}) + (x.apply("Abs").apply("Neg").apply("Exp") + 1.0).apply("Log");
}

OnnxValue asinh_of(const OnnxValue& x) {
  const OnnxValue size = (x.apply("Abs") + (x * x + 1.0).apply("Sqrt")).apply("Log");
  return where(x < 0.0, size.apply("Neg"), size);
}

OnnxValue sinh_of(const OnnxValue& x) {
  return (x.apply("Exp") - x.apply("Neg").apply("Exp")) / 2.0;
}

}  // namespace

OnnxValue normalized_cells(const Column& column, const OnnxValue& values) {
  return ((values - column.mean) / column.unit()).cast(OnnxType::f32);
}

OnnxValue scaled_cells(const Column& column, const RealScale& scale, const OnnxValue& cells) {
  if (!scale.log) return cells;
  const OnnxValue is_zero = cells.test("Equal", {cells.like(column.normalize(0))});
  const OnnxValue values = where(is_zero, 0.0, cells.cast(OnnxType::f64) * column.unit() + column.mean);
  return ((asinh_of(values / scale.log->knee) - scale.log->mean) / scale.log->deviation).cast(OnnxType::f32);
}

OnnxValue real_features_of(const OnnxValue& scaled) {
  const OnnxValue values = scaled.unsqueeze(-1);
  const OnnxValue is_missing = values.test("IsNaN");
  return concat({where(is_missing, 0.0, values), is_missing.cast(OnnxType::f32)}, -1);
}

OnnxValue feature_rows(const std::vector<OnnxValue>& parts, int64_t columns, int64_t width) {
  std::vector<OnnxValue> matrices;
  matrices.reserve(parts.size());
  for (const OnnxValue& part : parts) matrices.push_back(part.reshape({-1, columns}));
  return concat(matrices, 1).pad_columns(0, width - columns * std::ssize(parts), 0);
}

Unscaling::Unscaling(const Column& column, const RealScale& scale)
    : factor(scale.log ? scale.log->deviation : column.unit()),
      shift(scale.log ? scale.log->mean : column.mean) {}

OnnxValue table_values(const Column& column, const RealScale& scale, const OnnxValue& unscaled) {
  const OnnxValue values = scale.log ? sinh_of(unscaled) * scale.log->knee : unscaled;
  return values.clip(scale.value(column, std::numeric_limits<double>::lowest()),
                     scale.value(column, INFINITY));
}

OnnxMixture OnnxMixture::of(const OnnxValue& parameters, int64_t components) {
  const auto part = [&](int64_t index) {
    return parameters.cast(OnnxType::f64).slice(-1, index * components, (index + 1) * components);
  };
  return {part(0).softmax(), part(1), softplus_of(part(2)) + op::LogisticMixture::kMinScale};
}

OnnxMixture OnnxMixture::mapped(const OnnxOperand& factor, const OnnxOperand& shift) const {
  return {weights, locations * factor + shift, scales * factor};
}

OnnxValue OnnxMixture::mean(std::optional<double> lowest) const {
  if (!lowest) return (weights * locations).sum();
  return (weights * (locations + scales * softplus_of((locations.like(*lowest) - locations) / scales))).sum();
}

OnnxValue OnnxMixture::mass_below(const OnnxValue& value) const {
  return (weights * ((value - locations) / scales).apply("Sigmoid")).sum();
}

/// The components' own quantiles enclose the mixture's. Each round keeps a sixteenth of that range, which
/// takes a quarter of the nodes that bisection would.
OnnxValue OnnxMixture::quantile(const OnnxValue& share) const {
  constexpr int kRounds = 7;
  constexpr double kParts = 16;
  const OnnxValue own = locations + scales * (share / (share.like(1) - share)).apply("Log");
  const OnnxValue cuts = share.builder->range(share.like(kParts - 1)) + 1.0;
  OnnxValue low = own.reduce("ReduceMin");
  OnnxValue step = own.reduce("ReduceMax") - low;
  for (int round = 0; round < kRounds; ++round) {
    step = step / kParts;
    // [..., components, cuts]
    const OnnxValue scores =
        ((low + step * cuts).unsqueeze(-2) - locations.unsqueeze(-1)) / scales.unsqueeze(-1);
    const OnnxValue masses =
        (scores.apply("Sigmoid") * weights.unsqueeze(-1))
            .apply("ReduceSum", {share.builder->integers({-2})}, {{"keepdims", int64_t{0}}});
    low = low + step * (masses < share).cast(OnnxType::f64).sum();
  }
  return low + step / 2.0;
}

}  // namespace dew
