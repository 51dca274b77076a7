#include "infer/embed/embedding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "infer/document_ids.h"
#include "infer/generate/request.h"
#include "infer/window_passes.h"
#include "tokenizer/encoder.h"
#include "tokenizer/formats/post_processor.h"

namespace dew {
namespace {

struct Window {
  std::vector<TokenId> ids;
  int64_t document_tokens = 0;  // 0 unless the window ends a document
  std::vector<double> pooled;   // [poolings, width], once it has run; a mean is still a sum
};

SentenceSettings settings_of(const EmbeddingOptions& options) {
  SentenceSettings settings = options.sentence.value_or(
      SentenceSettings{.poolings = {options.pooling}, .normalize = options.normalize});
  settings.prompt = options.prompt.value_or(settings.prompt);
  return settings;
}

int64_t dimensions_of(const SentenceSettings& settings, int64_t width) {
  const int64_t whole = std::ssize(settings.poolings) * width;
  return std::min(whole, settings.dimensions.value_or(whole));
}

/// Pools rows [first, end) of `hidden`, which is [end, width].
void pool_rows(Pooling pooling, std::span<const float> hidden, size_t first, std::span<double> pooled) {
  const size_t width = pooled.size();
  const size_t end = hidden.size() / width;
  if (pooling == Pooling::first || pooling == Pooling::last) {
    std::ranges::copy(pooling == Pooling::first ? hidden.first(width) : hidden.last(width), pooled.begin());
    return;
  }
  if (pooling == Pooling::max) std::ranges::fill(pooled, -std::numeric_limits<double>::infinity());
  double total_weight = 0;
  for (size_t row = first; row < end; ++row) {
    const double weight = pooling == Pooling::weighted_mean ? static_cast<double>(row + 1) : 1;
    total_weight += weight;
    for (size_t column = 0; column < width; ++column) {
      const double value = hidden[row * width + column];
      pooled[column] =
          pooling == Pooling::max ? std::max(value, pooled[column]) : pooled[column] + weight * value;
    }
  }
  if (pooling == Pooling::mean || pooling == Pooling::max) return;
  const double divisor = pooling == Pooling::weighted_mean ? total_weight : std::sqrt(total_weight);
  for (double& value : pooled) value /= divisor;
}

/// Runs windows in batches, and pools them into documents in order. Only a mean may span several windows.
class Pooler {
 public:
  /// The first `skipped` tokens of a window are left out of the pooling.
  Pooler(LanguageModel& model, SentenceSettings settings, size_t skipped,
         FunctionRef<void(const Embedding&)> visit)
      : model_(model),
        settings_(std::move(settings)),
        skipped_(skipped),
        visit_(visit),
        passes_(model),
        width_(model.config.width),
        pooled_(settings_.poolings.size() * width_) {}

  void add(Window window) {
    waiting_ids_ += std::ssize(window.ids);
    windows_.push_back(std::move(window));
    if (waiting_ids_ >= WindowPasses::kGoodTokens) flush();
  }

  void flush() {
    std::vector<std::span<const TokenId>> inputs;
    inputs.reserve(windows_.size());
    for (const Window& window : windows_) inputs.emplace_back(window.ids);
    passes_.run(inputs, [&](size_t index, std::span<const float> hidden) {
      Window& window = windows_[index];
      window.pooled.resize(pooled_.size());
      for (size_t part = 0; part < settings_.poolings.size(); ++part) {
        pool_rows(settings_.poolings[part], hidden, first_row(window),
                  std::span(window.pooled).subspan(part * width_, width_));
      }
    });
    for (const Window& window : std::exchange(windows_, {})) {
      for (size_t column = 0; column < pooled_.size(); ++column) pooled_[column] += window.pooled[column];
      rows_ += static_cast<double>(window.ids.size() - first_row(window));
      if (window.document_tokens > 0) end_document(window.document_tokens);
    }
    waiting_ids_ = 0;
  }

 private:
  size_t first_row(const Window& window) const { return std::min(skipped_, window.ids.size() - 1); }

  void end_document(int64_t tokens) {
    if (!std::ranges::all_of(pooled_, [](double value) { return std::isfinite(value); })) {
      throw DataError("{}: the model's hidden states hold NaN or infinity; use an earlier checkpoint",
                      model_.name);
    }
    for (size_t column = 0; column < pooled_.size(); ++column) {
      if (settings_.poolings[column / width_] == Pooling::mean) pooled_[column] /= rows_;
    }
    std::vector<float> values = pooled_vector(pooled_, 1, settings_.normalize);
    values.resize(dimensions_of(settings_, model_.config.width));
    visit_({.document = document_++, .tokens = tokens, .values = std::move(values)});
    std::ranges::fill(pooled_, 0.0);
    rows_ = 0;
  }

