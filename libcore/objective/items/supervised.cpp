#include "objective/items/supervised.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "graph/logits.h"
#include "io/json/settings.h"

namespace dew {
namespace {

/// A larger matrix would swamp the log, and nobody could read it.
constexpr int64_t kMaxConfusedClasses = 100;
/// With several labels: a 1 in each row that an item has, since the term's own weights are for each label.
constexpr auto kLabelledRowsInput = "label.rows";

/// The extras of several labels.
constexpr size_t kBoth = 0;
constexpr size_t kOnlyOne = 1;
constexpr size_t kExactItems = 2;
constexpr size_t kLabelCounts = 3;

LossTerm label_term() {
  return {.name = "label"};
}

int64_t outputs_for(Settings& settings, const ItemSchema& schema) {
  if (schema.label == LabelKind::none)
    settings.refuse("kind",
                    "is supervised, and the images have no labels; put each class in a subfolder, or give "
                    "dew-window --labels");
  if (schema.label == LabelKind::classes && schema.classes.size() == 1)
    settings.refuse("kind",
                    "is supervised, and the data has only the class " + to_line(schema.classes.front()));
  return std::max<int64_t>(std::ssize(schema.classes), 1);
}

/// `logits` and the term's inputs are [rows, padded classes].
void count_labels(Inputs& inputs, std::span<const float> logits, Tally& tally) {
  const std::span<const int32_t> targets = inputs.get<int32_t>(label_term().targets_input());
  const std::span<const float> weights = inputs.get<float>(label_term().weights_input());
  const size_t width = targets.size() / inputs.get<float>(kLabelledRowsInput).size();
  tally.extras.resize(kLabelCounts);
  for (size_t first = 0; first < logits.size(); first += width) {
    bool is_exact = weights[first] > 0;
    for (size_t at = first; at < first + width && weights[at] > 0; ++at) {
      const bool is_true = targets[at] == 1;
      const bool is_right = (logits[at] > 0) == is_true;
      tally.extras[kBoth] += is_right && is_true ? 1 : 0;
      tally.extras[kOnlyOne] += is_right ? 0 : 1;
      is_exact = is_exact && is_right;
    }
    tally.extras[kExactItems] += is_exact ? 1 : 0;
  }
}

}  // namespace

FeatureObjective::FeatureObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema,
                                   int64_t outputs)
    : ItemObjective(settings, schema),
      options_(LabelHead::Options::read(settings, model, outputs)),
      encoder_(settings, scope(), model, schema, options_.pooling),
      head_(scope(), model, options_) {}

void FeatureObjective::make_room(const ItemSplit& /*split*/, bool /*is_trained*/) {
  throw UsageError(
      "a model of features has no loss to train or to score; fine-tune it with the config classify, embedder "
      "or decision");
}

FilledItems FeatureObjective::fill_features(Inputs& inputs, std::span<const Item> items) const {
  return encoder_.fill(inputs, std::ssize(items), [&](int64_t index) -> const Item& { return items[index]; });
}

SupervisedObjective::SupervisedObjective(Settings& settings, const ModelConfig& model,
                                         const ItemSchema& schema)
    : FeatureObjective(settings, model, schema, outputs_for(settings, schema)) {
  if (classes() == 0)
    absolute_ = settings.word("real_loss", "squared", {"squared", "absolute"}) == "absolute";
}

std::vector<LossTerm> SupervisedObjective::build(Builder& graph) const {
  LossTerm term = label_term();
  const Tensor hidden = head_.hidden(graph, encoder_(graph));
  const int64_t rows = graph.info(hidden).example_rows;
  const bool is_scored = !graph.options().training;
  if (schema().label == LabelKind::several) {
    const Tensor logits = layers::cast(graph, head_.logits(graph, hidden), DType::f32);
    graph.batch_input(kLabelledRowsInput, DType::f32, {rows, 1});
    term.scores = layers::logistic_loss(graph, term.name, layers::reshape(graph, logits, 1),
                                        term.declare_targets(graph, DType::i32, rows * logits.cols));
    if (is_scored) term.outputs = logits;
    return {term};
  }
  const layers::Head output = head_.head(graph);
  const layers::Targets targets = term.declare_targets(graph, classes() > 0 ? DType::i32 : DType::f32, rows);
  term.scores = classes() > 0 ? layers::cross_entropy(graph, term.name, hidden, output, targets)
                              : layers::regression(graph, term.name, hidden, output, targets, absolute_);
  if (is_scored && classes() > 0 && classes() <= kMaxConfusedClasses)
    term.outputs = layers::logits(graph, "logits", hidden, output);
  return {term};
}

