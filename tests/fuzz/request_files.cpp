// Targets for the lines of batch jobs, and for the replies that a score compares.
#include <nlohmann/json.hpp>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "fuzz/targets.h"
#include "infer/batch/openai_response.h"
#include "infer/batch/training_record.h"
#include "infer/score/answers.h"
#include "infer/score/canonical_json.h"
#include "support/language_models.h"

namespace dew::test {
namespace {

LanguageModel& model_for_requests(const Scratch& scratch) {
  static const std::unique_ptr<Backend> backend = make_cpu_backend();
  static LanguageModel model = [&] {
    save_random_model(scratch / "model", R"({"layers":1,"width":32,"context":256})");
    return load_language_model(ModelSource(scratch / "model"), *backend);
  }();
  return model;
}

void answer_openai_line(const LanguageModel& model, ChatRequests& chat, const Record& line) {
  OpenAiReader reader(model, [&]() -> ChatRequests& { return chat; }, {});
  const OpenAiRequest request = reader.read(line, line.object());
  const std::vector<Completion> completions(request.requests.size());
  const std::vector<ChatMessage> replies(completions.size(), {ChatRole::assistant, "Yes"});
  const Json response = Json::parse(openai_response(line, request, model.tokenizer, completions, replies));
  expect(response["custom_id"] == line.object()["custom_id"], "a response has its request's custom_id");
}

void append_reply(ChatRequests& chat, const Record& line) {
  const Json record = line.object();
  const ChatLine asked = chat.read(record, line.place, {});
  const Request request = chat.make_whole(asked);
  const ChatMessage reply{ChatRole::assistant, "Yes"};
  const Json appended = Json::parse(training_record({record, asked, {}}, chat.encoder(), reply, false));
  const Conversation read = read_conversation(appended, {.features = chat.encoder().features()});
  expect(read.messages.back() == reply && read.is_learnt.back(), "an appended reply is learnt");
  expect(chat.make_whole(chat.read(appended, line.place, {})).prompt == request.prompt,
         "an appended conversation has the same prompt");
}

}  // namespace

/// One line: a request of OpenAI's, a prompt alone, or a conversation.
void fuzz_requests(const Scratch& scratch, std::string_view input) {
  LanguageModel& model = model_for_requests(scratch);
  ChatRequests chat(model, ChatTemplate::load("plain"));
  const Record line{.number = 1, .place = "line 1", .text = std::string(input)};
  const Json record = line.object();
  if (is_openai_request(record)) return answer_openai_line(model, chat, line);
  if (record.contains("prompt") && !record.contains("answer")) {
    const Request request = read_prompt_line(model, record, line.place, {}).request;
    return expect(!request.prompt.empty() && request.count > 0 && request.max_new_tokens > 0,
                  "a request asks for something");
  }
  append_reply(chat, line);
  if (const auto question = AnswerScorer(model, ChatTemplate::load("plain"), {}).read(line)) {
    expect(Grader().grade(question->accepted.back(), question->accepted).is_match,
           "an accepted answer is a match");
  }
}

void fuzz_answer(const Scratch& /*scratch*/, std::string_view input) {
  const std::optional<std::string> value = canonical_json(input);
  if (!value) throw DataError("not JSON");
  expect(Json::accept(input), "the library accepts it too");
  expect(canonical_json(" " + *value) == value, "a canonical form is its own");
}

}  // namespace dew::test
