#include "objective/items/jepa.h"

#include "io/json/settings.h"
#include "objective/items/item_encoder.h"
#include "objective/items/probes.h"

namespace dew {
namespace {

/// After the count in Tally::extras, each times that count. The last two need classes.
constexpr std::array kProbeMetrics = {"feature_spread", "feature_rank", "accuracy/linear", "accuracy/knn"};

LossTerm feature_term() {
  return {.name = "feature"};
}

ModelConfig read_predictor(Settings& settings, const ModelConfig& model) {
  ModelConfig predictor = model;
  predictor.layers = settings.integer("predictor_layers", divide_up(model.layers, 2), 1, 1024);
  predictor.width = settings.integer("predictor_width", round_up(divide_up(model.width, 2), 8), 1, 1 << 17);
  predictor.heads.query = predictor.heads.kv = divide_up(predictor.width, model.heads.dim);
  predictor.ffn_width = round_up(divide_up(model.ffn_width * predictor.width, model.width), 8);
  return predictor;
}

}  // namespace

BlockMasking BlockMasking::read(Settings& settings, const PatchGrid& grid) {
  if (grid.count() < 2)
    settings.refuse("kind", "is jepa, which needs at least two patches; lower model.patch");
  const double hidden =
      settings.number("mask_rate", 0.6, {0, 1, true, true}) * static_cast<double>(grid.count());
  return {.grid = grid,
          .visible = grid.count() - std::clamp<int64_t>(std::llround(hidden), 1, grid.count() - 1),
          .block_share = settings.number("block_share", 0.2, {0, 1, true, false})};
}

std::vector<int32_t> BlockMasking::draw(Random random) const {
  const auto [columns, rows, depth] = grid.extent();
  std::vector<bool> is_hidden(grid.count());
  int64_t left = grid.count();
  for (uint64_t block = 0; left > visible; ++block) {
    const Random own = random.fork(block);
    const double area = block_share * static_cast<double>(columns * rows);
    const double aspect = std::pow(1.5, 2 * own.uniform(0) - 1);
    const int64_t width = std::clamp<int64_t>(std::llround(std::sqrt(area * aspect)), 1, columns);
    const int64_t height = std::clamp<int64_t>(std::llround(std::sqrt(area / aspect)), 1, rows);
    const auto x = static_cast<int64_t>(own.below(columns - width + 1, 1));
    const auto y = static_cast<int64_t>(own.below(rows - height + 1, 2));
    for (int64_t cell = 0; cell < width * height * depth && left > visible; ++cell) {
      const int64_t patch =
          (cell % depth * rows + y + cell / depth / width) * columns + x + cell / depth % width;
      left -= is_hidden[patch] ? 0 : 1;
      is_hidden[patch] = true;
    }
  }
  std::vector<int32_t> shown;
  for (int32_t patch = 0; patch < grid.count(); ++patch) {
    if (!is_hidden[patch]) shown.push_back(patch);
  }
  return shown;
}

JepaPredictor::JepaPredictor(const ParameterScope& scope, const ModelConfig& config, int64_t features)
    : transformer_(scope, config),
      in_(scope / "in",
          {.inputs = features,
           .outputs = config.width,
           .deviation = config.embedding_deviation() / std::sqrt(static_cast<float>(features))}),
      mask_embedding_(scope / "mask_embedding",
                      {.shape = {2, config.width}, .deviation = config.embedding_deviation()}),
      head_(output_layer(scope / "head", config, features)) {}

Tensor JepaPredictor::operator()(Builder& graph, const Tensor& encoded, int64_t patches) const {
  const Shape column{patches, 1};
  Tensor x = in_(graph, encoded);
  x = layers::take_rows(graph, "predictor.spread", x, graph.batch_input("sources", DType::i32, column));
  x = layers::pool(graph, "predictor.visible", x, graph.batch_input("is_visible", DType::f32, column), 1);
  x = mask_embedding_(graph, graph.batch_input("is_hidden", DType::i32, column), x);
  return transformer_(
      graph, x,
      {.positions = graph.batch_input("positions", DType::i32, column), .length = patches, .causal = false});
}

JepaObjective::JepaObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema)
    : ImageObjective(settings, schema),
      masking_(BlockMasking::read(settings, model.grid.value())),
      encoder_(scope(), model),
      predictor_(scope() / "predictor", read_predictor(settings, model), model.width),
      absolute_(settings.word("real_loss", "squared", {"squared", "absolute"}) == "absolute"),
      probe_items_(settings.integer("probe_items", 10'000, 1, 1'000'000)) {}

std::vector<LossTerm> JepaObjective::build(Builder& graph) const {
  LossTerm term = feature_term();
  layers::Targets targets = term.declare_targets(graph, DType::f32, encoder_.length());
  graph.without_gradients(WeightSet::average, [&] {
    targets.values = layers::cast(
        graph, layers::standardize(graph, "targets", encoder_(graph, encoder_.all_patches())), DType::f32);
  });
  const Tensor predicted = predictor_(graph, encoder_(graph, visible_patches()), encoder_.length());
  term.scores = layers::regression(graph, term.name, predicted, predictor_.head(graph), targets, absolute_);
  return {term};
}

Tally JepaObjective::fill_example(Inputs& inputs, int64_t slot, const Item& item, Random random) const {
  return fill_masked(inputs, slot, item, masking_.draw(random.fork("blocks")));
}

Tally JepaObjective::fill_masked(Inputs& inputs, int64_t slot, const Item& item,
                                 std::span<const int32_t> visible) const {
  const std::vector<float> patches = encoder_.grid().cut(item.image);
  encoder_.fill(inputs, slot, encoder_.all_patches(), patches);
  encoder_.fill(inputs, slot, visible_patches(), patches, visible);

  const auto positions = inputs.cleared<int32_t>("positions", slot);
  const auto sources = inputs.cleared<int32_t>("sources", slot);
  const auto is_visible = inputs.cleared<float>("is_visible", slot);
  const auto is_hidden = inputs.cleared<int32_t>("is_hidden", slot);
  const auto weights = inputs.cleared<float>(feature_term().weights_input(), slot);
  size_t seen = 0;
  for (int32_t patch = 0; patch < encoder_.length(); ++patch) {
    const bool shows = seen < visible.size() && visible[seen] == patch;
    positions[patch] = patch;
    sources[patch] = static_cast<int32_t>(slot * visible.size() + (shows ? seen++ : 0));
    is_visible[patch] = shows ? 1 : 0;
    is_hidden[patch] = shows ? 0 : 1;
    weights[patch] = 1 - is_visible[patch];
  }
  return {.counts = {static_cast<double>(encoder_.length() - std::ssize(visible))},
          .tokens = encoder_.length()};
}

Tensor JepaObjective::build_features(Builder& graph) const {
  return encoder_.pooled(graph);
}

FilledItems JepaObjective::fill_features(Inputs& inputs, std::span<const Item> items) const {
  return fill_images(encoder_, inputs, std::ssize(items),
                     [&](int64_t index) -> const Item& { return items[index]; });
}

Tally JepaObjective::probe(const EvalContext& context, const Split& split, int64_t count) const {
  ItemPasses passes(*this, context.weights);
  const Features test = features_of(passes, split.as<ItemSplit>(), count, context.pause);
  std::vector<double> found = {1, feature_spread(test), feature_rank(test)};
  if (has_classes() && context.dataset.has_split("train")) {
    const Features train =
        features_of(passes, context.dataset.split("train").as<ItemSplit>(), probe_items_, context.pause);
    const int64_t classes = std::ssize(schema().classes);
    found.push_back(linear_probe(train, test, classes));
    found.push_back(knn_probe(train, test, context));
  }
  for (double& mean : found) mean *= static_cast<double>(count);
  return {.extras = found};
}

Metrics JepaObjective::metrics(const Evaluation& evaluation) const {
  Metrics all = ItemObjective::metrics(evaluation);
  const std::vector<double>& sums = evaluation.tally.extras;
  for (size_t index = 1; index < sums.size(); ++index)
    all.add(kProbeMetrics.at(index - 1), sums[index] / sums.front());
  return all;
}

bool JepaObjective::can_rank_by(std::string_view metric) const {
  return metric == "loss" || (has_classes() && (metric == kProbeMetrics[2] || metric == kProbeMetrics[3]));
}

}  // namespace dew
