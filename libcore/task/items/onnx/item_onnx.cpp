#include "task/items/onnx/item_onnx.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/hf/hf_files.h"
#include "interop/onnx/graph_walker.h"
#include "interop/onnx/onnx_file.h"
#include "objective/items/supervised.h"
#include "task/items/onnx/onnx_item_model.h"

namespace dew {
namespace {

Json objective_section(const Checkpoint& checkpoint) {
  return object_at(parse_json(checkpoint.info().config, checkpoint.path().string()), "objective");
}

void write_label_outputs(OnnxItemModel& items, const LabelHead& head, const OnnxValue& vectors,
                         int64_t width) {
  const auto graph = items.build([&](Builder& builder) {
    return head.logits(builder, head.hidden(builder, builder.batch_input("vectors", DType::f32, {1, width})));
  });
  const int64_t count = head.outputs();
  const OnnxValue logits = items.write(graph, vectors.size(0), {{"vectors", vectors}}).slice(1, 0, count);
  const ItemSchema& schema = items.model.schema();
  if (schema.label == LabelKind::number) {
    items.onnx.output(logits.cast(OnnxType::f64).reshape({-1}) * schema.unit() + schema.mean,
                      {.name = "prediction", .shape = {"batch"}, .doc = "In the label's own unit"});
    return;
  }
  const std::string doc = "In the order of the metadata's classes";
  items.onnx.output(logits, {.name = "logits", .shape = {"batch", count}, .doc = doc});
  items.onnx.output(schema.label == LabelKind::several ? logits.apply("Sigmoid") : logits.softmax(),
                    {.name = "probabilities", .shape = {"batch", count}, .doc = doc});
}

}  // namespace

std::pair<Graph, Tensor> OnnxItemModel::build(FunctionRef<Tensor(Builder&)> build) const {
  Builder graph(model.weights.layout(), {});
  const Tensor result = build(graph);
  graph.output(result);
  return {graph.finish(), result};
}

OnnxValue OnnxItemModel::write(const std::pair<Graph, Tensor>& graph, const OnnxValue& batch,
                               GraphInputs inputs) {
  return write_graph(onnx, graph.first, {weights.values(), batch, std::move(inputs)}, {&graph.second, 1})
      .front();
}

void require_exportable_items(const Checkpoint& checkpoint) {
  const Json kind = objective_section(checkpoint).value("kind", Json());
  if (kind != "decision" && kind != "diffusion") return;
  throw DataError("{}: is a {} model, which no other program's format holds; dew-sample {} runs it",
                  checkpoint.path().string(), kind.get<std::string>(),
                  kind == "decision" ? "decide" : "generate");
}

void export_item_onnx(const ModelSource& trunk, Backend& backend, const Path& path) {
  require_onnx_export(trunk.name(), trunk.checkpoint().parameters());
  OnnxItemModel items{.model = ItemModel(trunk.checkpoint(), backend)};
  const ItemSchema& schema = items.model.schema();
  const auto* features = items.model.trained_as<FeatureObjective>();
  const auto* classifier = items.model.trained_as<SupervisedObjective>();
  const ItemPooling pooling = features != nullptr ? features->encoder().pooling() : ItemPooling::mean;

  Json about = {{"format", 1}};
  const OnnxValue vectors =
      schema.image ? write_image_vectors(items, pooling, about)
                   : write_text_vectors(items, trunk,
                                        classifier != nullptr ? std::optional(pooling) : std::nullopt, about);
  const int64_t width = about.at("dimensions");
  if (classifier != nullptr) write_label_outputs(items, classifier->head(), vectors, width);
  items.onnx.output(vectors,
                    {.name = "embedding", .shape = {"batch", width}, .doc = "As dew-sample embed gives it"});
  if (classifier != nullptr && !schema.classes.empty()) about["classes"] = schema.classes;
  if (classifier != nullptr && schema.label == LabelKind::several) about["several"] = true;
  about["objective"] = objective_section(trunk.checkpoint());

  OnnxModel model = items.onnx.finish();
  model.doc = "The metadata's key 'dew' holds JSON with any classes, and with how to prepare the inputs.";
  if (about.contains("tokenizer")) model.metadata.emplace_back("tokenizer.json", about["tokenizer"]);
  about.erase("tokenizer");
  model.metadata.emplace_back("dew", to_line(about));
  write_onnx(std::move(model), trunk.name(), path);
}

}  // namespace dew
