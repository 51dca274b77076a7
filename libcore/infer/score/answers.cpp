#include "infer/score/answers.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "chat/record_fields.h"
#include "chat/record_keys.h"

namespace dew {
namespace {

// The default length limit. A right reply may be longer than the one on record: its JSON may be indented,
// --extract lets it say more, and a model may reason first. Under a constraint, a wrong one needs room to
// become valid.
constexpr int64_t kLengthFactor = 4;
constexpr int64_t kSpareTokens = 64;
constexpr int64_t kManySpareTokens = 1024;
constexpr int64_t kSpareTokensToReason = 4096;

/// Accepted answers that are not one text: a list of them, SQuAD's {"text": [...]}, or an object.
std::vector<ChatMessage> listed_answers(const Json& record, const ConversationOptions& options,
                                        bool is_text_row) {
  const RecordFields fields(record, options.ignored_fields);
  RecordField field =
      options.response_field ? fields.find_path(*options.response_field) : fields.find(kReplyKeys);
  if (!field && !options.response_field) field = fields.find("answers");
  if (!field) return {};
  const bool is_plural = same_key(field.key, "answers");
  Json list = *field.value;
  if (is_plural && is_text_row && Json::accept(field.text())) list = parse_json(field.text(), field.key);
  if (is_plural && list.is_object() && list.contains("text")) list = Json(list["text"]);
  if (!list.is_structured() && !is_plural) return {};
  if (!list.is_array()) list = Json::array({list});
  std::vector<ChatMessage> answers;
  for (const Json& answer : list) {
    if (answer.is_object() && (answer.contains("role") || answer.contains("from"))) return {};
    if (answer.is_null()) continue;
    answers.push_back(
        {ChatRole::assistant, answer.is_string() ? answer.get<std::string>() : to_line(answer)});
  }
  return answers;
}

/// The listed answers, or else the last reply that training would learn, to which `prompt` is then cut.
std::vector<ChatMessage> accepted_answers(const Json& record, const ConversationOptions& options,
                                          bool is_text_row, std::vector<ChatMessage>& prompt) {
  std::vector<ChatMessage> listed = listed_answers(record, options, is_text_row);
  Conversation conversation;
  try {
    conversation = read_conversation(record, options, is_text_row);
  } catch (const DataError&) {
    if (listed.empty()) throw;
  }
  std::vector<ChatMessage>& messages = conversation.messages;
  if (!listed.empty() && messages.size() <= prompt.size()) return listed;  // it has no reply of its own
  for (; !messages.empty(); messages.pop_back()) {
    if (messages.back().role != ChatRole::assistant) continue;
    if (conversation.is_learnt.back()) {
      prompt.assign(messages.begin(), messages.end() - 1);
      return {messages.back()};
    }
    conversation.is_learnt.pop_back();
  }
  return {};
}

int64_t tokens_of_reply(const Tokenizer& tokenizer, const ChatMessage& reply) {
  std::string text = reply.reasoning + reply.content;
  for (const ToolCall& call : reply.tool_calls)
    text +=
        fmt::format(R"(<tool_call>{{"name": "{}", "arguments": {}}}</tool_call>)", call.name, call.arguments);
  return std::ssize(tokenizer.encode(text));
}

}  // namespace

void AnswerTotals::add(const GradedReply& reply) {
  *this += {1, reply.grade.is_match ? 1 : 0, reply.grade.is_json ? 1 : 0, reply.is_cut ? 1 : 0};
}

AnswerTotals& AnswerTotals::operator+=(const AnswerTotals& other) {
  questions += other.questions;
  matches += other.matches;
  valid_json += other.valid_json;
  cut += other.cut;
  return *this;
}

Metrics AnswerTotals::metrics() const {
  const auto count = static_cast<double>(questions);
  const double share = static_cast<double>(matches) / count;
  Metrics metrics;
  metrics.add("exact_match", share);
  metrics.add("exact_match_stderr", std::sqrt(share * (1 - share) / std::max(count - 1, 1.0)));
  metrics.add("valid_json", static_cast<double>(valid_json) / count);
  metrics.add_count("cut", static_cast<double>(cut));
  metrics.add_count("questions", count);
  return metrics;
}

AnswerScorer::AnswerScorer(LanguageModel& model, ChatTemplate chat, AnswerOptions options)
    : model_(model),
      requests_(model, std::move(chat), options.system),
      options_(std::move(options)),
      grader_(options_.extract, options_.extract_source) {
  RequestSettings& settings = options_.settings;
  if (!settings.temperature && !settings.top_k && !settings.top_p && !settings.min_p) settings.greedy = true;
  make_request(model, {0}, settings);  // checks them, so that no line is blamed for them
  ConversationOptions& reading = options_.conversations;
  reading.features = requests_.encoder().features();
  if (reading.reasoning == Reasoning::refuse && !reading.features.reasoning)
    reading.reasoning = Reasoning::drop;
}

std::optional<ChatQuestion> AnswerScorer::read(const Record& record) {
  const Json object = record.object();
  const ConversationOptions& reading = options_.conversations;
  ChatLine line = requests_.read(object, record.place, options_.settings, reading, record.is_text_row);
  if (line.settings.count > 1) {
    throw DataError(
        "{}: asks for {} samples, and a score takes one; drop its count or n, or use --ignore-field",
        record.place, line.settings.count);
  }
  ChatQuestion question{.id = object.contains("id") ? to_line(object["id"]) : "",
                        .line = record.number,
                        .place = record.place,
                        .inputs = line.prompt.inputs,
                        .tool_use = line.tool_use};
  try {
    question.accepted = accepted_answers(object, reading, record.is_text_row, line.prompt.messages);
  } catch (const DataError& error) {
    throw DataError("{}: {}", record.place, error.what());
  }
  if (question.accepted.empty()) return std::nullopt;
  for (ChatMessage& answer : question.accepted) answer = requests_.split(answer, question.inputs);
  question.request = make_question_request(std::move(line), question.accepted);
  return question;
}

Request AnswerScorer::make_question_request(ChatLine line, const std::vector<ChatMessage>& accepted) {
  if (line.settings.max_new_tokens) return requests_.make(line);
  int64_t longest = 0;
  int64_t spare = options_.extract || line.settings.constraint ? kManySpareTokens : kSpareTokens;
  for (const ChatMessage& answer : accepted) {
    longest = std::max(longest, tokens_of_reply(model_.tokenizer, answer));
    if (!answer.reasoning.empty() || options_.conversations.features.reasoning) spare = kSpareTokensToReason;
  }
  // Messages are dropped to make room for the answer on record, and not for the spare tokens.
  line.settings.max_new_tokens = longest + 1;
  Request request = requests_.make(line);
  request.max_new_tokens =
      std::min(kLengthFactor * longest + spare, model_.config.context - std::ssize(request.prompt) + 1);
  return request;
}

void AnswerScorer::answer(FunctionRef<std::optional<ChatQuestion>()> next,
                          FunctionRef<void(const ChatQuestion&, const GradedReply&)> visit,
                          const GeneratorLimits& limits, FunctionRef<void()> between_steps) {
  Generator generator(model_, limits);
  std::deque<ChatQuestion> waiting;
  const auto on_text = [](std::string_view /*text*/) {};
  const auto on_completion = [&](const Completion& completion) {
    const ChatQuestion& question = waiting.front();
    GradedReply reply{
        .message = requests_.reply_of(question.request, completion, question.inputs, question.tool_use),
        .is_cut = completion.finish_reason == FinishReason::length};
    try {
      reply.grade = grader_.grade(reply.message, question.accepted);
    } catch (const DataError& error) {
      throw DataError("{}: {}", question.place, error.what());
    }
    visit(question, reply);
    waiting.pop_front();
  };
  for (bool has_more = true;;) {
    while (has_more && generator.has_room()) {
      std::optional<ChatQuestion> question = next();
      has_more = question.has_value();
      if (!question) break;
      generator.submit(question->request, question->place);
      waiting.push_back(*std::move(question));
    }
    if (generator.is_idle()) return;
    generator.step({on_text, on_completion});
    between_steps();
  }
}

void warn_of_unscored_records(const std::string& file, int64_t count) {
  if (count == 0) return;
  console::warn("{}: left out {} whose replies are empty, or marked as not to be learnt", file,
                counted(count, "record"));
}

}  // namespace dew
