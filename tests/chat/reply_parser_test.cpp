#include "chat/reply_parser.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "support/catch.h"
#include "support/paths.h"

// Each template in tests/data/fuzz/reply/ lays out calls in the manner of one family of models.
namespace dew::test {
namespace {

constexpr const char* kFindTool =
    R"([{"type": "function", "function": {"name": "find", "parameters": {"properties": {
    "word": {"type": "string"}, "count": {"type": "integer"}, "more": {"type": "object"},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "size": {"enum": ["1", 2]}}}}}])";

/// A template, and the parser of its replies.
struct ReplyFamily {
  explicit ReplyFamily(const std::string& name)
      : encoder(load(name), tokenizer(), "tok.json"), parser(encoder, tokenizer()) {}

  static const Tokenizer& tokenizer() {
    static const Tokenizer loaded = Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json"));
    return loaded;
  }

  static ChatTemplate load(const std::string& name) {
    if (name == "plain") return ChatTemplate::load(name);
    const std::string file = read_file(source_path("tests/data/fuzz/reply/" + name));
    return ChatTemplate::from_jinja({{"default", file.substr(0, file.find("\n===\n"))}});
  }

  /// What a model writes for `reply`, without the token that stops it.
  std::string written(const ChatMessage& reply) const {
    const std::string text = encoder.text(std::array{question, reply}, inputs, false).substr(prompt().size());
    return text.substr(0, text.rfind("<|end|>"));
  }

  std::string prompt() const { return encoder.text({&question, 1}, inputs, true); }

  ChatMessage generated(const std::string& text) const {
    const std::vector<TokenId> ids = tokenizer().encode(text, /*allow_special=*/true);
    return parser.parse(tokenizer().encode(prompt(), /*allow_special=*/true), ids, tokenizer().decode(ids),
                        inputs);
  }

  ChatMessage question{ChatRole::user, "Well?"};
  TemplateInputs inputs{.tools = kFindTool};
  ChatEncoder encoder;
  ReplyParser parser;
};

std::string reply_line(const std::string& content, const std::string& reasoning = "",
                       const std::string& arguments = "") {
  ChatMessage reply{ChatRole::assistant, content, reasoning};
  if (!arguments.empty()) reply.tool_calls.push_back({"", "find", arguments});
  return to_line(message_json(reply));
}

std::string reply_line(const ChatMessage& reply) {
  return to_line(message_json(reply));
}

TEST_CASE("a reply comes back from the text that its template gives it", "[chat][reply]") {
  const std::string name =
      GENERATE("objects", "bare", "list", "named", "tags", "typed-tags", "python", "own-quotes");
  const ReplyFamily family(name);
  const TemplateFeatures features = family.encoder.features();
  constexpr std::array kPieces = {"a",  " ",    "\n", "é", "<b>", "\"", "'",    "\\",
                                  "12", "true", "{",  "}", "]",   ")",  ", b=", "\t"};
  uint64_t draws = 0;
  const auto below = [&](uint64_t bound) { return Random(1).below(bound, draws++); };
  const auto text = [&] {
    std::string drawn;
    for (uint64_t count = below(5); count > 0; --count) drawn += kPieces[below(kPieces.size())];
    return drawn;
  };
  for (int round = 0; round < 100; ++round) {
    ChatMessage reply{ChatRole::assistant};
    for (uint64_t count = below(name == "bare" ? 2 : 4); count > 0; --count) {
      Json arguments = Json::object();
      if (below(2) == 0) arguments["word"] = text();
      if (below(2) == 0) arguments["count"] = static_cast<int>(below(100)) - 50;
      if (below(2) == 0) arguments["more"] = {{"a b", {text(), 0.5, true, nullptr}}, {"c", Json::object()}};
      reply.tool_calls.push_back(
          {name == "list" ? "id" + std::to_string(count) : "", "find", to_line(arguments)});
    }
    if (reply.tool_calls.empty() || (features.text_beside_calls && below(2) == 0))
      reply.content = "So" + text() + ".";
    if (features.reasoning && below(2) == 0) reply.reasoning = "Hm" + text() + ".";
    INFO(name << ": " << family.written(reply));
    REQUIRE(reply_line(family.generated(family.written(reply))) == reply_line(reply));
  }
}

TEST_CASE("a reply that is cut within a call stays content", "[chat][reply]") {
  const ReplyFamily family(GENERATE("objects", "bare", "list", "typed-tags", "python", "own-quotes"));
  const ToolCall call{"a", "find", R"({"word": "x", "more": {"a": [1]}})"};
  const std::string text = family.written({.role = ChatRole::assistant, .tool_calls = {call}});
  for (size_t size = 0; size < text.size(); ++size)
    REQUIRE(reply_line(family.parser.parse(text.substr(0, size), family.inputs)) ==
            reply_line(text.substr(0, size)));
}

