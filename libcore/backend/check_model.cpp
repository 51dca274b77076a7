#include "backend/check_model.h"

#include <cmath>
#include <cstring>

#include "backend/backend.h"
#include "base/arithmetic.h"
#include "base/random.h"

namespace dew {
namespace {

class CheckModelBuilder {
 public:
  CheckModelBuilder(CheckModel& model, DType compute, int64_t width, int64_t head_dim)
      : model_(model), compute_(compute), width_(width), heads_{.query = 4, .kv = 2, .dim = head_dim} {}

  void build() {
    const Weight table = weight({kClasses + kPadding, width_});
    const Weight to_qkv = weight({heads_.packed_width(), width_});
    const Tensor ids = integers({kRows, 1}, [](int64_t row) { return row % 3 == 0 ? row : kClasses - 1; });
    const Tensor embedded =
        emit(op::Gather{.table = table.master, .ids = ids, .addend = normal(compute_, {kRows, width_})});
    const Tensor d_embedded = attention_block(embedded, to_qkv, [&](const Tensor& attended) {
      return mlp_block(attended, embedded, [&](const Tensor& hidden) { return heads(hidden, table); });
    });
    add(op::ScatterAdd{.x = d_embedded, .ids = ids, .table = table.gradients});
    update(table, to_qkv);
    // A GPU splits only a long cache among blocks.
    decode(/*slots=*/24, kWindow);
    decode(/*slots=*/280, /*window=*/0);
  }

 private:
  static constexpr int64_t kExamples = 2;
  static constexpr int64_t kLength = 24;
  static constexpr int64_t kWindow = 12;
  static constexpr int64_t kRows = kExamples * kLength;
  static constexpr int64_t kClasses = 50;
  static constexpr int64_t kPadding = 6;
  static constexpr float kEpsilon = 0.1F;

  /// The rest of the model, forward and backward: it takes a block's output and returns its gradient.
  using Rest = FunctionRef<Tensor(const Tensor&)>;

  struct Weight {
    Tensor master, gradients;
    Tensor computed;  // the master in the compute type
  };

  Tensor attention_block(const Tensor& x, const Weight& to_qkv, Rest rest) {
    const op::Dropout dropout{.x = x, .noise = noise(), .rate = 0.25F, .site = 3, .example_rows = kLength};
    const op::Norm norm = add(op::Norm{.x = emit(dropout),
                                       .gain = vector(width_),
                                       .shift = vector(width_),
                                       .out = like(x),
                                       .stats = result(DType::f32, {kRows, 2}),
                                       .kind = op::NormKind::layer,
                                       .epsilon = kEpsilon});
    const Tensor scale = normal(compute_, {kExamples, width_}, 0.3F);
    const Tensor modulated = emit(op::Modulate{
        .x = norm.out, .scale = scale, .shift = normal(compute_, scale.shape()), .length = kLength});
    const Tensor qkv = linear(modulated, to_qkv, /*has_bias=*/true).out;
    const op::Rope rope =
        add(op::Rope{.qkv = qkv,
                     .positions = integers({kRows, 1}, [](int64_t row) { return row % kLength; }),
                     .angles = normal(DType::f32, {kLength, heads_.dim}, 0.6F),
                     .q_gain = vector(heads_.dim),
                     .k_gain = vector(heads_.dim),
                     .out = like(qkv),
                     .heads = heads_,
                     .epsilon = kEpsilon});
    const op::Attention attention = add(op::Attention{.qkv = rope.out,
                                                      .bounds = two_documents(),
                                                      .out = result(compute_, {kRows, heads_.query_width()}),
                                                      .log_sum = result(DType::f32, {kRows, heads_.query}),
                                                      .heads = heads_,
                                                      .length = kLength,
                                                      .window = kWindow});
    const Weight to_out = weight({width_, heads_.query_width()});

    const Tensor d_out = rest(linear(attention.out, to_out, /*has_bias=*/false).out);

    const Tensor d_rotated = add(op::AttentionBackward{.qkv = attention.qkv,
                                                       .bounds = attention.bounds,
                                                       .out = attention.out,
                                                       .log_sum = attention.log_sum,
                                                       .d_out = linear_backward(attention.out, to_out, d_out),
                                                       .d_qkv = like(qkv),
                                                       .heads = heads_,
                                                       .length = kLength,
                                                       .window = kWindow})
                                 .d_qkv;
    const Tensor d_qkv = add(op::RopeBackward{.qkv = qkv,
                                              .positions = rope.positions,
                                              .angles = rope.angles,
                                              .q_gain = rope.q_gain,
                                              .k_gain = rope.k_gain,
                                              .d_out = d_rotated,
                                              .d_qkv = like(qkv),
                                              .d_q_gain = vector(heads_.dim),
                                              .d_k_gain = vector(heads_.dim),
                                              .heads = heads_,
                                              .epsilon = kEpsilon})
                             .d_qkv;
    add(op::SumRows{.x = d_qkv, .total = vector(qkv.cols)});
    const Tensor d_normed = add(op::ModulateBackward{.x = norm.out,
                                                     .scale = scale,
                                                     .d_out = linear_backward(modulated, to_qkv, d_qkv),
                                                     .d_x = like(x),
                                                     .d_scale = like(scale),
                                                     .d_shift = like(scale),
                                                     .length = kLength})
                                .d_x;
    op::Dropout backward = dropout;
    backward.x = norm_backward(norm, d_normed, {});
    return sum(emit(backward), d_out);
  }

