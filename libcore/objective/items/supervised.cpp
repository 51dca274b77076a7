#include "objective/items/supervised.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "graph/logits.h"
#include "io/json/settings.h"

namespace dew {
namespace {

/// A larger matrix would swamp the log, and nobody could read it.
constexpr int64_t kMaxConfusedClasses = 100;

LossTerm label_term() {
  return {.name = "label"};
}

TextEncoder::Options read_text_options(Settings& settings, const ModelConfig& model,
                                       const ItemSchema& schema) {
  if (model.context < schema.text_length) {
    settings.refuse("kind", fmt::format("is supervised on texts of up to {} tokens, and model.context is {}; "
                                        "raise that, or make the dataset with a shorter --context",
                                        schema.text_length, model.context));
  }
  return {.length = schema.text_length,
          .causal = settings.boolean("causal", false),
          .pools_last = settings.word("pooling", "mean", {"mean", "last"}) == "last"};
}

}  // namespace

SupervisedObjective::SupervisedObjective(Settings& settings, const ModelConfig& model,
                                         const ItemSchema& schema)
    : ItemObjective(settings, schema) {
  if (schema.label == LabelKind::none)
    settings.refuse("kind",
                    "is supervised, and the images have no labels; put each class in a subfolder, or give "
                    "dew-window --labels");
  if (classes() == 1)
    settings.refuse("kind",
                    "is supervised, and the data has only the class " + to_line(schema.classes.front()));
  if (classes() == 0)
    absolute_ = settings.word("real_loss", "squared", {"squared", "absolute"}) == "absolute";
  if (schema.image) {
    patches_.emplace(scope(), model);
  } else {
    text_.emplace(scope(), model, read_text_options(settings, model, schema));
  }
  head_ = output_layer(scope() / "label_head", model, std::max<int64_t>(classes(), 1));
}

Tensor SupervisedObjective::build_features(Builder& graph) const {
  return patches_ ? patches_->pooled(graph) : text_.value()(graph);
}

int64_t SupervisedObjective::fill_features(Inputs& inputs, int64_t slot, const Item& item) const {
  if (!patches_) return text_.value().fill(inputs, slot, item.ids);
  patches_->fill(inputs, slot, patches_->all_patches(), patches_->grid().cut(item.image));
  return patches_->length();
}

std::vector<LossTerm> SupervisedObjective::build(Builder& graph) const {
  LossTerm term = label_term();
  const Tensor features = build_features(graph);
  const layers::Head output = head().head(graph);
  const layers::Targets targets = term.declare_targets(graph, classes() > 0 ? DType::i32 : DType::f32, 1);
  term.scores = classes() > 0 ? layers::cross_entropy(graph, term.name, features, output, targets)
                              : layers::regression(graph, term.name, features, output, targets, absolute_);
  if (!graph.options().training && classes() > 0 && classes() <= kMaxConfusedClasses)
    term.outputs = layers::logits(graph, "logits", features, output);
  return {term};
}

Tally SupervisedObjective::fill_example(Inputs& inputs, int64_t slot, const Item& item,
                                        Random /*random*/) const {
  const LossTerm term = label_term();
  inputs.get<float>(term.weights_input())[slot] = 1;
  if (classes() > 0) {
    inputs.get<int32_t>(term.targets_input())[slot] = static_cast<int32_t>(item.label);
  } else {
    inputs.get<float>(term.targets_input())[slot] =
        static_cast<float>((item.label - schema().mean) / schema().unit());
  }
  return {.counts = {1}, .tokens = fill_features(inputs, slot, item)};
}

void SupervisedObjective::tally_outputs(Inputs& inputs, std::span<const float> outputs, int64_t batch_size,
                                        Tally& tally) const {
  const std::span<const int32_t> labels = inputs.get<int32_t>(label_term().targets_input());
  tally.extras.resize(classes() * classes());
  for (int64_t slot = 0; slot < batch_size; ++slot) {
    const std::span<const float> logits =
        outputs.subspan(slot * (std::ssize(outputs) / batch_size), classes());
    tally.extras[labels[slot] * classes() + (std::ranges::max_element(logits) - logits.begin())] += 1;
  }
}

Metrics SupervisedObjective::metrics(const Evaluation& evaluation) const {
  Metrics all = ItemObjective::metrics(evaluation);
  all.add(classes() > 0 ? "accuracy" : "mae", evaluation.accuracy() * (classes() > 0 ? 1 : schema().unit()));
  const std::vector<double>& cells = evaluation.tally.extras;
  if (cells.empty()) return all;
  double most_common = 0;
  for (auto row = cells.begin(); row != cells.end(); row += classes())
    most_common = std::max(most_common, std::accumulate(row, row + classes(), 0.0));
  all.add("baseline_accuracy", most_common / evaluation.targets());
  all.confusion = Metrics::Confusion{schema().classes, cells};
  return all;
}

bool SupervisedObjective::can_rank_by(std::string_view metric) const {
  return metric == "loss" || metric == (classes() > 0 ? "accuracy" : "mae");
}

}  // namespace dew
