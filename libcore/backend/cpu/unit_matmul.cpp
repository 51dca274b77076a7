#define HWY_TARGET_INCLUDE "backend/cpu/unit_matmul.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/matmul-inl.h"
#include "backend/cpu/product-inl.h"
// After product-inl.h.
#include "backend/cpu/pairs-inl.h"
#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

// Products on the bf16 and int8 units. A task sums its tile in f32, in its thread's scratch memory, and then
// rounds and stores each block of it while that is in cache. An element is one chain of sums over the whole
// depth, so no split changes a bit.

/// What one call of a unit takes. Its rows are whole strips for every unit, and its B stays in the
/// second-level cache.
constexpr Extent kUnitBlock{.rows = 96, .cols = 256, .depth = 512};
constexpr int64_t kWidestTile = 4 * kPanelRows;  // in a unit's registers
/// A tile packs B anew, and a transposed A too. Weights that are packed already allow narrow tiles.
constexpr Shape kTallTile{960, 256};
constexpr Shape kSquareTile{480, 512};
constexpr Shape kNarrowTile{288, kWidestTile};

struct UnitBuffers {
  ScratchParts parts;
  float* sums = parts.take(kTallTile.rows, kTallTile.cols).data;
  Bf16* a = parts.take<Bf16>(kTallTile.rows, kUnitBlock.depth).data;
  Bf16* b = parts.take<Bf16>(kUnitBlock.cols, kUnitBlock.depth).data;
  float* spare = parts.take(kUnitBlock.rows, kUnitBlock.cols).data;

  explicit UnitBuffers(float* scratch) : parts(scratch) {}
};
static_assert(kSquareTile.size() <= kTallTile.size() &&
              kPanelRows * kUnitBlock.depth <= kUnitBlock.rows * kUnitBlock.cols);

/// Part of one product of the batch.
struct Area {
  int64_t matrix = 0;
  int64_t row = 0;
  int64_t col = 0;
  Shape shape;
};

/// Turns an area's sums into results. With an activation it overwrites the sums.
template <class T>
void finish_as(const op::Matmul& op, const Area& area, Rows<float> sums) {
  const bool activates = op.activation != op::Activation::none;
  const T* bias = rows_of<T>(op.bias).from(0, area.col).data;
  const Vec alpha = splat(op.alpha);
  const Vec beta = splat(op.beta);
  for (int64_t i = 0; i < area.shape.rows; ++i) {
    const auto in = [&](const Tensor& tensor) {
      return rows_of<T>(tensor).from(area.matrix * op.m() + area.row + i, area.col).data;
    };
    float* own = sums[i];
    const T* addend = in(op.addend);
    T* linear = in(activates ? op.pre_activation : op.out);
    each_vector(area.shape.cols, [&](auto at) {
      Vec value = at.load(own) * alpha;
      if (addend) value = hn::MulAdd(beta, at.load(addend), value);
      if (bias) value += at.load(bias);
      if (linear) at.store(linear, value);
      if (activates) at.store(own, value);
    });
    if (!activates) continue;
    activate(op.activation, sums.from(i, 0), sums.from(i, 0), {1, area.shape.cols});
    copy_row(own, in(op.out), area.shape.cols);
  }
}

void finish(const op::Matmul& op, const Area& area, Rows<float> sums) {
  with_element_type(op.out, [&]<class T>() { finish_as<T>(op, area, sums); });
}

void for_tiles(const op::Matmul& op, Shape most, FunctionRef<void(const Area&)> body) {
  int64_t down = divide_up(op.m(), most.rows);
  int64_t across = divide_up(op.n(), most.cols);
  for (const int64_t wanted = wanted_tasks(op); op.batch * down * across < wanted;) {
    // Cutting the columns repeats no packing when A is read in place.
    const int64_t narrowest = op.transpose_a ? std::max(op.m() / down, 2 * kWidestTile) : 2 * kWidestTile;
    (op.n() / across >= narrowest || op.m() / down <= kUnitBlock.rows ? across : down) *= 2;
  }
  const Shape tile{part_size(op.m(), down, kUnitBlock.rows), part_size(op.n(), across, kWidestTile)};
  down = divide_up(op.m(), tile.rows);
  across = divide_up(op.n(), tile.cols);
  for_tasks(op.batch * down * across, [&](int64_t task) {
    const int64_t row = task / across % down * tile.rows;
    const int64_t col = task % across * tile.cols;
    body({task / (across * down),
          row,
          col,
          {std::min(tile.rows, op.m() - row), std::min(tile.cols, op.n() - col)}});
  });
}