  Tensor mlp_block(const Tensor& x, const Tensor& residual, Rest rest) {
    const op::Norm norm = add(op::Norm{.x = x,
                                       .residual = residual,
                                       .gain = vector(width_),
                                       .sum = like(x),
                                       .out = like(x),
                                       .stats = result(DType::f32, {kRows, 2}),
                                       .epsilon = kEpsilon});
    const Weight up = weight({2 * width_, width_});
    const Weight down = weight({width_, width_});
    const op::Activate gate =
        add(op::Activate{.x = linear(norm.out, up, /*has_bias=*/false).out, .out = like(x), .gated = true});
    const op::Matmul gelu = linear(gate.out, down, /*has_bias=*/true, op::Activation::gelu);

    const Tensor d_out = rest(sum(gelu.out, norm.sum));

    const Tensor d_linear =
        activate_backward({.x = gelu.pre_activation, .activation = gelu.activation}, d_out);
    const Tensor d_gate = activate_backward(gate, linear_backward(gate.out, down, d_linear));
    return norm_backward(norm, linear_backward(norm.out, up, d_gate), d_out);
  }

  /// A class for each row, and a regression for each example. Returns the gradient of `hidden`.
  Tensor heads(const Tensor& hidden, const Weight& table) {
    const Tensor scale = floats({1, 1}, [](int64_t /*index*/) { return 0.7; });
    const Tensor weights = floats({kRows, 1}, [](int64_t row) { return 0.5 * static_cast<double>(row % 4); });
    const Tensor logits = linear(hidden, table, /*has_bias=*/false).out;
    losses_ =
        add(op::CrossEntropy{.logits = logits,
                             .targets = integers({kRows, 1}, [](int64_t row) { return row * 7 % kClasses; }),
                             .weights = weights,
                             .scale = scale,
                             .losses = result(DType::f32, {kRows, 1}),
                             .hits = result(DType::f32, {kRows, 1}),
                             .classes = kClasses})
            .losses;
    add(op::KlDivergence{.logits = normal(compute_, logits.shape(), 2),
                         .teacher = normal(compute_, logits.shape(), 2),
                         .weights = weights,
                         .scale = scale,
                         .losses = result(DType::f32, {kRows, 1}),
                         .classes = kClasses,
                         .temperature = 1.5F});
    table_losses(hidden, weights, scale);

    const Tensor pooled = add(op::Pool{.x = hidden,
                                       .weights = weights,
                                       .out = result(compute_, {kExamples, width_}),
                                       .length = kLength})
                              .out;
    const Weight head = weight({32, width_});
    const Tensor estimates = linear(pooled, head, /*has_bias=*/true, op::Activation::relu).out;
    for (const op::Activation kind : {op::Activation::relu, op::Activation::tanh, op::Activation::sigmoid}) {
      const op::Activate activate{.x = normal(compute_, pooled.shape()), .activation = kind};
      activate_backward(activate, emit(activate));
    }
    add(op::Regression{.estimates = estimates,
                       .targets = normal(DType::f32, {kExamples, 29}),
                       .weights = floats({kExamples, 1}, [](int64_t example) { return example + 1; }),
                       .scale = scale,
                       .losses = result(DType::f32, {kExamples, 1}),
                       .distances = result(DType::f32, {kExamples, 1})});
    const op::PoolBackward unpool = add(op::PoolBackward{.weights = weights,
                                                         .d_out = linear_backward(pooled, head, estimates),
                                                         .d_x = like(hidden),
                                                         .length = kLength});
    return sum(linear_backward(hidden, table, logits), unpool.d_x);
  }

