// Each twin follows its instruction's pseudocode in Intel's or Arm's manual.

#include "backend/unit_twins.h"

#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace dew::test {
namespace twins {

using cpu::Bf16Block;
using cpu::GroupScale;
using cpu::Int8Block;
using cpu::kPanelGroup;
using cpu::kPanelRows;
using cpu::Rows;

#include "backend/cpu/units/vector_kernels-inl.h"
// After the vector kernels, which it builds on.
#include "backend/cpu/units/amx_kernels-inl.h"

template <class T, size_t kCount>
std::array<T, kCount> read(const T* from) {
  std::array<T, kCount> values;
  std::memcpy(values.data(), from, sizeof values);
  return values;
}

template <int kWidth, int kTileRows, int kTilePanels>
struct Vectors {
  static constexpr int64_t kLanes = kWidth;
  static constexpr int kRows = kTileRows;
  static constexpr int kPanels = kTilePanels;
  using Sums = std::array<float, kWidth>;

  static Sums zero() { return {}; }
  template <class T>
  [[gnu::noinline]] static auto load(const T* from) {
    return read<T, size_t{4} * kWidth / sizeof(T)>(from);
  }
  [[gnu::noinline]] static void store(float* to, const Sums& sums) {
    std::memcpy(to, sums.data(), sizeof sums);
  }
  /// The same four bytes are in every lane.
  template <class T>
  static auto repeat(const T* from) {
    return read<T, 4 / sizeof(T)>(from);
  }
};

struct Vdpbf16ps : Vectors<16, 6, 4> {
  [[gnu::noinline]] static Sums dot(Sums sums, std::array<Bf16, 2> a, const std::array<Bf16, 32>& b) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      sums[lane] += from_bf16(a[1]) * from_bf16(b[2 * lane + 1]);
      sums[lane] += from_bf16(a[0]) * from_bf16(b[2 * lane]);
    }
    return sums;
  }
};

/// vpdpbusd, with B made unsigned, or Arm's SDOT.
template <class Base, bool kUnsigned>
struct Quads : Base {
  using Sums = typename Base::Sums;
  using Ints = std::array<int32_t, Base::kLanes>;

  [[gnu::noinline]] static Ints start(const GroupScale& group) {
    Ints sums;
    sums.fill(kUnsigned ? group.correction : 0);
    return sums;
  }
  [[gnu::noinline]] static Ints dot(Ints sums, std::array<int8_t, 4> a,
                                    const std::array<int8_t, 4 * Base::kLanes>& b) {
    for (size_t i = 0; i < b.size(); ++i)
      sums[i / 4] += a[i % 4] * (kUnsigned ? static_cast<uint8_t>(b[i]) ^ 0x80 : b[i]);
    return sums;
  }
  [[gnu::noinline]] static Sums widen(const Bf16* from) {
    Sums values;
    std::transform(from, from + values.size(), values.begin(), from_bf16);
    return values;
  }
  [[gnu::noinline]] static Sums scaled(const Ints& sums, float scale) {
    Sums values;
    for (size_t lane = 0; lane < values.size(); ++lane) values[lane] = static_cast<float>(sums[lane]) * scale;
    return values;
  }
  [[gnu::noinline]] static Sums multiply_add(const Sums& x, const Sums& y, Sums addend) {
    for (size_t lane = 0; lane < addend.size(); ++lane)
      addend[lane] = std::fma(x[lane], y[lane], addend[lane]);
    return addend;
  }
};

using Vnni = Quads<Vectors<16, 6, 4>, true>;
using Sdot = Quads<Vectors<4, 5, 1>, false>;

struct Bfmmla {
  static constexpr int kRows = 6;
  using Sums = std::array<float, 4>;
  using Halves = std::array<Bf16, 8>;

  static Sums zero() { return {}; }
  static Sums load(const float* upper, const float* lower) {
    return {upper[0], upper[1], lower[0], lower[1]};
  }
  static void store(float* upper, float* lower, const Sums& sums) {
    std::copy_n(&sums[2], 2, lower);
    std::copy_n(sums.data(), 2, upper);
  }
  [[gnu::noinline]] static Halves load(const Bf16* upper, const Bf16* lower) {
    return {upper[0], upper[1], upper[2], upper[3], lower[0], lower[1], lower[2], lower[3]};
  }
  [[gnu::noinline]] static Halves zip(const Bf16* first, const Bf16* second, bool last) {
    const Bf16* x = first + (last ? 4 : 0);
    const Bf16* y = second + (last ? 4 : 0);
    return {x[0], x[1], y[0], y[1], x[2], x[3], y[2], y[3]};
  }
  [[gnu::noinline]] static Sums dot(Sums sums, const Halves& a, const Halves& b) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto product = [&](size_t k) {
        return from_bf16(a[i / 2 * 4 + k]) * from_bf16(b[i % 2 * 4 + k]);
      };
      sums[i] = sums[i] + (product(0) + product(1)) + (product(2) + product(3));
    }
    return sums;
  }
};

