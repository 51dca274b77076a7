#include "interop/language_model.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/allocation.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/units.h"
#include "interop/quantised_base.h"
#include "io/json/json.h"
#include "model/text_transformer.h"
#include "model/weight_loader.h"

namespace dew {
namespace {

WeightFormat held_format(const Checkpoint& source, const ParameterSpec& matrix, WeightFormat model) {
  if (model >= WeightFormat::f32) return format_of(matrix, model);
  const WeightFormat stored = stored_format(source, matrix, WeightFormat::f32);
  return model == WeightFormat::automatic && stored >= WeightFormat::q8 ? WeightFormat::f32 : stored;
}

Weights empty_weights(const Checkpoint& source, const std::vector<ParameterSpec>& parameters,
                      Backend& backend, WeightFormat format) {
  const bool on_host = backend.traits().host_addressable;
  const auto packing = [&](const ParameterSpec& matrix) -> std::optional<DType> {
    const WeightFormat own = held_format(source, matrix, format);
    // A GPU unpacks a matrix before each product, which only saving memory is worth.
    return on_host || own >= WeightFormat::q8 ? std::optional(panel_type(own)) : std::nullopt;
  };
  return {backend, parameters, !on_host && format >= WeightFormat::bf16 ? DType::bf16 : DType::f32, packing};
}

/// Refuses weights that do not fit, and names the most exact format in which they would.
void check_weights_fit(const Checkpoint& source, const std::vector<ParameterSpec>& parameters,
                       const Weights& weights) {
  Backend& backend = weights.backend();
  const int64_t room = backend.traits().memory_bytes;
  if (weights.bytes() <= room) return;
  using Choice = std::pair<WeightFormat, const char*>;
  const std::array<Choice, 4> choices = {{{WeightFormat::automatic, "auto"},
                                          {WeightFormat::bf16, "bf16"},
                                          {WeightFormat::q8, "q8"},
                                          {WeightFormat::q4, "q4"}}};
  std::string remedy;
  for (const auto& [format, name] : choices) {
    const int64_t bytes = empty_weights(source, parameters, backend, format).bytes();
    if (remedy.empty() && bytes <= room)
      remedy = fmt::format("; with --weights {} they take {}", name, format_bytes(bytes));
  }
  throw DataError("{}: its weights take {}, but the device has {}{}", source.path().string(),
                  format_bytes(weights.bytes()), format_bytes(room), remedy);
}

/// Only this thread may use the device, so all threads read some rows and it uploads them.
void read_and_upload(const RowSource& source, const TensorEntry& tensor, const Parameter& parameter,
                     const WeightLoader& loader, Rounding rounding) {
  const int64_t width = row_width(tensor);
  const int64_t step = round_up(divide_up(kChunkValues, width), op::Panels::kRows);
  std::vector<float> values;
  for (int64_t row = 0; row < tensor.shape.front(); row += step) {
    values.resize(std::min(step, tensor.shape.front() - row) * width);
    read_rows(source, tensor, row, values);
    loader.store(parameter, row, values, rounding);
  }
}

}  // namespace

WeightFormat stored_format(const Checkpoint& source, const ParameterSpec& matrix, WeightFormat for_f16) {
  switch (source.rows().storage(source.require(matrix.name, matrix.dimensions())).numbers) {
    case StoredAs::q4: return WeightFormat::q4;
    case StoredAs::q8: return WeightFormat::q8;
    case StoredAs::bf16: return WeightFormat::bf16;
    case StoredAs::f16: return for_f16;
    default: return WeightFormat::f32;
  }
}

void read_masters(const Checkpoint& source, Weights& weights, FunctionRef<bool(const Parameter&)> wanted) {
  std::vector<const Parameter*> parameters;
  std::vector<TensorEntry> tensors;
  std::vector<Rounding> roundings;
  const RoundingChoice rounding(source);
  for (const Parameter& parameter : weights.layout().all()) {
    if (!wanted(parameter)) continue;
    // Before allocating for sizes that only the config claims.
    const TensorEntry& tensor = source.require(parameter.source_name(), parameter.dimensions());
    if (!weights.held().has(parameter.name)) continue;
    tensors.push_back(tensor);
    parameters.push_back(&parameter);
    roundings.push_back(rounding.of(tensors.back(), parameter.panels.is_q4() ? 4 : 8));
  }
  const WeightLoader loader(weights);
  if (weights.backend().traits().host_addressable) {
    // Each thread packs a block of rows while that is in its cache.
    stream_rows(source.rows(), tensors, {.row_multiple = op::Panels::kRows}, [&](const RowBlock& block) {
      loader.store(*parameters[block.tensor], block.first_row, block.values, roundings[block.tensor]);
    });
  } else {
    for (size_t index = 0; index < tensors.size(); ++index)
      read_and_upload(source.rows(), tensors[index], *parameters[index], loader, roundings[index]);
  }
  weights.round_masters();
}

void read_masters(const Checkpoint& source, Weights& weights) {
  read_masters(source, weights, [](const Parameter& parameter) { return parameter.frozen_set.empty(); });
}

Weights load_weights(const Checkpoint& source, const std::vector<ParameterSpec>& parameters, Backend& backend,
                     WeightFormat format) {
  Weights weights = empty_weights(source, parameters, backend, format);
  check_weights_fit(source, parameters, weights);
  release_free_memory();  // what parsing the tokenizer left, before the weights come on top of it
  read_masters(source, weights);
  release_free_memory();  // each thread's buffers
  return weights;
}

LanguageModel load_language_model(const ModelSource& source, Backend& backend, WeightFormat format) {
  LanguageModel model{
      .name = source.name(),
      .config = source.model_config(),
      .tokenizer = source.tokenizer(),
      .weights = load_weights(source.checkpoint(), language_model_parameters(source.model_config()), backend,
                              format),
      .is_causal = source.is_causal(),
      .generation = source.generation()};
  model.isolate_documents =
      value_at(parse_json(source.config(), model.name), "/objective/isolate_documents") == true;
  return model;
}

}  // namespace dew
