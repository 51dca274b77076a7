#include "model/fixture.h"
#include "model/gradient_check.h"
#include "model/text_transformer.h"
#include "model/weight_loader.h"
#include "support/as_packed.h"
#include "support/catch.h"

namespace dew::test {

TEST_CASE("an adapter has the same gradients on a packed base as on its values in a dense one") {
  const Fixture fixture(GENERATE("qwen3", "gpt2"));
  const DType dtype = GENERATE(DType::bf16, DType::i8, DType::u4x2);
  ModelConfig model = fixture.model;
  model.lora = {.rank = 2, .alpha = 4, .targets = lora_targets(model), .tokens = {fixture.rows[0].ids[1]}};
  Arrays exact = fixture.initial;
  Arrays rounded;
  for (const ParameterSpec& spec : language_model_parameters(model)) {
    std::vector<float>& values = exact[spec.name];
    while (std::ssize(values) < spec.shape.size())
      values.push_back(0.1F * Random(1).fork(spec.name).normal(values.size()));
    rounded[spec.name] =
        spec.trainable || !spec.can_be_packed() ? values : as_packed(values, spec.shape, dtype);
  }

  const std::vector<Example> batch = rows_from(0, 2);
  for (const Subject& subject : subjects()) {
    INFO(subject.name << " in " << name_of(subject.compute) << " on " << name_of(dtype));
    ModelTrial dense(subject, model, fixture.rows, rounded);
    Weights packed(
        *dense.backend, dense.objective.parameters(), subject.compute,
        [&](const ParameterSpec& matrix) { return matrix.trainable ? std::nullopt : std::optional(dtype); });
    const WeightLoader loader(packed);
    for (const Parameter& parameter : packed.layout().all()) {
      loader.store(parameter, 0, exact.at(parameter.name));
      if (parameter.is_packed() && parameter.per_class) loader.clear_row(parameter, model.lora->tokens[0]);
    }
    packed.round_masters();
    check_close(gradients_of(dense.objective, packed, batch, {.micro_batch = 2, .recompute = true}),
                gradients_of(dense.objective, dense.weights, batch, {.micro_batch = 2}),
                std::max(2 * tolerance(subject), dtype == DType::i8 ? 1e-3 : 0));
  }
}

}  // namespace dew::test