Tensor SupervisedObjective::build_predictions(Builder& graph) const {
  return layers::logits(graph, "logits", head_.hidden(graph, encoder_(graph)), head_.head(graph));
}

void SupervisedObjective::fill_label(Inputs& inputs, int64_t row, const Item& item) const {
  const LossTerm term = label_term();
  const std::span<float> weights = inputs.get<float>(term.weights_input());
  if (schema().label == LabelKind::several) {
    const std::span<float> rows = inputs.get<float>(kLabelledRowsInput);
    const int64_t width = std::ssize(weights) / std::ssize(rows);
    rows[row] = 1;
    std::ranges::fill(weights.subspan(row * width, classes()), 1 / static_cast<float>(classes()));
    const std::span<int32_t> targets = inputs.get<int32_t>(term.targets_input()).subspan(row * width, width);
    std::ranges::fill(targets, 0);
    for (const uint32_t label : item.labels) targets[label] = 1;
    return;
  }
  weights[row] = 1;
  if (classes() > 0) {
    inputs.get<int32_t>(term.targets_input())[row] = static_cast<int32_t>(item.label);
  } else {
    inputs.get<float>(term.targets_input())[row] =
        static_cast<float>((item.label - schema().mean) / schema().unit());
  }
}

MicroBatch SupervisedObjective::pack(Inputs& inputs, std::span<const Example> examples) const {
  return pack_items(inputs, std::ssize(examples), [&](int64_t index) { return read(examples[index]); });
}

MicroBatch SupervisedObjective::pack_items(Inputs& inputs, int64_t offered,
                                           FunctionRef<Item(int64_t)> item_at) const {
  std::vector<Item> items(offered);
  const FilledItems filled = encoder_.fill(
      inputs, offered, [&](int64_t index) -> const Item& { return items[index] = item_at(index); });
  for (size_t index = 0; index < filled.rows.size(); ++index)
    fill_label(inputs, filled.rows[index], items[index]);
  return filled.micro_batch();
}

std::unique_ptr<Scorer> SupervisedObjective::make_scorer(Weights& weights, int64_t batch) const {
  return Objective::make_scorer(weights, schema().image ? batch : std::min(batch, inference_batch()));
}

int64_t SupervisedObjective::examples_per_scoring() const {
  constexpr int64_t kPackedTexts = 512;
  return schema().image ? inference_batch() : kPackedTexts;
}

void SupervisedObjective::tally_outputs(Inputs& inputs, std::span<const float> outputs, int64_t batch_size,
                                        Tally& tally) const {
  if (schema().label == LabelKind::several) return count_labels(inputs, outputs, tally);
  const std::span<const int32_t> labels = inputs.get<int32_t>(label_term().targets_input());
  const std::span<const float> weights = inputs.get<float>(label_term().weights_input());
  const int64_t rows = std::ssize(labels) / inputs.batch_size() * batch_size;
  tally.extras.resize(classes() * classes());
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<const float> logits = outputs.subspan(row * (std::ssize(outputs) / rows), classes());
    tally.extras[labels[row] * classes() + (std::ranges::max_element(logits) - logits.begin())] +=
        weights[row];
  }
}

Metrics SupervisedObjective::metrics(const Evaluation& evaluation) const {
  Metrics all = ItemObjective::metrics(evaluation);
  const std::vector<double>& cells = evaluation.tally.extras;
  if (schema().label == LabelKind::several) {
    if (cells.empty()) return all;
    all.add("f1", cells[kOnlyOne] == 0 ? 1 : cells[kBoth] / (cells[kBoth] + cells[kOnlyOne] / 2));
    all.add("accuracy", cells[kExactItems] / evaluation.targets());
    return all;
  }
  all.add(classes() > 0 ? "accuracy" : "mae", evaluation.accuracy() * (classes() > 0 ? 1 : schema().unit()));
  if (cells.empty()) return all;
  double most_common = 0;
  for (auto row = cells.begin(); row != cells.end(); row += classes())
    most_common = std::max(most_common, std::accumulate(row, row + classes(), 0.0));
  all.add("baseline_accuracy", most_common / evaluation.targets());
  all.confusion = Metrics::Confusion{schema().classes, cells};
  return all;
}

bool SupervisedObjective::can_rank_by(std::string_view metric) const {
  return metric == "loss" || metric == (classes() > 0 ? "accuracy" : "mae") ||
         (metric == "f1" && schema().label == LabelKind::several);
}

}  // namespace dew
