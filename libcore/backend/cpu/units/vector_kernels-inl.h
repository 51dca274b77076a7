// The kernels of units that work on vector registers, as templates over an `Isa` that wraps the instructions.
// The tests give them scalar twins of those. Include this inside a namespace that has the Isa's target
// attributes, after units.h and <utility>.
//
// Every Isa has kLanes floats in a `Sums`, and keeps kRows rows by kPanels panels in registers.

/// Every loop over a tile is unrolled, which keeps its sums in registers.
#define DEW_UNROLLED _Pragma("GCC unroll 32")

/// The default lead covers the latency of memory, where B is read for the first time.
template <class T>
[[gnu::always_inline]] inline void prefetch_panel(const T* values, uintptr_t lead_bytes = 512) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave an array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(values) + lead_bytes));
}

/// Runs `Tiles::run<rows, panels>(block, row, panel)` across some rows, with the widest tiles that fit.
template <class Tiles, int kRows, int kPanels, class Block>
void run_strip(const Block& block, int64_t row, int64_t panel) {
  for (; panel + kPanels <= block.panels; panel += kPanels)
    Tiles::template run<kRows, kPanels>(block, row, panel);
  if constexpr (kPanels > 1) run_strip<Tiles, kRows, kPanels / 2>(block, row, panel);
}

/// The same down the block. A strip of A stays in the first-level cache while the panels pass.
template <class Tiles, int kRows, int kPanels, class Block>
void run_strips(const Block& block, int64_t row = 0) {
  for (; row + kRows <= block.rows; row += kRows) run_strip<Tiles, kRows, kPanels>(block, row, 0);
  if constexpr (kRows > 1) {
    if (row < block.rows) run_strips<Tiles, kRows - 1, kPanels>(block, row);
  }
}

/// On `Isa::dot(sums, a, b)`, which adds two products of bf16 to each lane.
template <class Isa>
struct PairTiles {
  static void multiply(const Bf16Block& block) { run_strips<PairTiles, Isa::kRows, Isa::kPanels>(block); }

  template <int kRows, int kPanels>
  [[gnu::noinline]] static void run(const Bf16Block& block, int64_t row, int64_t panel) {
    constexpr int64_t kAcross = kPanels * kPanelRows / Isa::kLanes;
    const auto [a, a_stride] = block.a.from(row, 0);
    const auto [b, b_stride] = block.b.from(panel, 0);
    const auto [out, out_stride] = block.sums.from(row, panel * kPanelRows);
    typename Isa::Sums sums[kRows * kAcross];
    DEW_UNROLLED
    for (int i = 0; i < kRows * kAcross; ++i)
      sums[i] =
          block.adds ? Isa::load(out + i / kAcross * out_stride + i % kAcross * Isa::kLanes) : Isa::zero();
    for (int64_t step = 0; step < block.depth; step += 2) {
      DEW_UNROLLED
      for (int i = 0; i < kRows * kAcross; ++i) {
        const int64_t col = i % kAcross * Isa::kLanes;
        const Bf16* pairs = b + col / kPanelRows * b_stride + step * kPanelRows + col % kPanelRows * 2;
        if (i < kAcross && col % kPanelRows == 0) prefetch_panel(pairs);
        sums[i] = Isa::dot(sums[i], Isa::repeat(a + i / kAcross * a_stride + step), Isa::load(pairs));
      }
    }
    DEW_UNROLLED
    for (int i = 0; i < kRows * kAcross; ++i)
      Isa::store(out + i / kAcross * out_stride + i % kAcross * Isa::kLanes, sums[i]);
  }
};

/// out += a group's sums times the scales of their row and of their columns. The first group overwrites.
template <class Isa>
[[gnu::always_inline]] inline void add_group(float* out, typename Isa::Ints sums, float a_scale,
                                             typename Isa::Sums b_scales, bool is_first) {
  Isa::store(
      out, Isa::multiply_add(Isa::scaled(sums, a_scale), b_scales, is_first ? Isa::zero() : Isa::load(out)));
}

/// On `Isa::dot(ints, a, b)`, which adds four products of int8 to each lane.
template <class Isa>
struct QuadTiles {
  static void multiply(const Int8Block& block) { run_strips<QuadTiles, Isa::kRows, Isa::kPanels>(block); }

