#include "backend/q4_packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

// Chooses each group's scale and offset. The groups of four rows are fitted side by side, in the lanes of the
// compiler's vectors, so no sum runs across lanes and every processor gives the same bits.
namespace dew {
namespace {

constexpr int64_t kQ4Cols = op::Panels::kQ4Group;
constexpr int64_t kSideBySide = 4;
constexpr int kTopCode = 15;
/// Further rounds take less than 1% off the squared error.
constexpr int kRefinements = 2;

using Lanes = float __attribute__((vector_size(4 * kSideBySide)));
using IntLanes = int32_t __attribute__((vector_size(4 * kSideBySide)));
using Columns = std::array<Lanes, kQ4Cols>;

Lanes all(float value) {
  return Lanes{} + value;
}

bool any(IntLanes mask) {
  return std::bit_cast<std::array<int64_t, 2>>(mask) != std::array<int64_t, 2>{};
}

Lanes magnitude(Lanes x) {
  return x < 0 ? -x : x;
}

Lanes nearest_integer(Lanes x) {
  constexpr float kShifter = 0x1.8p23F;
  return (x + kShifter) - kShifter;
}

/// Code c stands for c scale + offset.
struct Grid {
  Lanes scale;
  Lanes offset;
  Lanes inverse = magnitude(scale) > 1e-30F ? 1 / scale : all(0);

  Lanes code_of(Lanes x) const {
    const Lanes place = (x - offset) * inverse;
    const Lanes above = place > 0 ? place : all(0);
    return nearest_integer(above < kTopCode ? above : all(kTopCode));
  }
};

/// The number of steps between a group's ends at which all its values lie on a step, or 0 if there is none.
Lanes exact_steps(const Columns& x, Lanes start, Lanes span) {
  Lanes found = all(0);
  const Lanes inverse = magnitude(span) > 1e-30F ? 1 / span : all(0);
  for (int steps = kTopCode; steps > 0 && any(found == 0); --steps) {
    IntLanes fits = found == 0;
    for (int64_t col = 0; col < kQ4Cols && any(fits); ++col) {
      const Lanes place = (x[col] - start) * inverse * static_cast<float>(steps);
      fits &= magnitude(place - nearest_integer(place)) < 1e-3F;
    }
    found = fits ? all(static_cast<float>(steps)) : found;
  }
  return found;
}

/// The least-squares line through the values against the codes that `grid` gives them.
Grid refined(const Columns& x, const Grid& grid) {
  Lanes codes = all(0);
  Lanes squares = all(0);
  Lanes values = all(0);
  Lanes products = all(0);
  for (const Lanes column : x) {
    const Lanes code = grid.code_of(column);
    codes += code;
    squares += code * code;
    values += column - grid.offset;
    products += code * (column - grid.offset);
  }
  constexpr auto kCount = static_cast<float>(kQ4Cols);
  const Lanes spread = squares * kCount - codes * codes;
  const Lanes scale = spread > 0 ? (products * kCount - codes * values) / spread : grid.scale;
  return {scale, grid.offset + (values - scale * codes) / kCount};
}

Lanes rounded_to_bf16(Lanes x) {
  for (int64_t lane = 0; lane < kSideBySide; ++lane) x[lane] = from_bf16(to_bf16(x[lane]));
  return x;
}

Grid fit_grid(const Columns& x) {
  Lanes least = x[0];
  Lanes most = x[0];
  Lanes zeros = all(0);  // NaN where a value is not finite
  for (const Lanes column : x) {
    least = column < least ? column : least;
    most = column > most ? column : most;
    zeros += column * 0;
  }
  const Lanes steps = exact_steps(x, least, most - least);
  const IntLanes is_exact = steps > 0;
  const Grid ends{(most - least) / (is_exact ? steps : all(kTopCode)), least};
  Grid grid = ends;
  for (int round = 0; round < kRefinements && any(~is_exact); ++round) grid = refined(x, grid);
  const Lanes scale = is_exact ? ends.scale : grid.scale;
  const Lanes offset = is_exact ? ends.offset : grid.offset;
  // The offset makes up for the scale's rounding at the middle code.
  const Lanes rounded = rounded_to_bf16(scale + zeros);
  return {rounded, rounded_to_bf16(offset + (scale - rounded) * (kTopCode / 2.F))};
}

void dither_near_levels(Columns& x, const Grid& grid) {
  Lanes squares = all(0);
  for (const Lanes column : x) {
    const Lanes miss = (column - grid.offset) * grid.inverse - grid.code_of(column);
    squares += miss * miss;
  }
  for (int64_t lane = 0; lane < kSideBySide; ++lane) {
    if (squares[lane] >= kNearLevels * kQ4Cols) continue;
    for (Lanes& column : x) column[lane] += dither_for(column[lane]) * grid.scale[lane];
  }
}

void pack_q4_groups(const Tensor& matrix, int64_t row, int64_t rows, int64_t col, const op::Panels& panels,
                    Rounding rounding) {
  const int64_t cols = std::min(kQ4Cols, matrix.cols - col);
  Columns x;
  for (int64_t lane = 0; lane < kSideBySide; ++lane) {
    // Past the matrix's edges, its last row and column are repeated.
    const float* from = matrix.as<float>() + (row + std::min(lane, rows - 1)) * matrix.cols + col;
    for (int64_t i = 0; i < kQ4Cols; ++i) x[i][lane] = from[std::min(i, cols - 1)];
  }
  const Grid grid = fit_grid(x);
  if (rounding == Rounding::stochastic) dither_near_levels(x, grid);
  for (int64_t first = 0; first < cols; first += 8) {
    IntLanes words{};
    for (int64_t i = 0; i < std::min<int64_t>(8, cols - first); ++i)
      words |= __builtin_convertvector(grid.code_of(x[first + i]), IntLanes) << (i % 4 * 8 + (i & 4));
    std::memcpy(panels.values.as<uint8_t>() + panels.value_index(row, col + first), &words, rows * 4);
  }
  for (int64_t lane = 0; lane < rows; ++lane) {
    Bf16* pair = panels.scales.as<Bf16>() + panels.scale_index(row + lane, col);
    pair[0] = to_bf16(grid.scale[lane]);
    pair[1] = to_bf16(grid.offset[lane]);
  }
}

}  // namespace

void pack_q4(const Tensor& matrix, int64_t begin, int64_t end, const op::Panels& panels, Rounding rounding) {
  for (int64_t row = begin; row < end; row += kSideBySide) {
    for (int64_t col = 0; col < matrix.cols; col += kQ4Cols)
      pack_q4_groups(matrix, row, std::min(kSideBySide, end - row), col, panels, rounding);
  }
}

}  // namespace dew
