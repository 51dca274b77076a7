#pragma once

#include <initializer_list>

#include "backend/tensor.h"
#include "base/function_ref.h"

// An op is a struct of named operands and settings; `operands` lists what it reads and writes.
// Unless a comment gives a type, a tensor has the compute type: f32 or bf16.
// All arithmetic is f32. An operand marked "optional" may be absent.
namespace dew::op {

enum class Access : uint8_t { read, write, update };

/// Receives an op's operands, and skips the absent ones.
class Operands {
 public:
  explicit Operands(FunctionRef<void(Tensor&, Access)> visit) : visit_(visit) {}

  template <class... Tensors>
  const Operands& reads(Tensors&... tensors) const {
    return list({&tensors...}, Access::read);
  }
  template <class... Tensors>
  const Operands& writes(Tensors&... tensors) const {
    return list({&tensors...}, Access::write);
  }
  template <class... Tensors>
  const Operands& updates(Tensors&... tensors) const {
    return list({&tensors...}, Access::update);
  }

 private:
  const Operands& list(std::initializer_list<Tensor*> tensors, Access access) const {
    for (Tensor* tensor : tensors) {
      if (*tensor) visit_(*tensor, access);
    }
    return *this;
  }

  FunctionRef<void(Tensor&, Access)> visit_;
};

}  // namespace dew::op
