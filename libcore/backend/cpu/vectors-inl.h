// Vectors of floats, and loops over rows of any length. Rows of bf16 are widened as they are loaded, and
// rounded as they are stored.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Ints = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<Bf16, Floats>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int64_t kCacheLineFloats = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec splat(float value) {
  return hn::Set(Floats(), value);
}

HWY_INLINE float sum_of(Vec lanes) {
  return hn::GetLane(hn::SumOfLanes(Floats(), lanes));
}

/// Prefetches the cache line `ahead` elements after `data`, which need not exist.
template <class T>
HWY_INLINE void prefetch(const T* data, int64_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave an array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + ahead * sizeof(T)));
}

/// As to_bf16(), into the upper half of each word.
HWY_INLINE hn::Vec<Words> rounded_words(Vec value) {
  const auto bits = hn::BitCast(Words(), value);
  const auto odd = hn::ShiftRight<31>(hn::ShiftLeft<15>(bits));
  return hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(value)), hn::Set(Words(), 0x7fc00000),
                        bits + hn::Set(Words(), 0x7fff) + odd);
}

// The two bf16 in each word.
HWY_INLINE Vec first_of_pairs(hn::Vec<Words> pairs) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
}

HWY_INLINE Vec second_of_pairs(hn::Vec<Words> pairs) {
  return hn::BitCast(Floats(), pairs & hn::Set(Words(), 0xffff0000));
}

/// kLanes words, at any alignment.
HWY_INLINE hn::Vec<Words> load_words(const void* from) {
#if HWY_TARGET == HWY_SCALAR
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(Words(), word);
#else
  return hn::BitCast(Words(),
                     hn::LoadU(hn::Repartition<uint8_t, Words>(), static_cast<const uint8_t*>(from)));
#endif
}

/// A vector's worth of a row, from element `offset` on.
struct Whole {
  int64_t offset = 0;

  HWY_INLINE Vec load(const float* row) const { return hn::LoadU(Floats(), row + offset); }
  HWY_INLINE void store(float* row, Vec value) const { hn::StoreU(value, Floats(), row + offset); }
  HWY_INLINE Vec load(const Bf16* row) const {
    return first_of_pairs(hn::PromoteTo(Words(), hn::LoadU(Halves(), row + offset)));
  }
  HWY_INLINE void store(Bf16* row, Vec value) const {
    const auto halves = hn::BitCast(Ints(), hn::ShiftRight<16>(rounded_words(value)));
    hn::StoreU(hn::DemoteTo(Halves(), halves), Halves(), row + offset);
  }
  static HWY_INLINE Vec pad(Vec value, float /*filler*/) { return value; }
};

/// The last `count` elements of a row, fewer than a vector holds. The other lanes load as 0.
struct Tail {
  int64_t offset = 0;
  int64_t count = 0;

#if HWY_TARGET <= HWY_AVX2 && !HWY_IS_ASAN
  HWY_INLINE Vec load(const float* row) const {
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), row + offset);
  }
  HWY_INLINE void store(float* row, Vec value) const {
    hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), row + offset);
  }
#endif
  // Without masks, through a whole vector.
  template <class T>
  HWY_NOINLINE Vec load(const T* row) const {
    std::array<T, kLanes> lanes{};
    std::copy_n(row + offset, count, lanes.data());
    return Whole().load(lanes.data());
  }
  template <class T>
  HWY_NOINLINE void store(T* row, Vec value) const {
    std::array<T, kLanes> lanes{};
    Whole().store(lanes.data(), value);
    std::copy_n(lanes.data(), count, row + offset);
  }

  /// Puts `filler` in the lanes past the row's end.
  HWY_INLINE Vec pad(Vec value, float filler) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), value, splat(filler));
  }
};

/// Calls `body(at)` with the Whole vectors, and then any Tail, that cover [begin, end).
template <class Body>
HWY_INLINE HWY_FLATTEN void each_vector(int64_t begin, int64_t end, const Body& body) {
  for (; begin + kLanes <= end; begin += kLanes) body(Whole{begin});
  if (kLanes > 1 && begin < end) body(Tail{begin, end - begin});
}

template <class Body>
HWY_INLINE void each_vector(int64_t count, const Body& body) {
  each_vector(0, count, body);
}

template <class T>
HWY_INLINE float dot(const T* x, const T* y, int64_t count) {
  Vec sum = splat(0);
  each_vector(count, [&](auto at) { sum = hn::MulAdd(at.load(x), at.load(y), sum); });
  return sum_of(sum);
}

/// At least 1e-30, so that it can be divided by; NaN if an element is not finite.
HWY_INLINE float largest_magnitude(const float* x, int64_t count) {
  Vec maximum = splat(1e-30F);
  Vec zeros = splat(0);
  each_vector(count, [&](auto at) {
    maximum = hn::Max(maximum, hn::Abs(at.load(x)));
    zeros = hn::MulAdd(at.load(x), splat(0), zeros);
  });
  return hn::GetLane(hn::MaxOfLanes(Floats(), maximum)) + sum_of(zeros);
}

template <class X, class Out>
HWY_INLINE void copy_row(const X* x, Out* out, int64_t count) {
  each_vector(count, [&](auto at) { at.store(out, at.load(x)); });
}

template <class X, class Y, class Out>
HWY_INLINE void add_row(const X* x, const Y* y, Out* out, int64_t count) {
  each_vector(count, [&](auto at) { at.store(out, at.load(x) + at.load(y)); });
}

template <class X, class Out>
HWY_INLINE void scale_row(const X* x, float factor, Out* out, int64_t count) {
  each_vector(count, [&](auto at) { at.store(out, at.load(x) * splat(factor)); });
}

HWY_INLINE float widened(float value) {
  return value;
}

HWY_INLINE float widened(Bf16 value) {
  return from_bf16(value);
}

template <class T>
HWY_INLINE T narrowed(float value) {
  if constexpr (std::is_same_v<T, Bf16>) return to_bf16(value);
  return static_cast<T>(value);
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
