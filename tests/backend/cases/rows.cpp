#include "backend/cases/cases.h"

namespace dew::test {
namespace {

void add_embedding(OpCases& cases, Shape shape, int64_t entries, DType table_type, bool addend) {
  OpCase& forward = cases.add(
      fmt::format("{} from {} {} entries addend {}", label(shape), entries, name_of(table_type), addend));
  const op::Gather op{.table = forward.normal(table_type, {entries, shape.cols}),
                      .ids = forward.ids(shape.rows, entries),
                      .addend = addend ? forward.normal(shape) : Tensor(),
                      .out = forward.blank(shape)};
  forward.set(op.ids, 0, static_cast<double>(entries - 1));
  forward.op = op;
  if (table_type != kF32) return;

  OpCase& backward = add_backward(cases, forward);
  const Tensor d_out = backward.normal(shape);
  const Tensor d_table = backward.normal(kF32, op.table.shape());
  backward.op = op::ScatterAdd{.x = d_out, .ids = op.ids, .table = d_table};
  backward.derivative = {.forward = op, .given = {{op.out, d_out}}, .added = {{op.table, d_table}}};
}

struct NormSetup {
  Shape shape;
  op::NormKind kind = op::NormKind::rms;
  bool residual = false;
  bool shift = false;
  bool trains_gain = true;
  double spread = 1;
  double centre = 0.5;
};

void add_norm(OpCases& cases, const NormSetup& setup) {
  const Shape shape = setup.shape;
  const Shape row{1, shape.cols};
  OpCase& forward =
      cases.add(fmt::format("{} {} residual {} shift {} trains gain {} spread {} centre {}", label(shape),
                            std::array{"layer", "rms", "none"}.at(static_cast<size_t>(setup.kind)),
                            setup.residual, setup.shift, setup.trains_gain, setup.spread, setup.centre));
  const op::Norm op{.x = forward.normal(cases.compute, shape, setup.spread, setup.centre),
                    .residual = setup.residual ? forward.normal(shape) : Tensor(),
                    .gain = forward.normal(kF32, row),
                    .shift = when(setup.shift, forward.normal(kF32, row)),
                    .sum = setup.residual ? forward.blank(shape) : Tensor(),
                    .out = forward.blank(shape),
                    .stats = forward.blank(kF32, {shape.rows, 2}),
                    .kind = setup.kind,
                    .epsilon = 1e-3F};
  forward.op = op;

  OpCase& backward = add_backward(cases, forward);
  const op::NormBackward back{.x = setup.residual ? op.sum : op.x,
                              .gain = op.gain,
                              .stats = op.stats,
                              .d_out = backward.normal(shape),
                              .d_sum = setup.residual ? backward.normal(shape) : Tensor(),
                              .d_x = backward.blank(shape),
                              .d_gain = when(setup.trains_gain, backward.normal(kF32, row)),
                              .d_shift = when(setup.shift, backward.normal(kF32, row)),
                              .d_bias = when(setup.shift, backward.normal(kF32, row)),
                              .kind = setup.kind};
  backward.op = back;
  backward.derivative = {.forward = op,
                         .given = {{op.out, back.d_out}, {op.sum, back.d_sum}},
                         .written = {{op.x, back.d_x}, {op.residual, back.d_x}},
                         .added = {{op.gain, back.d_gain}, {op.shift, back.d_shift}}};
}

struct LossSetup {
  int64_t rows = 0;
  int64_t classes = 0;
  int64_t padding = 0;
  double spread = 2;
  bool gradient = true;
  bool hits = true;
  double mean_weight = 1;
};

/// Row 1 has no weight, and holds garbage, as does the padding. Rows 2 and 3 have two largest logits, of
/// which the target is the first and the second.
void plant_hard_rows(OpCase& example, const op::CrossEntropy& op, double largest) {
  const int64_t width = op.logits.cols;
  for (int64_t index = 0; index < op.logits.size(); ++index) {
    if (index % width >= op.classes) example.set(op.logits, index, NAN);
  }
  if (op.logits.rows < 4) return;
  example.set(op.weights, 1, 0);
  example.set(op.targets, 1, -(1 << 30));
  example.set_row(op.logits, 1, NAN);
  const std::array<int64_t, 2> tied{op.classes / 3, op.classes - 1};
  for (const int64_t row : {2, 3}) {
    for (const int64_t col : tied) example.set(op.logits, row * width + col, largest);
    example.set(op.targets, row, static_cast<double>(tied.at(row - 2)));
  }
}

void add_cross_entropy(OpCases& cases, const LossSetup& setup) {
  constexpr double kScale = 0.375;
  const Shape column{setup.rows, 1};
  OpCase& example = cases.add(fmt::format("{} rows of {} + {} spread {} gradient {} hits {} weight {}",
                                          setup.rows, setup.classes, setup.padding, setup.spread,
                                          setup.gradient, setup.hits, setup.mean_weight));
  // Below zero, to catch a kernel that counts zeros past the end of a row.
  const double centre = -8 * setup.spread;
  const op::CrossEntropy op{
      .logits =
          example.normal(cases.compute, {setup.rows, setup.classes + setup.padding}, setup.spread, centre),
      .targets = example.ids(setup.rows, setup.classes),
      .weights = example.normal(kF32, column, 0.2, setup.mean_weight),
      .scale = when(setup.gradient, example.listed(kF32, {1, 1}, {kScale})),
      .losses = example.blank(kF32, column),
      .hits = when(setup.hits, example.blank(kF32, column)),
      .classes = setup.classes};
  plant_hard_rows(example, op, centre + 6 * setup.spread);
  example.op = op;
  if (!setup.gradient) return;
  const Tensor d_losses = example.normal(kF32, column, 0, kScale);
  example.derivative = {.forward = op, .given = {{op.losses, d_losses}}, .written = {{op.logits, op.logits}}};
}

struct KlSetup {
  int64_t rows = 0;
  int64_t classes = 0;
  int64_t padding = 0;
  int64_t teacher_padding = 0;
  float temperature = 1;
  double spread = 2;
  bool gradient = true;
};

/// Row 1 has no weight, and holds NaN, as does the padding. Row 2 has a negative weight. In row 3 the teacher
/// rules out a class.
void add_kl_divergence(OpCases& cases, const KlSetup& setup) {
  constexpr double kScale = 0.375;
  const Shape column{setup.rows, 1};
  OpCase& example = cases.add(fmt::format("{} rows of {} + {} or {} temperature {} spread {} gradient {}",
                                          setup.rows, setup.classes, setup.padding, setup.teacher_padding,
                                          setup.temperature, setup.spread, setup.gradient));
  const auto padded_logits = [&](int64_t padding, double centre) {
    const Tensor logits =
        example.normal(cases.compute, {setup.rows, setup.classes + padding}, setup.spread, centre);
    for (int64_t index = 0; index < logits.size(); ++index) {
      if (index % logits.cols >= setup.classes) example.set(logits, index, NAN);
    }
    return logits;
  };
  // Below zero, to catch a kernel that counts zeros past the end of a row.
  const op::KlDivergence op{.logits = padded_logits(setup.padding, -8 * setup.spread),
                            .teacher = padded_logits(setup.teacher_padding, -5 * setup.spread),
                            .weights = example.normal(kF32, column, 0.2, 1),
                            .scale = when(setup.gradient, example.listed(kF32, {1, 1}, {kScale})),
                            .losses = example.blank(kF32, column),
                            .classes = setup.classes,
                            .temperature = setup.temperature};
  if (setup.rows >= 4) {
    example.set(op.weights, 1, 0);
    example.set_row(op.logits, 1, NAN);
    example.set_row(op.teacher, 1, NAN);
    example.set(op.weights, 2, -0.75);
    example.set(op.teacher, 3 * op.teacher.cols, -INFINITY);
  }
  example.op = op;
  if (!setup.gradient) return;
  const Tensor d_losses = example.normal(kF32, column, 0, kScale);
  example.derivative = {.forward = op, .given = {{op.losses, d_losses}}, .written = {{op.logits, op.logits}}};
}

/// Row 1 has no weight, and holds garbage, as does the padding.
void add_regression(OpCases& cases, Shape shape, int64_t padding, bool absolute, bool gradient) {
  constexpr double kScale = 0.375;
  const Shape column{shape.rows, 1};
  OpCase& example =
      cases.add(fmt::format("{} + {} absolute {} gradient {}", label(shape), padding, absolute, gradient));
  // Far from the estimates on either side, since the absolute error has a kink at 0.
  const auto target = [](int64_t index) { return index % 3 == 0 ? 7.5 : -6.25; };
  const op::Regression op{.estimates = example.normal({shape.rows, shape.cols + padding}),
                          .targets = example.tensor(kF32, shape, target),
                          .weights = example.normal(kF32, column, 0.2, 1),
                          .scale = when(gradient, example.listed(kF32, {1, 1}, {kScale})),
                          .losses = example.blank(kF32, column),
                          .distances = when(!gradient, example.blank(kF32, column)),
                          .absolute = absolute};
  for (int64_t index = 0; index < op.estimates.size(); ++index) {
    if (index % op.estimates.cols >= shape.cols) example.set(op.estimates, index, NAN);
  }
  if (shape.rows > 1) {
    example.set(op.weights, 1, 0);
    example.set_row(op.estimates, 1, NAN);
    example.set_row(op.targets, 1, NAN);
  }
  example.op = op;
  if (!gradient) return;
  const Tensor d_losses = example.normal(kF32, column, 0, kScale);
  example.derivative = {
      .forward = op, .given = {{op.losses, d_losses}}, .written = {{op.estimates, op.estimates}}};
}

}  // namespace

void add_regression_cases(OpCases& cases) {
  for (const bool absolute : {false, true}) {
    for (const Shape shape : kAwkwardShapes) add_regression(cases, shape, 0, absolute, true);
    for (const bool gradient : {false, true}) {
      add_regression(cases, {70, 1}, 63, absolute, gradient);
      add_regression(cases, {5, 49}, 15, absolute, gradient);
    }
  }
}

void add_sum_rows_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes) {
    OpCase& example = cases.add(label(shape));
    const op::SumRows op{.x = example.normal(shape), .total = example.normal(kF32, {1, shape.cols})};
    example.op = op;
    const op::Matmul linear{.a = example.normal({shape.rows, 1}),
                            .b = example.normal({1, shape.cols}),
                            .bias = example.normal({1, shape.cols}),
                            .out = example.blank(shape)};
    example.derivative = {
        .forward = linear, .given = {{linear.out, op.x}}, .added = {{linear.bias, op.total}}};
  }
}

