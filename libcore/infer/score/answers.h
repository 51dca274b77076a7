#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "infer/generate/chat_requests.h"
#include "infer/generate/generator.h"
#include "infer/score/answer_options.h"
#include "infer/score/grader.h"
#include "io/documents/record_parser.h"
#include "objective/metrics.h"

// Generates the last replies of held-out conversations, and compares them with those on record.
namespace dew {

struct ChatQuestion {
  std::string id;  // as JSON; empty for none
  int64_t line = 0;
  std::string place;
  Request request;
  TemplateInputs inputs;
  ToolUse tool_use = ToolUse::any;
  std::vector<ChatMessage> accepted;
};

struct GradedReply {
  ChatMessage message;
  bool is_cut = false;  // by the length limit
  Grade grade;
};

struct AnswerTotals {
  int64_t questions = 0;
  int64_t matches = 0;
  int64_t valid_json = 0;
  int64_t cut = 0;

  void add(const GradedReply& reply);
  AnswerTotals& operator+=(const AnswerTotals& other);
  Metrics metrics() const;
};

class AnswerScorer {
 public:
  /// The model must outlive it.
  AnswerScorer(LanguageModel& model, ChatTemplate chat, AnswerOptions options);

  /// Nothing where every reply is empty, or marked as one not to learn. A fault is an Error that names the
  /// record.
  std::optional<ChatQuestion> read(const Record& record);

  /// Takes questions from `next` as there is room for them, until it gives none, and visits them in order.
  /// `between_steps` may throw.
  void answer(
      FunctionRef<std::optional<ChatQuestion>()> next,
      FunctionRef<void(const ChatQuestion&, const GradedReply&)> visit, const GeneratorLimits& limits = {},
      FunctionRef<void()> between_steps = [] {});

 private:
  Request make_question_request(ChatLine line, const std::vector<ChatMessage>& accepted);

  LanguageModel& model_;
  ChatRequests requests_;
  AnswerOptions options_;
  Grader grader_;
};

/// For the records of a file in which AnswerScorer::read() found no question, if there were any.
void warn_of_unscored_records(const std::string& file, int64_t count);

}  // namespace dew
