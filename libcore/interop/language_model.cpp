#include "interop/language_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/units.h"
#include "io/json/json.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

Weights empty_weights(const ModelConfig& config, Backend& backend, WeightFormat format) {
  const BackendTraits& traits = backend.traits();
  if (traits.host_addressable) {
    const DType smaller = format == WeightFormat::q8 ? DType::i8 : DType::bf16;
    return Weights::packed(backend, language_model_parameters(config),
                           format == WeightFormat::f32 ? DType::f32 : smaller);
  }
  const DType compute = format != WeightFormat::f32 && traits.prefers_bf16 ? DType::bf16 : DType::f32;
  if (format == WeightFormat::q8 || (format == WeightFormat::bf16 && !traits.prefers_bf16)) {
    console::note("computing in {}: the {} has no kernels for {} weights, but --device cpu has",
                  name_of(compute), traits.hardware, format == WeightFormat::q8 ? "q8" : "bf16");
  }
  return {backend, language_model_parameters(config), compute};
}

/// A few tensors at a time, so that the whole model never exists in f32.
void read_and_pack(const ModelSource& source, Weights& weights) {
  const auto groups = in_groups(source.weights());
  int64_t largest = 0;
  for (const auto group : groups) {
    int64_t elements = 0;
    for (const TensorEntry& tensor : group) elements += tensor.elements();
    largest = std::max(largest, elements);
  }
  const Buffer staging = weights.backend().allocate(largest * size_of(DType::f32));
  for (const auto group : groups) {
    std::vector<StoredTensor> tensors;
    std::span<float> rest(reinterpret_cast<float*>(staging.get()), largest);
    for (const TensorEntry& tensor : group) {
      tensors.push_back({tensor.name, tensor.shape, rest.first(tensor.elements())});
      rest = rest.subspan(tensor.elements());
    }
    source.read(tensors);
    for (const StoredTensor& tensor : tensors) weights.store(tensor.name, tensor.values);
  }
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
                      .weights = empty_weights(source.model_config(), backend, format),
                      .is_causal = source.is_causal(),
                      .generation = source.generation()};
  const BackendTraits& traits = backend.traits();
  if (model.weights.bytes() > traits.memory_bytes) {
    const bool shrinks = traits.host_addressable && format != WeightFormat::q8;
    throw DataError("{}: its weights take {}, but the device has {}{}", model.name,
                    format_bytes(model.weights.bytes()), format_bytes(traits.memory_bytes),
                    shrinks ? "; try --weights q8" : "");
  }
  const Json::json_pointer isolates("/objective/isolate_documents");
  const Json whole = parse_json(source.config(), model.name);
  model.isolate_documents = whole.contains(isolates) && whole[isolates] == true;
  traits.host_addressable ? read_and_pack(source, model.weights)
                          : read_masters(source.checkpoint(), model.weights);
  return model;
}

}  // namespace dew
