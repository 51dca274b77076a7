#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/conversation_options.h"
#include "common/input_options.h"
#include "common/template_option.h"
#include "sample/model_arguments.h"
#include "sample/request_options.h"
#include "sample/score_report.h"

namespace dew {

/// The options of `score --answers`.
struct AnswerArguments {
  std::optional<std::string> file;
  std::optional<std::string> extract;
  std::optional<std::string> system;
  TemplateArguments chat_template;
  ConversationArguments conversations;
  RequestOptions request;
  GeneratorLimits limits;

  /// This object must outlive the parse.
  void add_to(Command command);
};

/// `per_document` asks for a record of each question.
void score_answers(const AnswerArguments& arguments, ModelArguments model, const InputArguments& inputs,
                   bool per_document, ScoreReport& report);

}  // namespace dew