  template <int kRows, int kPanels>
  [[gnu::noinline]] static void run(const Int8Block& block, int64_t row, int64_t panel) {
    constexpr int64_t kAcross = kPanels * kPanelRows / Isa::kLanes;
    const auto [a, a_stride] = block.a.from(row, 0);
    const auto [a_scales, a_scales_stride] = block.a_scales.from(row, 0);
    const auto [b, b_stride] = block.b.from(panel, 0);
    const auto [b_scales, b_scales_stride] = block.b_scales.from(panel, 0);
    const auto [out, out_stride] = block.sums.from(row, panel * kPanelRows);
    for (int64_t group = 0; group < block.groups; ++group) {
      typename Isa::Ints sums[kRows * kAcross];
      DEW_UNROLLED
      for (int i = 0; i < kRows * kAcross; ++i)
        sums[i] = Isa::start(a_scales[i / kAcross * a_scales_stride + group]);
      for (int64_t step = group * kPanelGroup; step < (group + 1) * kPanelGroup; step += 4) {
        DEW_UNROLLED
        for (int i = 0; i < kRows * kAcross; ++i) {
          const int64_t col = i % kAcross * Isa::kLanes;
          const int8_t* quads = b + col / kPanelRows * b_stride + step * kPanelRows + col % kPanelRows * 4;
          if (i < kAcross && col % kPanelRows == 0) prefetch_panel(quads);
          sums[i] = Isa::dot(sums[i], Isa::repeat(a + i / kAcross * a_stride + step), Isa::load(quads));
        }
      }
      DEW_UNROLLED
      for (int i = 0; i < kRows * kAcross; ++i) {
        const int64_t col = i / kRows * Isa::kLanes;
        const Bf16* scales =
            b_scales + col / kPanelRows * b_scales_stride + group * kPanelRows + col % kPanelRows;
        add_group<Isa>(out + i % kRows * out_stride + col, sums[i % kRows * kAcross + i / kRows],
                       a_scales[i % kRows * a_scales_stride + group].scale, Isa::widen(scales), group == 0);
      }
    }
  }
};

/// On Arm's BFMMLA: `Isa::dot(sums, a, b)` adds [2, 4] times [4, 2] to a square of four sums. An odd last row
/// is multiplied twice.
template <class Isa>
struct SquareTiles {
  static void multiply(const Bf16Block& block) { run_strips<SquareTiles, Isa::kRows, 1>(block); }

  template <int kRows, int /*kPanels*/>
  [[gnu::noinline]] static void run(const Bf16Block& block, int64_t row, int64_t panel) {
    constexpr int kAcross = kPanelRows / 2;
    constexpr int kCount = (kRows + 1) / 2 * kAcross;
    const auto [a, a_stride] = block.a.from(row, 0);
    const Bf16* b = block.b[panel];
    const auto [out, out_stride] = block.sums.from(row, panel * kPanelRows);
    const auto upper = [](int64_t i) { return i / kAcross * 2; };
    const auto lower = [](int64_t i) { return std::min<int64_t>(i / kAcross * 2 + 1, kRows - 1); };
    typename Isa::Sums sums[kCount];
    DEW_UNROLLED
    for (int64_t i = 0; i < kCount; ++i) {
      const float* column = out + i % kAcross * 2;
      sums[i] = block.adds ? Isa::load(column + upper(i) * out_stride, column + lower(i) * out_stride)
                           : Isa::zero();
    }
    for (int64_t step = 0; step < block.depth; step += 4, b += 4 * kPanelRows) {
      prefetch_panel(b);
      prefetch_panel(b + 2 * kPanelRows);
      DEW_UNROLLED
      for (int64_t turn = 0; turn < kCount; ++turn) {
        // Down each column of squares, so that only one of B's is in a register at a time.
        const int64_t across = turn / (kCount / kAcross);
        const int64_t i = turn % (kCount / kAcross) * kAcross + across;
        const Bf16* pairs = b + across / 2 * 8;
        sums[i] = Isa::dot(sums[i], Isa::load(a + upper(i) * a_stride + step, a + lower(i) * a_stride + step),
                           Isa::zip(pairs, pairs + 2 * kPanelRows, across % 2 == 1));
      }
    }
    DEW_UNROLLED
    for (int64_t i = 0; i < kCount; ++i) {
      float* column = out + i % kAcross * 2;
      Isa::store(column + upper(i) * out_stride, column + lower(i) * out_stride, sums[i]);
    }
  }
};

#undef DEW_UNROLLED
