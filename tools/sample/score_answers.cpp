#include "sample/score_answers.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/progress.h"
#include "infer/score/answers.h"
#include "sample/request_file.h"

namespace dew {
namespace {

/// One pass over the questions of a file.
class QuestionFile {
 public:
  QuestionFile(const std::string& path, const ConversationArguments& reading, bool skips_bad)
      : path_(path == "-" ? "stdin" : path),
        lines_(reading.input({path}), reading.table(), reading.format().value_or("jsonl") == "jsonl"),
        skips_bad_(skips_bad) {}

  std::optional<ChatQuestion> next(AnswerScorer& scorer) {
    while (const std::optional<Record> record = lines_.next()) {
      try {
        if (std::optional<ChatQuestion> question = scorer.read(*record)) return question;
        ++unlearnt_;
      } catch (const Error& error) {
        if (!skips_bad_) throw DataError("{}", error.what());
        if (++skipped_ == 1) first_fault_ = error.what();
      }
    }
    return std::nullopt;
  }

  /// Throws if there was no question.
  void report(int64_t questions) const {
    if (skipped_ > 0) console::warn("skipped {} of the questions, starting with {}", skipped_, first_fault_);
    warn_of_unscored_records(path_, unlearnt_);
    if (questions == 0) throw DataError("{}: holds no question", path_);
  }

 private:
  std::string path_;
  RequestFile lines_;
  bool skips_bad_;
  int64_t unlearnt_ = 0;
  int64_t skipped_ = 0;
  std::string first_fault_;
};

/// Its text, or else the tools that it calls.
Json answer_json(const ChatMessage& message) {
  return message.tool_calls.empty() ? Json(message.content) : message_json(message)["tool_calls"];
}

Json question_record(const ChatQuestion& question, const GradedReply& reply, bool extracts) {
  Json fields = question.id.empty() ? Json::object() : Json{{"id", parse_json(question.id, "id")}};
  fields.update({{"line", question.line},
                 {"exact_match", reply.grade.is_match},
                 {"valid_json", reply.grade.is_json},
                 {"finish_reason", reply.is_cut ? "length" : "stop"},
                 {"reply", answer_json(reply.message)}});
  if (extracts) fields["extracted"] = reply.grade.extracted ? Json(*reply.grade.extracted) : Json();
  for (const ChatMessage& answer : question.accepted) fields["accepted"].push_back(answer_json(answer));
  if (!reply.message.reasoning.empty()) fields["reasoning"] = reply.message.reasoning;
  return fields;
}

void report_answer_totals(const AnswerTotals& totals, const ScoreReport& report) {
  const Metrics metrics = totals.metrics();
  const auto share = [&](std::string_view name) { return percent(metrics.find(name).value()); };
  report.totals(metrics.to_json(), {{"exact match", share("exact_match")},
                                    {"standard error", share("exact_match_stderr")},
                                    {"valid JSON", share("valid_json")},
                                    {"cut by the limit", std::to_string(totals.cut)},
                                    {"questions", std::to_string(totals.questions)}});
}

}  // namespace

void AnswerArguments::add_to(Command command) {
  command
      .option("--answers", file,
              "Conversations whose last replies to generate and compare, in place of INPUT")
      .value_name("FILE");
  command.option("--extract", extract, "Compare only the last match of this, or its first group")
      .value_name("PATTERN");
  command.option("--system", system, "The system message, or '' for none (default: the template's)");
  chat_template.add_to(command);
  conversations.add_beside_inputs(command);
  request.add_to(command);
  add_limit_options(command, limits);
  command.replace_help(
      "--delimiter",
      "Goes before each choice (default: a space, if none is there), or parts the cells of a table");
  command.replace_help("--max-new-tokens", "The most tokens in a reply (default: well over its answer's)");
  command.replace_help("--temperature", "Sample the replies at this temperature (default: greedy)");
}

void score_answers(const AnswerArguments& arguments, ModelArguments model, const InputArguments& inputs,
                   bool per_document, ScoreReport& report) {
  const std::string& path = arguments.file.value();
  ConversationArguments reading = arguments.conversations;
  reading.set_inputs(inputs);
  const AnswerOptions options{.settings = arguments.request.settings(),
                              .conversations = reading.options(),
                              .system = arguments.system,
                              .extract = arguments.extract};
  QuestionFile questions(path, reading, inputs.skips_bad());
  model.generates = true;
  OpenModel open(model);
  AnswerScorer scorer(open.model, arguments.chat_template.choose(model.model), options);

  // A first pass finds a bad line before the long work starts.
  int64_t count = 0;
  if (path != "-" && !is_pipe(path)) {
    for (QuestionFile all(path, reading, inputs.skips_bad()); all.next(scorer);) ++count;
  }
  AnswerTotals totals;
  int64_t shortened = 0;
  std::optional<Progress> progress;
  progress.emplace(Progress::Task{.label = "answering", .unit = "questions", .total = count});
  const auto visit = [&](const ChatQuestion& question, const GradedReply& reply) {
    totals.add(reply);
    shortened += question.request.dropped_messages > 0 ? 1 : 0;
    progress->advance(1);
    if (per_document) report.record(question_record(question, reply, options.extract.has_value()));
  };
  scorer.answer([&] { return questions.next(scorer); }, visit, arguments.limits);
  progress.reset();

  questions.report(totals.questions);
  if (shortened > 0)
    console::warn("dropped the oldest messages of {} to fit the context", counted(shortened, "question"));
  report_answer_totals(totals, report);
}

}  // namespace dew
