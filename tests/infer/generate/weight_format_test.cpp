#include <fmt/format.h>

#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/packing.h"
#include "backend/unit_twins.h"
#include "graph/executor.h"
#include "graph/logits.h"
#include "interop/exporters.h"
#include "interop/language_model.h"
#include "model/text_transformer.h"
#include "support/as_packed.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/scratch.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

constexpr int64_t kLength = 300;
constexpr std::array kFormats{WeightFormat::f32, WeightFormat::bf16, WeightFormat::q8, WeightFormat::q4};

/// Widths that fill no whole panel or group, and a depth of two blocks.
ModelSource random_model(const Scratch& scratch, const std::string& family) {
  save_random_model(scratch / family,
                    fmt::format(R"({{"family":"{}","layers":2,"width":72,"heads":6,"kv_heads":2,
                                                       "ffn_width":530,"context":{}}})",
                                family, kLength));
  return ModelSource((scratch / family).string());
}

/// The logits after each of kLength fixed ids, fed through a cache `chunk` at a time.
std::vector<float> all_logits(Weights& weights, const ModelConfig& config, int64_t chunk) {
  Builder graph(weights.layout(), weights.options(chunk));
  const auto column = [&](const std::string& name) { return graph.batch_input(name, DType::i32, {1, 1}); };
  const AttentionInputs attending{.positions = column("positions"),
                                  .length = kLength,
                                  .cache_slots = kLength,
                                  .cache_starts = column("starts")};
  const TextTransformer network(config);
  const Tensor hidden = network(graph, column("ids"), attending);
  const Tensor out = graph.output(layers::logits(graph, "logits", hidden, network.head(graph)));
  Executor executor(graph.finish(), weights.memory());
  Inputs inputs(executor.graph());
  std::vector<float> logits(kLength * out.cols);
  for (int64_t first = 0; first < kLength; first += chunk) {
    const int64_t rows = std::min(chunk, kLength - first);
    for (int64_t row = 0; row < rows; ++row) {
      inputs.get<int32_t>("ids")[row] = static_cast<int32_t>(Random(3).below(config.vocab_size, first + row));
      inputs.get<int32_t>("positions")[row] = static_cast<int32_t>(first + row);
    }
    executor.run(inputs, rows);
    executor.download(out, std::span(logits).subspan(first * out.cols, rows * out.cols));
  }
  return logits;
}

double relative_gap(const std::vector<float>& actual, const std::vector<float>& exact) {
  double gaps = 0;
  double squares = 0;
  for (size_t index = 0; index < exact.size(); ++index) {
    gaps += std::pow(actual[index] - exact[index], 2);
    squares += std::pow(exact[index], 2);
  }
  return std::sqrt(gaps / squares);
}

}  // namespace

TEST_CASE("logits have the same bits in any chunks on any threads in every weight format", "[packed]") {
  const Scratch scratch;
  const ModelSource source = random_model(scratch, GENERATE("llama", "gpt2"));
  for (const std::string& target : cpu_targets()) {
    const auto backend = make_cpu_backend(target);
    for (const WeightFormat format : kFormats) {
      LanguageModel model = load_language_model(source, *backend, format);
      if (format == WeightFormat::q4) model.weights.round_activations();
      const std::vector<float> whole = all_logits(model.weights, model.config, kLength);
      for (const auto& [chunk, threads] : {std::pair{1, 2}, {3, 1}, {8, 3}, {41, 2}}) {
        INFO(fmt::format("{}, format {}, chunks of {}", target, static_cast<int>(format), chunk));
        const ThreadScope scope(threads);
        CHECK((all_logits(model.weights, model.config, chunk) == whole));
      }
    }
  }
}

