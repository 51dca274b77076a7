#include "train/eval/answer_suite.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "chat/tool_fields.h"
#include "io/documents/record_reader.h"
#include "io/file/opened_input.h"
#include "io/file/sha256.h"

namespace dew {
namespace {

/// The most answers of a rank that a stop loses. Fewer would leave more batches half empty.
constexpr int64_t kQuestionsPerRound = 128;

AnswerOptions options_of(const AnswerSuiteConfig& config) {
  AnswerOptions options = config.options;
  if (config.schema_file) {
    options.settings.constraint = ConstraintSpec{.kind = ConstraintSpec::Kind::json_schema,
                                                 .text = to_line(read_json_file(*config.schema_file)),
                                                 .source = *config.schema_file};
  }
  return options;
}

/// Returns how many records it left out, for having no reply to learn.
int64_t for_each_question(const std::string& file, AnswerScorer& scorer,
                          FunctionRef<void(const Record&, ChatQuestion&)> visit) {
  RecordReader records({.paths = {file}});
  int64_t left_out = 0;
  while (const std::optional<Record> record = records.next()) {
    if (std::optional<ChatQuestion> question = scorer.read(*record)) {
      visit(*record, *question);
    } else {
      ++left_out;
    }
  }
  return left_out;
}

// A saved pass holds the totals as a term's sums.

AnswerTotals totals_in(const EvaluationPass& pass) {
  const std::vector<double>& extras = pass.totals.tally.extras;
  if (extras.size() != 2) return {};
  return {pass.done, std::llround(pass.totals.terms.front().metric_sum), std::llround(extras[0]),
          std::llround(extras[1])};
}

void store_totals(const AnswerTotals& totals, EvaluationPass& pass) {
  pass.done = totals.questions;
  pass.totals.terms = {{.metric_sum = static_cast<double>(totals.matches)}};
  pass.totals.tally.counts = {static_cast<double>(totals.questions)};
  pass.totals.tally.extras = {static_cast<double>(totals.valid_json), static_cast<double>(totals.cut)};
}

}  // namespace

AnswerSuite::AnswerSuite(const AnswerSuiteConfig& config, const TrainConfig& run, LanguageModel& model)
    : name_(config.name), every_(config.every) {
  const Json& resolved = *run.resolved;
  if (!resolved.contains(kChatTemplateKey))
    throw UsageError(
        "answers need a chat template; train on data from dew-window chat, or set chat_template");
  if (config.file == "-" || (!std::filesystem::is_directory(config.file) && !checked_size(config.file)))
    throw UsageError("{}: is a pipe, which a resumed run could not read again; give a file", config.file);
  const AnswerOptions options = options_of(config);
  ChatTemplate chat = ChatTemplate::from_json(resolved[kChatTemplateKey], kChatTemplateKey);
  if (config.tools_file) chat.set_default_tools(read_tools_file(*config.tools_file));
  scorer_ = std::make_unique<AnswerScorer>(model, chat, options);

  int64_t count = 0;
  const int64_t left_out = for_each_question(
      config.file, *scorer_, [&](const Record& /*record*/, ChatQuestion& /*question*/) { ++count; });
  warn_of_unscored_records(config.file, left_out);
  if (count == 0) throw DataError("{}: holds no question", config.file);
  const int64_t wanted = config.questions == 0 ? count : std::min(config.questions, count);
  Sha256 hash;
  hash.add(to_line({resolved["eval"]["suites"][name_], resolved[kChatTemplateKey],
                    resolved.value("generation", Json()), chat.default_tools(),
                    options.settings.constraint.value_or(ConstraintSpec()).text}));
  int64_t index = 0;
  for_each_question(config.file, *scorer_, [&](const Record& record, ChatQuestion& question) {
    if (index++ != std::ssize(questions_) * count / wanted) return;  // evenly spread
    hash.add(record.text);
    questions_.push_back(std::move(question));
  });
  fingerprint_ = "answers/" + hash.finish_hex().substr(0, 16);
}

Metrics AnswerSuite::finish(EvaluationPass& pass, Ranks& ranks, FunctionRef<void()> between_steps,
                            FunctionRef<void()> after_progress) const {
  ranks.require_same("their questions of " + name_, fingerprint_, "give every host the same file");
  pass.count = std::ssize(questions_);
  AnswerTotals totals = totals_in(pass);
  Progress progress(
      {.label = "score " + name_, .unit = "questions", .total = pass.count, .done = totals.questions});
  while (totals.questions < pass.count) {
    const int64_t count = std::min(kQuestionsPerRound * ranks.count(), pass.count - totals.questions);
    const Range share = ranks.world().share_of(count);
    const AnswerTotals own =
        answer({totals.questions + share.begin, totals.questions + share.end}, ranks, between_steps);
    for (const AnswerTotals& part : ranks.all_gather(own)) totals += part;
    store_totals(totals, pass);
    progress.advance(count);
    after_progress();
  }
  return totals.metrics();
}

/// The ranks take each step together, so that a stop is prompt and none waits past the timeout.
AnswerTotals AnswerSuite::answer(Range questions, Ranks& ranks, FunctionRef<void()> between_steps) const {
  const auto is_any_busy = [&](bool is_busy) {
    between_steps();
    return ranks.least(is_busy ? 0 : 1) == 0;
  };
  AnswerTotals totals;
  scorer_->answer(
      [&] { return questions.empty() ? std::nullopt : std::optional(questions_[questions.begin++]); },
      [&](const ChatQuestion& /*question*/, const GradedReply& reply) { totals.add(reply); }, {},
      [&] { is_any_busy(true); });
  while (is_any_busy(false)) continue;
  return totals;
}

}  // namespace dew
