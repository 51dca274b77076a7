#include <nlohmann/json.hpp>

#include "chat/jinja/program.h"
#include "chat/reply_parser.h"
#include "fuzz/targets.h"

namespace dew::test {

void fuzz_jinja_program(const Scratch& /*scratch*/, std::string_view input) {
  static const Json data = Json::parse(R"({"messages": [{"role": "user", "content": " Straße 😀.\n"},
      {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": {"a": [1.5, true]}}}]}]})");
  const jinja::Rendered rendered = jinja::Program(input).render(data, {{"eos", "</s>"}}, {});
  for (const std::vector<jinja::Span>* spans : {&rendered.data, &rendered.generated}) {
    size_t before = 0;
    for (const auto [begin, end] : *spans) {
      expect(before <= begin && begin <= end && end <= rendered.text.size(),
             "spans are in order, and within the text");
      before = end;
    }
  }
}

/// The input is a template, a line of ===, and a reply.
void fuzz_reply(const Scratch& /*scratch*/, std::string_view input) {
  constexpr std::string_view kRule = "\n===\n";
  const size_t rule = input.find(kRule);
  const jinja::Program program(input.substr(0, rule));
  const ReplyFormat format =
      learn_reply_format([&](std::span<const ChatMessage> messages, const TemplateInputs&, bool asks) {
        Json data = {{"add_generation_prompt", asks}};
        for (const ChatMessage& message : messages) data["messages"].push_back(message_json(message));
        return program.render(data, Json::object(), {}).text;
      });
  const std::string_view reply = rule == std::string_view::npos ? "" : input.substr(rule + kRule.size());
  const ChatMessage message = parse_reply(
      format, reply, R"([{"name": "find", "parameters": {"properties": {"word": {"type": "string"}}}}])");
  expect(!message.tool_calls.empty() || reply.ends_with(message.content),
         "a reply without calls keeps its end");
  for (const ToolCall& call : message.tool_calls)
    expect(!call.name.empty() && Json::accept(call.arguments) && call.arguments.starts_with('{'),
           "a call has a name and an object");
}

}  // namespace dew::test
