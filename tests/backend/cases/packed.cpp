#include "backend/cases/cases.h"

namespace dew::test {
namespace {

constexpr std::array kPackings{DType::f32, DType::bf16, DType::i8, DType::u4x2};

op::Panels random_panels(OpCase& example, Shape shape, DType dtype) {
  op::Panels panels = op::Panels::of(shape, dtype);
  const double spread = 1 / std::sqrt(static_cast<double>(shape.cols));
  const Random random = Random(1).fork(example.name());
  panels.values = example.tensor(dtype, panels.values.shape(), [](int64_t) { return 0.0; });
  if (panels.scales) panels.scales = example.normal(DType::bf16, panels.scales.shape(), spread / 64);
  if (panels.is_q4()) {
    panels.values = example.tensor(dtype, panels.values.shape(), [&](int64_t index) {
      return static_cast<double>(random.below(256, index));
    });
    for (int64_t index = 1; index < panels.scales.size(); index += 2)
      example.set(panels.scales, index, spread / 8 * random.normal(index));
    return panels;
  }
  for (int64_t index = 0; index < shape.size(); ++index) {
    example.set(
        panels.values, panels.value_index(index / shape.cols, index % shape.cols),
        panels.scales ? static_cast<double>(random.below(255, index)) - 127 : spread * random.normal(index));
  }
  return panels;
}

/// Which of a linear map's products it is.
enum class Use : uint8_t { forward, rounded_forward, backward };

struct LinearSetup {
  int64_t rows = 1;
  int64_t k = 1;
  int64_t n = 1;
  bool bias = false;
  bool addend = false;
  op::Activation activation = op::Activation::none;
  bool pre_activation = false;
};

op::Matmul add_linear(OpCases& cases, DType dtype, Use use, const LinearSetup& setup) {
  OpCase& example = cases.add(fmt::format("{} use {} rows {} k {} n {} bias {} addend {} activation {}",
                                          name_of(dtype), static_cast<int>(use), setup.rows, setup.k, setup.n,
                                          setup.bias, setup.addend, static_cast<int>(setup.activation)));
  const Shape shape{setup.rows, setup.n};
  const op::Matmul op{
      .a = example.normal({setup.rows, setup.k}),
      .packed = random_panels(
          example, use == Use::backward ? Shape{setup.k, setup.n} : Shape{setup.n, setup.k}, dtype),
      .bias = when(setup.bias, example.normal({1, setup.n})),
      .addend = when(setup.addend, example.normal(shape)),
      .out = example.blank(shape),
      .pre_activation = when(setup.pre_activation, example.blank(shape)),
      .transpose_b = use != Use::backward,
      .activation = setup.activation,
      .rounds_a = use == Use::rounded_forward};
  example.op = op;
  return op;
}

/// Each row is rounded on its own, so none of these may harm another.
void add_odd_rows(OpCases& cases, DType dtype, Use use) {
  const op::Matmul op = add_linear(cases, dtype, use, {.rows = 9, .k = 128, .n = 20, .bias = true});
  OpCase& example = cases.all.back();
  example.set_row(op.a, 0, 0);
  example.set_row(op.a, 1, -0x1p66);
  example.set(op.a, 2 * op.a.cols + 77, NAN);
  example.set(op.a, 3 * op.a.cols + 5, 3008);
  // With row 1, the largest sums that a group can have.
  for (int64_t col = 0; col < op.a.cols; ++col)
    example.set(op.packed.values, op.packed.value_index(0, col), op.packed.is_q4() ? 255 : -127);
}

void add_linears(OpCases& cases, DType dtype, Use use) {
  const auto add = [&](const LinearSetup& setup) { add_linear(cases, dtype, use, setup); };
  add({});
  // Every height of a pass, with depths and widths around a group's and a panel's.
  for (int64_t rows = 1; rows <= 9; ++rows)
    add({.rows = rows,
         .k = 59 + rows,
         .n = 36 - 4 * rows + rows % 3 + 1,
         .bias = rows % 2 == 0,
         .addend = rows % 3 == 0});
  add({.rows = 1, .k = 1100, .n = 70, .bias = true});
  add({.rows = 8, .k = 577, .n = 48, .bias = true, .addend = true});
  add({.rows = 37,
       .k = 530,
       .n = 150,
       .bias = true,
       .activation = op::Activation::gelu,
       .pre_activation = true});
  add({.rows = 531, .k = 33, .n = 90, .activation = op::Activation::relu});
  add({.rows = 20, .k = 40, .n = 600, .addend = true});
  add({.rows = 3, .k = 7, .n = 21, .bias = true, .activation = op::Activation::silu});
  if (use != Use::backward) add_odd_rows(cases, dtype, use);
}

}  // namespace

void add_packed_cases(OpCases& cases) {
  for (const DType dtype : kPackings) {
    add_linears(cases, dtype, Use::forward);
    add_linears(cases, dtype, Use::backward);
    if (cases.compute == kF32 && dtype != kF32) add_linears(cases, dtype, Use::rounded_forward);
    for (const Shape shape : {Shape{1, 1}, {50, 67}, {33, 256}}) {
      OpCase& example = cases.add(fmt::format("{} table {}", name_of(dtype), label(shape)));
      const Shape out{2 * shape.rows + 1, shape.cols};
      example.op = op::Gather{.packed = random_panels(example, shape, dtype),
                              .ids = example.ids(out.rows, shape.rows),
                              .addend = when(shape.rows == 50, example.normal(out)),
                              .out = example.blank(out)};
    }
  }
}

}  // namespace dew::test
