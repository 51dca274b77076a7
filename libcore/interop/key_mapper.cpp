#include "interop/key_mapper.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/foreign_settings.h"

namespace dew {

bool KeyMapper::has(const std::string& key) {
  return is_reading() && given().has(key);
}

void KeyMapper::size(const std::string& key, int64_t& value, int64_t fallback) {
  if (is_reading()) {
    value = fallback == kRequired || has(key) ? required_size(given(), key) : fallback;
  } else {
    written()[key] = value;
  }
}

void KeyMapper::number(const std::string& key, double& value, double fallback) {
  if (is_reading()) {
    value = given().number(key, fallback, Settings::kPositive);
  } else {
    written()[key] = value;
  }
}

void KeyMapper::number(const std::string& key, float& value, double fallback) {
  double wide = shortest(value);
  number(key, wide, fallback);
  value = static_cast<float>(wide);
}

void KeyMapper::flag(const std::string& key, bool& value, bool fallback) {
  if (is_reading()) {
    value = given().boolean(key, fallback);
  } else {
    written()[key] = value;
  }
}

void KeyMapper::layers(const std::string& key, ModelConfig& model, int64_t fallback) {
  constexpr int64_t kMostLayers = 1024;
  size(key, model.layers, fallback);
  if (is_reading()) given().integer(key, model.layers, 1, kMostLayers);
}

void KeyMapper::count(const std::string& key, int64_t& value, int64_t fallback) {
  if (is_reading()) {
    value = given().integer(key, fallback, 0, kMaxModelContext);
  } else {
    written()[key] = value;
  }
}

void KeyMapper::divisor(const std::string& key, float& scale) {
  float inverse = 1 / scale;
  number(key, inverse, 1);
  scale = 1 / inverse;
}

void KeyMapper::size_or_none(const std::string& key, int64_t& value, int64_t fallback) {
  if (is_reading()) {
    value = given().integer(key, object_->contains(key) ? 0 : fallback, 0, kMaxModelContext);
  } else {
    written()[key] = value > 0 ? Json(value) : Json();
  }
}

void KeyMapper::number_or_none(const std::string& key, float& value, double fallback) {
  if (is_reading()) {
    value =
        static_cast<float>(given().number(key, object_->contains(key) ? 0 : fallback, Settings::kFromZero));
  } else {
    written()[key] = value > 0 ? Json(shortest(value)) : Json();
  }
}

void KeyMapper::switches(const std::string& key, std::vector<bool>& values) {
  if (!is_reading()) written()[key] = std::vector<int>(values.begin(), values.end());
  if (!has(key)) return;
  const Json& list = *given().raw(key);
  const auto is_switch = [](const Json& entry) { return entry.is_boolean() || entry == 0 || entry == 1; };
  if (!list.is_array() || list.size() < values.size() || !std::all_of(list.begin(), list.end(), is_switch))
    given().refuse(key, fmt::format("must be a list with 0 or 1 for each of the {} layers", values.size()));
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = list[index] == true || list[index] == 1;
}

void KeyMapper::write_number(const std::string& key, float value) {
  if (!is_reading()) written()[key] = shortest(value);
}

void KeyMapper::write_null(const std::string& key) {
  if (!is_reading()) written()[key] = nullptr;
}

void KeyMapper::require_usual(const std::string& key, std::string_view usual, std::string_view feature) {
  if (is_reading()) dew::require_usual(given(), key, parse_json(usual, key), feature);
}

void KeyMapper::require(bool holds, std::string_view fault) {
  if (!is_reading() && !holds) faults_.emplace_back(fault);
}

void KeyMapper::require_heads_fill_width(const ModelConfig& model) {
  require(model.heads.query_width() == model.width, "model.heads times model.head_dim must be model.width");
}

void KeyMapper::require_heads_divide_width(const ModelConfig& model) {
  require(model.width % model.heads.query == 0, "model.heads must divide model.width");
}

}  // namespace dew
