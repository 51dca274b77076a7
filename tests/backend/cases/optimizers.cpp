#include "backend/cases/cases.h"
#include "base/random.h"

namespace dew::test {
namespace {

Tensor step_scalars(OpCase& example) {
  return example.listed(kF32, {1, op::StepScalars::kWidth}, {0.6, 3.7, 7.1});
}

Tensor check(OpCase& example, bool skipped) {
  return example.listed(kF32, {1, op::GradientCheck::kWidth}, {0.4, 2.5, skipped ? 2.0 : 0.0});
}

/// The copy of the weights that a back end which computes in bf16 keeps.
Tensor rounded_weights(OpCase& example, Shape shape) {
  return example.compute() == DType::bf16 ? example.normal(shape) : Tensor();
}

op::AdamW adamw_in(OpCase& example, Shape shape, bool skipped, float weight_decay) {
  const op::AdamW op{.weights = example.normal(kF32, shape),
                     .gradients = example.normal(kF32, shape),
                     .first_moment = example.normal(kF32, shape),
                     .second_moment = example.normal(kF32, shape, 0.1, 1),
                     .rounded = when(weight_decay > 0, rounded_weights(example, shape)),
                     .scalars = step_scalars(example),
                     .check = check(example, skipped),
                     .rate = 0.1F,
                     .beta1 = 0.8F,
                     .beta2 = 0.95F,
                     .epsilon = 1e-3F,
                     .weight_decay = weight_decay};
  if (shape.rows > 1) {  // weights that have never had a gradient
    for (const Tensor& state : {op.gradients, op.first_moment, op.second_moment})
      example.set_row(state, 1, 0);
  }
  if (skipped) example.set(op.gradients, 0, NAN);
  return op;
}

void add_adamw(OpCases& cases, Shape shape, bool skipped, float weight_decay) {
  OpCase& example = cases.add(fmt::format("{} skipped {} decay {}", label(shape), skipped, weight_decay));
  example.op = adamw_in(example, shape, skipped, weight_decay);
}

/// Of every four rows, one has no gradient, and one has it only in its last column.
void add_sparse_adamw(OpCases& cases, Shape shape, bool listed, bool skipped, float weight_decay) {
  OpCase& example =
      cases.add(fmt::format("{} listed {} skipped {} decay {}", label(shape), listed, skipped, weight_decay));
  op::SparseAdamW op{.adamw = adamw_in(example, shape, skipped, weight_decay)};
  for (int64_t row = 2; row < shape.rows; ++row) {
    if (row % 4 >= 2) example.set_row(op.adamw.gradients, row, row % 8 < 4 ? 0.0 : -0.0);
    if (row % 4 == 3) example.set(op.adamw.gradients, (row + 1) * shape.cols - 1, -0.5);
  }
  if (listed) {
    // Every third slot is ignored. Those hold the first slot's row again, or garbage.
    const auto is_ignored = [](int64_t slot) { return slot % 3 == 1; };
    op.rows = example.tensor(DType::i32, {shape.rows, 1}, [&](int64_t slot) {
      if (is_ignored(slot) && slot % 2 == 0) return -0x1p30;
      return static_cast<double>(Random(2).shuffled(is_ignored(slot) ? 0 : slot, shape.rows));
    });
    op.mask =
        example.tensor(kF32, {shape.rows, 1}, [&](int64_t slot) { return is_ignored(slot) ? 0.0 : 1.0; });
  }
  example.op = op;
}

void add_muon_momentum(OpCases& cases, Shape shape, bool skipped) {
  OpCase& example = cases.add(fmt::format("{} skipped {}", label(shape), skipped));
  const op::MuonMomentum op{.gradients = example.normal(kF32, shape),
                            .momentum = example.normal(kF32, shape),
                            .check = check(example, skipped),
                            .direction = example.blank(shape),
                            .beta = 0.9F};
  if (skipped) example.set(op.gradients, 0, NAN);
  example.op = op;
}

void add_muon_apply(OpCases& cases, Shape shape, bool skipped, float weight_decay) {
  OpCase& example = cases.add(fmt::format("{} skipped {} decay {}", label(shape), skipped, weight_decay));
  example.op = op::MuonApply{.weights = example.normal(kF32, shape),
                             .rounded = when(weight_decay > 0, rounded_weights(example, shape)),
                             .direction = example.normal(shape),
                             .scalars = step_scalars(example),
                             .check = check(example, skipped),
                             .rate = 0.1F,
                             .shape_scale = 1.7F,
                             .weight_decay = weight_decay};
}

void add_normalize(OpCases& cases, Shape shape, int64_t batch, double spread) {
  OpCase& example = cases.add(fmt::format("{} of {} spread {}", batch, label(shape), spread));
  const Shape stack{batch * shape.rows, shape.cols};
  example.op = op::Normalize{
      .x = example.normal(cases.compute, stack, spread), .out = example.blank(stack), .batch = batch};
}

}  // namespace

void add_clip_cases(OpCases& cases) {
  const std::vector<std::pair<double, double>> steps = {
      {0, 2}, {0.25, 2}, {90, 2}, {1e-10, 2}, {NAN, 2}, {4, NAN}, {4, -3}, {INFINITY, 2}, {4, INFINITY}};
  for (const auto& [squares, loss] : steps) {
    for (const float max_norm : {0.0F, 1e-6F, 1.5F}) {
      for (const bool skipped : {false, true}) {
        OpCase& example = cases.add(
            fmt::format("squares {} loss {} max norm {} skipped {}", squares, loss, max_norm, skipped));
        example.op = op::Clip{.squares = example.listed(kF32, {1, 1}, {squares}),
                              .loss = example.listed(kF32, {1, 1}, {loss}),
                              .check = check(example, skipped),
                              .max_norm = max_norm};
      }
    }
  }
}

void add_adamw_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes) add_adamw(cases, shape, false, 0.3F);
  add_adamw(cases, {5, 17}, false, 0);
  add_adamw(cases, {5, 17}, true, 0.3F);
}

void add_sparse_adamw_cases(OpCases& cases) {
  for (const bool listed : {false, true}) {
    for (const Shape shape : kAwkwardShapes) add_sparse_adamw(cases, shape, listed, false, 0.3F);
    add_sparse_adamw(cases, {21, 40}, listed, false, 0);
    add_sparse_adamw(cases, {5, 17}, listed, true, 0.3F);
  }
}

void add_muon_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes) {
    add_muon_momentum(cases, shape, false);
    add_normalize(cases, shape, 1, 1);
    add_muon_apply(cases, shape, false, 0.3F);
  }
  add_muon_momentum(cases, {5, 17}, true);
  add_muon_apply(cases, {5, 17}, false, 0);
  add_muon_apply(cases, {5, 17}, true, 0.3F);
  for (const double spread : {0.0, 1e-8, 3.0}) add_normalize(cases, {5, 7}, 3, spread);
  add_normalize(cases, {130, 257}, 4, 1);
}

}  // namespace dew::test
