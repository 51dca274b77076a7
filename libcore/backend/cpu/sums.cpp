#define HWY_TARGET_INCLUDE "backend/cpu/sums.cpp"
#include "backend/cpu/per_target-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// Short sums in floats, and their sum in a double: fast, and accurate for any count.
template <class T>
double sum_elements(const T* x, int64_t begin, int64_t end, bool squares) {
  constexpr int64_t kBlock = 256;
  double total = 0;
  for (; begin < end; begin += kBlock) {
    Vec sum = splat(0);
    each_vector(begin, std::min(end, begin + kBlock), [&](auto at) {
      const Vec value = at.load(x);
      sum = hn::MulAdd(value, squares ? value : splat(1), sum);
    });
    total += sum_of(sum);
  }
  return total;
}

}  // namespace

int64_t GradientSums::workspace_bytes(int64_t width) {
  return Chunks::kMaxCount * 2 * round_up(width, kCacheLineFloats) * size_of(DType::f32);
}

void GradientSums::run(const Context& context, FunctionRef<void(int64_t, int64_t, Rows<float>)> add) const {
  const Chunks chunks(shape);
  const Rows<float> sums{reinterpret_cast<float*>(context.workspace), round_up(width, kCacheLineFloats)};
  for_tasks(chunks.count(), [&](int64_t chunk) {
    std::fill_n(sums[2 * chunk], 2 * sums.stride, 0.F);
    add(chunks.begin(chunk), chunks.end(chunk), sums.from(2 * chunk, 0));
  });
  for_elements(width, [&](int64_t begin, int64_t end) {
    for (int64_t row = 0; row < 2 * chunks.count(); ++row) {
      const Tensor& total = totals[row % 2];
      if (begin >= total.cols) continue;
      float* own = total.as<float>() + begin;
      add_row(own, sums[row] + begin, own, std::min(end, total.cols) - begin);
    }
  });
}

int64_t workspace_bytes(const op::SumRows& op) {
  return GradientSums::workspace_bytes(op.x.cols);
}

void run(const op::SumRows& op, const Context& context) {
  const GradientSums gradient{.shape = op.x.shape(), .width = op.x.cols, .totals = {op.total}};
  with_element_type(op.x, [&]<class T>() {
    gradient.run(context, [&](int64_t begin, int64_t end, Rows<float> sums) {
      for (int64_t row = begin; row < end; ++row) add_row(sums[0], rows_of<T>(op.x)[row], sums[0], op.x.cols);
    });
  });
}

void run(const op::Reduce& op, const Context& /*context*/) {
  const Chunks chunks({op.x.size(), 1});
  std::array<double, Chunks::kMaxCount> sums{};
  for_tasks(chunks.count(), [&](int64_t chunk) {
    sums[chunk] = sum_elements(op.x.as<float>(), chunks.begin(chunk), chunks.end(chunk), op.squares);
  });
  double total = *op.total.as<float>();
  for (const double sum : sums) total += sum;
  *op.total.as<float>() = static_cast<float>(total);
}

void run(const op::Normalize& op, const Context& /*context*/) {
  const int64_t size = op.x.size() / op.batch;
  with_element_type(op.x, [&]<class T>() {
    for_tasks(op.batch, [&](int64_t matrix) {
      const T* x = op.x.as<T>() + matrix * size;
      const double norm = std::sqrt(sum_elements(x, 0, size, true));
      scale_row(x, static_cast<float>(1 / (norm + 1e-7)), op.out.as<T>() + matrix * size, size);
    });
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
