#include "task/base_weights.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "interop/language_model.h"
#include "io/json/settings.h"
#include "model/text_transformer.h"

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

bool is_frozen_matrix(const ParameterSpec& spec) {
  return !spec.trainable && spec.frozen_set.empty() && spec.can_be_packed();
}

/// "blocks/0/mlp/down", since a dot would separate keys.
std::string exception_key(const ParameterSpec& matrix) {
  std::string key = matrix.name.substr(0, matrix.name.rfind('.'));
  std::ranges::replace(key, '.', '/');
  return key;
}

}  // namespace

BaseWeights BaseWeights::read(Settings& train, const ModelConfig& model) {
  BaseWeights held{.format = read_format(train, "base_weights")};
  if (!train.has("base_exceptions")) return held;
  train.section("base_exceptions", [&](Settings& exceptions) {
    for (const ParameterSpec& spec : language_model_parameters(model)) {
      const std::string key = exception_key(spec);
      if (is_frozen_matrix(spec) && exceptions.has(key))
        held.exceptions[spec.name] = read_format(exceptions, key);
    }
  });
  return held;
}

Packing BaseWeights::packing(DType compute) const {
  return [held = *this, compute](const ParameterSpec& matrix) -> std::optional<DType> {
    if (!is_frozen_matrix(matrix)) return std::nullopt;
    const auto exception = held.exceptions.find(matrix.name);
    const WeightFormat own =
        exception != held.exceptions.end() ? exception->second : format_of(matrix, held.format);
    if (own != WeightFormat::f32) return panel_type(own);
    // Products in bf16 would round an f32 matrix each time.
    return compute == DType::bf16 ? std::optional(DType::bf16) : std::nullopt;
  };
}

void resolve_base_weights(Json& train, const ModelSource& base) {
  if (const Json given = train.value("base_weights", Json()); !given.is_null() && given != "auto") return;
  std::vector<std::pair<ParameterSpec, WeightFormat>> matrices;
  std::map<WeightFormat, int64_t> elements;
  for (const ParameterSpec& spec : language_model_parameters(base.model_config())) {
    if (!spec.can_be_packed()) continue;
    // bf16 takes as little memory as f16.
    const WeightFormat format = stored_format(base.checkpoint(), spec, WeightFormat::bf16);
    matrices.emplace_back(spec, format);
    elements[format] += spec.shape.size();
  }
  const WeightFormat usual =
      std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
  train["base_weights"] = format_name(usual);
  if (!train.value("base_exceptions", Json()).is_null()) return;
  for (const auto& [spec, format] : matrices) {
    if (format != format_of(spec, usual)) train["base_exceptions"][exception_key(spec)] = format_name(format);
  }
}

}  // namespace dew