bool has_pair_panels(const op::Matmul& op) {
  return op.packed && op.transpose_b && op.packed.values.dtype == DType::bf16;
}

class Bf16Tile {
 public:
  Bf16Tile(const op::Matmul& op, const Area& tile, const Context& context)
      : op_(op), tile_(tile), unit_(bf16_unit(context)), buffers_(context.thread_scratch()) {}

  void run() {
    const int64_t cols = needed_cols(tile_.shape.rows);
    const int64_t size = part_size(op_.k(), divide_up(op_.k(), kUnitBlock.depth), op::Panels::kBf16Multiple);
    for (begin_ = 0; cols > 0 && begin_ < op_.k(); begin_ += size) {
      depth_ = std::min(size, op_.k() - begin_);
      const Rows<const Bf16> a = left();
      for (int64_t col = 0; col < cols; col += kUnitBlock.cols) {
        const Rows<const Bf16> b = right(tile_.col + col, std::min(kUnitBlock.cols, cols - col));
        for (int64_t row = 0; row < tile_.shape.rows; row += kUnitBlock.rows)
          add_block(row, col, a.from(row, 0), b);
      }
    }
  }

 private:
  int64_t padded_depth() const { return round_up(depth_, unit_.depth_multiple); }

  /// Of the tile's columns, for its first `rows` rows. A symmetric product needs none past their last.
  int64_t needed_cols(int64_t rows) const {
    return op_.symmetric ? std::min(tile_.shape.cols, tile_.row + rows - tile_.col) : tile_.shape.cols;
  }

  Rows<const Bf16> matrix_of(const Tensor& stack) const {
    return rows_of<Bf16>(stack).from(tile_.matrix * (stack.rows / op_.batch), 0);
  }

  Rows<const Bf16> left() const {
    const Rows<const Bf16> a = matrix_of(op_.a);
    const Rows<Bf16> packed{buffers_.a, padded_depth()};
    if (op_.transpose_a) {
      pack_transposed_rows(a.from(begin_, tile_.row), {depth_, tile_.shape.rows}, packed);
    } else if (depth_ < packed.stride) {
      pack_rows(a.from(tile_.row, begin_), {tile_.shape.rows, depth_}, packed);
    } else {
      return a.from(tile_.row, begin_);
    }
    return packed;
  }

  Rows<const Bf16> right(int64_t col, int64_t cols) const {
    if (has_pair_panels(op_))
      return rows_of<Bf16>(op_.packed.values).from(col / kPanelRows, begin_ * kPanelRows);
    const PairPanels packed{buffers_.b, padded_depth()};
    if (op_.packed) {
      repack(col, cols, packed);
    } else if (op_.transpose_b) {
      pack_transposed_pairs(matrix_of(op_.b).from(col, begin_), {cols, depth_}, packed);
    } else {
      pack_pairs(matrix_of(op_.b).from(begin_, col), {depth_, cols}, packed);
    }
    return packed.panels();
  }

  /// From weights in any format, through f32, a panel at a time.
  void repack(int64_t col, int64_t cols, const PairPanels& packed) const {
    const Rows<float> spare{buffers_.spare, kPanelRows};
    for (int64_t part = 0; part < cols; part += kPanelRows) {
      const int64_t width = std::min(kPanelRows, cols - part);
      if (op_.transpose_b) {
        unpack(op_.packed, (col + part) / kPanelRows, begin_, depth_, spare.data);
      } else {
        for (int64_t step = 0; step < depth_; step += kPanelRows) {
          unpack_rows(op_.packed, (begin_ + step) / kPanelRows, col + part,
                      {std::min(kPanelRows, depth_ - step), width}, spare.from(step, 0));
        }
      }
      pack_pairs(spare, {depth_, width}, {packed.panels()[part / kPanelRows], packed.depth});
    }
  }

