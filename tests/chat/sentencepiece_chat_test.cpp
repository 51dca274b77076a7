#include "chat/chat_encoder.h"
#include "chat/jinja_template.h"
#include "support/catch.h"
#include "tokenizer/sentencepiece_samples.h"

namespace dew::test {
namespace {

using Conversation = std::vector<ChatMessage>;

/// Text both opens a conversation and follows special tokens, so the prefix rules differ on it.
ChatTemplate lettered_template(const std::string& more_keys = "") {
  return ChatTemplate::parse("{" + more_keys + R"("roles": {
      "user": {"prefix": "d ", "suffix": [{"special": "</s>"}, " "]},
      "assistant": {"prefix": ["n", {"special": "<a>"}], "suffix": [{"special": "</s>"}]}}})",
                             "test");
}

TEST_CASE("a conversation has the ids of its whole text, whatever the prefix and stripping rules", "[chat]") {
  const Conversation messages = {
      {ChatRole::user, "the "}, {ChatRole::assistant, " end"}, {ChatRole::user, "the"}};
  const ChatTemplate chat = lettered_template();
  std::string text;
  for (const ChatMessage& message : messages) text += chat.text_of(message);
  for (int form = 0; form < 6; ++form) {
    SentencePieceFile file =
        SentencePieceFile::words().add("<a>", {{"special", true}, {"rstrip", form >= 3}});
    file.json["added_tokens"][2]["lstrip"] = form >= 3;
    const Tokenizer tokenizer =
        (form % 3 == 0 ? file.legacy() : file.metaspace(form % 3 == 1 ? "first" : "always")).tokenizer();
    ChatEncoder encoder(chat, tokenizer, "tok.json");
    CHECK(spelled(tokenizer, encoder.examples(messages).back().ids) ==
          spelled(tokenizer, tokenizer.encode(text, true)));
    const std::vector<TokenId> last = encoder.prompt(std::span(messages).last(1)).ids;
    CHECK(encoder.prompt(messages, {}, std::ssize(last)).ids == last);
  }
}

TEST_CASE("a joined system message opens the first user's message that is kept", "[chat]") {
  const Tokenizer tokenizer = SentencePieceFile::words().add("<a>", {{"special", true}}).tokenizer();
  const ChatTemplate chat = lettered_template(R"("system_separator": ": ", "trim_replies": true, )");
  ChatEncoder encoder(chat, tokenizer, "tok.json");
  const Conversation messages = {
      {ChatRole::system, "S"}, {ChatRole::user, "U "}, {ChatRole::assistant, " A "}, {ChatRole::user, "V"}};
  const ChatPrompt whole = encoder.prompt(messages);
  CHECK(tokenizer.decode(whole.ids, true) == "d S: U </s> n<a>A</s>d V</s> n<a>");
  const ChatPrompt cut = encoder.prompt(messages, {}, std::ssize(whole.ids) - 1);
  CHECK(tokenizer.decode(cut.ids, true) == "d S: V</s> n<a>");
  CHECK(cut.dropped == 2);
  CHECK_THROWS_WITH(encoder.examples(Conversation{messages[0], messages[2]}).back(), contains("must follow"));
  CHECK_THROWS_WITH(encoder.prompt(Conversation{messages[1], messages[0], messages[1]}),
                    contains("only as the first"));

  // Without its comment, the Jinja is recognised by what it renders.
  const std::string jinja = to_jinja(chat);
  const ChatTemplate imported = from_jinja(jinja.substr(jinja.find('\n') + 1), tokenizer);
  CHECK(imported.system_separator == ": ");
  CHECK(imported.trim_replies);
}

}  // namespace
}  // namespace dew::test