void add_embedding_cases(OpCases& cases) {
  for (const DType table_type : compute_and_f32(cases)) {
    for (const Shape shape : kAwkwardShapes) {
      add_embedding(cases, shape, 3, table_type, true);
      add_embedding(cases, shape, 41, table_type, false);
    }
    add_embedding(cases, {300, 8}, 1, table_type, false);
    add_embedding(cases, {2100, 5}, 5003, table_type, true);
  }
  for (const Shape shape : kColumnShapes) {
    if (cases.compute == kF32) add_embedding(cases, shape, 41, kF32, false);
  }
  OpCase& skewed = cases.add("a few ids fill most rows");
  const auto id = [](int64_t row) { return std::floor(std::pow(200, Random(3).uniform(row))) - 1; };
  skewed.op = op::ScatterAdd{.x = skewed.normal({4500, 16}),
                             .ids = skewed.tensor(DType::i32, {4500, 1}, id),
                             .table = skewed.normal(kF32, {200, 16})};
}

void add_norm_cases(OpCases& cases) {
  for (const Shape shape : {Shape{6, 19}, Shape{70, 384}})
    add_norm(cases, {.shape = shape, .kind = op::NormKind::none});
  for (const op::NormKind kind : {op::NormKind::layer, op::NormKind::rms}) {
    for (const Shape shape : kAwkwardShapes) {
      const bool layer = kind == op::NormKind::layer;
      add_norm(cases, {.shape = shape, .kind = kind, .residual = shape.cols % 3 != 0, .shift = layer});
    }
    for (const bool residual : {false, true}) {
      for (const bool shift : {false, true}) {
        add_norm(cases, {.shape = {6, 19}, .kind = kind, .residual = residual, .shift = shift});
        add_norm(
            cases,
            {.shape = {6, 24}, .kind = kind, .residual = residual, .shift = shift, .trains_gain = false});
      }
    }
    add_norm(cases, {.shape = {3, 4100}, .kind = kind});
    add_norm(cases, {.shape = {11, 2056}, .kind = kind, .residual = true, .shift = true});
    add_norm(cases, {.shape = {1, 16400}, .kind = kind, .residual = true});
    add_norm(cases, {.shape = {2, 21}, .kind = kind, .spread = 0, .centre = 0});
    add_norm(cases, {.shape = {5, 32}, .kind = kind, .centre = 1000});  // too far out for E[x^2] - E[x]^2
  }
}

