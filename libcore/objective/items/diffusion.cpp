#include "objective/items/diffusion.h"

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "io/json/settings.h"

namespace dew {
namespace {

using Guide = DiffusionObjective::Guide;

LossTerm patch_term() {
  return {.name = "patch"};
}

Guide read_guide(Settings& settings, const ItemSchema& schema) {
  const bool has_classes = schema.label == LabelKind::classes;
  const auto guide =
      settings.choice<Guide>("condition",
                             schema.tokenizer ? "caption"
                             : has_classes    ? "class"
                                              : "none",
                             {{"class", Guide::label}, {"caption", Guide::caption}, {"none", Guide::none}});
  if ((guide == Guide::label && !has_classes) || (guide == Guide::caption && !schema.tokenizer))
    settings.refuse("condition", "is not in the data, which has " + schema.describe());
  return guide;
}

Denoiser::Conditioning read_conditioning(Settings& settings, const ItemSchema& schema, Guide guide) {
  if (guide != Guide::caption) return {.classes = guide == Guide::label ? std::ssize(schema.classes) : 0};
  return {.vocab_size = schema.tokenizer.value().vocab_size(),
          .length = schema.text_length,
          .layers = settings.integer("caption_layers", 2, 1, 64)};
}

}  // namespace

std::vector<float> patch_noise(const PatchGrid& grid, Random random) {
  std::vector<float> noise(grid.count() * grid.values());
  for (size_t at = 0; at < noise.size(); ++at) noise[at] = random.normal(at);
  return noise;
}

DiffusionObjective::DiffusionObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema)
    : ImageObjective(settings, schema),
      guide_(read_guide(settings, schema)),
      label_dropout_(guide_ == Guide::none ? 0 : settings.number("label_dropout", 0.1, Settings::kBelowOne)),
      denoiser_(scope(), model, read_conditioning(settings, schema, guide_)),
      process_(Process::read(settings, denoiser_.grid().values() > model.width)) {}

Condition DiffusionObjective::condition_for(const std::string& prompt, const std::string& place) const {
  if (guide_ == Guide::none)
    throw UsageError("{}: the model has neither classes nor captions to go by; drop it", place);
  if (guide_ == Guide::label) return {.label = schema().class_named(prompt, place)};
  auto [ids, is_cut] = schema().encode(prompt);
  if (is_cut)
    console::warn("{}: {} is cut to the {} tokens that the model reads", place, shown(prompt),
                  schema().text_length);
  return {.caption = std::move(ids)};
}

std::vector<LossTerm> DiffusionObjective::build(Builder& graph) const {
  LossTerm term = patch_term();
  const Tensor hidden = denoiser_(graph);
  const layers::Targets targets =
      term.declare_targets(graph, DType::f32, tokens_per_example(), denoiser_.grid().values());
  term.scores =
      layers::regression(graph, term.name, hidden, denoiser_.head(graph), targets, /*absolute=*/false);
  return {term};
}

Tally DiffusionObjective::fill_example(Inputs& inputs, int64_t slot, const Item& item, Random random) const {
  return fill_corrupted(inputs, slot, item,
                        {.time = process_.draw_time(random.fork("time")),
                         .noise = patch_noise(denoiser_.grid(), random.fork("noise")),
                         .drops_condition = random.fork("dropout").uniform(0) < label_dropout_});
}

Tally DiffusionObjective::fill_corrupted(Inputs& inputs, int64_t slot, const Item& item,
                                         const Corruption& corruption) const {
  const LossTerm term = patch_term();
  const AlphaSigma shown = process_.state(corruption.time);
  const AlphaSigma wanted = process_.target(corruption.time);
  const std::span<float> targets = inputs.cleared<float>(term.targets_input(), slot);
  std::vector<float> patches = denoiser_.grid().cut(item.image);
  for (size_t at = 0; at < patches.size(); ++at) {
    targets[at] = static_cast<float>(wanted.alpha * patches[at] + wanted.sigma * corruption.noise[at]);
    patches[at] = static_cast<float>(shown.alpha * patches[at] + shown.sigma * corruption.noise[at]);
  }
  std::ranges::fill(inputs.cleared<float>(term.weights_input(), slot),
                    static_cast<float>(process_.loss_weight(corruption.time)));

  Condition condition;
  if (guide_ == Guide::label && !corruption.drops_condition) condition.label = std::llround(item.label);
  if (guide_ == Guide::caption && !corruption.drops_condition) condition.caption = item.ids;
  denoiser_.fill(inputs, slot, patches, corruption.time, condition);
  return {.counts = {static_cast<double>(tokens_per_example())}, .tokens = tokens_per_example()};
}

}  // namespace dew
