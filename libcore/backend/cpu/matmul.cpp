#define HWY_TARGET_INCLUDE "backend/cpu/matmul.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/blas.h"
#include "backend/cpu/matmul-inl.h"
#include "backend/cpu/product-inl.h"
#include "backend/cpu/tile-inl.h"
#include "base/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

// Splits a product into tasks. No split changes a bit of the result, so it may depend on the thread count.

/// Multiply-adds that are worth a task of their own.
constexpr int64_t kTaskWork = 128 * 1024;

/// A product's output, cut into at least `wanted` tiles where its size allows.
class Grid {
 public:
  Grid(const op::Matmul& op, int64_t wanted) {
    const int64_t m = op.m();
    const int64_t n = op.n();
    int64_t down = op.transpose_a ? divide_up(m, kPackedARows) : 1;
    int64_t across = m <= kFewRows ? wanted : 1;
    // Squarer tiles repeat less packing. Cutting the columns repeats none when A is read in place.
    while (down * across < wanted) {
      const bool repeats = op.transpose_a || n / across < 4 * kMinPackedCols;
      (repeats && m / down >= n / across ? down : across) *= 2;
    }
    tile_ = {m <= kFewRows ? m : part_size(m, down, kStrip), part_size(n, across, kPanel)};
    across_ = divide_up(n, tile_.cols);
    count_ = divide_up(m, tile_.rows) * across_;
  }

  int64_t count() const { return count_; }
  Tile tile(const op::Matmul& op, int64_t matrix, int64_t index) const {
    return tile_at(op, matrix, index / across_ * tile_.rows, index % across_ * tile_.cols, tile_);
  }

 private:
  Shape tile_;
  int64_t across_ = 0;
  int64_t count_ = 0;
};

void run_tiles(const op::Matmul& op, const Context& context) {
  const Grid grid(op, divide_up(wanted_tasks(op), op.batch));
  for_tasks(op.batch * grid.count(), [&](int64_t task) {
    compute(op, grid.tile(op, task / grid.count(), task % grid.count()), context.thread_scratch());
  });
}

/// How many of B's columns a thread should keep packed across tasks of different rows of A, or 0 for none.
int64_t kept_cols(const op::Matmul& op) {
  const int64_t most = packed_cols(op.k());
  // A is read once for each group of columns, and packed as often if it is transposed.
  if (most < op.n() && (op.transpose_a || most < kMinPackedCols)) return 0;
  const int64_t cols = part_size(op.n(), divide_up(op.n(), most), kPanel);
  // Every thread may pack the same columns, which too few rows would not repay.
  return op.m() > kFewRows && 2 * op.m() >= cols * thread_count() ? cols : 0;
}

/// Small tasks then cost no more packing than large ones, and threads of uneven speed end together.
void run_with_kept_b(const op::Matmul& op, const Context& context, int64_t cols) {
  const int64_t across = divide_up(op.n(), cols);
  const int64_t parts =
      std::max(divide_up(wanted_tasks(op), op.batch * across), op.m() * cols * op.k() / (8 * kTaskWork));
  const int64_t rows = part_size(op.m(), parts, op.transpose_a ? std::lcm(kStrip, kCacheLineFloats) : kStrip);
  const int64_t down = divide_up(op.m(), rows);
  std::array<int64_t, kMaxThreads> kept_groups;
  std::fill_n(kept_groups.begin(), thread_count(), -1);
  for_tasks(op.batch * across * down, [&](int64_t task) {
    const int64_t group = task / down;
    const Tile tile = tile_at(op, group / across, task % down * rows, group % across * cols, {rows, cols});
    if (int64_t& kept = kept_groups[thread_index()]; kept != group) {
      keep_b(op, tile, context.thread_scratch());
      kept = group;
    }
    compute_with_kept_b(op, tile, context.thread_scratch());
  });
}

bool is_plain(const op::Matmul& op) {
  return !op.bias && op.activation == op::Activation::none;
}

/// out = beta addend + x
void add_addend(const Result& result, Rows<const float> x, Shape shape) {
  const Vec beta = splat(result.beta);
  for (int64_t row = 0; row < shape.rows; ++row) {
    const float* addend = result.addend[row];
    const float* from = x[row];
    float* out = result.out[row];
    each_vector(shape.cols, [&](auto at) {
      at.store(out, addend ? hn::MulAdd(beta, at.load(addend), at.load(from)) : at.load(from));
    });
  }
}

/// The gradient of a small matrix of weights has too few elements to share out, but many blocks along k
/// (split-K). This is the workspace that keeps each block's sums, or 0 for another product.
int64_t block_sum_floats(const op::Matmul& op) {
  const bool suits = op.transpose_a && !op.transpose_b && op.batch == 1 && is_plain(op) &&
                     op.k() > kMaxDepth && op.out.size() <= 64 * 1024;
  return suits ? divide_up(op.k(), kMaxDepth) * op.out.size() : 0;
}

constexpr int64_t kMaxBlockSumFloats = int64_t{1} << 20;

