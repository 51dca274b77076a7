#include "chat/chat_encoder.h"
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

/// Its export without the comment, which is then run as any model's Jinja is.
ChatTemplate as_plain_jinja(const ChatTemplate& chat) {
  const std::string jinja = chat.to_jinja().at("default");
  return ChatTemplate::from_jinja({{"default", jinja.substr(jinja.find('\n') + 1)}});
}

TEST_CASE("a conversation has the ids of its whole text, whatever the prefix and stripping rules", "[chat]") {
  const Conversation messages = {
      {ChatRole::user, "the "}, {ChatRole::assistant, " end"}, {ChatRole::user, "the"}};
  const ChatTemplate chat = lettered_template();
  const std::string text = "d the </s> n<a> end</s>d the</s> ";
  for (int form = 0; form < 6; ++form) {
    SentencePieceFile file =
        SentencePieceFile::words().add("<a>", {{"special", true}, {"rstrip", form >= 3}});
    file.json["added_tokens"][2]["lstrip"] = form >= 3;
    const Tokenizer tokenizer =
        (form % 3 == 0 ? file.legacy() : file.metaspace(form % 3 == 1 ? "first" : "always")).tokenizer();
    ChatEncoder encoder(chat, tokenizer, "tok.json");
    CHECK(spelled(tokenizer, encoder.examples(messages).back().ids) ==
          spelled(tokenizer, tokenizer.encode(text, true)));
    CHECK(ChatEncoder(as_plain_jinja(chat), tokenizer, "tok.json").examples(messages).back().ids ==
          tokenizer.encode(text, true));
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

  CHECK(ChatEncoder(as_plain_jinja(chat), tokenizer, "tok.json").prompt(messages).ids == whole.ids);
}

}  // namespace
}  // namespace dew::test