void add_cross_entropy_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes) {
    add_cross_entropy(cases, {.rows = shape.rows, .classes = shape.cols});
  }
  for (const bool gradient : {false, true}) {
    for (const bool hits : {false, true}) {
      add_cross_entropy(cases, {.rows = 7, .classes = 65, .padding = 63, .gradient = gradient, .hits = hits});
    }
  }
  add_cross_entropy(cases, {.rows = 5, .classes = 3, .padding = 2});
  add_cross_entropy(cases, {.rows = 9, .classes = 21, .padding = 3, .mean_weight = -1});
  add_cross_entropy(cases, {.rows = 6, .classes = 37, .spread = 60});
  add_cross_entropy(cases, {.rows = 4, .classes = 33001, .padding = 23});
  add_cross_entropy(cases, {.rows = 5, .classes = 50257, .padding = 47});
}

void add_kl_divergence_cases(OpCases& cases) {
  for (const Shape shape : kAwkwardShapes)
    add_kl_divergence(cases, {.rows = shape.rows, .classes = shape.cols});
  for (const bool gradient : {false, true}) {
    for (const int64_t teacher_padding : {0, 7, 63, 127}) {
      add_kl_divergence(cases, {.rows = 7,
                                .classes = 65,
                                .padding = 63,
                                .teacher_padding = teacher_padding,
                                .temperature = 2.5F,
                                .gradient = gradient});
    }
  }
  add_kl_divergence(cases, {.rows = 6, .classes = 37, .temperature = 0.5F, .spread = 60});  // exp underflows
  add_kl_divergence(cases,
                    {.rows = 4, .classes = 20001, .padding = 31, .teacher_padding = 31, .temperature = 2});
}

}  // namespace dew::test
