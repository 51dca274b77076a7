#include <algorithm>

#include "backend/cases/cases.h"

namespace dew::test {
namespace {

using op::Heads;

std::string heads_label(const Heads& heads) {
  return fmt::format("{}/{} heads of {}", heads.query, heads.kv, heads.dim);
}

struct RopeSetup {
  Heads heads;
  int64_t rows = 0;
  bool rotates = true;
  bool gains = true;
  bool trains_gains = true;
  int64_t rotated = heads.dim;
  bool norms_projection = false;
  int64_t short_length = 0;
};

Tensor angle_table(OpCase& example, int64_t positions, int64_t dim) {
  return example.tensor(kF32, {positions, dim}, [&](int64_t index) {
    const int64_t position = index / dim;
    const int64_t pair = index % (dim / 2);
    const double angle = static_cast<double>(position) / static_cast<double>(1 + pair);
    return index % dim < dim / 2 ? std::cos(angle) : std::sin(angle);
  });
}

void add_rope(OpCases& cases, const RopeSetup& setup) {
  constexpr int64_t kPositions = 23;
  const Shape shape{setup.rows, setup.heads.packed_width()};
  const Shape q_gain{1, setup.heads.dim * (setup.norms_projection ? setup.heads.query : 1)};
  const Shape k_gain{1, setup.heads.dim * (setup.norms_projection ? setup.heads.kv : 1)};
  const auto bound = [](int64_t index) { return static_cast<double>(index % 2 == 0 ? 2 : 2 + index / 2); };
  OpCase& forward =
      cases.add(fmt::format("{} rows of {} rotates {} gains {} trained {} rotated {} projection {} short {}",
                            setup.rows, heads_label(setup.heads), setup.rotates, setup.gains,
                            setup.trains_gains, setup.rotated, setup.norms_projection, setup.short_length));
  const op::Rope op{
      .qkv = forward.normal(shape),
      .positions = when(setup.rotates, forward.ids(setup.rows, kPositions)),
      .angles =
          setup.rotates ? angle_table(forward, kPositions + setup.short_length, setup.rotated) : Tensor(),
      .bounds = setup.short_length > 0 ? forward.tensor(DType::i32, {setup.rows, 2}, bound) : Tensor(),
      .q_gain = when(setup.gains, forward.normal(kF32, q_gain)),
      .k_gain = when(setup.gains, forward.normal(kF32, k_gain)),
      .out = forward.blank(shape),
      .heads = setup.heads,
      .epsilon = 0.01F,
      .norms_projection = setup.norms_projection,
      .short_length = setup.short_length};
  forward.op = op;

  OpCase& backward = add_backward(cases, forward);
  const op::RopeBackward back{
      .qkv = when(setup.gains, op.qkv),
      .positions = op.positions,
      .angles = op.angles,
      .bounds = op.bounds,
      .q_gain = op.q_gain,
      .k_gain = op.k_gain,
      .d_out = backward.normal(shape),
      .d_qkv = backward.blank(shape),
      .d_q_gain = when(setup.gains && setup.trains_gains, backward.normal(kF32, q_gain)),
      .d_k_gain = when(setup.gains && setup.trains_gains, backward.normal(kF32, k_gain)),
      .heads = op.heads,
      .epsilon = op.epsilon,
      .norms_projection = op.norms_projection,
      .short_length = op.short_length};
  backward.op = back;
  backward.derivative = {.forward = op,
                         .given = {{op.out, back.d_out}},
                         .written = {{op.qkv, back.d_qkv}},
                         .added = {{op.q_gain, back.d_q_gain}, {op.k_gain, back.d_k_gain}}};
}

enum class Bounds : uint8_t {
  none,
  documents,  // runs of rows that see each other; the last third of a sequence is padding, and sees nothing
  scattered,  // any range for any row, empty ones among them
};

struct AttentionSetup {
  Heads heads;
  int64_t length = 0;
  int64_t sequences = 1;
  bool causal = true;
  Bounds bounds = Bounds::none;
  int64_t window = 0;
  double spread = 1;
  op::Scoring scoring;
  bool essential = false;
};

std::array<int64_t, 2> range_of(const AttentionSetup& setup, int64_t row) {
  if (setup.bounds == Bounds::scattered) {
    const Random random = Random(7).fork(row);
    const auto one = static_cast<int64_t>(random.below(setup.length + 1, 0));
    const auto other = row % 5 == 0 ? one : static_cast<int64_t>(random.below(setup.length + 1, 1));
    return {std::min(one, other), std::max(one, other)};
  }
  const int64_t used = setup.length - setup.length / 3;
  const int64_t position = row % setup.length;
  if (position >= used) return {0, 0};
  const int64_t document = 1 + setup.length / (2 + row / setup.length * 3);
  const int64_t first = position / document * document;
  return {first, std::min(first + document, used)};
}

void add_attention(OpCases& cases, const AttentionSetup& setup) {
  const int64_t rows = setup.sequences * setup.length;
  OpCase& forward = cases.add(fmt::format(
      "{} x {} rows of {} causal {} bounds {} window {} spread {} scale {} cap {}", setup.sequences,
      setup.length, heads_label(setup.heads), setup.causal, static_cast<int>(setup.bounds), setup.window,
      setup.spread, setup.scoring.scale, setup.scoring.cap));
  const auto bound = [&](int64_t index) {
    return static_cast<double>(range_of(setup, index / 2).at(index % 2));
  };
  const op::Attention op{
      .qkv = forward.normal(cases.compute, {rows, setup.heads.packed_width()}, setup.spread),
      .bounds = when(setup.bounds != Bounds::none, forward.tensor(DType::i32, {rows, 2}, bound)),
      .out = forward.blank({rows, setup.heads.query_width()}),
      .log_sum = forward.blank(kF32, {rows, setup.heads.query}),
      .heads = setup.heads,
      .length = setup.length,
      .causal = setup.causal,
      .window = setup.window,
      .scoring = setup.scoring};
  forward.op = op;
  forward.essential = setup.essential;

  OpCase& backward = add_backward(cases, forward);
  const op::AttentionBackward back{.qkv = op.qkv,
                                   .bounds = op.bounds,
                                   .out = op.out,
                                   .log_sum = op.log_sum,
                                   .d_out = backward.normal(op.out.shape()),
                                   .d_qkv = backward.blank(op.qkv.shape()),
                                   .heads = op.heads,
                                   .length = op.length,
                                   .causal = op.causal,
                                   .window = op.window,
                                   .scoring = op.scoring};
  backward.op = back;
  backward.derivative = {.forward = op, .given = {{op.out, back.d_out}}, .written = {{op.qkv, back.d_qkv}}};
}

/// For kernels that take bf16 heads of 64 or 128, in blocks of up to 128 rows and batches of 32 heads.
void add_tensor_core_cases(OpCases& cases, int64_t dim) {
  const auto add = [&](AttentionSetup setup) {
    setup.essential = true;
    add_attention(cases, setup);
  };
  add({.heads = {1, 1, dim}, .length = 261});
  add({.heads = {1, 1, dim}, .length = 128, .causal = false});
  add({.heads = {2, 1, dim}, .length = 129, .causal = false});
  add({.heads = {1, 1, dim}, .length = 97, .spread = 6});  // exp overflows
  add({.heads = {4, 2, dim}, .length = 139, .sequences = 2, .bounds = Bounds::documents});
  add({.heads = {1, 1, dim}, .length = 200, .sequences = 2, .causal = false, .bounds = Bounds::documents});
  add({.heads = {2, 1, dim}, .length = 150, .bounds = Bounds::scattered});
  add({.heads = {1, 1, dim}, .length = 150, .causal = false, .bounds = Bounds::scattered});
  add({.heads = {1, 1, dim}, .length = 261, .window = 66});
  add({.heads = {1, 1, dim}, .length = 261, .causal = false, .window = 34});
  add({.heads = {2, 1, dim}, .length = 139, .bounds = Bounds::documents, .window = 9});
  add({.heads = {2, 1, dim}, .length = 70, .scoring = {.scale = 0.03F}});
  add({.heads = {1, 1, dim},
       .length = 20,
       .bounds = Bounds::documents,
       .spread = 0.25,
       .scoring = {.scale = 2}});
  add({.heads = {1, 1, dim}, .length = 20, .scoring = {.cap = 1.5F}});
  add({.heads = {9, 3, dim}, .length = 3, .sequences = 4});
}

/// A sequence with `cached` tokens in the cache, and `fresh` rows.
struct Stream {
  int64_t cached = 0;
  int64_t fresh = 1;
};

struct DecodeSetup {
  int64_t window = 0;
  int64_t ring = 0;
  std::optional<DType> cached;
  op::Scoring scoring;
};

void add_decode(OpCases& cases, const Heads& heads, const std::vector<Stream>& streams,
                const DecodeSetup& setup = {}) {
  const auto [window, ring, cached, scoring] = setup;
  std::vector<double> starts;
  std::vector<double> positions;
  std::vector<bool> filled;  // for each slot
  for (const Stream& stream : streams) {
    const int64_t start = std::ssize(filled);
    for (int64_t row = 0; row < stream.fresh; ++row) {
      starts.push_back(static_cast<double>(start));
      positions.push_back(static_cast<double>(stream.cached + row));
    }
    const int64_t slots =
        ring > 0 ? std::min(ring, stream.cached + stream.fresh) : stream.cached + stream.fresh;
    filled.resize(start + slots + stream.cached % 3);
    // Slots that have left the window must not be read.
    for (int64_t position = op::window_first(stream.cached, window); position < stream.cached; ++position)
      filled[start + position % slots] = true;
  }
  const int64_t rows = std::ssize(starts);
  const Shape cache{heads.kv * std::ssize(filled), heads.dim};
  OpCase& example =
      cases.add(fmt::format("{} rows of {} in {} slots of {} window {} cap {}", rows, heads_label(heads),
                            filled.size(), name_of(cached.value_or(cases.compute)), window, scoring.cap));
  const op::DecodeAttention op{.qkv = example.normal({rows, heads.packed_width()}),
                               .starts = example.listed(DType::i32, {rows, 1}, starts),
                               .positions = example.listed(DType::i32, {rows, 1}, positions),
                               .keys = example.normal(cached.value_or(cases.compute), cache),
                               .values = example.normal(cached.value_or(cases.compute), cache),
                               .out = example.blank({rows, heads.query_width()}),
                               .heads = heads,
                               .window = window,
                               .ring = ring,
                               .scoring = scoring};
  for (int64_t slot = 0; slot < cache.rows; ++slot) {
    if (filled[slot % filled.size()]) continue;
    example.set_row(op.keys, slot, NAN);
    example.set_row(op.values, slot, NAN);
  }
  example.op = op;
}

}  // namespace

void add_rope_cases(OpCases& cases) {
  for (const Heads heads : {Heads{1, 1, 2}, {3, 1, 6}, {4, 2, 34}, {2, 2, 64}, {2, 1, 128}, {1, 1, 258}}) {
    add_rope(cases, {.heads = heads, .rows = 1});
    add_rope(cases, {.heads = heads, .rows = 11, .gains = false});
    add_rope(cases, {.heads = heads, .rows = 7, .trains_gains = false});
    add_rope(cases, {.heads = heads, .rows = 5, .rotates = false});
  }
  add_rope(cases, {.heads = {2, 1, 7}, .rows = 3, .rotates = false});
  add_rope(cases, {.heads = {2, 1, 7}, .rows = 3, .rotates = false, .gains = false});
  for (const Heads heads : {Heads{3, 1, 10}, {4, 2, 64}, {9, 9, 80}}) {
    for (const int64_t rotated : {int64_t{2}, heads.dim / 4 * 2})
      add_rope(cases, {.heads = heads, .rows = 5, .gains = false, .rotated = rotated});
    add_rope(cases, {.heads = heads, .rows = 5, .rotates = false, .norms_projection = true});
    add_rope(cases, {.heads = heads, .rows = 7, .short_length = 3});
  }
  add_rope(cases, {.heads = {2, 1, 20}, .rows = 7, .gains = false, .rotated = 16, .short_length = 4});
  add_rope(cases, {.heads = {38, 19, 4}, .rows = 3});
  add_rope(cases, {.heads = {2, 1, 528}, .rows = 2});
  add_rope(cases, {.heads = {6, 2, 64}, .rows = 53});
  add_rope(cases, {.heads = {6, 2, 32}, .rows = 531});
}

void add_attention_cases(OpCases& cases) {
  for (const bool causal : {true, false}) {
    add_attention(cases, {.heads = {1, 1, 1}, .length = 1, .causal = causal});
    add_attention(cases, {.heads = {2, 2, 64}, .length = 1, .sequences = 3, .causal = causal});
    add_attention(cases, {.heads = {2, 2, 32}, .length = 64, .sequences = 2, .causal = causal});
    add_attention(cases, {.heads = {1, 1, 80}, .length = 33, .causal = causal});
    add_attention(cases,
                  {.heads = {1, 1, 16}, .length = 70, .causal = causal, .spread = 8});  // exp overflows
    for (const Bounds bounds : {Bounds::none, Bounds::documents, Bounds::scattered}) {
      add_attention(cases,
                    {.heads = {6, 2, 5}, .length = 7, .sequences = 3, .causal = causal, .bounds = bounds});
      add_attention(cases,
                    {.heads = {2, 1, 17}, .length = 37, .sequences = 2, .causal = causal, .bounds = bounds});
      add_attention(cases, {.heads = {2, 1, 64}, .length = 67, .causal = causal, .bounds = bounds});
      add_attention(cases, {.heads = {1, 1, 128}, .length = 65, .causal = causal, .bounds = bounds});
      add_attention(cases, {.heads = {1, 1, 8}, .length = 263, .causal = causal, .bounds = bounds});
      for (const int64_t window : {1, 5, 36, 1000}) {
        add_attention(cases, {.heads = {2, 1, 6},
                              .length = 37,
                              .sequences = 2,
                              .causal = causal,
                              .bounds = bounds,
                              .window = window});
      }
    }
    add_attention(cases, {.heads = {1, 1, 8}, .length = 263, .causal = causal, .window = 70});
    add_attention(cases, {.heads = {2, 1, 2}, .length = 530, .causal = causal, .window = 19});
    for (const op::Scoring scoring : {op::Scoring{.scale = 0.7F}, {.cap = 0.5F}, {.scale = 2, .cap = 3}})
      add_attention(cases, {.heads = {4, 2, 6},
                            .length = 37,
                            .causal = causal,
                            .bounds = Bounds::documents,
                            .scoring = scoring});
  }
  add_attention(cases, {.heads = {4, 2, 64}, .length = 131, .sequences = 2, .bounds = Bounds::documents});
  add_attention(cases, {.heads = {4, 2, 128}, .length = 128, .sequences = 2});
  add_attention(cases, {.heads = {1, 1, 64}, .length = 530});
  if (cases.compute != DType::bf16) return;
  for (const int64_t dim : {64, 128}) add_tensor_core_cases(cases, dim);
}

void add_decode_attention_cases(OpCases& cases) {
  for (const Heads heads : {Heads{1, 1, 1}, {6, 2, 5}, {2, 2, 34}, {3, 1, 64}, {2, 1, 128}}) {
    add_decode(cases, heads, {{.cached = 0}});
    add_decode(cases, heads, {{.cached = 131}});
    add_decode(cases, heads, {{.fresh = 37}});
    add_decode(cases, heads, {{.cached = 16}, {.cached = 5, .fresh = 19}, {.cached = 0}, {.cached = 64}});
  }
  for (const int64_t window : {1, 7, 64, 1000}) {
    add_decode(cases, {6, 2, 5}, {{.cached = 131}}, {window});
    add_decode(cases, {2, 1, 16}, {{.cached = 60, .fresh = 37}, {.fresh = 9}, {.cached = 200, .fresh = 2}},
               {window});
  }
  add_decode(cases, {2, 1, 16}, {{.cached = 700}, {.cached = 127, .fresh = 2}}, {300});
  add_decode(cases, {4, 2, 6}, {{.cached = 30, .fresh = 9}, {.cached = 2}}, {.scoring = {0.7F, 1.5F}});
  add_decode(cases, {2, 1, 16}, {{.cached = 120, .fresh = 28}, {.fresh = 9}, {.cached = 1000}},
             {.window = 37, .ring = 64});
  add_decode(cases, {2, 2, 8}, {{.cached = 700}, {.cached = 319, .fresh = 2}}, {.window = 300, .ring = 320});
  add_decode(cases, {2, 1, 264}, {{.cached = 140}, {.cached = 1, .fresh = 2}});
  add_decode(cases, {2, 1, 16}, {{.cached = 700}, {.cached = 127, .fresh = 2}});
  add_decode(cases, {19, 1, 8}, {{.cached = 70}, {.cached = 3, .fresh = 2}});
  add_decode(cases, {4, 2, 64}, {{.cached = 1100}, {.cached = 250, .fresh = 70}});
  if (cases.compute != kF32) return;
  for (const Heads heads : {Heads{6, 2, 5}, {3, 1, 64}}) {
    add_decode(cases, heads, {{.cached = 131}}, {.cached = DType::bf16});
    add_decode(cases, heads, {{.cached = 60, .fresh = 37}, {.fresh = 9}, {.cached = 200, .fresh = 2}},
               {.window = 100, .cached = DType::bf16});
  }
}

}  // namespace dew::test
