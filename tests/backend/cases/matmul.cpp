#include "backend/cases/cases.h"

namespace dew::test {
namespace {

enum class Addend : uint8_t { none, apart, out, a, b };

struct Setup {
  int64_t m = 1;
  int64_t k = 1;
  int64_t n = 1;
  int64_t batch = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  bool b_is_a = false;
  bool f32_out = false;
  bool bias = false;
  Addend addend = Addend::none;
  op::Activation activation = op::Activation::none;
  bool pre_activation = false;
  float alpha = 1;
  float beta = 1;
};

std::string setup_name(const Setup& setup) {
  return fmt::format(
      "{} of m {} k {} n {} {}{} b is a {} f32 out {} bias {} addend {} activation {} kept {} alpha {} beta "
      "{}",
      setup.batch, setup.m, setup.k, setup.n, setup.transpose_a ? 'T' : 'N', setup.transpose_b ? 'T' : 'N',
      setup.b_is_a, setup.f32_out, setup.bias, static_cast<int>(setup.addend),
      static_cast<int>(setup.activation), setup.pre_activation, setup.alpha, setup.beta);
}

void add(OpCases& cases, const Setup& setup) {
  const auto stacked = [&](int64_t rows, int64_t cols, bool transposed) {
    return transposed ? Shape{setup.batch * cols, rows} : Shape{setup.batch * rows, cols};
  };
  OpCase& example = cases.add(setup_name(setup));
  const DType dtype = setup.f32_out ? kF32 : cases.compute;
  const Shape shape = stacked(setup.m, setup.n, false);
  const double spread = 1 / std::sqrt(static_cast<double>(setup.k));  // keeps activations off their flat ends
  op::Matmul op{
      .a = example.normal(stacked(setup.m, setup.k, setup.transpose_a)),
      .b = example.normal(cases.compute, stacked(setup.k, setup.n, setup.transpose_b), spread),
      .bias = setup.bias ? example.normal(dtype, {1, setup.n}) : Tensor(),
      .out = setup.addend == Addend::out ? example.normal(dtype, shape) : example.blank(dtype, shape),
      .pre_activation = setup.pre_activation ? example.blank(dtype, shape) : Tensor(),
      .transpose_a = setup.transpose_a,
      .transpose_b = setup.transpose_b,
      .batch = setup.batch,
      .alpha = setup.alpha,
      .beta = setup.beta,
      .activation = setup.activation,
      .symmetric = setup.b_is_a};
  if (setup.b_is_a) op.b = op.a;
  if (setup.addend == Addend::apart) op.addend = example.normal(dtype, shape);
  if (setup.addend == Addend::out) op.addend = op.out;
  if (setup.addend == Addend::a) op.addend = op.a;
  if (setup.addend == Addend::b) op.addend = op.b;
  example.op = op;
}

void add_each_transpose(OpCases& cases, Setup setup) {
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      setup.transpose_a = transpose_a;
      setup.transpose_b = transpose_b;
      add(cases, setup);
    }
  }
}

void add_shapes(OpCases& cases) {
  const std::vector<std::array<int64_t, 3>> sizes = {
      {1, 1, 1},     {1, 67, 131},  {2, 128, 96},  {3, 5, 7},      {37, 1, 19},    {41, 23, 1},
      {64, 64, 64},  {13, 17, 33},  {5, 1031, 18}, {29, 523, 50},  {131, 40, 67},  {1, 300, 1100},
      {530, 19, 35}, {17, 9, 2100}, {4, 33, 530},  {34, 2100, 49}, {200, 130, 270}};
  for (const auto& [m, k, n] : sizes) add_each_transpose(cases, {.m = m, .k = k, .n = n});
  // A column widened to 8 or scaled, and the gradients of that.
  for (const int64_t n : {1, 8}) {
    add_each_transpose(cases, {.m = 600, .k = 1, .n = n});
    add_each_transpose(cases, {.m = 600, .k = n, .n = 1, .f32_out = true, .addend = Addend::apart});
    add_each_transpose(cases, {.m = 1, .k = 600, .n = n, .f32_out = true, .addend = Addend::out});
  }
  // Every height of a last tile, with widths around a vector's.
  for (int64_t m = 1; m <= 17; ++m) add_each_transpose(cases, {.m = m, .k = 3 + m, .n = 66 - 3 * m});
}

