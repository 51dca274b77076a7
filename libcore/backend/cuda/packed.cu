// Packed weights, which are unpacked for cuBLASLt before each product.

#include "backend/cuda/kernels.h"
#include "backend/cuda/packs.cuh"

namespace dew::cuda {
namespace {

/// Without ids, every row in order.
template <class T>
__global__ void gather_packed(op::Gather op) {
  const int64_t index = thread_in_grid();
  if (index >= op.out.size()) return;
  const op::Panels& table = op.packed;
  const int64_t row = op.ids ? op.ids.as<int32_t>()[index / op.out.cols] : index / op.out.cols;
  const int64_t col = index % op.out.cols;
  const int64_t place = table.value_index(row, col);
  Floats<1> value;
  if (table.values.dtype == DType::f32) {
    value = load<1>(table.values.as<float>() + place);
  } else if (table.values.dtype == DType::bf16) {
    value = load<1>(table.values.as<__nv_bfloat16>() + place);
  } else {
    value = load<1>(table.scales.as<__nv_bfloat16>() + table.scale_index(row, col)) *
            static_cast<float>(table.values.as<int8_t>()[place]);
  }
  store(op.out.as<T>() + index, op.addend ? value + load<1>(op.addend.as<T>() + index) : value);
}

}  // namespace

void unpack(const op::Gather& op, const Context& context) {
  launch(op.out.dtype == DType::f32 ? &gather_packed<float> : &gather_packed<__nv_bfloat16>,
         threads_for(op.out.size()), context, op);
}

}  // namespace dew::cuda
