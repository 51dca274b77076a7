#pragma once

#include "graph/layers.h"

namespace dew::layers {

/// A head's logits for some rows, and their derivative, for a loss that emits its own backward ops.
class Logits {
 public:
  Logits(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head, DType dtype);

  /// [rows, padded classes]
  const Tensor& values() const { return values_; }
  /// Once values() have been replaced by their gradient: passes it on to the head and, if that is present,
  /// writes `d_hidden`.
  void backward(const Tensor& d_hidden) const;

 private:
  Builder& graph_;
  const Head& head_;
  op::Matmul linear_;
  Tensor values_;
};

/// All the logits at once, in f32. No gradient flows back.
inline Tensor logits(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head) {
  return Logits(graph, name, hidden, head, DType::f32).values();
}

}  // namespace dew::layers
