#include "model/fixture.h"
#include "model/gradient_check.h"
#include "model/text_transformer.h"
#include "support/catch.h"

// The settings that only some architectures have.
namespace dew::test {
namespace {

using Norms = NormPlacement;

/// The fixture's model, with some settings changed, and its weights, with gains for any further norms.
ModelTrial trial_with(const Fixture& fixture, FunctionRef<void(ModelConfig&)> change,
                      const Arrays& changed = {}) {
  ModelConfig model = fixture.model;
  change(model);
  Arrays weights = changed;
  weights.insert(fixture.initial.begin(), fixture.initial.end());
  if (model.norm_placement == Norms::post)
    weights.erase("final_norm.weight");  // the embeddings have that norm
  for (const ParameterSpec& spec : language_model_parameters(model))
    weights[spec.name].resize(spec.shape.size(), 0.7F);
  return {subjects().front(), model, fixture.rows, weights};
}

}  // namespace

TEST_CASE("each setting of a block or of the head changes the logits, and has the gradients of its loss") {
  const Fixture fixture("qwen3");
  using Change = void (*)(ModelConfig&);
  const Change change = GENERATE(values<Change>({
      [](ModelConfig& model) { model.norm_placement = Norms::branch; },
      [](ModelConfig& model) { model.norm_placement = Norms::sandwich; },
      [](ModelConfig& model) { model.norm_placement = Norms::post; },
      [](ModelConfig& model) { model.parallel_residual = true; },
      [](ModelConfig& model) { model.qk_norm_over = QkNormOver::projection; },
      [](ModelConfig& model) { model.rope_dim = 4; },
      [](ModelConfig& model) {
        model.rope_layers = {true, false};
      },
      [](ModelConfig& model) { model.window = 3; },
      [](ModelConfig& model) { model.embedding_scale = 3; },
      [](ModelConfig& model) { model.residual_scale = 0.3F; },
      [](ModelConfig& model) { model.attention_scale = 1; },
      [](ModelConfig& model) { model.attention_cap = 0.5F; },
      [](ModelConfig& model) { model.logit_scale = 0.5F; },
      [](ModelConfig& model) { model.logit_cap = 0.5F; },
  }));
  ModelTrial trial = trial_with(fixture, [&](ModelConfig& model) { change(model); });
  CHECK(relative_error(trial.logits(fixture.batch), fixture.logits) > 1e-3);
  const std::vector<Example> batch = rows_from(0, 2);
  const Arrays gradients =
      gradients_of(trial.objective, trial.weights, batch, {.micro_batch = 2, .recompute = true});
  check_by_differences(trial.objective, trial.weights, batch, gradients);
}

TEST_CASE("a norm after a branch undoes the branch's scale, and no other norm does") {
  const Fixture fixture("qwen3");
  Arrays scaled = {{"blocks.0.mlp.down.weight", fixture.initial.at("blocks.0.mlp.down.weight")}};
  for (float& value : scaled.begin()->second) value *= 4;
  for (const Norms norms : {Norms::pre, Norms::branch, Norms::sandwich, Norms::post}) {
    const auto place = [&](ModelConfig& model) { model.norm_placement = norms; };
    const double change =
        relative_error(trial_with(fixture, place, scaled).logits(1), trial_with(fixture, place).logits(1));
    CHECK((change < 1e-3) == (norms == Norms::branch || norms == Norms::sandwich));
  }
}

TEST_CASE("a sliding layer's theta replaces the model's theta and scaling") {
  Fixture fixture("qwen3");
  fixture.model.window = fixture.model.context;
  fixture.model.window_rope_theta = std::exchange(fixture.model.rope_theta, 7);
  fixture.model.rope_scaling = {.kind = RopeScaling::Kind::linear, .factor = 8};
  const auto error_with = [&](const std::vector<LayerType>& types) {
    return relative_error(
        trial_with(fixture, [&](ModelConfig& model) { model.layer_types = types; }).logits(fixture.batch),
        fixture.logits);
  };
  CHECK(error_with({LayerType::sliding}) < 1e-5);
  CHECK(error_with({LayerType::sliding, LayerType::full}) > 1e-3);
}

TEST_CASE("layers without RoPE are those of a model without positions") {
  const Fixture fixture("qwen3");
  CHECK(trial_with(fixture, [](ModelConfig& model) { model.rope_layers = {false}; }).logits(1) ==
        trial_with(fixture, [](ModelConfig& model) { model.position = Position::none; }).logits(1));
}

TEST_CASE("with sliding windows, a token reaches one window further in each layer") {
  Fixture fixture("qwen3");
  const auto narrow = [](ModelConfig& model) { model.window = 2; };
  const std::vector<float> before = trial_with(fixture, narrow).logits(1);
  fixture.rows[0].ids[0] = (fixture.rows[0].ids[0] + 1) % static_cast<TokenId>(kVocabSize);
  const std::vector<float> after = trial_with(fixture, narrow).logits(1);
  for (int64_t row = 0; row < fixture.model.context; ++row) {
    const auto of = [&](const std::vector<float>& logits) {
      return std::span(logits).subspan(row * kVocabSize, kVocabSize);
    };
    CHECK((relative_error(of(after), of(before)) > 1e-6) == (row <= fixture.model.layers));
  }
}

}  // namespace dew::test