/// Adds the blocks up in the order that one tile would.
void run_by_depth(const op::Matmul& op, const Context& context) {
  const int64_t size = depth_block(op.k());
  const int64_t blocks = divide_up(op.k(), size);
  const Rows<float> sums{reinterpret_cast<float*>(context.workspace), op.out.size()};
  const Grid grid(
      op, blocks < 4 * int64_t{thread_count()} ? thread_count() / std::gcd(blocks, thread_count()) : 1);
  for_tasks(blocks * grid.count(), [&](int64_t task) {
    const int64_t block = task / grid.count();
    op::Matmul part = op;
    part.a.data = rows_of(op.a)[block * size];
    part.b.data = rows_of(op.b)[block * size];
    part.a.rows = part.b.rows = std::min(size, op.k() - block * size);
    part.out.data = sums[block];
    part.addend = {};
    compute(part, grid.tile(part, 0, task % grid.count()), context.thread_scratch());
  });
  for_elements(op.out.size(), [&](int64_t begin, int64_t end) {
    const Result result = tile_at(op, 0, 0, begin, {}).result;
    add_addend(result, sums.from(0, begin), {1, end - begin});
    for (int64_t block = 1; block < blocks; ++block)
      add_row(result.out[0], sums[block] + begin, result.out[0], end - begin);
  });
}

/// An addend need not be symmetric, so it is added after the mirroring.
bool is_mirrored(const op::Matmul& op) {
  return op.symmetric && op.addend.data != op.out.data && op.m() >= 32;
}

void mirror_lower_half(Rows<float> square, int64_t size) {
  for (int64_t row = 0; row < size; row += kLanes) {
    const int64_t rows = std::min(kLanes, size - row);
    transpose(square.from(row, 0), {rows, row}, square.from(0, row));
    const Rows<float> corner = square.from(row, row);
    for (int64_t i = 1; i < rows; ++i) {
      for (int64_t j = 0; j < i; ++j) corner[j][i] = corner[i][j];
    }
  }
}

void run_symmetric(const op::Matmul& op, const Context& context) {
  int64_t across = divide_up(op.n(), kPackedARows);
  while (op.batch * across * (across + 1) / 2 < wanted_tasks(op)) ++across;
  const int64_t side = part_size(op.n(), across, kPanel);
  across = divide_up(op.n(), side);
  for_tasks(op.batch * across * across, [&](int64_t task) {
    const int64_t matrix = task / (across * across);
    const int64_t row = task / across % across * side;
    const int64_t col = task % across * side;
    if (col > row) return;
    const Tile tile = tile_at(op, matrix, row, col, {side, side});
    Tile product = tile;
    product.result.addend = {};
    product.lower_only = row == col;
    compute(op, product, context.thread_scratch());
    if (row == col) {
      mirror_lower_half(tile.result.out, tile.shape.rows);
    } else {
      const Tile mirror = tile_at(op, matrix, col, row, {side, side});
      transpose(tile.result.out, tile.shape, mirror.result.out);
      if (op.addend) add_addend(mirror.result, mirror.result.out, mirror.shape);
    }
    if (op.addend) add_addend(tile.result, tile.result.out, tile.shape);
  });
}

}  // namespace

int64_t wanted_tasks(const op::Matmul& op) {
  const int64_t threads = thread_count();
  const int64_t work = op.batch * std::max(op.m(), kFewRows) * op.n() * op.k() / kTaskWork;
  if (threads == 1 || work < threads) return std::clamp<int64_t>(work, 1, threads);
  return threads * std::clamp<int64_t>(work / threads / 512, 1, 4);
}

int64_t workspace_bytes(const op::Matmul& op) {
  if (op.a.dtype == DType::bf16) return 0;
  if (op.packed && op.transpose_b) return std::max(linear_workspace_bytes(op), unit_workspace_bytes(op));
  return std::min(block_sum_floats(op), kMaxBlockSumFloats) * size_of(DType::f32);
}

int64_t scratch_floats(const op::Matmul& op) {
  return op.a.dtype == DType::bf16 || op.rounds_a ? std::max(kTileScratchFloats, unit_scratch_floats())
                                                  : kTileScratchFloats;
}

void run(const op::Matmul& op, const Context& context) {
  if (op.out.size() == 0) return;
  if (suits_units(op, *context.units)) return run_on_units(op, context);
  if (op.packed && op.transpose_b) return run_linear(op, context);
  if (is_mirrored(op)) return run_symmetric(op, context);
  // These kernels have been measured against OpenBLAS on AVX2 and AVX-512 only.
  if (HWY_TARGET > HWY_AVX2 && !op.packed && run_with_blas(op)) return;
  const int64_t block_sums = block_sum_floats(op);
  if (thread_count() > 1 && block_sums > 0 && block_sums <= kMaxBlockSumFloats)
    return run_by_depth(op, context);
  if (const int64_t cols = kept_cols(op)) return run_with_kept_b(op, context, cols);
  run_tiles(op, context);
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
