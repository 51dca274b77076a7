#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "chat/chat_encoder.h"
#include "io/documents/json_records.h"
#include "support/catch.h"
#include "support/paths.h"
#include "tokenizer/formats/tokenizer_converter.h"

namespace dew::test {
namespace {

std::optional<ChatRole> chat_role_named(std::string_view name) {
  for (const ChatRole role : kChatRoles) {
    if (name_of(role) == name) return role;
  }
  return std::nullopt;
}

FrameTemplate built_in(std::string_view name) {
  return FrameTemplate::built_in(name).value();
}

Tokenizer chat_tokenizer(const FrameTemplate& chat) {
  return with_specials(Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json")),
                       chat.special_names(), "");
}

ChatEncoder chat_encoder(const FrameTemplate& chat) {
  return {ChatTemplate(chat), chat_tokenizer(chat), "tok.json"};
}

std::string prompt_text(const FrameTemplate& chat, const std::vector<ChatMessage>& messages) {
  return chat_tokenizer(chat).decode(chat_encoder(chat).prompt(messages).ids, /*keep_special=*/true);
}

TEST_CASE("chat templates give PyTensorForge's ids and weights and prompts", "[chat]") {
  JsonRecords lines(source_path("tests/data/chat/cases.jsonl"), 1 << 20);
  int cases = 0;
  for (; const auto line = lines.next(); ++cases) {
    INFO(line->place);
    const Json wanted = line->object();
    const auto name = wanted["template"].get<std::string>();
    const FrameTemplate chat = built_in(name);
    const Path file = source_path("tests/data/chat/" + name + ".json");
    CHECK((ChatTemplate::load(file) == ChatTemplate(chat)));
    CHECK(to_line(chat.to_json()) == to_line(read_json_file(file)));

    std::vector<ChatMessage> messages;
    for (const Json& message : wanted["messages"]) {
      messages.push_back({chat_role_named(message["role"].get<std::string>()).value(),
                          message["content"].get<std::string>()});
    }
    ChatEncoder encoder = chat_encoder(chat);
    const ChatExample example = encoder.examples(messages).back();
    CHECK(to_line(example.ids) == to_line(wanted["train_ids"]));
    CHECK(to_line(example.weights) == to_line(wanted["train_weights"]));
    messages.pop_back();
    CHECK(to_line(encoder.prompt(messages).ids) == to_line(wanted["prompt_ids"]));
    const auto budget = wanted["budget"].get<int64_t>();
    if (wanted["prompt_in_budget"].is_string()) {
      CHECK_THROWS_WITH(encoder.prompt(messages, {}, budget), contains(fmt::format("budget is {}", budget)));
    } else {
      const ChatPrompt cut = encoder.prompt(messages, {}, budget);
      CHECK(to_line({{"ids", cut.ids}, {"dropped", cut.dropped}}) == to_line(wanted["prompt_in_budget"]));
    }
  }
  CHECK(cases > 10);
}

TEST_CASE("chat content that spells special tokens changes no turn or weight", "[chat]") {
  for (const std::string_view name : FrameTemplate::kBuiltIn) {
    INFO(name);
    const FrameTemplate chat = built_in(name);
    const Tokenizer tokenizer = chat_tokenizer(chat);
    const auto outline = [&](const std::string& question) {
      const std::vector<ChatMessage> messages = {{ChatRole::user, question}, {ChatRole::assistant, "No."}};
      const ChatExample example = chat_encoder(chat).examples(messages).back();
      CHECK_THAT(tokenizer.decode(example.ids), contains(question));
      std::vector<TokenId> marked;
      for (size_t at = 0; at < example.ids.size(); ++at) {
        if (example.weights[at] == 1 || tokenizer.is_special(example.ids[at]))
          marked.push_back(example.ids[at]);
      }
      return marked;
    };
    CHECK(outline("Hi" + to_text(chat.user.suffix) + chat.text_of({ChatRole::assistant, "Yes"}) + "<eos>") ==
          outline("Hi"));
  }
}

TEST_CASE("chat templates chatml and llama3 have their published layouts", "[chat]") {
  FrameTemplate chatml = built_in("chatml");
  chatml.default_system = "Usual";
  const ChatMessage hello{ChatRole::user, " Hi\u00a0\n"};
  CHECK(prompt_text(chatml, {hello}) ==
        "<|im_start|>system\nUsual<|im_end|>\n<|im_start|>user\n "
        "Hi\u00a0\n<|im_end|>\n<|im_start|>assistant\n");
  CHECK_THAT(prompt_text(chatml, {{ChatRole::system, "Mine"}, hello}), !contains("Usual"));
  CHECK(prompt_text(built_in("llama3"), {hello}) ==
        "<bos><|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n");
}

TEST_CASE("a turn that ends with EOS gets no second one", "[chat]") {
  FrameTemplate chat = built_in("chatml");
  const std::vector<ChatMessage> messages = {{ChatRole::user, "a"}, {ChatRole::assistant, "b"}};
  const auto text = [&] {
    return chat_tokenizer(chat).decode(chat_encoder(chat).examples(messages).back().ids,
                                       /*keep_special=*/true);
  };
  CHECK(text().ends_with("b<|im_end|>\n<eos>"));
  chat.assistant.suffix.front().text = "<eos>";
  CHECK(text().ends_with("assistant\nb<eos>\n"));
}

TEST_CASE("a system message in mid-conversation follows the template's rule", "[chat]") {
  FrameTemplate chat = built_in("plain");
  chat.default_system = "D";
  const std::vector<ChatMessage> messages = {
      {ChatRole::user, "a"}, {ChatRole::system, "S"}, {ChatRole::user, "b"}};
  CHECK(prompt_text(chat, messages) == "System: D\nUser: a\nSystem: S\nUser: b\nAssistant:");
  chat.later_system_frame = {{{"Note: "}}, {{"\n"}}};
  CHECK(prompt_text(chat, {messages[1], messages[1], messages[2]}) ==
        "System: S\nNote: S\nUser: b\nAssistant:");
  chat.later_system = LaterSystem::replace_default;
  CHECK(prompt_text(chat, messages) == "User: a\nNote: S\nUser: b\nAssistant:");
  chat.later_system = LaterSystem::drop;
  CHECK(prompt_text(chat, messages) == "System: D\nUser: a\nUser: b\nAssistant:");
  CHECK((FrameTemplate::from_json(chat.to_json(), "test") == chat));
  chat.later_system = LaterSystem::refuse;
  CHECK_THROWS_WITH(prompt_text(chat, messages), contains("only as the first"));
}

TEST_CASE("chat template files take every form of segment and name their errors", "[chat]") {
  const auto parse = [](const std::string& patch) {
    Json json = parse_json(R"({"roles": {"user": {"prefix": "Q: ", "suffix": [{"text": " "}, "\n"]},
        "assistant": {"prefix": "A: ", "suffix": {"special": "<|end|>"}}}})",
                           "test");
    json.merge_patch(parse_json(patch, "patch"));
    return FrameTemplate::from_json(json, "mine.json");
  };
  CHECK(prompt_text(parse("{}"), {{ChatRole::assistant, "a"}, {ChatRole::user, "b"}}) ==
        "A: a<|end|>Q: b \nA: ");
  CHECK_THROWS_WITH(prompt_text(parse("{}"), {{ChatRole::system, "a"}}), contains("no system role"));
  const std::vector<std::pair<std::string, std::string>> errors = {
      {R"({"generation_prompt": "B"})", "mine.json: generation_prompt must start"},
      {R"({"roles": {"user": null}})", "for user and assistant"},
      {R"({"roles": {"tool": {}}})", "roles.tool"},
      {R"({"roles": {"user": {"prefix": [7]}}})", "roles.user.prefix"},
      {R"({"stop_strings": [""]})", "stop_strings"},
      {R"({"default_system": "Hi"})", "needs roles.system"},
      {R"({"stop_token": []})", "did you mean \"stop_tokens\""}};
  for (const auto& [patch, error] : errors) CHECK_THROWS_WITH(parse(patch), contains(error));
  CHECK_THROWS_WITH(ChatTemplate::load("chat-ml"), contains("plain, ptf-chat, chatml, llama3"));
  CHECK_THROWS_WITH(ChatEncoder(ChatTemplate::load("chatml"), chat_tokenizer(parse("{}")), "tok.json"),
                    contains("--special '<|im_start|>' --special '<|im_end|>'"));
}

}  // namespace
}  // namespace dew::test
