#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "constraint/constraint.h"
#include "infer/generate/request.h"
#include "infer/generate/text_stream.h"
#include "tokenizer/detokenizer.h"

namespace dew {

enum class FinishReason : uint8_t { stop, length };

struct Completion {
  std::string text;
  std::vector<TokenId> ids;             // all sampled tokens, except a final EOS or stop id
  std::vector<TokenLogprobs> logprobs;  // of each of `ids`, where the request asks for them
  int64_t prompt_tokens = 0;
  int64_t sample = 0;  // its number within the request, from 0
  FinishReason finish_reason = FinishReason::length;
};

/// One sample of a request, during generation. It depends only on the logits that it is given.
class Sequence {
 public:
  /// The model must outlive it.
  Sequence(const LanguageModel& model, std::shared_ptr<const Request> request, int64_t sample);

  /// The ids that the next token follows. Once the context is full, only its newer half is kept.
  std::span<const TokenId> window() const { return std::span(ids_).subspan(window_start_); }
  /// The longest that window() can get.
  int64_t longest_window() const { return request_->length_within(model_.config.context); }

  /// Samples a token from the logits that follow window().
  void extend(std::span<const float> logits, TokenChooser& chooser);

  bool finished() const { return finished_; }
  const Completion& completion() const { return completion_; }
  /// The text that has become certain since the last call.
  std::string_view take_text();

 private:
  bool ends_document(TokenId id) const;
  TokenId choose(std::span<const float> logits, TokenChooser& chooser) const;
  void add_text(std::string_view text);
  void finish(bool has_ended);

  const LanguageModel& model_;
  std::shared_ptr<const Request> request_;
  Random draws_;
  Detokenizer detokenizer_;
  std::unique_ptr<ConstrainedText> constrained_;  // which then decodes in its place
  TextStream stream_;
  std::vector<TokenId> ids_;  // the prompt, then the output
  History history_;           // empty without penalties
  int64_t window_start_ = 0;
  Completion completion_;
  size_t taken_ = 0;  // bytes of the completion's text
  bool finished_ = false;
};

}  // namespace dew
