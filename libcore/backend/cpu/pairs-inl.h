// Lays out bf16 operands for a Bf16Unit. Include product-inl.h first.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

/// The processor's own, or else one that widens to f32 in registers.
const Bf16Unit& bf16_unit(const Context& context);

/// B in a unit's panels. Its depth is padded with zeros, as are its last panel's columns.
struct PairPanels {
  Bf16* data = nullptr;
  int64_t depth = 0;  // even

  Rows<Bf16> panels() const { return {data, depth * kPanelRows}; }
};

/// From B [depth, cols].
void pack_pairs(Rows<const Bf16> b, Shape shape, const PairPanels& out);
void pack_pairs(Rows<const float> b, Shape shape, const PairPanels& out);

/// From B's transpose, [cols, depth].
void pack_transposed_pairs(Rows<const Bf16> b, Shape shape, const PairPanels& out);

/// Copies `x`, or its transpose, to `out`, whose rows are then filled up with zeros. Their length is even.
void pack_rows(Rows<const Bf16> x, Shape shape, Rows<Bf16> out);
void pack_transposed_rows(Rows<const Bf16> x, Shape shape, Rows<Bf16> out);

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
