#define HWY_TARGET_INCLUDE "backend/cpu/per_example.cpp"
#include "backend/cpu/per_target-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// Calls `body(example, row)` for each row. One task takes all rows of an example, in order.
template <class Body>
void for_example_rows(Shape per_example, int64_t length, const Body& body) {
  for_rows({per_example.rows, length * per_example.cols}, [&](int64_t begin, int64_t end) {
    for (int64_t example = begin; example < end; ++example) {
      for (int64_t row = example * length; row < (example + 1) * length; ++row) body(example, row);
    }
  });
}

}  // namespace

void run(const op::Modulate& op, const Context& /*context*/) {
  with_element_type(op.x, [&]<class T>() {
    for_example_rows(op.scale.shape(), op.length, [&](int64_t example, int64_t row) {
      const T* x = rows_of<T>(op.x)[row];
      const T* scale = rows_of<T>(op.scale)[example];
      const T* shift = rows_of<T>(op.shift)[example];
      T* out = rows_of<T>(op.out)[row];
      each_vector(op.x.cols, [&](auto at) {
        at.store(out, hn::MulAdd(at.load(x), splat(1) + at.load(scale), shift ? at.load(shift) : splat(0)));
      });
    });
  });
}

int64_t scratch_floats(const op::ModulateBackward& op) {
  return F32Row::spare_floats(op.x, 2);
}

void run(const op::ModulateBackward& op, const Context& context) {
  with_element_type(op.x, [&]<class T>() {
    for_example_rows(op.scale.shape(), op.length, [&](int64_t example, int64_t row) {
      const T* x = rows_of<T>(op.x)[row];
      const T* scale = rows_of<T>(op.scale)[example];
      const T* d_out = rows_of<T>(op.d_out)[row];
      T* d_x = rows_of<T>(op.d_x)[row];
      const F32Row scale_sums(op.d_scale, example, context.thread_scratch());
      const F32Row shift_sums(op.d_shift, example, context.thread_scratch() + F32Row::spare_floats(op.x, 1));
      float* d_scale = scale_sums.data();
      float* d_shift = shift_sums.data();
      const bool is_first = row == example * op.length;
      each_vector(op.x.cols, [&](auto at) {
        const Vec gradient = at.load(d_out);
        at.store(d_scale, hn::MulAdd(gradient, at.load(x), is_first ? splat(0) : at.load(d_scale)));
        if (d_shift) at.store(d_shift, is_first ? gradient : gradient + at.load(d_shift));
        at.store(d_x, gradient * (splat(1) + at.load(scale)));
      });
      if (row + 1 < (example + 1) * op.length) return;
      scale_sums.store();
      shift_sums.store();
    });
  });
}

int64_t scratch_floats(const op::Pool& op) {
  return F32Row::spare_floats(op.x, 1);
}

void run(const op::Pool& op, const Context& context) {
  with_element_type(op.x, [&]<class T>() {
    for_example_rows(op.out.shape(), op.length, [&](int64_t example, int64_t row) {
      const T* x = rows_of<T>(op.x)[row];
      const F32Row sums(op.out, example, context.thread_scratch());
      float* out = sums.data();
      const Vec weight = splat(op.weights.as<float>()[row]);
      const bool is_first = row == example * op.length;
      each_vector(op.x.cols, [&](auto at) {
        at.store(out, hn::MulAdd(weight, at.load(x), is_first ? splat(0) : at.load(out)));
      });
      if (row + 1 == (example + 1) * op.length) sums.store();
    });
  });
}

void run(const op::PoolBackward& op, const Context& /*context*/) {
  with_element_type(op.d_x, [&]<class T>() {
    for_example_rows(op.d_out.shape(), op.length, [&](int64_t example, int64_t row) {
      scale_row(rows_of<T>(op.d_out)[example], op.weights.as<float>()[row], rows_of<T>(op.d_x)[row],
                op.d_x.cols);
    });
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
