#include "infer/score/scoring.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/progress.h"
#include "infer/document_ids.h"
#include "infer/generate/request.h"
#include "infer/window_passes.h"
#include "objective/evaluator.h"
#include "objective/text/causal.h"

namespace dew {
namespace {

Score checked(const LanguageModel& model, const Score& total) {
  if (total.tokens == 0) throw DataError("the input holds no token to score");
  if (std::isfinite(total.nats)) return total;
  throw DataError("{}: the model's loss is NaN or infinite; use an earlier checkpoint", model.name);
}

void check_ids_are_known(const LanguageModel& model, const TextDataset& dataset, const TextSplit& split) {
  std::vector<TokenId> ids(dataset.context() + 1);
  std::vector<float> weights(ids.size());
  for (int64_t window = 0; window < split.windows(); ++window) {
    split.read(window, ids, weights);
    const TokenId largest = std::ranges::max(ids);
    if (largest < model.tokenizer.vocab_size()) continue;
    throw DataError("{}: holds the token {} of the tokenizer {}, but {} has the tokenizer {}, which lacks it",
                    dataset.folder().string(), shown(dataset.tokenizer().token_bytes(largest)),
                    dataset.tokenizer().fingerprint(), model.name, model.tokenizer.fingerprint());
  }
}

void check_tokenizer(const LanguageModel& model, const TextDataset& dataset, const TextSplit& split) {
  if (model.tokenizer.extends(dataset.tokenizer())) return;
  if (dataset.tokenizer().extends(model.tokenizer)) return check_ids_are_known(model, dataset, split);
  throw DataError(
      "{0}: was made with the tokenizer {1}, but {2} has {3}; make it again with dew-window -t {2}",
      dataset.folder().string(), dataset.tokenizer().fingerprint(), model.name,
      model.tokenizer.fingerprint());
}

/// Part of a document. Each id but the first is a target, and each but the last an input.
struct ScoredWindow {
  std::vector<TokenId> ids;
  std::vector<float> weights;  // of each id; 0 where it is only context
  int64_t position = 0;        // of the first id in its document
  bool ends_document = false;
  std::vector<TargetScore> scores;  // of each id, once it has run
};

/// Scores windows in batches, and adds their results up in order.
class WindowScorer {
 public:
  WindowScorer(LanguageModel& model, const ScoreListener& listener)
      : model_(model), listener_(listener), passes_(model), targets_(model) {}

  void add(ScoredWindow window) {
    waiting_ids_ += std::ssize(window.ids) + 1;
    windows_.push_back(std::move(window));
    if (waiting_ids_ >= WindowPasses::kGoodTokens) flush();
  }

  Score finish() {
    flush();
    return checked(model_, total_);
  }

 private:
  void flush() {
    std::vector<std::span<const TokenId>> inputs;
    for (ScoredWindow& window : windows_) {
      inputs.emplace_back(window.ids.data(), std::max<size_t>(window.ids.size(), 1) - 1);
      window.scores.resize(window.ids.size());
    }
    const int64_t width = model_.config.width;
    passes_.run(inputs, [&](size_t index, std::span<const float> hidden) {
      ScoredWindow& window = windows_[index];
      for (int64_t at = 1; at < std::ssize(window.ids); ++at) {
        if (window.weights[at] == 0) continue;
        targets_.add(hidden.subspan((at - 1) * width, width), window.ids[at], window.scores[at]);
      }
    });
    targets_.flush();
    for (const ScoredWindow& window : std::exchange(windows_, {})) report(window);
    waiting_ids_ = 0;
  }

  void report(const ScoredWindow& window) {
    for (int64_t at = 1; at < std::ssize(window.ids); ++at) {
      if (window.weights[at] == 0) continue;
      const ScoredToken token{document_, window.position + at, window.ids[at], window.scores[at]};
      count(token, window.ids[at - 1], window.weights[at], total_);
      count(token, window.ids[at - 1], window.weights[at], of_document_);
      if (listener_.on_token) listener_.on_token(token);
    }
    if (!window.ends_document) return;
    if (listener_.on_document) listener_.on_document(document_, of_document_);
    of_document_ = {};
    ++document_;
  }

  void count(const ScoredToken& token, TokenId previous, double weight, Score& sums) const {
    sums.tokens += weight;
    sums.nats -= weight * token.score.logprob;
    if (token.score.is_top) sums.hits += weight;
    sums.bytes += weight * static_cast<double>(model_.tokenizer.text_bytes(previous, token.id));
  }

