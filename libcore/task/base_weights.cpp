#include "task/base_weights.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "io/json/settings.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

constexpr std::array<const char*, 5> kFormatNames = {"auto", "f32", "bf16", "q8",
                                                     "q4"};  // as in WeightFormat

/// `auto` is left only where there is no base to ask.
WeightFormat read_format(Settings& settings, const std::string& key) {
  const std::string name = settings.word(key, "auto", {kFormatNames.begin(), kFormatNames.end()});
  return std::max(static_cast<WeightFormat>(std::ranges::find(kFormatNames, name) - kFormatNames.begin()),
                  WeightFormat::f32);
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

/// f16 is held as bf16, which takes as little memory.
WeightFormat held_as(StoredAs numbers) {
  switch (numbers) {
    case StoredAs::q4: return WeightFormat::q4;
    case StoredAs::q8: return WeightFormat::q8;
    case StoredAs::f32: return WeightFormat::f32;
    default: return WeightFormat::bf16;
  }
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
  std::array<int64_t, kFormatNames.size()> elements{};
  for (const ParameterSpec& spec : language_model_parameters(base.model_config())) {
    if (!spec.can_be_packed()) continue;
    const WeightFormat format =
        held_as(base.checkpoint().rows().storage(*base.checkpoint().find(spec.name)).numbers);
    matrices.emplace_back(spec, format);
    elements[static_cast<size_t>(format)] += spec.shape.size();
  }
  const auto usual = std::ranges::max_element(elements) - elements.begin();
  train["base_weights"] = kFormatNames[usual];
  if (!train.value("base_exceptions", Json()).is_null()) return;
  for (const auto& [spec, format] : matrices) {
    if (format != format_of(spec, static_cast<WeightFormat>(usual)))
      train["base_exceptions"][exception_key(spec)] = kFormatNames[static_cast<size_t>(format)];
  }
}

}  // namespace dew
