// One thread's share of a Matmul. Include product-inl.h first.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

constexpr int64_t kMaxDepth = 512;
/// With fewer columns in a packed block of B, reading A again for each block would cost too much.
constexpr int64_t kMinPackedCols = 128;
constexpr int64_t kMaxPackedBFloats = 256 * 1024;
/// A transposed A is packed too, once for all the columns of a tile, which limits the tile's height.
constexpr int64_t kPackedARows = 768;
constexpr int64_t kTileScratchFloats = kMaxPackedBFloats + kPackedARows * kMaxDepth;

/// How many columns of B to pack at this depth, so that they stay in the second-level cache while the rows of
/// A pass by. No bit depends on it.
int64_t packed_cols(int64_t depth);

/// A product is summed in blocks of this depth. Only k decides it, so that a row has the same bits alone, in
/// any batch and in any tile.
constexpr int64_t depth_block(int64_t k) {
  return k == 0 ? 1 : round_up(divide_up(k, divide_up(k, kMaxDepth)), kCacheLineFloats);
}

/// The least multiple of `multiple` that cuts `total` into at most `parts` parts.
constexpr int64_t part_size(int64_t total, int64_t parts, int64_t multiple) {
  return round_up(divide_up(total, parts), multiple);
}

/// A rectangle of one product of the batch.
struct Tile {
  Left a;               // from the tile's first row
  Rows<const float> b;  // as stored, from the tile's first column
  int64_t col = 0;      // that column, for packed weights
  Result result;        // where the sums go, before any activation
  Rows<float> activated;
  Shape shape;
  bool lower_only = false;  // whether elements above the diagonal may be left out
};

/// The tile from `row` and `col` of product `matrix`, cut short at the product's edges.
Tile tile_at(const op::Matmul& op, int64_t matrix, int64_t row, int64_t col, Shape most);

/// `scratch` holds kTileScratchFloats.
void compute(const op::Matmul& op, const Tile& tile, float* scratch);

/// Packs a tile's columns of B over the whole depth. There may be packed_cols(k) of them.
void keep_b(const op::Matmul& op, const Tile& tile, float* scratch);

/// For a tile of the columns that keep_b() left in `scratch`.
void compute_with_kept_b(const op::Matmul& op, const Tile& tile, float* scratch);

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