TEST_CASE("a malformed call leaves all of its reply as content", "[chat][reply]") {
  const ReplyFamily family("objects");
  const std::string good = R"(<call>{"input": {}, "name": "find"}</call>)";
  CHECK(reply_line(family.generated("A " + good + " B")) == reply_line("A\nB", "", "{}"));
  for (const std::string& bad : std::vector<std::string>{
           R"({"name": "find", "input": {"a": 1,}})", R"({"name": "find", "input": [1]})", R"({"input": {}})",
           R"({"name": "find", "input": {}, "why": 1})", R"({"name": "find", "input": {"a": 1, "a": 2}})",
           R"({"name": "find", "input": {'a': 1}})", R"({"name": "find", "input": {"a": 1 /* or 2 */}})",
           std::string(100'000, '[')}) {
    const std::string text = good + "<call>" + bad + "</call>";
    CHECK(reply_line(family.parser.parse("<muse>Hm.</muse>" + text)) == reply_line(text, "Hm."));
  }
  // A marker that is a special token is kept as well, and no other is.
  CHECK(ReplyFamily("list").generated("<|system|> [{<|user|>").content == "<|system|> [{");
}

TEST_CASE("JSON with no marker is a call only of a tool that was offered", "[chat][reply]") {
  const ReplyFamily family("bare");
  CHECK(reply_line(family.generated(R"( {"name": "find", "parameters": {}} )")) == reply_line("", "", "{}"));
  for (const std::string text : {R"({"name": "Ada", "parameters": {}})", R"({"name": "find"})",
                                 R"({"name": "find", "parameters": {}} is one)"})
    CHECK(reply_line(family.generated(text)) == reply_line(text));
}

TEST_CASE("values between tags take their types from the tool's schema", "[chat][reply]") {
  const ReplyFamily family("tags");
  const auto [key, text, json] =
      GENERATE(table<std::string, std::string, std::string>({{"word", "12", R"("12")"},
                                                             {"word", " null\n", R"(" null\n")"},
                                                             {"count", "12", "12"},
                                                             {"count", "a dozen", R"("a dozen")"},
                                                             {"more", "{'a': None}", R"({"a": null})"},
                                                             {"note", "null", "null"},
                                                             {"note", "3", R"("3")"},
                                                             {"size", "1", R"("1")"},
                                                             {"size", "2", "2"},
                                                             {"unknown", "True", "true"},
                                                             {"unknown", "\"a\"", R"("\"a\"")"},
                                                             {"word", "</arg>!", R"("</arg>!")"}}));
  CHECK(reply_line(family.generated(fmt::format("</muse><use=find><arg={}>\n{}\n</arg></use>", key, text))) ==
        reply_line("", "", fmt::format(R"({{"{}": {}}})", key, json)));
}

TEST_CASE("reasoning starts where the reply or its prompt opens it", "[chat][reply]") {
  ReplyFamily family("tags");
  CHECK(reply_line(family.generated("Hm.\n</muse>\n\nYes. ")) == reply_line("Yes. ", "Hm."));
  CHECK(reply_line(family.generated("Hm, <use=find></use>")) == reply_line("", "Hm, <use=find></use>"));
  family.inputs.variables = R"({"enable_thinking": false})";
  CHECK(reply_line(family.generated(" No </muse> here")) == reply_line(" No </muse> here"));

  const ReplyParser plain = ReplyFamily("plain").parser;
  CHECK(reply_line(plain.parse("\n<think>\nHm.\n</think>\n\nYes.")) == reply_line("Yes.", "Hm."));
  CHECK(reply_line(plain.parse("<think>Hm")) == reply_line("", "Hm"));
  CHECK(reply_line(plain.parse("Write <think>a</think>")) == reply_line("Write <think>a</think>"));
}

TEST_CASE("a reply's markers are put back into text that was stripped and stopped", "[chat][reply]") {
  const ReplyFamily family("list");
  const std::string calls = R"([{"name": "find", "arguments": {}}])";
  const std::vector<TokenId> ids =
      ReplyFamily::tokenizer().encode("\n So:<|system|>" + calls + "STOP<|system|>", true);
  CHECK(reply_line(family.parser.parse({}, ids, "So:" + calls)) == reply_line("So:", "", "{}"));
}

}  // namespace
}  // namespace dew::test
