#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/model_config.h"

// Low-rank adaptation: a frozen linear map W computes as W + (alpha / rank) B A.
namespace dew {

/// The trained tokens' gradient goes through a [vocabulary, tokens] one-hot matrix.
constexpr int64_t kMaxTrainedTokens = 256;

/// Reads the key `lora` of a config's `train` section. `targets` are the maps that the model offers, and its
/// tokenizer has `ids` ids.
std::optional<LoraConfig> read_lora(Settings& train, const std::vector<std::string>& targets, int64_t ids);

/// The projections in a frozen matrix of a block. The model fuses q, k and v, and gate and up, but each is
/// adapted separately, as in PEFT.
std::vector<FusedPart> adaptable_parts(const ParameterSpec& weight);

/// The update of a matrix's rows from `first_row` on.
struct LoraPart {
  int64_t first_row = 0;
  ParameterSpec a;  // [rank, inputs]
  ParameterSpec b;  // [rows, rank]

  int64_t rows() const { return b.shape.rows; }
};

/// Those of `weight` that the adapter targets, in the order of their rows.
std::vector<LoraPart> lora_parts(const LoraConfig& lora, const ParameterSpec& weight);

/// The trained tokens' rows, [tokens, width], where `weight` is a frozen embedding or head that has any.
std::optional<ParameterSpec> trained_rows_of(const LoraConfig& lora, const ParameterSpec& weight);

/// Merges the adapter into one base parameter's `values`, which are whole rows from `first_row` on. `adapter`
/// looks up an adapter parameter by name.
void fold_adapter(const LoraConfig& lora, const ParameterSpec& weight, std::span<float> values,
                  FunctionRef<std::span<const float>(const std::string&)> adapter, int64_t first_row = 0);

}  // namespace dew