/// Throws where the processor would fault.
struct Amx {
  struct State {
    TileConfig config{.palette = 0};
    std::array<std::array<std::array<std::byte, 64>, 16>, 8> tiles;
  };

  static State& state() {
    static thread_local State own;
    return own;
  }
  static void require(bool holds) {
    if (!holds) throw std::logic_error("an AMX instruction does not fit the tiles' configuration");
  }
  static int rows_of(int tile) {
    const TileConfig& config = state().config;
    require(config.palette == 1 && config.rows[tile] > 0 && config.row_bytes[tile] == 64);
    return config.rows[tile];
  }

  static void configure(const TileConfig& config) {
    for (int tile = 0; tile < 16; ++tile) {
      require(config.rows[tile] <= (tile < 8 ? 16 : 0) && config.row_bytes[tile] <= 64 &&
              (config.rows[tile] == 0) == (config.row_bytes[tile] == 0));
    }
    state() = {.config = config};
  }
  template <int kTile>
  static void zero() {
    rows_of(kTile);
    state().tiles[kTile] = {};
  }
  template <int kTile>
  [[gnu::noinline]] static void load(const void* from, int64_t stride) {
    for (int row = 0; row < rows_of(kTile); ++row)
      std::memcpy(state().tiles[kTile][row].data(), static_cast<const std::byte*>(from) + row * stride, 64);
  }
  template <int kTile>
  static void stream(const void* from, int64_t stride) {
    load<kTile>(from, stride);
  }
  template <int kTile>
  [[gnu::noinline]] static void store(void* to, int64_t stride) {
    for (int row = 0; row < rows_of(kTile); ++row)
      std::memcpy(static_cast<std::byte*>(to) + row * stride, state().tiles[kTile][row].data(), 64);
  }
  template <class T, int kSums, int kA, int kB>
  static void dot() {
    multiply<T>(kSums, kA, kB);
  }

  template <class T>
  [[gnu::noinline]] static void multiply(int sums_tile, int a_tile, int b_tile) {
    constexpr size_t kRun = 4 / sizeof(T);
    using Sums = std::array<std::conditional_t<kRun == 2, float, int32_t>, 16>;
    require(rows_of(sums_tile) == rows_of(a_tile) && rows_of(b_tile) == 16);
    auto& tiles = state().tiles;
    const auto b = std::bit_cast<std::array<std::array<T, 16 * kRun>, 16>>(tiles[b_tile]);
    for (int row = 0; row < rows_of(sums_tile); ++row) {
      const auto a = std::bit_cast<std::array<T, 16 * kRun>>(tiles[a_tile][row]);
      auto sums = std::bit_cast<Sums>(tiles[sums_tile][row]);
      for (size_t k = 0; k < a.size(); ++k) {
        for (size_t col = 0; col < sums.size(); ++col) {
          const T weight = b[k / kRun][col * kRun + k % kRun];
          if constexpr (kRun == 2) {
            sums[col] += from_bf16(a[k]) * from_bf16(weight);
          } else {
            sums[col] += a[k] * weight;
          }
        }
      }
      std::memcpy(tiles[sums_tile][row].data(), sums.data(), sizeof sums);
    }
  }
};

constexpr cpu::Bf16Unit kVdpbf16ps{"twin of vdpbf16ps", PairTiles<Vdpbf16ps>::multiply, 2};
constexpr cpu::Bf16Unit kAmxBf16{"twin of AMX bf16", TileSquare<Amx>::multiply, 32};
constexpr cpu::Bf16Unit kBfmmla{"twin of BFMMLA", SquareTiles<Bfmmla>::multiply, 4};
constexpr cpu::Int8Unit kVnni{"twin of VNNI", QuadTiles<Vnni>::multiply};
constexpr cpu::Int8Unit kAmxInt8{"twin of AMX int8", TileSquare<Amx>::multiply_groups<Vnni>};
constexpr cpu::Int8Unit kSdot{"twin of SDOT", QuadTiles<Sdot>::multiply};

}  // namespace twins

std::vector<cpu::Units> unit_twins() {
  return {{&twins::kVdpbf16ps, &twins::kVnni},
          {&twins::kAmxBf16, &twins::kAmxInt8},
          {&twins::kBfmmla, &twins::kSdot}};
}

}  // namespace dew::test
