// The kernels of AMX, as templates over an `Amx` that wraps its instructions. Include vector_kernels-inl.h
// first, in the same way.
//
// A tile register holds up to 16 rows of 64 bytes. Registers 0 to 3 are a square of 2 x 2 tiles of sums, 4
// and 5 the rows of A above each other, and 6 and 7 two panels of B.

/// What ldtilecfg reads.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};

template <class Amx>
struct TileSquare {
  static constexpr int64_t kTileRows = 16;
  static constexpr int64_t kRowBytes = 64;

  /// For 1 to 32 rows. It takes as long as several products, so a thread keeps its configuration.
  static void configure(int64_t rows) {
    static thread_local int64_t configured = 0;
    if (std::exchange(configured, rows) == rows) return;
    const int64_t upper = std::min(rows, kTileRows);
    const int64_t lower = rows - upper;
    const int64_t heights[] = {upper, upper, lower, lower, upper, lower, kTileRows, kTileRows};
    TileConfig config;
    for (int tile = 0; tile < 8; ++tile) {
      config.rows[tile] = static_cast<uint8_t>(heights[tile]);
      config.row_bytes[tile] = heights[tile] > 0 ? kRowBytes : 0;
    }
    Amx::configure(config);
  }

  /// Calls `body<down, across>(row, panel)`, where the first two count tiles, on squares that cover a block.
  template <class Block, class Body>
  static void each_square(const Block& block, Body body) {
    for (int64_t row = 0; row < block.rows; row += 2 * kTileRows) {
      const int64_t rows = std::min(2 * kTileRows, block.rows - row);
      configure(rows);
      for (int64_t panel = 0; panel < block.panels; panel += 2) {
        const bool is_wide = panel + 1 < block.panels;
        if (rows > kTileRows) {
          is_wide ? body.template operator()<2, 2>(row, panel) : body.template operator()<2, 1>(row, panel);
        } else {
          is_wide ? body.template operator()<1, 2>(row, panel) : body.template operator()<1, 1>(row, panel);
        }
      }
    }
  }

  /// Calls `body<tile>(place)` on each tile of sums, with its place in `sums`.
  template <int kDown, int kAcross, class T, class Body>
  [[gnu::always_inline]] static void each_tile(Rows<T> sums, Body body) {
    body.template operator()<0>(sums);
    if constexpr (kAcross == 2) body.template operator()<1>(sums.from(0, kPanelRows));
    if constexpr (kDown == 2) body.template operator()<2>(sums.from(kTileRows, 0));
    if constexpr (kDown == 2 && kAcross == 2) body.template operator()<3>(sums.from(kTileRows, kPanelRows));
  }

  /// Adds the products of 64 bytes of each row of `a`. Loads lie between products, since a register is free
  /// again only once its last product has started.
  template <int kDown, int kAcross, class T>
  [[gnu::always_inline]] static void add_products(Rows<const T> a, Rows<const T> b) {
    constexpr int64_t kRowElements = kRowBytes / sizeof(T);
    const int64_t a_bytes = a.stride * int64_t{sizeof(T)};
    if constexpr (kDown == 1) {  // so few rows wait for memory
      for (int64_t line = 0; line < kAcross * kTileRows; ++line)
        prefetch_panel(b.data + line / kTileRows * b.stride + line % kTileRows * kRowElements,
                       kTileRows * kRowBytes);
    }
    Amx::template load<4>(a.data, a_bytes);
    Amx::template stream<6>(b.data, kRowBytes);
    Amx::template dot<T, 0, 4, 6>();
    if constexpr (kAcross == 2) {
      Amx::template stream<7>(b.data + b.stride, kRowBytes);
      Amx::template dot<T, 1, 4, 7>();
    }
    if constexpr (kDown == 2) {
      Amx::template load<5>(a.data + kTileRows * a.stride, a_bytes);
      Amx::template dot<T, 2, 5, 6>();
      if constexpr (kAcross == 2) Amx::template dot<T, 3, 5, 7>();
    }
  }

  static void multiply(const Bf16Block& block) {
    constexpr int64_t kTileDepth = kRowBytes / sizeof(Bf16);
    const int64_t sums_bytes = block.sums.stride * int64_t{sizeof(float)};
    each_square(block, [&]<int kDown, int kAcross>(int64_t row, int64_t panel) {
      const Rows<float> sums = block.sums.from(row, panel * kPanelRows);
      each_tile<kDown, kAcross>(sums, [&]<int kTile>(Rows<float> place) {
        block.adds ? Amx::template load<kTile>(place.data, sums_bytes) : Amx::template zero<kTile>();
      });
      Rows<const Bf16> a = block.a.from(row, 0);
      Rows<const Bf16> b = block.b.from(panel, 0);
      for (const Bf16* end = a.data + block.depth; a.data != end;
           a.data += kTileDepth, b.data += kTileDepth * kPanelRows)
        add_products<kDown, kAcross>(a, b);
      each_tile<kDown, kAcross>(
          sums, [&]<int kTile>(Rows<float> place) { Amx::template store<kTile>(place.data, sums_bytes); });
    });
  }

  /// A group is one tile deep. `Isa`'s vectors scale its sums while the tiles multiply the next group.
  template <class Isa>
  static void multiply_groups(const Int8Block& block) {
    static_assert(Isa::kLanes == kPanelRows && kPanelGroup == kRowBytes);
    if (block.rows <= Isa::kRows) return QuadTiles<Isa>::multiply(block);
    each_square(block, [&]<int kDown, int kAcross>(int64_t row, int64_t panel) {
      alignas(64) int32_t square[2 * kTileRows][2 * kPanelRows];
      const Rows<int32_t> sums{square[0], 2 * kPanelRows};
      const int64_t rows = std::min(2 * kTileRows, block.rows - row);
      const auto start = [&](int64_t group) {
        each_tile<kDown, kAcross>(sums,
                                  []<int kTile>(Rows<int32_t> /*place*/) { Amx::template zero<kTile>(); });
        add_products<kDown, kAcross>(block.a.from(row, group * kPanelGroup),
                                     block.b.from(panel, group * kPanelGroup * kPanelRows));
      };
      start(0);
      for (int64_t group = 0; group < block.groups; ++group) {
        each_tile<kDown, kAcross>(sums, []<int kTile>(Rows<int32_t> place) {
          Amx::template store<kTile>(place.data, sizeof square[0]);
        });
        if (group + 1 < block.groups) start(group + 1);
        for (int64_t across = 0; across < kAcross; ++across) {
          const auto b_scales = Isa::widen(block.b_scales[panel + across] + group * kPanelRows);
          const auto [out, out_stride] = block.sums.from(row, (panel + across) * kPanelRows);
          const auto [a_scales, a_stride] = block.a_scales.from(row, group);
          for (int64_t i = 0; i < rows; ++i)
            add_group<Isa>(out + i * out_stride, Isa::load(&square[i][across * kPanelRows]),
                           a_scales[i * a_stride].scale, b_scales, group == 0);
        }
      }
    });
  }
};