  void table_losses(const Tensor& hidden, const Tensor& weights, const Tensor& scale) {
    constexpr int64_t kNegatives = 40;
    add(op::SampledSoftmax{.logits = normal(compute_, {kRows, kNegatives}),
                           .hidden = hidden,
                           .target_rows = normal(compute_, hidden.shape(), 0.1F),
                           .targets = integers({kRows, 1}, [](int64_t row) { return row; }),
                           .negatives = integers({kNegatives, 1}, [](int64_t index) { return index % 30; }),
                           .corrections = normal(DType::f32, {kNegatives, 1}),
                           .weights = weights,
                           .scale = scale,
                           .losses = result(DType::f32, {kRows, 1}),
                           .d_target = result(DType::f32, {kRows, 1})});
    add(op::LogisticMixture{.parameters = normal(compute_, {kRows, 16}),
                            .targets = normal(DType::f32, {kRows, 1}),
                            .weights = weights,
                            .scale = scale,
                            .losses = result(DType::f32, {kRows, 1}),
                            .components = 5,
                            .lowest = -0.7F});
  }

  void update(const Weight& by_adamw, const Weight& by_muon) {
    const auto total = [&](const Tensor& x, bool squares) {
      return add(op::Reduce{.x = x,
                            .total = add(op::Fill{.out = result(DType::f32, {1, 1}), .value = 1}).out,
                            .squares = squares})
          .total;
    };
    const auto zero = [](int64_t /*index*/) { return 0; };
    const Tensor check = add(op::Clip{.squares = total(by_adamw.gradients, /*squares=*/true),
                                      .loss = total(losses_, /*squares=*/false),
                                      .check = floats({1, op::GradientCheck::kWidth}, zero),
                                      .max_norm = 50})
                             .check;
    const op::StepScalars step{.rate_scale = 0.8F, .first_correction = 1.5F, .second_correction = 2.5F};
    const Tensor scalars = stored(DType::f32, {1, op::StepScalars::kWidth}, &step);
    const auto rounded = [&](const Weight& one) { return compute_ == DType::f32 ? Tensor{} : one.computed; };

    const Shape shape = by_adamw.master.shape();
    op::AdamW adamw = add(
        op::AdamW{.weights = by_adamw.master,
                  .gradients = by_adamw.gradients,
                  .first_moment = normal(DType::f32, shape, 0.3F),
                  .second_moment = floats(shape, [](int64_t index) { return Random(1).uniform(index) / 4; }),
                  .rounded = rounded(by_adamw),
                  .scalars = scalars,
                  .check = check,
                  .rate = 0.2F,
                  .beta1 = 0.6F,
                  .beta2 = 0.7F,
                  .epsilon = kEpsilon,
                  .weight_decay = 1});
    // Row 0 has no gradient, and every third slot is ignored.
    adamw.gradients =
        floats(shape, [&](int64_t index) { return index < shape.cols ? 0 : Random(2).normal(index); });
    add(op::SparseAdamW{.adamw = adamw,
                        .rows = integers({kClasses / 2, 1}, [](int64_t slot) { return 2 * slot; }),
                        .mask = floats({kClasses / 2, 1}, [](int64_t slot) { return slot % 3 != 1; })});

    const Tensor direction = add(op::MuonMomentum{.gradients = by_muon.gradients,
                                                  .momentum = normal(DType::f32, by_muon.master.shape()),
                                                  .check = check,
                                                  .direction = like(by_muon.computed),
                                                  .beta = 0.6F})
                                 .direction;
    add(op::MuonApply{.weights = by_muon.master,
                      .rounded = rounded(by_muon),
                      .direction = newton_schulz_step(direction),
                      .scalars = scalars,
                      .check = check,
                      .rate = 0.5F,
                      .shape_scale = 3,
                      .weight_decay = 1});
  }

