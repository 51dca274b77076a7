// exp and the functions built on it. Each propagates NaN.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

/// e^x for x up to 88, with a relative error below 3e-7. It is exactly 0 below -87.
HWY_INLINE Vec exp(Vec x) {
  // x = n ln 2 + r. Adding `shifter` rounds, and leaves the exponent field of 2^n in the lowest bits.
  const Vec shifter = splat(0x1.8p23F + 127);
  const Vec shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
  const Vec n = shifted - shifter;
  const Vec power =
      hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  const Vec r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));

  Vec series = hn::MulAdd(splat(1.F / 720), r, splat(1.F / 120));
  series = hn::MulAdd(series, r, splat(1.F / 24));
  series = hn::MulAdd(series, r, splat(1.F / 6));
  series = hn::MulAdd(series, r, splat(0.5F));
  series = hn::MulAdd(series, r, splat(1));
  series = hn::MulAdd(series, r, splat(1));
  return hn::IfThenZeroElse(x < splat(-87), series * power);
}

HWY_INLINE Vec sigmoid(Vec x) {
  return hn::IfThenZeroElse(x < splat(-87), splat(1) / (splat(1) + exp(hn::Neg(x))));
}

HWY_INLINE Vec tanh(Vec x) {
  // Near 0 the sigmoid's form cancels, and the series takes over.
  const Vec square = x * x;
  Vec series = hn::MulAdd(splat(62.F / 2835), square, splat(-17.F / 315));
  series = hn::MulAdd(series, square, splat(2.F / 15));
  series = hn::MulAdd(series, square, splat(-1.F / 3));
  return hn::IfThenElse(square < splat(0.1F), hn::MulAdd(series * square, x, x),
                        hn::MulSub(splat(2), sigmoid(x + x), splat(1)));
}

/// Replaces each x with cap tanh(x / cap).
HWY_INLINE void soft_cap(float* row, int64_t count, float cap) {
  each_vector(count, [&](auto at) { at.store(row, tanh(at.load(row) * splat(1 / cap)) * splat(cap)); });
}

/// The largest of a row's elements. A NaN may be ignored.
HWY_INLINE float largest(const float* row, int64_t count) {
  Vec maximum = splat(-kInfinity);
  each_vector(count, [&](auto at) { maximum = hn::Max(maximum, at.pad(at.load(row), -kInfinity)); });
  return hn::GetLane(hn::MaxOfLanes(Floats(), maximum));
}

/// Terms are summed in f32 in blocks of this many: one long sum would round away a large vocabulary's small
/// terms.
constexpr int64_t kSumBlock = 1024;

/// Returns the sum of e^(x - shift) over a row. The terms go to `terms` unless it is null; it may be `row`.
HWY_INLINE float sum_exp(const float* row, float shift, float* terms, int64_t count) {
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kSumBlock) {
    Vec sum = splat(0);
    each_vector(begin, std::min(count, begin + kSumBlock), [&](auto at) {
      const Vec term = at.pad(exp(at.load(row) - splat(shift)), 0);
      if (terms) at.store(terms, term);
      sum += term;
    });
    total += sum_of(sum);
  }
  return static_cast<float>(total);
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
