#include "interop/language_model.h"

#include <nlohmann/json.hpp>

#include "base/allocation.h"
#include "base/console.h"
#include "base/error.h"
#include "base/units.h"
#include "io/json/json.h"
#include "model/text_transformer.h"
#include "model/weight_loader.h"

namespace dew {
namespace {

DType panel_type(const Checkpoint& source, const ParameterSpec& matrix, WeightFormat format) {
  if (format == WeightFormat::automatic) {
    const TensorEntry& stored = source.require(matrix.name, matrix.dimensions());
    return source.rows().storage(stored).numbers == StoredAs::bf16 ? DType::bf16 : DType::f32;
  }
  if (format == WeightFormat::q8) return DType::i8;
  return format == WeightFormat::bf16 ? DType::bf16 : DType::f32;
}

Weights empty_weights(const ModelSource& source, Backend& backend, WeightFormat format) {
  const BackendTraits& traits = backend.traits();
  std::vector<ParameterSpec> specs = language_model_parameters(source.model_config());
  if (traits.host_addressable) {
    return Weights(backend, std::move(specs), DType::f32, [&](const ParameterSpec& matrix) {
      return panel_type(source.checkpoint(), matrix, format);
    });
  }
  const bool rounds = format == WeightFormat::bf16 || format == WeightFormat::q8;
  const DType compute = rounds ? DType::bf16 : DType::f32;
  if (format == WeightFormat::q8) {
    console::note("computing in bf16: the {} has no kernels for q8 weights, but --device cpu has",
                  traits.hardware);
  }
  return {backend, std::move(specs), compute};
}

/// Refuses weights that do not fit, and names the most exact format in which they would.
void check_weights_fit(const ModelSource& source, const Weights& weights) {
  Backend& backend = weights.backend();
  const int64_t room = backend.traits().memory_bytes;
  if (weights.bytes() <= room) return;
  using Choice = std::pair<WeightFormat, const char*>;
  std::vector<Choice> choices = {{WeightFormat::automatic, "auto"}};
  // A GPU holds its bf16 weights beside the f32 ones.
  if (backend.traits().host_addressable)
    choices.insert(choices.end(), {{WeightFormat::bf16, "bf16"}, {WeightFormat::q8, "q8"}});
  std::string remedy;
  for (const auto& [format, name] : choices) {
    const int64_t bytes = empty_weights(source, backend, format).bytes();
    if (remedy.empty() && bytes <= room)
      remedy = fmt::format("; with --weights {} they take {}", name, format_bytes(bytes));
  }
  throw DataError("{}: its weights take {}, but the device has {}{}", source.name(),
                  format_bytes(weights.bytes()), format_bytes(room), remedy);
}

/// Each thread packs a block of rows while that is in its cache.
void read_and_pack(const ModelSource& source, Weights& weights) {
  const WeightLoader loader(weights);
  const std::vector<TensorEntry>& tensors = source.weights();
  stream_rows(source.checkpoint().rows(), tensors, {.row_multiple = op::Panels::kRows},
              [&](const RowBlock& block) {
                loader.store(weights.layout().at(tensors[block.tensor].name), block.first_row, block.values);
              });
}

/// Only this thread may use the device, so all threads read a group of tensors and it uploads them.
void read_and_upload(const ModelSource& source, Weights& weights) {
  const WeightLoader loader(weights);
  std::vector<float> memory;
  for (const std::span<const TensorEntry> group : in_groups(source.weights())) {
    for (const StoredTensor& tensor : read_group(source.checkpoint(), group, memory))
      loader.store(weights.layout().at(tensor.name), 0, tensor.values);
  }
  weights.round_masters();
}

}  // namespace

void read_masters(const Checkpoint& source, Weights& weights, FunctionRef<bool(const Parameter&)> wanted) {
  std::vector<const Parameter*> parameters;
  std::vector<StoredTensor> tensors;
  for (const Parameter& parameter : weights.layout().all()) {
    if (!wanted(parameter)) continue;
    const std::string name =
        parameter.name.substr(parameter.frozen_set.empty() ? 0 : parameter.frozen_set.size() + 1);
    // Before allocating for sizes that only the config claims.
    source.require(name, parameter.dimensions());
    parameters.push_back(&parameter);
    tensors.push_back({name, parameter.dimensions()});
  }
  weights.edit([&](std::span<float> flat) {
    for (size_t index = 0; index < tensors.size(); ++index)
      tensors[index].values = part_of(flat, *parameters[index]);
    source.read(tensors);
  });
}

void read_masters(const Checkpoint& source, Weights& weights) {
  read_masters(source, weights, [](const Parameter& parameter) { return parameter.frozen_set.empty(); });
}

LanguageModel load_language_model(const ModelSource& source, Backend& backend, WeightFormat format) {
  LanguageModel model{.name = source.name(),
                      .config = source.model_config(),
                      .tokenizer = source.tokenizer(),
                      .weights = empty_weights(source, backend, format),
                      .is_causal = source.is_causal(),
                      .generation = source.generation()};
  check_weights_fit(source, model.weights);
  const Json::json_pointer isolates("/objective/isolate_documents");
  const Json whole = parse_json(source.config(), model.name);
  model.isolate_documents = whole.contains(isolates) && whole[isolates] == true;
  release_free_memory();  // what parsing the tokenizer left, before the weights come on top of it
  backend.traits().host_addressable ? read_and_pack(source, model.weights)
                                    : read_and_upload(source, model.weights);
  release_free_memory();  // each thread's buffers
  return model;
}

}  // namespace dew