TEST_CASE("packed f32 gives the bits of training's weights and smaller formats stay near", "[packed]") {
  const Scratch scratch;
  const ModelSource source = random_model(scratch, GENERATE("llama", "gpt2"));
  const auto backend = make_cpu_backend();
  Weights plain(*backend, language_model_parameters(source.model_config()));
  plain.edit([&](std::span<float> flat) {
    for (const Parameter& parameter : plain.layout().all()) {
      const StoredTensor tensor{parameter.name, parameter.dimensions(), part_of(flat, parameter)};
      source.read({&tensor, 1});
    }
  });
  const std::vector<float> exact = all_logits(plain, source.model_config(), kLength);
  const auto gap_and_share = [&](WeightFormat format) {
    LanguageModel model = load_language_model(source, *backend, format);
    return std::pair(relative_gap(all_logits(model.weights, model.config, kLength), exact),
                     static_cast<double>(model.weights.bytes()) / static_cast<double>(plain.bytes()));
  };
  CHECK(gap_and_share(WeightFormat::f32).first == 0);
  for (const WeightFormat format : {WeightFormat::bf16, WeightFormat::q8}) {
    const auto [gap, share] = gap_and_share(format);
    CHECK(gap > 0);
    CHECK(gap < (format == WeightFormat::bf16 ? 0.01 : 0.04));
    CHECK(share < 0.7);  // with the padding of these narrow matrices
  }
  const auto [gap, share] = gap_and_share(WeightFormat::q4);
  CHECK(gap > gap_and_share(WeightFormat::q8).first);
  CHECK(gap < 0.35);
  CHECK(share < gap_and_share(WeightFormat::q8).second);
}

TEST_CASE("a quantised GGUF file is exact in automatic, and stays small and near as it is stored",
          "[packed]") {
  const Scratch scratch;
  save_random_model(scratch / "model", R"({"layers":2,"width":256,"heads":4,"ffn_width":256,"context":300})");
  export_gguf(ModelSource(scratch / "model"), GENERATE(Encoding::q4_0, Encoding::q4_k, Encoding::q8_0),
              scratch / "model.gguf");
  const ModelSource source((scratch / "model.gguf").string());
  const auto backend = make_cpu_backend();
  const auto logits_and_bytes = [&](WeightFormat format) {
    LanguageModel model = load_language_model(source, *backend, format);
    return std::pair(all_logits(model.weights, model.config, kLength), model.weights.bytes());
  };
  const std::vector<float> exact = logits_and_bytes(WeightFormat::f32).first;
  CHECK((logits_and_bytes(WeightFormat::automatic).first == exact));
  const auto [near, bytes] = logits_and_bytes(WeightFormat::as_stored);
  CHECK(relative_gap(near, exact) < 0.04);
  CHECK(static_cast<double>(bytes) < 1.25 * static_cast<double>(source.checkpoint().file_bytes()));
}

TEST_CASE("rounded activations stay near and have the same bits in any chunks on every unit", "[packed]") {
  const Scratch scratch;
  const ModelSource source = random_model(scratch, "llama");
  const WeightFormat format = GENERATE(WeightFormat::bf16, WeightFormat::q8);
  const auto logits_on = [&](const cpu::Units& units, bool rounds, int64_t chunk) {
    const auto backend = make_cpu_backend("", units);
    LanguageModel model = load_language_model(source, *backend, format);
    if (rounds) model.weights.round_activations();
    return all_logits(model.weights, model.config, chunk);
  };
  const std::vector<float> exact = logits_on({}, false, kLength);
  const double cache_gap = relative_gap(logits_on({}, true, kLength), exact);
  CHECK(cache_gap > 0);

  std::vector<std::vector<float>> rounded;
  for (const cpu::Units& units : unit_twins()) {
    INFO(units.bf16->name);
    const std::vector<float>& whole = rounded.emplace_back(logits_on(units, true, kLength));
    CHECK(relative_gap(whole, exact) > cache_gap);
    CHECK(relative_gap(whole, exact) < (format == WeightFormat::bf16 ? 0.01 : 0.04));
    for (const int64_t chunk : {1, 41}) CHECK((logits_on(units, true, chunk) == whole));
    CHECK((logits_on(units, false, kLength) == exact));
    if (format == WeightFormat::q8) CHECK((whole == rounded.front()));
  }
}