  /// On a stack of two matrices.
  Tensor newton_schulz_step(const Tensor& direction) {
    const Tensor x = emit(op::Normalize{.x = direction, .batch = 2});
    const Tensor gram = result(compute_, {x.rows, x.rows / 2});
    add(op::Matmul{.a = x, .b = x, .out = gram, .transpose_b = true, .batch = 2});
    return add(op::Matmul{
                   .a = gram, .b = x, .addend = x, .out = like(x), .batch = 2, .alpha = 20, .beta = 0.5F})
        .out;
  }

  /// Two rows at the end of one long sequence, and one of a short sequence after it.
  void decode(int64_t slots, int64_t window) {
    const Shape cache{heads_.kv * slots, heads_.dim};
    add(op::DecodeAttention{
        .qkv = normal(compute_, {3, heads_.packed_width()}),
        .starts = integers({3, 1}, [&](int64_t row) { return row < 2 ? 0 : slots - 4; }),
        .positions = integers({3, 1}, [&](int64_t row) { return row < 2 ? slots - 6 + row : 2; }),
        .keys = normal(compute_, cache),
        .values = normal(compute_, cache),
        .out = result(compute_, {3, heads_.query_width()}),
        .heads = heads_,
        .window = window});
  }

  op::Matmul linear(const Tensor& x, const Weight& matrix, bool has_bias,
                    op::Activation activation = op::Activation::none) {
    const Shape out{x.rows, matrix.master.rows};
    return add(
        op::Matmul{.a = x,
                   .b = matrix.computed,
                   .bias = has_bias ? normal(compute_, {1, out.cols}) : Tensor{},
                   .out = result(compute_, out),
                   .pre_activation = activation == op::Activation::gelu ? result(compute_, out) : Tensor{},
                   .transpose_b = true,
                   .activation = activation});
  }

  Tensor linear_backward(const Tensor& x, const Weight& matrix, const Tensor& d_out) {
    add(op::Matmul{
        .a = d_out, .b = x, .addend = matrix.gradients, .out = matrix.gradients, .transpose_a = true});
    return add(op::Matmul{.a = d_out, .b = matrix.computed, .out = like(x)}).out;
  }

  Tensor norm_backward(const op::Norm& norm, const Tensor& d_out, const Tensor& d_sum) {
    return add(op::NormBackward{.x = norm.sum ? norm.sum : norm.x,
                                .gain = norm.gain,
                                .stats = norm.stats,
                                .d_out = d_out,
                                .d_sum = d_sum,
                                .d_x = like(d_out),
                                .d_gain = vector(width_),
                                .d_shift = norm.shift ? vector(width_) : Tensor{},
                                .d_bias = norm.shift ? vector(width_) : Tensor{},
                                .kind = norm.kind})
        .d_x;
  }