void add_epilogues(OpCases& cases) {
  for (const op::Activation activation : kActivations) {
    for (const bool extras : {false, true}) {
      add(cases, {.m = 19,
                  .k = 24,
                  .n = 40,
                  .transpose_b = true,
                  .bias = extras,
                  .activation = activation,
                  .pre_activation = extras && activation != op::Activation::none});
    }
  }
  // An epilogue applies once, however many blocks of k there are.
  for (const auto& [m, k] : {std::pair{1, 70}, {3, 1100}, {15, 11}, {31, 1100}}) {
    for (const Addend addend : {Addend::apart, Addend::out}) {
      add(cases, {.m = m, .k = k, .n = 35, .transpose_b = true, .bias = true, .addend = addend});
      add_each_transpose(cases, {.m = m, .k = k, .n = 35, .f32_out = true, .addend = addend});
      add_each_transpose(cases, {.m = m,
                                 .k = k,
                                 .n = 21,
                                 .bias = true,
                                 .addend = addend,
                                 .activation = op::Activation::gelu,
                                 .pre_activation = true,
                                 .alpha = -0.7F,
                                 .beta = 1.3F});
    }
  }
  add(cases, {.m = 9, .k = 16, .n = 24, .transpose_b = true, .f32_out = true, .bias = true, .alpha = 0.5F});
}

void add_batches(OpCases& cases) {
  for (const auto& [batch, rows, cols] : {std::array{1, 5, 9}, {3, 17, 35}, {2, 48, 32}, {3, 70, 150}}) {
    add_each_transpose(cases, {.m = rows, .k = cols, .n = rows + 1, .batch = batch});
    add(cases,
        {.m = rows, .k = rows, .n = rows, .batch = batch, .addend = Addend::a, .alpha = 2, .beta = -4.7F});
    add(cases, {.m = rows, .k = rows, .n = cols, .batch = batch, .addend = Addend::b, .beta = 3.4F});
    add(cases, {.m = rows, .k = cols, .n = cols, .batch = batch, .addend = Addend::a, .beta = 3.4F});
  }
}

/// X X^T and X^T X, of which a back end may compute only half. The addend is not symmetric.
void add_gram_matrices(OpCases& cases) {
  for (const auto& [batch, side, k] : {std::array<int64_t, 3>{1, 5, 9},
                                       {3, 35, 17},
                                       {2, 67, 67},
                                       {1, 64, 400},
                                       {2, 141, 380},
                                       {1, 600, 9},
                                       {1, 200, 530}}) {
    for (const bool transpose_a : {false, true}) {
      for (const Addend addend : {Addend::none, Addend::apart, Addend::out, Addend::a}) {
        if (addend == Addend::a && side != k) continue;
        add(cases, {.m = side,
                    .k = k,
                    .n = side,
                    .batch = batch,
                    .transpose_a = transpose_a,
                    .transpose_b = !transpose_a,
                    .b_is_a = true,
                    .addend = addend,
                    .alpha = 2,
                    .beta = -4.7F});
      }
    }
  }
}

/// Products that a back end may hand to a library, or cut along k or along a transposed A's rows.
void add_gradients(OpCases& cases) {
  add(cases, {.m = 390, .k = 256, .n = 257, .transpose_a = true, .f32_out = true, .addend = Addend::out});
  add(cases, {.m = 256, .k = 256, .n = 390, .addend = Addend::b, .alpha = 2, .beta = 3.4F});
  add(cases, {.m = 256, .k = 257, .n = 258, .batch = 2});
  add(cases,
      {.m = 70, .k = 1030, .n = 250, .transpose_a = true, .addend = Addend::out, .alpha = 0.3F, .beta = 2});
  add(cases, {.m = 1600, .k = 20, .n = 33, .transpose_a = true});
  add(cases, {.m = 970, .k = 6, .n = 530, .transpose_a = true, .f32_out = true, .addend = Addend::out});
  // Several groups of columns, each kept packed over two blocks of depth.
  add(cases, {.m = 200, .k = 513, .n = 460, .transpose_b = true, .bias = true});
}

}  // namespace

void add_matmul_cases(OpCases& cases) {
  add_shapes(cases);
  add_epilogues(cases);
  add_batches(cases);
  add_gradients(cases);
  add_gram_matrices(cases);
}

}  // namespace dew::test