TEST_CASE("4-bit packing beats rounding between the ends, and keeps a 4-bit file's values and NaN",
          "[packed]") {
  const Shape shape{38, 3 * 32 + 13};
  const Random random(GENERATE(1, 2, 3));
  const auto repacked = [&](FunctionRef<float(int64_t, int64_t)> element) {
    std::vector<float> matrix(shape.size());
    for (int64_t index = 0; index < shape.size(); ++index)
      matrix[index] = element(index / shape.cols, index % shape.cols);
    return std::pair(as_packed(matrix, shape, DType::u4x2), matrix);
  };
  const float size = GENERATE(1e-12F, 0.02F, 1e9F);
  const auto [rounded, normal] =
      repacked([&](int64_t row, int64_t col) { return size * random.fork(row).normal(col); });
  // The range of 32 normal values is 4.14 on average, so 15 even steps would leave 0.078.
  CHECK(relative_gap(rounded, normal) < 0.075);

  // A row uses from 1 to 16 levels, as the blocks of Q4_K may.
  const auto [kept, levels] = repacked([&](int64_t row, int64_t col) {
    const Random group = random.fork(row).fork(col / 32);
    return size *
           (static_cast<float>(group.below(1 + row % 16, col)) * group.normal(200) + group.normal(201));
  });
  CHECK(relative_gap(kept, levels) < 0.004);

  const std::vector<float> harmed =
      repacked([](int64_t row, int64_t col) { return row == 5 && col == 40 ? NAN : 0.F; }).first;
  CHECK(std::ranges::count(harmed, 0.F) == shape.size() - 32);
  CHECK(std::isnan(harmed[5 * shape.cols + 40]));
}

TEST_CASE("stochastic packing keeps an update that nearest rounding loses", "[packed]") {
  const Shape shape{64, 1024};
  const DType dtype = GENERATE(DType::i8, DType::u4x2);
  const auto held = [&](std::vector<float> matrix, Rounding rounding) {
    return as_packed(std::move(matrix), shape, dtype, rounding);
  };
  std::vector<float> base(shape.size());
  for (int64_t index = 0; index < shape.size(); ++index) base[index] = Random(1).normal(index);
  base = held(base, Rounding::nearest);
  const float size = dtype == DType::i8 ? 0.002F : 0.02F;  // a tenth of a step
  std::vector<float> tuned = base;
  for (int64_t index = 0; index < shape.size(); ++index) tuned[index] += size * Random(2).normal(index);
  const auto share_kept = [&](Rounding rounding) {
    const std::vector<float> rounded = held(tuned, rounding);
    double kept = 0;
    for (int64_t index = 0; index < shape.size(); ++index)
      kept += (rounded[index] - base[index]) * (tuned[index] - base[index]);
    return kept / (static_cast<double>(shape.size()) * size * size);
  };
  CHECK(share_kept(Rounding::nearest) < 0.5);
  CHECK(share_kept(Rounding::stochastic) == Approx(1).margin(0.15));
}

TEST_CASE("8-bit packing is within half a step and keeps zeros and NaN", "[packed]") {
  const Shape shape{19, 150};
  std::vector<float> matrix(shape.size());
  for (int64_t index = 0; index < shape.size(); ++index) {
    const auto row = static_cast<int>(index / shape.cols);
    matrix[index] = row == 0 ? 0 : std::ldexp(Random(5).normal(index), 7 * row - 70);
  }
  matrix.back() = NAN;
  op::Panels panels = op::Panels::of(shape, DType::i8);
  std::vector<int8_t> levels(panels.values.size());
  std::vector<uint16_t> scales(panels.scales.size());
  panels.values.data = levels.data();
  panels.scales.data = scales.data();
  pack({.data = matrix.data(), .rows = shape.rows, .cols = shape.cols}, panels);

  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t first = 0; first < shape.cols; first += op::Panels::kGroup) {
      const int64_t end = std::min(shape.cols, first + op::Panels::kGroup);
      const float scale = from_bf16(scales[panels.scale_index(row, first)]);
      REQUIRE(std::isnan(scale) == (row == shape.rows - 1 && end == shape.cols));
      if (std::isnan(scale)) continue;
      float largest = 0;
      float worst = 0;
      for (int64_t col = first; col < end; ++col) {
        const float value = matrix[row * shape.cols + col];
        largest = std::max(largest, std::abs(value));
        worst = std::max(worst,
                         std::abs(value - scale * static_cast<float>(levels[panels.value_index(row, col)])));
      }
      CHECK(worst <= 0.505F * largest / 127);
    }
  }
}

}  // namespace dew::test