  const LanguageModel& model_;
  SentenceSettings settings_;
  size_t skipped_;
  FunctionRef<void(const Embedding&)> visit_;
  WindowPasses passes_;
  size_t width_;
  std::vector<Window> windows_;
  int64_t waiting_ids_ = 0;
  int64_t document_ = 0;
  std::vector<double> pooled_;  // of the current document
  double rows_ = 0;
};

/// Which part of a document that is longer than a window is read.
enum class Overflow : uint8_t { all, start, end };

Overflow overflow_of(const EmbeddingOptions& options) {
  if (options.sentence) return options.sentence->keeps_end ? Overflow::end : Overflow::start;
  if (options.pooling == Pooling::first) return Overflow::start;
  return options.pooling == Pooling::mean ? Overflow::all : Overflow::end;
}

PostProcessorTokens window_surroundings(const LanguageModel& model, const EmbeddingOptions& options) {
  PostProcessorTokens around{.after = post_processor_tokens(model.tokenizer).after};
  if (const std::optional<TokenId> bos = wanted_bos(model)) around.before = {*bos};
  if (!options.add_eos) return around;
  const std::optional<TokenId> eos = model.tokenizer.eos();
  if (!eos) throw UsageError("--eos: the tokenizer of {} has none", model.name);
  if (overflow_of(options) != Overflow::all && std::ranges::count(around.after, *eos) == 0)
    around.after.push_back(*eos);
  return around;
}

/// Cuts documents into windows, and hands those to a Pooler.
class WindowCutter {
 public:
  WindowCutter(LanguageModel& model, const EmbeddingOptions& options,
               FunctionRef<void(const Embedding&)> visit)
      : model_(model),
        settings_(settings_of(options)),
        overflow_(overflow_of(options)),
        around_(window_surroundings(model, options)),
        ends_with_eos_(options.add_eos && std::ranges::count(around_.after, model.tokenizer.eos()) == 0),
        encoder_(model.tokenizer),
        pooler_(model, settings_, unpooled_tokens(), visit) {
    const int64_t default_window =
        std::min(model.config.context, settings_.max_tokens.value_or(model.config.context));
    room_ = window_length(model, options.window.value_or(default_window)) - surrounding_tokens();
    if (room_ < 1)
      throw UsageError("--window: must be more than the {} tokens around a text", surrounding_tokens());
  }

  /// `source` names the document in errors.
  void add_part(std::string_view text, bool ends_document, const std::string& source) {
    ids_.clear();
    const bool continues = std::exchange(is_open_, !ends_document);
    if (!continues && !settings_.prompt.empty()) {
      encoder_.encode(settings_.prompt + std::string(text), /*allow_special=*/false, ids_);
    } else if (overflow_ != Overflow::start || std::ssize(body_) < room_) {
      encoder_.encode(text, /*allow_special=*/false, ids_,
                      continues ? Preceding::text() : Preceding::nothing());
    } else {
      is_cut_ = is_cut_ || !text.empty();
    }
    if (ends_document && (ends_with_eos_ || tokens_ + std::ssize(ids_) + surrounding_tokens() == 0)) {
      const std::optional<TokenId> eos = model_.tokenizer.eos();
      if (!eos)
        throw DataError("{}: a document is empty, and {} has no EOS to stand for it; drop it", source,
                        model_.name);
      ids_.push_back(*eos);
    }
    for (const TokenId id : ids_) {
      if (overflow_ == Overflow::all && std::ssize(body_) == room_) send_window(0);
      body_.push_back(id);
    }
    tokens_ += std::ssize(ids_);
    is_cut_ = is_cut_ || (overflow_ != Overflow::all && tokens_ > room_);
    if (ends_document && std::exchange(is_cut_, false)) ++texts_cut_;
    if (overflow_ == Overflow::start) {
      tokens_ = std::min(tokens_, room_);
      body_.resize(tokens_);
    } else if (std::ssize(body_) > room_) {
      body_.erase(body_.begin(), body_.end() - room_);
    }
    if (ends_document) send_window(std::exchange(tokens_, 0) + surrounding_tokens());
  }

  void finish() {
    pooler_.flush();
    if (texts_cut_ > 0)
      console::warn("{} cut to the {} tokens that are read", counted(texts_cut_, "text"),
                    room_ + surrounding_tokens());
  }

 private:
  int64_t surrounding_tokens() const { return std::ssize(around_.before) + std::ssize(around_.after); }

  size_t unpooled_tokens() const {
    if (settings_.pools_prompt || settings_.prompt.empty()) return 0;
    return around_.before.size() + model_.tokenizer.encode(settings_.prompt).size();
  }

  void send_window(int64_t document_tokens) {
    Window window{.ids = around_.before, .document_tokens = document_tokens};
    window.ids.insert(window.ids.end(), body_.begin(), body_.end());
    window.ids.insert(window.ids.end(), around_.after.begin(), around_.after.end());
    body_.clear();
    pooler_.add(std::move(window));
  }

  const LanguageModel& model_;
  SentenceSettings settings_;
  Overflow overflow_;
  PostProcessorTokens around_;
  bool ends_with_eos_;  // once, where the document takes several windows
  Encoder encoder_;
  Pooler pooler_;
  int64_t room_ = 0;  // for a text's own tokens in a window
  std::vector<TokenId> ids_;
  int64_t texts_cut_ = 0;
  // Of the current document.
  bool is_open_ = false;
  bool is_cut_ = false;
  std::vector<TokenId> body_;
  int64_t tokens_ = 0;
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

int64_t embedding_dimensions(const LanguageModel& model, const EmbeddingOptions& options) {
  return dimensions_of(settings_of(options), model.config.width);
}

void embed_documents(LanguageModel& model, DocumentReader& documents, const EmbeddingOptions& options,
                     FunctionRef<void(const Embedding&)> visit) {
  WindowCutter cutter(model, options, visit);
  read_document_parts(model.tokenizer, documents, [&](std::string_view text, bool ends_document) {
    cutter.add_part(text, ends_document, documents.current_path());
  });
  cutter.finish();
}

}  // namespace dew
