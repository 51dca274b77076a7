#include "sample/embedding.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "sample/document_ids.h"
#include "sample/request.h"
#include "sample/window_passes.h"

namespace dew {
namespace {

struct Window {
  std::vector<TokenId> ids;
  int64_t document_tokens = 0;  // where it ends a document; else 0
  std::vector<double> sum;      // of the hidden states that are pooled, once it has run
};

/// Runs windows in batches, and pools them into documents in order.
class Pooler {
 public:
  Pooler(LanguageModel& model, const EmbeddingOptions& options, FunctionRef<void(const Embedding&)> visit)
      : model_(model), options_(options), visit_(visit), passes_(model), sum_(model.config.width) {}

  void add(Window window) {
    waiting_ids_ += std::ssize(window.ids);
    windows_.push_back(std::move(window));
    if (waiting_ids_ >= WindowPasses::kGoodTokens) flush();
  }

  void flush() {
    std::vector<std::span<const TokenId>> inputs;
    inputs.reserve(windows_.size());
    for (const Window& window : windows_) inputs.emplace_back(window.ids);
    const size_t width = sum_.size();
    passes_.run(inputs, [&](size_t index, std::span<const float> hidden) {
      if (options_.pooling == Pooling::last) hidden = hidden.last(width);
      std::vector<double>& sum = windows_[index].sum;
      sum.resize(width);
      for (; !hidden.empty(); hidden = hidden.subspan(width)) {
        for (size_t column = 0; column < width; ++column) sum[column] += hidden[column];
      }
    });
    for (const Window& window : std::exchange(windows_, {})) {
      for (size_t column = 0; column < width; ++column) sum_[column] += window.sum[column];
      if (window.document_tokens > 0) end_document(window.document_tokens);
    }
    waiting_ids_ = 0;
  }

 private:
  void end_document(int64_t tokens) {
    if (!std::ranges::all_of(sum_, [](double value) { return std::isfinite(value); })) {
      throw DataError("{}: the model's hidden states hold NaN or infinity; use an earlier checkpoint",
                      model_.name);
    }
    const int64_t rows = options_.pooling == Pooling::mean ? tokens : 1;
    visit_(
        {.document = document_++, .tokens = tokens, .values = pooled_vector(sum_, rows, options_.normalize)});
    std::ranges::fill(sum_, 0.0);
  }

  const LanguageModel& model_;
  const EmbeddingOptions& options_;
  FunctionRef<void(const Embedding&)> visit_;
  WindowPasses passes_;
  std::vector<Window> windows_;
  int64_t waiting_ids_ = 0;
  int64_t document_ = 0;
  std::vector<double> sum_;  // of the open document
};

}  // namespace

std::vector<float> pooled_vector(std::span<const double> sum, int64_t rows, bool normalize) {
  const double length = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0));
  const double divisor = normalize && length > 0 ? length : static_cast<double>(rows);
  std::vector<float> values;
  values.reserve(sum.size());
  for (const double value : sum) values.push_back(static_cast<float>(value / divisor));
  return values;
}

void embed_documents(LanguageModel& model, DocumentReader& documents, const EmbeddingOptions& options,
                     FunctionRef<void(const Embedding&)> visit) {
  const int64_t length = window_length(model, options.window);
  const std::optional<TokenId> bos = wanted_bos(model);
  const std::optional<TokenId> eos = model.tokenizer.eos();
  if (options.add_eos && !eos) throw UsageError("--eos: the tokenizer of {} has none", model.name);

  Pooler pooler(model, options, visit);
  std::vector<TokenId> window;
  int64_t tokens = 0;
  const auto add = [&](TokenId id) {
    if (options.pooling == Pooling::mean && std::ssize(window) == length)
      pooler.add({std::exchange(window, {})});
    window.push_back(id);
    ++tokens;
  };
  read_document_ids(model.tokenizer, documents, [&](std::span<const TokenId> ids, bool ends_document) {
    if (tokens == 0 && bos) add(*bos);
    for (const TokenId id : ids) add(id);
    if (ends_document && (options.add_eos || tokens == 0)) {
      if (!eos) {
        throw DataError("{}: a document is empty, and {} has no EOS to stand for it; drop it",
                        documents.current_path(), model.name);
      }
      add(*eos);
    }
    if (std::ssize(window) > length) window.erase(window.begin(), window.end() - length);
    if (ends_document) pooler.add({std::exchange(window, {}), std::exchange(tokens, 0)});
  });
  pooler.flush();
}

}  // namespace dew
