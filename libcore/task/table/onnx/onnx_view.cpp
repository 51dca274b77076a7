#include "task/table/onnx/onnx_view.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "task/table/onnx/onnx_reals.h"

namespace dew {
namespace {

OnnxPort column_port(const Column& column) {
  // Doubles, since floats lose the differences between values that are far from zero.
  if (column.is_real())
    return {column.name, OnnxType::f64, {"batch", "length"}, "In the table's units; NaN if missing"};
  return {column.name,
          OnnxType::i64,
          {"batch", "length"},
          column.is_hashed()
              ? fmt::format("3 + CRC-32 of the label modulo {}; 2 if missing", column.buckets)
              : "3 + the index among the metadata's labels; 1 for any other label; 2 if missing"};
}

}  // namespace

OnnxView::OnnxView(OnnxBuilder& onnx, const TableSchema& schema, std::span<const size_t> columns,
                   Options options)
    : onnx_(onnx), schema_(schema), context_(options.context) {
  for (const size_t place : columns) columns_[place] = onnx.input(column_port(schema.columns[place]));
  lengths_ =
      onnx.input({"lengths", OnnxType::i64, {"batch"}, "How many events each row starts with, oldest first"});

  const double masks = options.ends_with_mask ? 1 : 0;
  batch_ = lengths_.size(0);
  rows_ = batch_.like(static_cast<double>(context_));
  if (!options.fills_context) rows_ = rows_.apply("Min", {columns_.begin()->second.size(1) + masks});
  index_ = lengths_.unsqueeze(1) + masks - rows_ + onnx.range(rows_);
  is_event_ = (index_ >= 0.0) & (index_ < lengths_.unsqueeze(1));
}

Json OnnxView::describe() const {
  Json inputs = Json::object();
  for (const auto& [place, input] : columns_) inputs[schema_.columns[place].name] = input.name;
  return {{"context", context_}, {"inputs", inputs}, {"lengths", lengths_.name}};
}

OnnxValue OnnxView::in_view(const OnnxValue& input) const {
  return input.apply("GatherElements", {where(is_event_, index_, 0.0)}, {{"axis", int64_t{1}}});
}

OnnxValue OnnxView::all_ids(size_t column) const {
  // ONNX counts a negative index from the end. Beyond that, it is refused like one that is too large.
  const OnnxValue& given = columns_.at(column);
  const OnnxValue checked =
      where(given < 0.0, given - static_cast<double>(schema_.columns[column].classes()), given);
  return where(onnx_.range(given.size(1)) < lengths_.unsqueeze(1), checked, double{kPaddingId});
}

OnnxValue OnnxView::ids(size_t column) const {
  return where(is_event_, in_view(all_ids(column)),
               where(index_ < 0.0, index_.like(kPaddingId), double{kMaskId}));
}

OnnxValue OnnxView::cells(size_t column) const {
  return where(is_event_, normalized_cells(schema_.columns[column], in_view(columns_.at(column))), NAN);
}

OnnxValue OnnxView::positions() const {
  return (onnx_.range(rows_) - rows_ + static_cast<double>(context_))
      .expand({batch_, rows_})
      .reshape({-1, 1});
}

OnnxValue OnnxView::bounds() const {
  const auto for_each_row = [&](const OnnxValue& value) {
    return value.expand({batch_, rows_}).reshape({-1, 1});
  };
  return concat({for_each_row((index_ < 0.0).cast(OnnxType::i64).sum()), for_each_row(rows_)}, 1);
}

}  // namespace dew
