#define HWY_TARGET_INCLUDE "backend/cpu/elementwise.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/packing.h"
#include "base/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kDropoutChunk = 32;

/// For the columns from `first`. The last loop has a fixed length, so the compiler vectorises it.
HWY_INLINE std::array<float, kDropoutChunk> dropout_factors(const op::Dropout& op, const Random& stream,
                                                            int64_t first) {
  std::array<uint64_t, kDropoutChunk / 4> draws{};
  for (size_t index = 0; index < draws.size(); ++index) draws[index] = stream.bits(first / 4 + index);
  std::array<uint16_t, kDropoutChunk> fields{};
  std::memcpy(fields.data(), draws.data(), sizeof fields);  // lowest first, as dew is little-endian
  const uint32_t threshold = op.threshold();
  const float scale = 1 / (1 - op.rate);
  std::array<float, kDropoutChunk> factors{};
  for (size_t index = 0; index < factors.size(); ++index)
    factors[index] = fields[index] >= threshold ? scale : 0;
  return factors;
}

}  // namespace

float* F32Row::load() const {
  if (stored_ != nullptr) copy_row(stored_, data_, width_);
  return data_;
}

void F32Row::store() const {
  if (stored_ != nullptr) copy_row(data_, stored_, width_);
}

void run(const op::Fill& op, const Context& /*context*/) {
  with_element_type(op.out, [&]<class T>() {
    for_elements(op.out.size(), [&](int64_t begin, int64_t end) {
      each_vector(begin, end,
                  [out = op.out.as<T>(), value = op.value](auto at) { at.store(out, splat(value)); });
    });
  });
}

void run(const op::Copy& op, const Context& /*context*/) {
  for_elements(op.out.size(), [&](int64_t begin, int64_t end) {
    if (op.x.dtype == op.out.dtype) {
      const int64_t size = size_of(op.x.dtype);
      std::memmove(op.out.as<std::byte>() + begin * size, op.x.as<std::byte>() + begin * size,
                   (end - begin) * size);
    } else if (op.out.dtype == DType::bf16) {
      copy_row(op.x.as<float>() + begin, op.out.as<Bf16>() + begin, end - begin);
    } else {
      copy_row(op.x.as<Bf16>() + begin, op.out.as<float>() + begin, end - begin);
    }
  });
}

void run(const op::Axpby& op, const Context& /*context*/) {
  with_element_type(op.out, [&]<class T>() {
    for_elements(op.out.size(), [&](int64_t begin, int64_t end) {
      const auto* x = op.x.as<T>();
      const auto* y = op.y.as<T>();
      auto* out = op.out.as<T>();
      const Vec alpha = splat(op.alpha);
      const Vec beta = splat(op.beta);
      each_vector(begin, end,
                  [&](auto at) { at.store(out, hn::MulAdd(alpha, at.load(x), beta * at.load(y))); });
    });
  });
}

void run(const op::Gather& op, const Context& /*context*/) {
  with_element_type(op.out, [&]<class T>() {
    for_rows(op.out.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int32_t id = op.ids.as<int32_t>()[row];
        const T* addend = rows_of<T>(op.addend)[row];
        T* out = rows_of<T>(op.out)[row];
        const auto add = [&](const auto* entry) {
          addend ? add_row(entry, addend, out, op.out.cols) : copy_row(entry, out, op.out.cols);
        };
        if (op.packed) {
          for (int64_t col = 0; col < op.out.cols; ++col) {
            const float entry = element_of(op.packed, id, col);
            out[col] = narrowed<T>(addend ? entry + widened(addend[col]) : entry);
          }
        } else {
          op.table.dtype == DType::f32 ? add(rows_of(op.table)[id]) : add(rows_of<T>(op.table)[id]);
        }
      }
    });
  });
}

void run(const op::ScatterAdd& op, const Context& /*context*/) {
  // Each entry has one owner, which adds its rows in order. How many owners there are changes no sum.
  const auto owners =
      static_cast<int32_t>(std::min<int64_t>(thread_count(), divide_up(op.x.size(), kTaskElements)));
  with_element_type(op.x, [&]<class T>() {
    for_tasks(owners, [&](int64_t owner) {
      for (int64_t row = 0; row < op.x.rows; ++row) {
        const int32_t id = op.ids.as<int32_t>()[row];
        if (id % owners != owner) continue;
        float* entry = rows_of(op.table)[id];
        add_row(entry, rows_of<T>(op.x)[row], entry, op.x.cols);
      }
    });
  });
}

void run(const op::Dropout& op, const Context& /*context*/) {
  const auto* noise = op.noise.as<uint64_t>();
  with_element_type(op.x, [&]<class T>() {
    for_rows(op.x.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const Random stream =
            op.row_stream(noise[0], noise[1], op.places ? op.places.as<int32_t>()[row] : row);
        const T* x = rows_of<T>(op.x)[row];
        T* out = rows_of<T>(op.out)[row];
        for (int64_t first = 0; first < op.x.cols; first += kDropoutChunk) {
          const auto factors = dropout_factors(op, stream, first);
          each_vector(std::min(kDropoutChunk, op.x.cols - first),
                      [&](auto at) { at.store(out + first, at.load(x + first) * at.load(factors.data())); });
        }
      }
    });
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
