#include "task/base_weights.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "interop/language_model.h"
#include "io/json/settings.h"
#include "model/encoders.h"

namespace dew {
namespace {

const Settings::Names<WeightFormat> kHeldFormats = {
    // `auto` is left only where there is no base to ask.
    {"auto", WeightFormat::f32},
    {"f32", WeightFormat::f32},
    {"bf16", WeightFormat::bf16},
    {"q8", WeightFormat::q8},
    {"q4", WeightFormat::q4}};

WeightFormat read_format(Settings& settings, const std::string& key) {
  return settings.choice(key, "auto", kHeldFormats);
}

std::string_view format_name(WeightFormat format) {
  return std::ranges::find(kHeldFormats.begin() + 1, kHeldFormats.end(), format,
                           &std::pair<std::string_view, WeightFormat>::second)
      ->first;
}

/// "blocks/0/mlp/down", since a dot would separate keys.
std::string exception_key(const ParameterSpec& matrix) {
  std::string key = matrix.name.substr(0, matrix.name.rfind('.'));
  std::ranges::replace(key, '.', '/');
  return key;
}

}  // namespace

BaseWeights BaseWeights::read(Settings& section, const ModelConfig& model, const std::string& owner) {
  BaseWeights held{.format = read_format(section, owner + "_weights")};
  if (!section.has(owner + "_exceptions")) return held;
  section.section(owner + "_exceptions", [&](Settings& exceptions) {
    for (const ParameterSpec& spec : trunk_parameters(model)) {
      const std::string key = exception_key(spec);
      const bool is_adapter = model.lora && spec.trainable;
      if (spec.can_be_packed() && !is_adapter && exceptions.has(key))
        held.exceptions[spec.name] = read_format(exceptions, key);
    }
  });
  return held;
}

std::optional<DType> BaseWeights::panels_of(const ParameterSpec& matrix) const {
  const auto exception = exceptions.find(matrix.source_name());
  const WeightFormat own = exception != exceptions.end() ? exception->second : format_of(matrix, format);
  return own == WeightFormat::f32 ? std::nullopt : std::optional(panel_type(own));
}

Packing BaseWeights::packing(DType compute) const {
  return [held = *this, compute](const ParameterSpec& matrix) -> std::optional<DType> {
    if (matrix.trainable) return std::nullopt;
    const std::optional<DType> own = matrix.frozen_set.empty() ? held.panels_of(matrix) : matrix.held_as;
    // Products in bf16 would round an f32 matrix each time.
    return !own && compute == DType::bf16 ? std::optional(DType::bf16) : own;
  };
}

void resolve_base_weights(Json& section, const ModelSource& model, const std::string& owner) {
  const std::string format_key = owner + "_weights";
  const std::string exceptions_key = owner + "_exceptions";
  if (const Json given = section.value(format_key, Json()); !given.is_null() && given != "auto") return;
  std::vector<std::pair<ParameterSpec, WeightFormat>> matrices;
  std::map<WeightFormat, int64_t> elements;
  for (const ParameterSpec& spec : trunk_parameters(model.model_config())) {
    if (!spec.can_be_packed()) continue;
    // bf16 takes as little memory as f16.
    const WeightFormat format = stored_format(model.checkpoint(), spec, WeightFormat::bf16);
    matrices.emplace_back(spec, format);
    elements[format] += spec.shape.size();
  }
  const WeightFormat usual =
      std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
  section[format_key] = format_name(usual);
  if (!section.value(exceptions_key, Json()).is_null()) return;
  for (const auto& [spec, format] : matrices) {
    if (format != format_of(spec, usual)) section[exceptions_key][exception_key(spec)] = format_name(format);
  }
}

}  // namespace dew
