#define HWY_TARGET_INCLUDE "backend/cpu/linear.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/matmul-inl.h"
#include "backend/cpu/panel-inl.h"
#include "backend/cpu/product-inl.h"
#include "backend/cpu/tile-inl.h"
#include "base/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// The rows of A as 16-bit integers for i8 weights, or in groups of 8 bits for u4x2 where they may be
/// rounded. The integers' padding is multiplied by zeros, so it may hold anything.
struct QuantisedRows {
  ScratchParts parts;
  Rows<float> scales;  // one for each row of levels
  Rows<int16_t> levels;
  Rows<Q4Input> groups;

  QuantisedRows(const op::Matmul& op, std::byte* workspace) : parts(reinterpret_cast<float*>(workspace)) {
    if (op.packed.values.dtype == DType::i8) {
      scales = parts.take(op.a.rows, 1);
      levels = parts.take<int16_t>(op.a.rows, op.packed.padded_cols());
    } else if (op.packed.is_q4() && op.rounds_a) {
      groups = parts.take<Q4Input>(op.a.rows, op.packed.padded_cols() / op::Panels::kQ4Group);
    }
  }

  explicit operator bool() const { return levels || groups; }
};

/// Returns the scale, which is NaN if an element is not finite.
float quantise_row(const float* x, int64_t count, int16_t* levels) {
  const float scale = largest_magnitude(x, count) / op::Matmul::kLevels;
  if (std::isnan(scale)) return scale;
  const Vec inverse = splat(1 / scale);
  const hn::Rebind<int16_t, Floats> shorts;
  each_vector(count, [&](auto at) {
    hn::StoreU(hn::DemoteTo(shorts, hn::NearestInt(at.load(x) * inverse)), shorts, levels + at.offset);
  });
  for (int64_t quad = 0; quad < count; quad += 4) std::swap(levels[quad + 1], levels[quad + 2]);
  return scale;
}

struct Range {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
  /// One of `count` parts whose sizes differ by 1 at most.
  Range part(int64_t index, int64_t count) const {
    return {first + size() * index / count, first + size() * (index + 1) / count};
  }
};

/// Up to this many rows a product is memory-bound, and past it compute-bound.
constexpr int64_t kStreamedRows = 32;
constexpr int64_t kTaskRows = 256;
/// These stay in the second-level cache, while a strip of A that passes them stays in the first.
constexpr int64_t kTaskPanels = 4;
/// From this many rows on, bf16 weights are widened once for all of them, and not again for each strip.
constexpr int64_t kWidenedRows = 48;
/// Enough to cover the latency of memory.
constexpr int64_t kLeadBytes = 512;

/// Multiplies some rows by some panels and, unless `second` is 0, by the panels that far after them.
class Task {
 public:
  Task(const op::Matmul& op, const QuantisedRows& quantised, Range rows, Range panels, int64_t second = 0)
      : op_(op),
        quantised_(quantised),
        values_(op.packed.values),
        rows_(rows),
        panels_(panels),
        second_(second),
        is_wide_(kWidePanels > 1 && rows.size() >= kWidenedRows && !quantised),
        strips_(divide_up(rows.size(), is_wide_ ? kWideRows : kPassRows)),
        depth_(quantised ? op.packed.padded_cols() : op.k()),
        // Float weights are summed in Matmul's blocks, so packing f32 changes no bit of a result.
        block_(quantised ? depth_ : depth_block(depth_)),
        lookahead_{.address = reinterpret_cast<uintptr_t>(values_at(panels.first, 0)) + lead_bytes(),
                   .pace = static_cast<uintptr_t>(divide_up(
                       kCacheLineFloats * size_of(DType::f32) * (is_wide_ ? panels.size() : 1), strips_))} {}

  /// `scratch` holds kTaskPanels of one block.
  void run(float* scratch) {
    if (values_.dtype == DType::bf16 ? rows_.size() >= kWidenedRows : op_.packed.is_q4() && !quantised_) {
      widened_ = {scratch, block_ * kPanelRows};
      lookahead_.pace = divide_up(lookahead_.pace,
                                  op_.packed.is_q4() ? 8 : 2);  // passes then read that many times the lines
    }
    for (int64_t begin = 0; begin < depth_; begin += block_) {
      for (int64_t index = 0; widened_ && index < panels_.size(); ++index)
        unpack(op_.packed, panels_.first + index, begin, std::min(block_, depth_ - begin), widened_[index]);
      for (int64_t strip = 0; strip < strips_; ++strip) {
        const Range rows = rows_.part(strip, strips_);
        if (is_wide_) wide_pass(rows, begin);
        for (int64_t panel = panels_.first; !is_wide_ && panel < panels_.end; ++panel)
          pass(rows, panel, begin);
      }
    }
    if (op_.activation == op::Activation::none) return;
    activate_from(panels_.first);
    if (second_ > 0) activate_from(panels_.first + second_);
  }

 private:
  const std::byte* values_at(int64_t panel, int64_t col) const {
    return values_.as<std::byte>() + op_.packed.value_index(panel * kPanelRows, col) * size_of(values_.dtype);
  }

  /// The first strip reads at full speed, so what it is about to read must already be prefetched.
  int64_t lead_bytes() const {
    if (strips_ == 1) return kLeadBytes;
    return (panels_.size() == 1 ? op_.packed.value_index(0, block_) : panels_.size() * values_.cols) *
           size_of(values_.dtype);
  }

  const void* input_at(int64_t row, int64_t col) const {
    if (quantised_.groups) return quantised_.groups[row];
    return quantised_.levels ? static_cast<const void*>(quantised_.levels[row]) : rows_of(op_.a)[row] + col;
  }

