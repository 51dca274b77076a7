#include "infer/generate/chat_session.h"

#include "infer/generate/generator.h"
#include "infer/random_model.h"
#include "support/catch.h"

namespace dew::test {
namespace {

/// Stops after `most_steps`, as Ctrl-C does.
Ids run_turn(Generator& generator, const Request& request, int most_steps = 1000) {
  Ids ids;
  const auto on_text = [](std::string_view /*text*/) {};
  const auto on_completion = [&](const Completion& completion) { ids = completion.ids; };
  generator.submit(request);
  for (int step = 0; step < most_steps && !generator.is_idle(); ++step)
    generator.step({on_text, on_completion});
  generator.cancel();
  return ids;
}

TEST_CASE("chat turns compute only what is new and draw as they would afresh", "[chat]") {
  const RandomModel random("llama", 256);
  LanguageModel model = random.load();
  LanguageModel twin = random.load();
  ChatRequests requests(model, ChatTemplate::load("plain"), "Be brief.");
  ChatSession session(requests, {.max_new_tokens = 6, .ignore_eos = true});
  Generator generator(model, {.sequences = 1});
  int64_t known = 0;
  for (int turn = 0; turn < 5; ++turn) {
    const Request request = session.ask(fmt::format("Question {}", turn));
    const int64_t before = generator.stats().prefill.tokens;
    if (turn == 2) {
      CHECK(run_turn(generator, request, 3).empty());
    } else {
      CHECK(run_turn(generator, request) == complete(twin, {request}).front().ids);
    }
    CHECK(generator.stats().prefill.tokens - before <= std::ssize(request.prompt) - known);
    known = std::ssize(request.prompt);
    session.record({ChatRole::assistant, "Reply"});
  }
}

TEST_CASE("chat sessions drop whole turns and keep the system message", "[chat]") {
  const RandomModel random("llama", 200);
  const LanguageModel model = random.load();
  ChatRequests requests(model, ChatTemplate::load("plain"), "S");
  ChatSession session(requests, {.max_new_tokens = 21});
  const auto text = [&](const Request& request) { return model.tokenizer.decode(request.prompt); };
  int drops = 0;
  for (int turn = 0; turn < 30; ++turn) {
    const Request request = session.ask(fmt::format("q{}", turn % 10));
    CHECK(request.prompt.size() <= 180);
    CHECK(text(request).starts_with("System: S\nUser: q"));
    if (turn > 0)
      CHECK(text(request).ends_with(fmt::format("Assistant: a\nUser: q{}\nAssistant:", turn % 10)));
    drops += request.dropped_messages > 0 ? 1 : 0;
    session.record(requests.reply_of(request, {.text = "a\n"}));  // with the suffix that the model writes
  }
  CHECK((drops > 0 && drops <= 8));

  CHECK_THROWS_WITH(session.ask(std::string(200, 'x')), contains("needs 227 tokens") && contains("is 200"));
  CHECK(session.ask(std::string(170, 'x')).max_new_tokens == 4);
  CHECK_THAT(text(session.ask("again")), contains("q9"));
  CHECK(session.undo());
  CHECK_THAT(text(session.ask("again")), !contains("q9") && contains("q8"));
  session.clear();
  CHECK_FALSE(session.undo());
}

}  // namespace
}  // namespace dew::test