  const LanguageModel& model_;
  const ScoreListener& listener_;
  WindowPasses passes_;
  TargetScorer targets_;
  std::vector<ScoredWindow> windows_;
  int64_t waiting_ids_ = 0;
  int64_t document_ = 0;
  Score of_document_;
  Score total_;
};

/// Cuts each window where validation does: at the model's context, and between documents that were isolated.
/// Each conversation counts as a document.
Score score_split_by_token(LanguageModel& model, const TextDataset& dataset, const TextSplit& split,
                           const ScoreListener& listener) {
  WindowScorer scorer(model, listener);
  Progress progress({.label = "scoring", .unit = "windows", .total = split.windows()});
  std::vector<TokenId> ids(dataset.context() + 1);
  std::vector<float> weights(ids.size());
  for (int64_t window = 0; window < split.windows(); ++window, progress.advance(1)) {
    const int64_t inputs = split.read(window, ids, weights) - 1;
    std::vector<int64_t> openings;
    if (model.isolate_documents || split.is_chat()) openings = split.isolate_documents(window, weights);
    for (int64_t first = 0, end = 1; end <= inputs; ++end) {
      if (end < inputs && end % model.config.context != 0 && !std::ranges::binary_search(openings, end))
        continue;
      scorer.add({.ids = {ids.begin() + first, ids.begin() + end + 1},
                  .weights = {weights.begin() + first, weights.begin() + end + 1},
                  .position = split.is_chat() ? 0 : first,
                  .ends_document = end == inputs || split.is_chat()});
      first = end;
    }
  }
  return scorer.finish();
}

}  // namespace

double Score::perplexity() const {
  return std::exp(loss());
}

double Score::bits_per_byte() const {
  return nats / std::numbers::ln2 / bytes;
}

Score score_split(LanguageModel& model, const TextDataset& dataset, std::string_view split_name,
                  const ScoreListener& listener) {
  const TextSplit& split = dataset.split(split_name);
  check_tokenizer(model, dataset, split);
  if (wanted_bos(model) && !split.is_chat() && !dataset.manifest().has_bos) {
    console::warn("{}: its documents have no BOS, which {} is prompted with; dew-window text -t {} adds it",
                  dataset.folder().string(), model.name, model.name);
  }
  CausalObjective objective(model.config, model.tokenizer, dataset.context(), model.isolate_documents);
  objective.prepare(split);
  if (listener.on_token || listener.on_document) return score_split_by_token(model, dataset, split, listener);

  const Evaluation result = evaluate_split(objective, model.weights, dataset, split);
  if (result.terms.empty()) return checked(model, {});
  return checked(model, {.tokens = result.tally.counts.front(),
                         .nats = result.terms.front().loss_sum,
                         .hits = result.terms.front().metric_sum,
                         .bytes = result.tally.bytes});
}

Score score_documents(LanguageModel& model, DocumentReader& documents, const SlidingWindow& sliding,
                      const ScoreListener& listener, SpecialText special_text) {
  const int64_t length = window_length(model, sliding.length);
  const int64_t stride = sliding.stride.value_or(length);
  if (stride < 1 || stride > length) {
    throw UsageError("--stride: must be from 1 to the window's {} tokens, not {}", length, stride);
  }
  ScoredWindow opening;
  if (const std::optional<TokenId> marker = wanted_bos(model) ? wanted_bos(model) : model.tokenizer.eos()) {
    opening = {.ids = {*marker}, .weights = {0}, .position = -1};
  }

  WindowScorer scorer(model, listener);
  ScoredWindow window = opening;
  bool is_opening = true;
  const auto add = [&](std::span<const TokenId> ids, bool ends_document) {
    if (!ids.empty() && std::exchange(is_opening, false) && ids.front() == wanted_bos(model))
      ids = ids.subspan(1);
    for (const TokenId id : ids) {
      if (std::ssize(window.ids) > length) {
        scorer.add(window);
        window.ids.erase(window.ids.begin(), window.ids.begin() + stride);
        window.weights.assign(window.ids.size(), 0);
        window.position += stride;
      }
      window.ids.push_back(id);
      window.weights.push_back(1);
    }
    if (!ends_document) return;
    window.ends_document = true;
    scorer.add(std::exchange(window, opening));
    is_opening = true;
  };
  read_document_ids(model.tokenizer, documents, add, special_text);
  return scorer.finish();
}

}  // namespace dew
