#include "model/lora/lora.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "io/json/settings.h"
#include "model/lora/low_rank.h"

namespace dew {
namespace {

constexpr int64_t kMaxRank = 1024;

/// "blocks.0.mlp" and "down", from "blocks.0.mlp.down".
std::pair<std::string, std::string> split_last_name(const std::string& name) {
  const size_t dot = name.rfind('.');
  return {name.substr(0, dot), name.substr(dot + 1)};
}

std::string layer_of(const ParameterSpec& weight) {
  return split_last_name(weight.name).first;
}

/// A list of ids, or a number N for the last N ids.
std::vector<int64_t> read_tokens(Settings& settings, int64_t ids) {
  std::vector<int64_t> tokens;
  if (const Json* list = settings.raw("tokens"); list != nullptr && list->is_array()) {
    std::set<int64_t> distinct;
    for (const Json& id : *list) {
      if (!id.is_number_integer() || id < 0 || id >= ids)
        settings.refuse("tokens",
                        fmt::format("holds {:.40}, which is no id from 0 to {}", to_line(id), ids - 1));
      distinct.insert(id.get<int64_t>());
    }
    tokens.assign(distinct.begin(), distinct.end());
    settings.record("tokens", tokens);
  } else {
    tokens.resize(settings.integer("tokens", 0, 0, ids));
    std::iota(tokens.begin(), tokens.end(), ids - std::ssize(tokens));
  }
  if (std::ssize(tokens) <= kMaxTrainedTokens) return tokens;
  settings.refuse("tokens",
                  fmt::format("comes to {}, but LoRA trains the rows of at most {} tokens; add fewer to "
                              "the tokenizer, or set train.lora=null to train every weight",
                              tokens.size(), kMaxTrainedTokens));
}

}  // namespace

std::optional<LoraConfig> read_lora(Settings& train, const std::vector<std::string>& targets, int64_t ids) {
  if (!train.has("lora")) return std::nullopt;
  LoraConfig lora;
  train.section("lora", [&](Settings& settings) {
    lora.rank = settings.integer("rank", 16, 1, kMaxRank);
    lora.alpha = settings.number("alpha", 2 * static_cast<double>(lora.rank), Settings::kPositive);
    lora.targets = settings.subset("targets", targets, targets);
    if (lora.targets.empty()) settings.refuse("targets", "is empty; name at least one map to adapt");
    lora.tokens = read_tokens(settings, ids);
  });
  return lora;
}

std::vector<FusedPart> adaptable_parts(const ParameterSpec& weight) {
  if (weight.trainable || weight.role != Role::matrix) return {};
  if (!weight.parts.empty()) return weight.parts;
  return {{.name = split_last_name(layer_of(weight)).second, .rows = weight.shape.rows}};
}

std::vector<LoraPart> lora_parts(const LoraConfig& lora, const ParameterSpec& weight) {
  const int64_t inputs = weight.shape.cols;
  // PEFT's standard deviation. B starts at zero, so the adapted model starts as its base.
  const float deviation = 1 / std::sqrt(static_cast<float>(3 * inputs));
  std::vector<LoraPart> parts;
  for (const FusedPart& part : adaptable_parts(weight)) {
    if (std::ranges::count(lora.targets, part.name) == 0) continue;
    const std::string name = split_last_name(layer_of(weight)).first + "." + part.name;
    parts.push_back(
        {.first_row = part.first_row,
         .a = {.name = name + ".lora_a", .shape = {lora.rank, inputs}, .initial_deviation = deviation},
         .b = {.name = name + ".lora_b", .shape = {part.rows, lora.rank}}});
  }
  return parts;
}

std::optional<ParameterSpec> trained_rows_of(const LoraConfig& lora, const ParameterSpec& weight) {
  if (lora.tokens.empty() || weight.trainable || !weight.per_class || weight.role == Role::vector)
    return std::nullopt;
  return ParameterSpec{.name = layer_of(weight) + ".lora_rows",
                       .shape = {std::ssize(lora.tokens), weight.shape.cols},
                       .role = weight.role};
}

void fold_adapter(const LoraConfig& lora, const ParameterSpec& weight, std::span<float> values,
                  FunctionRef<std::span<const float>(const std::string&)> adapter, int64_t first_row) {
  const int64_t width = weight.shape.cols;
  const int64_t end_row = first_row + std::ssize(values) / width;
  for (const LoraPart& part : lora_parts(lora, weight)) {
    const std::span<const float> a = adapter(part.a.name);
    const std::span<const float> b = adapter(part.b.name);
    const int64_t begin = std::max(first_row, part.first_row);
    const int64_t count = std::min(end_row, part.first_row + part.rows()) - begin;
    if (count <= 0) continue;
    add_low_rank(values.subspan((begin - first_row) * width),
                 b.subspan((begin - part.first_row) * lora.rank, count * lora.rank), a, lora.rank,
                 lora.scale());
  }
  const std::optional<ParameterSpec> rows = trained_rows_of(lora, weight);
  for (int64_t row = 0; rows && row < rows->shape.rows; ++row) {
    if (const int64_t id = lora.tokens[row]; id >= first_row && id < end_row)
      std::copy_n(&adapter(rows->name)[row * width], width, &values[(id - first_row) * width]);
  }
}

}  // namespace dew
