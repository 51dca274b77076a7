#define HWY_TARGET_INCLUDE "backend/cpu/tile.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/matmul-inl.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/product-inl.h"
#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// How many rows ahead packing prefetches: the hardware prefetcher misses strided reads.
constexpr int64_t kRowsAhead = 8;

Rows<const float> b_from(const op::Matmul& op, Rows<const float> b, int64_t depth, int64_t col) {
  return op.transpose_b ? b.from(col, depth) : b.from(depth, col);
}

/// A tile's sums over one block of depth. The first block brings in the addend and the bias.
struct Block {
  int64_t begin = 0;
  int64_t depth = 0;
  Result result;
  bool activates = false;
};

template <class Body>
void each_block(const op::Matmul& op, const Result& result, const Body& body) {
  const int64_t k = op.k();
  const int64_t size = depth_block(k);
  const Result onward{.out = result.out, .addend = result.out, .alpha = op.alpha};
  for (int64_t begin = 0; begin == 0 || begin < k; begin += size) {
    body(Block{.begin = begin,
               .depth = std::min(size, k - begin),
               .result = begin == 0 ? result : onward,
               .activates = begin + size >= k && op.activation != op::Activation::none});
  }
}

HWY_NOINLINE void copy_panels(Rows<const float> b, int64_t depth, int64_t cols, float* packed) {
  for (int64_t step = 0; step < depth; ++step) {
    const float* from = b.data + step * b.stride;
    float* to = packed + step * kPanel;
    int64_t left = cols;
    for (; left >= kPanel; left -= kPanel, from += kPanel, to += depth * kPanel) {
      for (int64_t col = 0; col < kPanel; col += kCacheLineFloats)
        prefetch(from + col, kRowsAhead * b.stride);
      HWY_UNROLL(4)
      for (int64_t col = 0; col < kPanel; col += kLanes) Whole{col}.store(to, Whole{col}.load(from));
    }
    copy_row(from, to, left);
  }
}

/// Lays out `cols` of a tile's columns of B, from `col` on, panel by panel, each [depth, kPanel].
void pack_b(const op::Matmul& op, const Tile& tile, const Block& block, int64_t col, int64_t cols,
            float* packed) {
  const Rows<const float> b = b_from(op, tile.b, block.begin, col);
  if (!op.packed && !op.transpose_b) return copy_panels(b, block.depth, cols, packed);
  for (int64_t part = 0; part < cols; part += kPanel) {
    const int64_t width = std::min(kPanel, cols - part);
    const Rows<float> panel{packed + part * block.depth, kPanel};
    if (!op.packed) transpose(b.from(part, 0), {width, block.depth}, panel);
    for (int64_t step = 0; op.packed && step < block.depth; step += kPanelRows) {
      unpack_rows(op.packed, (block.begin + step) / kPanelRows, tile.col + col + part,
                  {std::min(kPanelRows, block.depth - step), width}, panel.from(step, 0));
    }
  }
}

/// Lays a transposed A out strip by strip, each [depth, kStrip].
HWY_NOINLINE void pack_a(Left a, int64_t rows, int64_t depth, float* packed) {
  constexpr int64_t kSteps = 8;  // fill whole cache lines of a strip, from few enough rows to stay in cache
  const int64_t stride = a.depth_stride;
  for (int64_t begin = 0; begin < depth; begin += kSteps) {
    const int64_t steps = std::min(kSteps, depth - begin);
    for (int64_t row = 0; row < rows; row += kStrip) {
      const float* from = a.data + begin * stride + row;
      float* to = packed + row * depth + begin * kStrip;
      if (steps == kSteps && row + kStrip <= rows) {
        HWY_UNROLL(8)
        for (int64_t step = 0; step < kSteps; ++step) {
          prefetch(from, (step + kRowsAhead) * stride);
          std::memcpy(to + step * kStrip, from + step * stride, kStrip * sizeof(float));
        }
        continue;
      }
      for (int64_t i = 0; i < std::min(kStrip, rows - row); ++i) {
        for (int64_t step = 0; step < steps; ++step) to[step * kStrip + i] = from[step * stride + i];
      }
    }
  }
}

/// A tile's rows of A over one block, strip by strip.
class Strips {
 public:
  Strips(const op::Matmul& op, const Tile& tile, const Block& block, float* scratch)
      : a_(tile.a.from(0, block.begin)),
        packed_(op.transpose_a ? scratch + kMaxPackedBFloats : nullptr),
        depth_(block.depth) {
    if (packed_) pack_a(a_, tile.shape.rows, depth_, packed_);
  }

  Left from(int64_t row) const {
    return packed_ ? Left::transposed({packed_ + row * depth_, kStrip}) : a_.from(row, 0);
  }

 private:
  Left a_;
  float* packed_;  // null where A is read in place
  int64_t depth_;
};

