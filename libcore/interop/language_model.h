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

/// Loads the weights that `wanted` picks, by name, a few rows at a time. Those of a frozen set are looked up
/// without the set's prefix.
void read_masters(const Checkpoint& source, Weights& weights, FunctionRef<bool(const Parameter&)> wanted);
/// All but the frozen sets.
void read_masters(const Checkpoint& source, Weights& weights);

/// `automatic` keeps what the file has quantised in 4 or 8 bits, and otherwise gives f32's results. A GPU
/// computes in bf16 for the smaller formats.
LanguageModel load_language_model(const ModelSource& source, Backend& backend,
                                  WeightFormat format = WeightFormat::automatic);

}  // namespace dew
