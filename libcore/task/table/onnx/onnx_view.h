#pragma once

#include <map>
#include <span>

#include "data/table/schema.h"
#include "interop/onnx/onnx_builder.h"

namespace dew {

/// The columns of an exported model's inputs, and the view that `predict` takes of them: each sequence's last
/// events, padded on the left. The view is no longer than the inputs, so short sequences cost less.
class OnnxView {
 public:
  struct Options {
    int64_t context = 0;
    bool ends_with_mask = false;  // a masked event follows the last
    bool fills_context = false;   // the view is as long as the context, however short the inputs are
  };

  /// The schema must outlive it.
  OnnxView(OnnxBuilder& onnx, const TableSchema& schema, std::span<const size_t> columns, Options options);

  /// The inputs' names, and the context.
  Json describe() const;
  /// A scalar.
  const OnnxValue& batch() const { return batch_; }

  /// [batch, rows] of a categorical column.
  OnnxValue ids(size_t column) const;
  /// f32 [batch, rows] of a real column, as in Events. Padding is NaN too.
  OnnxValue cells(size_t column) const;
  /// [batch, length]: the ids of the whole sequences, also before the view, and then padding.
  OnnxValue all_ids(size_t column) const;

  /// [batch * rows, 1]: the rows' places in a view as long as the context.
  OnnxValue positions() const;
  /// [batch * rows, 2]: the rows that are not padding, as op::Attention takes them.
  OnnxValue bounds() const;

 private:
  OnnxValue in_view(const OnnxValue& input) const;

  OnnxBuilder& onnx_;
  const TableSchema& schema_;
  int64_t context_;
  std::map<size_t, OnnxValue> columns_;
  OnnxValue lengths_, batch_, rows_;
  OnnxValue index_;     // [batch, rows]: of each row's event in its sequence; below 0 for padding
  OnnxValue is_event_;  // neither padding nor the mask
};

}  // namespace dew
