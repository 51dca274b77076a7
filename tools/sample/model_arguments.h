#pragma once

#include <memory>
#include <string>
#include <utility>

#include "common/context_option.h"
#include "common/device_option.h"
#include "common/model_argument.h"
#include "infer/items/item_model.h"
#include "interop/adapter.h"
#include "interop/language_model.h"
#include "interop/model_folder.h"

namespace dew {

/// The arguments of a command that say which model to run, and how.
struct ModelArguments {
  std::string model;
  std::string base;
  std::string weights = "auto";
  std::string activations = "auto";
  ContextOption context;
  DeviceOption device;
  bool generates = false;  // text, where other commands give scores or logits

  /// This object must outlive the parse.
  void add_to(Command command, bool extends_context = true) {
    command.option("MODEL", model, kModelHelp).required();
    add_base_option(command, base);
    command
        .option("--weights", weights,
                "How to hold the matrices; auto follows the file, and smaller is faster")
        .choices({"auto", "f32", "bf16", "q8", "q4"})
        .show_default();
    command
        .option("--activations", activations,
                "rounded uses bf16 and int8 units and a bf16 cache; auto does so to generate from rounded "
                "weights")
        .choices({"auto", "exact", "rounded"})
        .show_default();
    if (extends_context) context.add_to(command);
    device.add_to(command);
  }

  Checkpoint open() const { return open_model(model, base); }

  ModelSource source(Checkpoint opened) const {
    return ModelSource(as_full_model(std::move(opened), base), context.extension());
  }

  void refuse_text_options(const Codec& codec) const {
    if (activations != "rounded" && !rounds_weights() && base.empty() &&
        context.extension().kind == RopeScaling::Kind::none)
      return;
    throw UsageError(
        "--weights, --activations, --base and a longer context are not for {}, which is a model of {}", model,
        codec.terms().subject);
  }

  bool rounds_weights() const { return format() >= WeightFormat::bf16; }
  bool rounds_activations(const Weights& held) const {
    if (activations != "auto") return activations == "rounded";
    const auto is_quantised = [](const Parameter& matrix) { return bool{matrix.panels.scales}; };
    return generates && (rounds_weights() || std::ranges::any_of(held.layout().all(), is_quantised));
  }

  WeightFormat format() const {
    if (weights == "auto") return generates ? WeightFormat::as_stored : WeightFormat::automatic;
    if (weights == "q4") return WeightFormat::q4;
    if (weights == "q8") return WeightFormat::q8;
    return weights == "bf16" ? WeightFormat::bf16 : WeightFormat::f32;
  }
};

struct OpenModel {
  /// For the commands that continue text, or score it from left to right.
  explicit OpenModel(const ModelArguments& arguments)
      : OpenModel(arguments, causal_source(arguments, arguments.open())) {}
  OpenModel(const ModelArguments& arguments, const ModelSource& source)
      : backend(arguments.device.open()), model(load_language_model(source, *backend, arguments.format())) {
    if (arguments.rounds_activations(model.weights)) model.weights.round_activations();
  }

  static ModelSource causal_source(const ModelArguments& arguments, Checkpoint opened) {
    ModelSource source = arguments.source(std::move(opened));
    source.require_causal();
    return source;
  }

  std::unique_ptr<Backend> backend;
  LanguageModel model;
};

struct OpenItemModel {
  OpenItemModel(const ModelArguments& arguments, const Checkpoint& checkpoint)
      : backend(arguments.device.open()), model(checkpoint, *backend, arguments.format(), arguments.base) {
    if (arguments.rounds_activations(model.weights)) model.weights.round_activations();
  }

  std::unique_ptr<Backend> backend;
  ItemModel model;
};

}  // namespace dew