  void add_block(int64_t row, int64_t col, Rows<const Bf16> a, Rows<const Bf16> b) const {
    const int64_t rows = std::min(kUnitBlock.rows, tile_.shape.rows - row);
    const Area block{tile_.matrix,
                     tile_.row + row,
                     tile_.col + col,
                     {rows, std::min(kUnitBlock.cols, needed_cols(row + rows) - col)}};
    if (block.shape.cols <= 0) return;
    // Sums that are done in one step can all take the same memory.
    const Rows<float> sums = Rows<float>{buffers_.sums, round_up(tile_.shape.cols, kPanelRows)}.from(
        depth_ < op_.k() ? row : 0, col);
    unit_.multiply({a, b, sums, rows, divide_up(block.shape.cols, kPanelRows), padded_depth(), begin_ > 0});
    if (begin_ + depth_ < op_.k()) return;
    finish(op_, block, sums);
    if (!op_.symmetric || block.col >= block.row) return;
    const Shape below{rows, std::min(block.shape.cols, block.row - block.col)};
    const Rows<float> mirrored{buffers_.spare, kUnitBlock.rows};
    transpose(sums, below, mirrored);
    finish(op_, {block.matrix, block.col, block.row, {below.cols, below.rows}}, mirrored);
  }

  const op::Matmul& op_;
  Area tile_;
  const Bf16Unit& unit_;
  UnitBuffers buffers_;
  int64_t begin_ = 0;  // of the present step along the depth
  int64_t depth_ = 0;
};

void run_bf16(op::Matmul op, const Context& context) {
  if (op.a.dtype == DType::f32) {
    const Tensor rounded{context.workspace, DType::bf16, op.a.rows, op.a.cols};
    run(op::Copy{.x = op.a, .out = rounded}, context);
    op.a = rounded;
  }
  const Shape most = has_pair_panels(op) ? kNarrowTile : op.transpose_a ? kSquareTile : kTallTile;
  for_tiles(op, most, [&](const Area& tile) { Bf16Tile(op, tile, context).run(); });
}

/// A in 8 bits.
struct Int8Rows {
  ScratchParts parts;
  Rows<int8_t> levels;
  Rows<GroupScale> scales;

  Int8Rows(const op::Matmul& op, std::byte* workspace)
      : parts(reinterpret_cast<float*>(workspace)),
        levels(parts.take<int8_t>(op.m(), op.packed.padded_cols())),
        scales(parts.take<GroupScale>(op.m(), levels.stride / kPanelGroup)) {}
};

void run_int8(const op::Matmul& op, const Context& context) {
  const Int8Rows a(op, context.workspace);
  for_rows(op.a.shape(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t col = 0; col < op.a.cols; col += kPanelGroup) {
        const auto [scale, sum] =
            quantise_bytes(rows_of(op.a)[row] + col, std::min(kPanelGroup, op.a.cols - col),
                           {a.levels[row] + col, kPanelGroup});
        a.scales[row][col / kPanelGroup] = {scale, -128 * sum};
      }
    }
  });
  for_tiles(op, kNarrowTile, [&](const Area& tile) {
    const Rows<float> sums{context.thread_scratch(), kNarrowTile.cols};
    const int64_t panel = tile.col / kPanelRows;
    context.units->int8->multiply({a.levels.from(tile.row, 0), a.scales.from(tile.row, 0),
                                   rows_of<int8_t>(op.packed.values).from(panel, 0),
                                   rows_of<Bf16>(op.packed.scales).from(panel, 0), sums, tile.shape.rows,
                                   divide_up(tile.shape.cols, kPanelRows), a.scales.stride});
    finish(op, tile, sums);
  });
}

bool rounds_to(const op::Matmul& op, DType dtype) {
  return op.rounds_a && op.a.dtype == DType::f32 && op.packed && op.transpose_b &&
         op.packed.values.dtype == dtype;
}

}  // namespace

bool suits_units(const op::Matmul& op, const Units& units) {
  return op.a.dtype == DType::bf16 || (rounds_to(op, DType::bf16) && units.bf16 != nullptr) ||
         (rounds_to(op, DType::i8) && units.int8 != nullptr);
}

void run_on_units(const op::Matmul& op, const Context& context) {
  rounds_to(op, DType::i8) ? run_int8(op, context) : run_bf16(op, context);
}

int64_t unit_workspace_bytes(const op::Matmul& op) {
  if (rounds_to(op, DType::i8)) return Int8Rows(op, nullptr).parts.floats() * size_of(DType::f32);
  return rounds_to(op, DType::bf16) ? op.a.size() * size_of(DType::bf16) : 0;
}

int64_t unit_scratch_floats() {
  return UnitBuffers(nullptr).parts.floats();
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
