#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "interop/language_model.h"
#include "io/documents.h"

namespace dew {

enum class Pooling : uint8_t { mean, last };

struct EmbeddingOptions {
  Pooling pooling = Pooling::mean;
  bool normalize = false;  // to a length of 1
  bool add_eos = false;
  std::optional<int64_t> window;  // unset, the model's context
};

struct Embedding {
  int64_t document = 0;  // from 0
  int64_t tokens = 0;
  std::vector<float> values;  // [width]
};

/// From the sum of `rows` hidden states: their mean, or that at a length of 1. It rounds to f32 only once,
/// which scale_to_unit_length() on the mean would not.
std::vector<float> pooled_vector(std::span<const double> sum, int64_t rows, bool normalize);

/// Pools the last hidden states of each document, encoded as a prompt is, and calls `visit` in order. The
/// mean of a long document is over consecutive windows; its last token is seen at the end of a whole window.
void embed_documents(LanguageModel& model, DocumentReader& documents, const EmbeddingOptions& options,
                     FunctionRef<void(const Embedding&)> visit);

}  // namespace dew
