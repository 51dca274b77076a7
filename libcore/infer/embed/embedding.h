#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "interop/hf/sentence_settings.h"
#include "interop/language_model.h"
#include "io/documents/documents.h"

namespace dew {

struct EmbeddingOptions {
  Pooling pooling = Pooling::mean;  // mean, first or last
  bool normalize = false;           // to unit length
  bool add_eos = false;
  std::optional<int64_t> window;  // unset, the model's context
  /// A sentence-transformers model's settings, which override `pooling` and `normalize`.
  std::optional<SentenceSettings> sentence;
  std::optional<std::string> prompt;  // in place of that model's
};

struct Embedding {
  int64_t document = 0;  // from 0
  int64_t tokens = 0;
  std::vector<float> values;
};

/// The mean of `rows` hidden states from their sum, optionally normalised. It rounds to f32 only once, which
/// scale_to_unit_length() on the mean would not.
std::vector<float> pooled_vector(std::span<const double> sum, int64_t rows, bool normalize);

/// The length of each vector that embed_documents() gives.
int64_t embedding_dimensions(const LanguageModel& model, const EmbeddingOptions& options);

/// Pools the last hidden states of each document, and calls `visit` in order. Every window has the model's
/// BOS and the tokens that the tokenizer's post-processor appends. A sentence-transformers model reads one
/// window of a long document. For others, the mean is over consecutive windows, and `last` reads the last.
void embed_documents(LanguageModel& model, DocumentReader& documents, const EmbeddingOptions& options,
                     FunctionRef<void(const Embedding&)> visit);

}  // namespace dew
