#include "backend/cases/cases.h"

namespace dew::test {
namespace {

constexpr double kLossScale = 0.375;

struct SampledSetup {
  int64_t rows = 0;
  int64_t negatives = 0;
  int64_t width = 0;
  int64_t classes = 0;  // with few, negatives repeat and hit the targets
  double spread = 2;
};

/// Row 1 has no weight, and holds garbage. Row 2's target is the last negative, with the largest logit.
void add_sampled_softmax(OpCases& cases, const SampledSetup& setup) {
  const Shape column{setup.rows, 1};
  const Shape states{setup.rows, setup.width};
  OpCase& example = cases.add(fmt::format("{} against {} of {} spread {}", label(states), setup.negatives,
                                          setup.classes, setup.spread));
  // Below zero, to catch a kernel that counts zeros past the end of a row.
  const op::SampledSoftmax op{
      .logits = example.normal(cases.compute, {setup.rows, setup.negatives}, setup.spread, -2 * setup.spread),
      .hidden = example.normal(cases.compute, states, setup.spread),
      .target_rows = setup.width == 1 ? example.normal(cases.compute, states, 0, 1)
                                      : example.normal(cases.compute, states, 1 / std::sqrt(setup.width)),
      .targets = example.ids(setup.rows, setup.classes),
      .negatives = example.ids(setup.negatives, setup.classes),
      .corrections = example.normal(kF32, {setup.negatives, 1}, 1, -1),
      .weights = example.normal(kF32, column, 0.2, 1),
      .scale = example.listed(kF32, {1, 1}, {kLossScale}),
      .losses = example.blank(kF32, column),
      .d_target = example.blank(kF32, column)};
  if (setup.rows > 2) {
    example.set(op.weights, 1, 0);
    example.set(op.targets, 1, -(1 << 30));
    for (const Tensor& operand : {op.logits, op.hidden, op.target_rows}) example.set_row(operand, 1, NAN);
    example.set(op.targets, 2, example.memory()[op.negatives.value].back().value);
    example.set(op.logits, 3 * setup.negatives - 1, 500);
  }
  example.op = op;
  // With target rows of a single 1, the hidden state is the target's logit.
  example.derivative = {
      .forward = op,
      .given = {{op.losses, example.normal(kF32, column, 0, kLossScale)}},
      .written = {{op.logits, op.logits}, {when(setup.width == 1, op.hidden), op.d_target}}};
}

struct MixtureSetup {
  int64_t rows = 0;
  int64_t components = 0;
  int64_t padding = 0;
  float lowest = -INFINITY;
  bool gradient = true;
};

op::LogisticMixture mixture_in(OpCase& example, const MixtureSetup& setup) {
  const Shape column{setup.rows, 1};
  const op::LogisticMixture op{
      .parameters = example.normal({setup.rows, 3 * setup.components + setup.padding}),
      .targets = example.normal(kF32, column, 2),
      .weights = example.normal(kF32, column, 0.2, 1),
      .scale = when(setup.gradient, example.listed(kF32, {1, 1}, {kLossScale})),
      .losses = example.blank(kF32, column),
      .components = setup.components,
      .lowest = setup.lowest};
  for (int64_t index = 0; index < op.parameters.size(); ++index) {
    if (index % op.parameters.cols >= 3 * setup.components) example.set(op.parameters, index, NAN);
  }
  example.op = op;
  return op;
}

/// Row 1 has no weight, and holds NaN, as does the padding. Row 2's target is exactly the lowest value.
void add_mixture(OpCases& cases, const MixtureSetup& setup) {
  OpCase& example = cases.add(fmt::format("{} rows of {} + {} lowest {} gradient {}", setup.rows,
                                          setup.components, setup.padding, setup.lowest, setup.gradient));
  const op::LogisticMixture op = mixture_in(example, setup);
  if (setup.rows > 2) {
    example.set(op.weights, 1, 0);
    example.set(op.targets, 1, NAN);
    example.set_row(op.parameters, 1, NAN);
    if (std::isfinite(setup.lowest)) example.set(op.targets, 2, setup.lowest);
  }
  if (!setup.gradient) return;
  example.derivative = {.forward = op,
                        .given = {{op.losses, example.normal(kF32, {setup.rows, 1}, 0, kLossScale)}},
                        .written = {{op.parameters, op.parameters}}};
}

/// Every combination, for two components, of values whose exponentials overflow or vanish in f32. A target of
/// 0 lies exactly on a location.
void add_extreme_mixture(OpCases& cases, float lowest) {
  const std::vector<std::vector<double>> choices = {{-200, 0, 200},  {150},          // logits
                                                    {-300, 0, 300},  {0.015625, 7},  // locations
                                                    {-120, -9, 120}, {-30, 25}};     // raw scales
  const std::array targets = {-100.0, 0.0, 100.0};
  int64_t rows = std::ssize(targets);
  for (const std::vector<double>& values : choices) rows *= std::ssize(values);
  OpCase& example = cases.add(fmt::format("extremes lowest {}", lowest));
  const op::LogisticMixture op = mixture_in(example, {.rows = rows, .components = 2, .lowest = lowest});
  for (int64_t row = 0, index = 0; row < rows; ++row) {
    size_t rest = row;
    for (const std::vector<double>& values : choices) {
      example.set(op.parameters, index++, values[rest % values.size()]);
      rest /= values.size();
    }
    example.set(op.targets, row, targets.at(rest));
  }
}

}  // namespace

void add_sampled_softmax_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes) add_sampled_softmax(cases, {shape.rows, shape.cols, 19, 40});
  for (const int64_t width : {1, 7, 64, 257}) add_sampled_softmax(cases, {6, 24, width, 5});
  add_sampled_softmax(cases, {4, 9, 8, /*classes=*/1});
  add_sampled_softmax(cases, {12, 40, 16, 1000, /*spread=*/60});
}

void add_logistic_mixture_cases(OpCases& cases) {
  for (const float lowest : {-INFINITY, -0.75F}) {
    for (const int64_t components : {1, 2, 5, 8, 17, 32}) add_mixture(cases, {13, components, 0, lowest});
    for (const bool gradient : {false, true}) {
      add_mixture(cases, {9, 2, 2, lowest, gradient});
      add_mixture(cases, {70, 3, 55, lowest, gradient});
    }
    add_extreme_mixture(cases, lowest);
  }
  add_mixture(cases, {1, 1});
  add_mixture(cases, {2100, 8, 0, 0});
}

}  // namespace dew::test