  void pass(Range rows, int64_t panel, int64_t begin) {
    const Pass pass{.x = input_at(rows.first, begin),
                    .x_stride = quantised_.groups ? quantised_.groups.stride : depth_,
                    .values = widened_ ? static_cast<const void*>(widened_[panel - panels_.first])
                                       : values_at(panel, begin),
                    .scales = rows_of<Bf16>(op_.packed.scales)[panel],
                    .depth = std::min(block_, depth_ - begin),
                    .second_values = second_ * values_.cols,
                    .second_scales = second_ * op_.packed.scales.cols};
    // The results' cache lines arrive while the sums are made.
    for (int64_t row = rows.first; row < rows.end; ++row)
      prefetch(linear().data, row * op_.out.cols + panel * kPanelRows);
    HWY_ALIGN std::array<float, kPassRows * kPanelRows> sums;
    pass_kernel(widened_ ? DType::f32 : values_.dtype, rows.size(), second_ > 0)(pass, lookahead_,
                                                                                 sums.data());
    write(sums.data(), rows, panel, begin > 0);
    if (second_ > 0) write(&sums[rows.size() * kPanelRows], rows, panel + second_, begin > 0);
  }

  void wide_pass(Range rows, int64_t begin) {
    const Pass pass{
        .x = input_at(rows.first, begin),
        .x_stride = depth_,
        .values = widened_ ? static_cast<const void*>(widened_.data) : values_at(panels_.first, begin),
        .depth = std::min(block_, depth_ - begin),
        .second_values = widened_ ? widened_.stride : values_.cols};
    for (int64_t row = rows.first; row < rows.end; ++row) {
      for (int64_t panel = panels_.first; panel < panels_.end; ++panel)
        prefetch(linear().data, row * op_.out.cols + panel * kPanelRows);
    }
    HWY_ALIGN std::array<float, kWidePanels * kWideRows * kPanelRows> sums;
    wide_pass_kernel(rows.size(), panels_.size())(pass, lookahead_, sums.data());
    for (int64_t index = 0; index < panels_.size(); ++index)
      write(&sums[index * rows.size() * kPanelRows], rows, panels_.first + index, begin > 0);
  }

  /// Where the sums go, before any activation.
  Rows<float> linear() const { return rows_of(op_.pre_activation ? op_.pre_activation : op_.out); }

  /// The first block along k adds the addend and the bias, and the others add to it.
  void write(const float* sums, Range rows, int64_t panel, bool adds) const {
    const int64_t col = panel * kPanelRows;
    const Rows<float> out = linear().from(rows.first, col);
    const Rows<const float> before = adds ? out : rows_of(op_.addend).from(rows.first, col);
    const float* bias = adds ? nullptr : rows_of(op_.bias).from(0, col).data;
    const float* scales = quantised_.scales[rows.first];
    const int64_t count = rows.size();
    each_vector(std::min(kPanelRows, op_.out.cols - col), [=](auto at) {
      const Vec shift = bias ? at.load(bias) : splat(0);
      for (int64_t row = 0; row < count; ++row) {
        const Vec start = before ? at.load(before.data + row * before.stride) : shift;
        const Vec sum = hn::MulAdd(at.load(sums + row * kPanelRows), splat(scales ? scales[row] : 1), start);
        at.store(out.data + row * out.stride, before && bias ? sum + shift : sum);
      }
    });
  }

  void activate_from(int64_t panel) const {
    const int64_t col = panel * kPanelRows;
    activate(op_.activation, linear().from(rows_.first, col), rows_of(op_.out).from(rows_.first, col),
             {rows_.size(), std::min(op_.out.cols - col, panels_.size() * kPanelRows)});
  }

  const op::Matmul& op_;
  const QuantisedRows& quantised_;
  const Tensor& values_;
  Range rows_;
  Range panels_;
  int64_t second_;
  bool is_wide_;
  int64_t strips_;
  int64_t depth_;
  int64_t block_;
  Lookahead lookahead_;
  Rows<float> widened_;  // the present block of each panel, or absent
};

}  // namespace

int64_t linear_workspace_bytes(const op::Matmul& op) {
  return QuantisedRows(op, nullptr).parts.floats() * size_of(DType::f32);
}

void run_linear(const op::Matmul& op, const Context& context) {
  const QuantisedRows quantised(op, context.workspace);
  if (quantised) {
    for_rows(op.a.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float* x = rows_of(op.a)[row];
        if (quantised.groups) {
          quantise_for_q4(x, op.a.cols, quantised.groups[row]);
        } else {
          *quantised.scales[row] = quantise_row(x, op.a.cols, quantised.levels[row]);
        }
      }
    });
  }
  // The split into tasks changes no bit of the result, so it may depend on the thread count.
  const Range rows{0, op.a.rows};
  const Range panels{0, op.packed.values.rows};
  if (rows.size() <= kPassRows / 2 && (quantised || !op.packed.is_q4())) {
    // A core reads faster from two places than from one.
    const int64_t half = divide_up(panels.size(), 2);
    return for_tasks(half, [&](int64_t task) {
      Task(op, quantised, rows, {task, task + 1}, task + half < panels.end ? half : 0)
          .run(context.thread_scratch());
    });
  }
  const int64_t down = divide_up(rows.size(), kTaskRows);
  const int64_t across =
      rows.size() <= kStreamedRows
          ? panels.size()
          : std::min(panels.size(), round_up(divide_up(panels.size(), kTaskPanels), thread_count()));
  for_tasks(down * across, [&](int64_t task) {
    Task(op, quantised, rows.part(task / across, down), panels.part(task % across, across))
        .run(context.thread_scratch());
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
