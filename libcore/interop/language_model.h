#pragma once

#include <cstdint>
#include <string>

#include "interop/model_source.h"
#include "model/text_transformer.h"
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

/// How the matrices are held. `automatic` gives f32's results, and on the CPU keeps a matrix that is stored
/// as bf16 in that type. Only the CPU has q8: a GPU computes in bf16 for both of the smaller formats.
enum class WeightFormat : uint8_t { automatic, f32, bf16, q8 };

/// Loads the f32 master weights that `wanted` picks, by name. Those of a frozen set are looked up without the
/// set's prefix.
void read_masters(const Checkpoint& source, Weights& weights, FunctionRef<bool(const Parameter&)> wanted);
/// All but the frozen sets.
void read_masters(const Checkpoint& source, Weights& weights);

LanguageModel load_language_model(const ModelSource& source, Backend& backend,
                                  WeightFormat format = WeightFormat::automatic);

}  // namespace dew