  Tensor activate_backward(const op::Activate& forward, const Tensor& d_out) {
    return add(op::ActivateBackward{.x = forward.x,
                                    .d_out = d_out,
                                    .d_x = like(forward.x),
                                    .d_bias = forward.gated ? Tensor{} : vector(forward.x.cols),
                                    .activation = forward.activation,
                                    .gated = forward.gated})
        .d_x;
  }

  Tensor sum(const Tensor& x, const Tensor& y) {
    return emit(op::Axpby{.x = x, .y = y, .alpha = 0.9F, .beta = 0.6F});
  }

  template <class T>
  T add(const T& op) {
    check_shapes(model_.ops.emplace_back(op));
    return op;
  }

  /// Gives the op a new `out`, like its input, and returns that.
  template <class T>
  Tensor emit(T op) {
    if constexpr (requires { op.addend; }) {
      op.out = like(op.addend);
    } else {
      op.out = like(op.x);
    }
    return add(op).out;
  }

  Weight weight(Shape shape) {
    const Tensor master = normal(DType::f32, shape, 1 / std::sqrt(static_cast<float>(shape.cols)));
    return {master, normal(DType::f32, shape),
            add(op::Copy{.x = master, .out = result(compute_, shape)}).out};
  }

  Tensor two_documents() {
    return integers({kRows, 2}, [](int64_t index) {
      constexpr int64_t kSecond = 9;
      const bool is_first = index / 2 % kLength < kSecond;
      if (index % 2 == 0) return is_first ? 0 : kSecond;
      return is_first ? kSecond : kLength;
    });
  }

  Tensor noise() {
    const std::vector<uint64_t> key_and_example = {0x1234'5678'9abc, 5};
    return stored(DType::u64, {1, 2}, key_and_example.data());
  }

  Tensor vector(int64_t width) { return normal(DType::f32, {1, width}); }

  Tensor normal(DType dtype, Shape shape, float deviation = 1) {
    const Random random(model_.tensors.size());
    const auto draw = [&](int64_t index) { return deviation * random.normal(index); };
    if (dtype == DType::f32) return floats(shape, draw);
    return filled<uint16_t>(dtype, shape, [&](int64_t index) { return to_bf16(draw(index)); });
  }

  template <class At>
  Tensor floats(Shape shape, At at) {
    return filled<float>(DType::f32, shape, at);
  }

  template <class At>
  Tensor integers(Shape shape, At at) {
    return filled<int32_t>(DType::i32, shape, at);
  }

  template <class T, class At>
  Tensor filled(DType dtype, Shape shape, At at) {
    std::vector<T> values(shape.size());
    for (int64_t index = 0; index < shape.size(); ++index) values[index] = static_cast<T>(at(index));
    return stored(dtype, shape, values.data());
  }

  Tensor stored(DType dtype, Shape shape, const void* values) {
    const Tensor tensor = result(dtype, shape);
    std::memcpy(&model_.memory[model_.offsets.back()], values, tensor.bytes());
    return tensor;
  }

  Tensor like(const Tensor& other) { return result(other.dtype, other.shape()); }

  Tensor result(DType dtype, Shape shape) {
    const Tensor tensor{.dtype = dtype,
                        .rows = shape.rows,
                        .cols = shape.cols,
                        .value = static_cast<int32_t>(model_.tensors.size())};
    model_.tensors.push_back(tensor);
    model_.offsets.push_back(std::ssize(model_.memory));
    model_.memory.resize(model_.memory.size() + round_up(tensor.bytes(), kAlignment), std::byte{0xff});
    return tensor;
  }

  CheckModel& model_;
  DType compute_;
  int64_t width_;
  op::Heads heads_;
  Tensor losses_;
};

}  // namespace

CheckModel::CheckModel(DType compute, int64_t width, int64_t head_dim) {
  CheckModelBuilder(*this, compute, width, head_dim).build();
}

}  // namespace dew
