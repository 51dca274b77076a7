#pragma once

#include <string>

#include "interop/model_source.h"
#include "model/text_transformer.h"
#include "model/weight_format.h"
#include "model/weights.h"
#include "tokenizer/tokenizer.h"

namespace dew {

/// All that sampling and scoring need. The back end must outlive it.
struct LanguageModel {
  std::string name;  // for errors
  ModelConfig config;
  Tokenizer tokenizer;
  Weights weights;
  bool isolate_documents = false;  // as it was trained
  bool is_causal = true;           // otherwise attention is bidirectional
  GenerationDefaults generation;
  TextTransformer network{config};
};

/// The format nearest to the one that a matrix has in its file. f16, which has none, takes `for_f16`.
WeightFormat stored_format(const Checkpoint& source, const ParameterSpec& matrix, WeightFormat for_f16);

/// Loads the weights that `wanted` picks, by name, a few rows at a time. Those of a frozen set are looked up
/// without the set's prefix.
void read_masters(const Checkpoint& source, Weights& weights, FunctionRef<bool(const Parameter&)> wanted);
/// All but the frozen sets.
void read_masters(const Checkpoint& source, Weights& weights);

/// Reads these parameters, with their matrices held in `format`. A GPU computes in bf16 for bf16, q8 and q4.
Weights load_weights(const Checkpoint& source, const std::vector<ParameterSpec>& parameters, Backend& backend,
                     WeightFormat format);

LanguageModel load_language_model(const ModelSource& source, Backend& backend,
                                  WeightFormat format = WeightFormat::automatic);

}  // namespace dew