/// Multiplies the rows of A by the packed columns [col, end) of B, and activates each strip while it is in
/// cache.
void sweep_rows(const op::Matmul& op, const Tile& tile, const Block& block, int64_t col, int64_t end,
                const Strips& a, const float* packed_b) {
  const Right b{.data = packed_b, .depth_stride = kPanel, .panel_stride = kPanel * block.depth};
  for (int64_t row = tile.lower_only ? col / kStrip * kStrip : 0; row < tile.shape.rows; row += kStrip) {
    const int64_t needed = tile.lower_only ? std::min(end, round_up(row + kStrip, kLanes)) : end;
    const Shape strip{std::min(kStrip, tile.shape.rows - row), needed - col};
    const Result result = block.result.from(row, col);
    multiply(a.from(row), b, result, {strip.rows, strip.cols, block.depth});
    if (block.activates) activate(op.activation, result.out, tile.activated.from(row, col), strip);
  }
}

void compute_packed(const op::Matmul& op, const Tile& tile, float* scratch) {
  const int64_t cols = tile.shape.cols;
  const int64_t width = part_size(cols, divide_up(cols, packed_cols(depth_block(op.k()))), kPanel);
  each_block(op, tile.result, [&](const Block& block) {
    const Strips a(op, tile, block, scratch);
    for (int64_t col = 0; col < cols; col += width) {
      const int64_t end = std::min(cols, col + width);
      pack_b(op, tile, block, col, end - col, scratch);
      sweep_rows(op, tile, block, col, end, a, scratch);
    }
  });
}

/// Reads B once and in place. A transposed B is read from start to end, kLanes rows at a time.
void compute_few_rows(const op::Matmul& op, const Tile& tile) {
  const int64_t width = op.transpose_b ? kLanes : tile.shape.cols;
  for (int64_t col = 0; col < tile.shape.cols; col += width) {
    each_block(op, tile.result.from(0, col), [&](const Block& block) {
      const Left a = tile.a.from(0, block.begin);
      const Rows<const float> b = b_from(op, tile.b, block.begin, col);
      const Extent extent{tile.shape.rows, std::min(width, tile.shape.cols - col), block.depth};
      if (!op.transpose_b) return multiply(a, Right::plain(b), block.result, extent);
      // Each block prefetches its share of the next kLanes rows.
      multiply_transposed(a, b, block.result, extent, kLanes * (b.stride + block.begin) - block.begin);
    });
  }
  if (op.activation != op::Activation::none)
    activate(op.activation, tile.result.out, tile.activated, tile.shape);
}

}  // namespace

int64_t packed_cols(int64_t depth) {
  static const int64_t kFloats = std::clamp(second_level_cache_bytes() / 2 / size_of(DType::f32),
                                            kMinPackedCols * kMaxDepth, kMaxPackedBFloats);
  return kFloats / std::max<int64_t>(depth, 1) / kPanel * kPanel;
}

Tile tile_at(const op::Matmul& op, int64_t matrix, int64_t row, int64_t col, Shape most) {
  const Rows<const float> a = rows_of(op.a).from(matrix * (op.a.rows / op.batch), 0);
  const Rows<const float> b = rows_of(op.b).from(matrix * (op.b.rows / op.batch), 0);
  const Result result{.out = rows_of(op.pre_activation ? op.pre_activation : op.out),
                      .addend = rows_of(op.addend),
                      .bias = rows_of(op.bias).data,
                      .alpha = op.alpha,
                      .beta = op.beta};
  return {.a = (op.transpose_a ? Left::transposed(a) : Left::plain(a)).from(row, 0),
          .b = b_from(op, b, 0, col),
          .col = col,
          .result = result.from(matrix * op.m() + row, col),
          .activated = rows_of(op.out).from(matrix * op.m() + row, col),
          .shape = {std::min(most.rows, op.m() - row), std::min(most.cols, op.n() - col)}};
}

void compute(const op::Matmul& op, const Tile& tile, float* scratch) {
  if (op.m() <= kFewRows && !op.packed) {
    compute_few_rows(op, tile);
  } else {
    compute_packed(op, tile, scratch);
  }
}

void keep_b(const op::Matmul& op, const Tile& tile, float* scratch) {
  const int64_t cols = tile.shape.cols;
  each_block(op, tile.result, [&](const Block& block) {
    pack_b(op, tile, block, 0, cols, scratch + block.begin * round_up(cols, kPanel));
  });
}

void compute_with_kept_b(const op::Matmul& op, const Tile& tile, float* scratch) {
  const int64_t cols = tile.shape.cols;
  each_block(op, tile.result, [&](const Block& block) {
    sweep_rows(op, tile, block, 0, cols, Strips(op, tile, block, scratch),
               scratch + block.begin * round_up(cols, kPanel));
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
