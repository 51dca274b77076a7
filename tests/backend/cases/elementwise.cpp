#include "backend/cases/cases.h"

namespace dew::test {
namespace {

void add_activation(OpCases& cases, Shape shape, op::Activation activation, bool gated, double spread) {
  OpCase& forward = cases.add(fmt::format("{} activation {} gated {} spread {}", label(shape),
                                          static_cast<int>(activation), gated, spread));
  const op::Activate op{
      .x = forward.normal(cases.compute, {shape.rows, shape.cols * (gated ? 2 : 1)}, spread),
      .out = forward.blank(shape),
      .activation = activation,
      .gated = gated};
  forward.op = op;

  OpCase& backward = add_backward(cases, forward);
  const Tensor d_out = backward.normal(shape);
  const Tensor d_x = backward.blank(op.x.shape());
  backward.op = op::ActivateBackward{.x = op.x,
                                     .d_out = d_out,
                                     .d_x = d_x,
                                     .d_bias = !gated && activation == op::Activation::gelu
                                                   ? backward.normal(kF32, {1, shape.cols})
                                                   : Tensor(),
                                     .activation = activation,
                                     .gated = gated};
  backward.derivative = {.forward = op, .given = {{op.out, d_out}}, .written = {{op.x, d_x}}};
}

std::vector<Shape> matrices_and_columns() {
  std::vector<Shape> shapes(kAwkwardShapes.begin(), kAwkwardShapes.end());
  for (const Shape shape : kColumnShapes) shapes.push_back(shape);
  return shapes;
}

}  // namespace

void add_fill_cases(OpCases& cases) {
  for (const Shape shape : matrices_and_columns()) {
    for (const DType dtype : compute_and_f32(cases)) {
      for (const float value : {0.0F, -1.337F}) {
        OpCase& example = cases.add(fmt::format("{} {} with {}", name_of(dtype), label(shape), value));
        example.op = op::Fill{.out = example.blank(dtype, shape), .value = value};
      }
    }
  }
}

void add_copy_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes) {
    for (const DType from : compute_and_f32(cases)) {
      for (const DType to : compute_and_f32(cases)) {
        OpCase& example = cases.add(fmt::format("{} {} to {}", name_of(from), label(shape), name_of(to)));
        example.op = op::Copy{.x = example.normal(from, shape), .out = example.blank(to, shape)};
      }
    }
  }
  OpCase& edges = cases.add("ties and numbers that are not finite");
  edges.op = op::Copy{.x = edges.listed(kF32, {1, 5}, {1 + 0x1p-8, 1 + 0x3p-8, INFINITY, -INFINITY, NAN}),
                      .out = edges.blank({1, 5})};
  OpCase& integers = cases.add("integers");
  integers.op = op::Copy{.x = integers.ids(37, 1 << 30), .out = integers.ids(37, 1)};
}

void add_axpby_cases(OpCases& cases) {
  for (const Shape shape : matrices_and_columns()) {
    for (const DType dtype : compute_and_f32(cases)) {
      for (const std::string into : {"out", "x", "y"}) {
        OpCase& example = cases.add(fmt::format("{} {} into {}", name_of(dtype), label(shape), into));
        op::Axpby op{.x = example.normal(dtype, shape), .y = example.normal(dtype, shape)};
        op.out = into == "x" ? op.x : op.y;
        if (into == "out") op.out = example.blank(dtype, shape);
        if (into != "x") op.alpha = 0.3F;
        if (into != "x") op.beta = -1.7F;
        example.op = op;
      }
    }
  }
}

void add_reduce_cases(OpCases& cases) {
  OpCase& long_sum = cases.add("more elements than a first pass has blocks for");
  long_sum.op =
      op::Reduce{.x = long_sum.normal(kF32, {1, 1'100'003}, 1, 1), .total = long_sum.normal(kF32, {1, 1})};
  for (const Shape shape : kAwkwardShapes) {
    for (const bool squares : {false, true}) {
      OpCase& example = cases.add(fmt::format("{} squares {}", label(shape), squares));
      const Tensor x = example.normal(kF32, shape);
      example.set(x, shape.size() - 1, 30);  // a lost last element shows in any total
      example.op = op::Reduce{.x = x, .total = example.normal(kF32, {1, 1}, 100), .squares = squares};
    }
  }
}

void add_activation_cases(OpCases& cases) {
  for (const bool gated : {false, true}) {
    for (const op::Activation activation : kActivations) {
      add_activation(cases, {5, 37}, activation, gated, 2);
      add_activation(cases, {3, 40}, activation, gated, 100);  // where exp overflows
    }
    for (const Shape shape : kAwkwardShapes) {
      add_activation(cases, shape, gated ? op::Activation::silu : op::Activation::gelu, gated, 1);
    }
  }
}

void add_dropout_cases(OpCases& cases) {
  OpCase& packed = cases.add("packed rows");
  packed.op = op::Dropout{.x = packed.normal({4, 24}),
                          .noise = packed.listed(DType::u64, {1, 2}, {77, 3}),
                          .places = packed.listed(DType::i32, {4, 1}, {0, 1, 8, 0}),
                          .out = packed.blank({4, 24}),
                          .rate = 0.5F,
                          .example_rows = 4};
  for (const Shape shape : kAwkwardShapes) {
    for (const float rate : {0.0F, 0.1F, 0.75F}) {
      OpCase& example = cases.add(fmt::format("{} rate {}", label(shape), rate));
      const op::Dropout op{.x = example.normal(shape),
                           .noise = example.listed(DType::u64, {1, 2}, {0x1'2345'6789'abcd, 0x1'0000'0005}),
                           .out = example.blank(shape),
                           .rate = rate,
                           .site = 11,
                           .example_rows = shape.rows % 3 == 0 ? 3 : 1};
      example.op = op;
      op::Dropout forward = op;
      forward.x = example.normal(shape);
      forward.out = example.blank(shape);
      example.derivative = {
          .forward = forward, .given = {{forward.out, op.x}}, .written = {{forward.x, op.out}}};
    }
  }
}

}  // namespace dew::test
