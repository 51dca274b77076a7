#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/refusal.h"
#include "tools/reply_workshop.h"

namespace dew::test {
namespace {

/// Only the last reply keeps its reasoning.
constexpr const char* kCallingTemplate =
    "{% for tool in tools or [] %}T {{ tool.function.name }}\n{% endfor %}"
    "{% if terse %}!{% endif %}"
    "{% for message in messages %}{{ message.role[0] }}:"
    "{% if message.reasoning_content and loop.last %}<think>{{ message.reasoning_content }}</think>{% endif "
    "%}"
    "{{ message.content }}"
    "{% for call in message.tool_calls or [] %}"
    "<c>{{ {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}</c>{% endfor %}"
    "{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}";

constexpr const char* kCallingTalks =
    R"({"tools": [{"type": "function", "function": {"name": "f"}}], "messages": [{"role": "user", "content": "1"}, )"
    R"({"role": "assistant", "reasoning_content": "Hm", "tool_calls": [{"function": {"name": "f", "arguments": {"x": 1}}}]}]})"
    "\n"
    R"({"messages": [{"role": "user", "content": "2"}, {"role": "assistant", "reasoning_content": "So", "content": "Two"}]})"
    "\n";

TEST_CASE("a model's reasoning and tool calls reach every kind of result", "[batch]") {
  const Scratch scratch;
  scratch.write("calls.jinja", kCallingTemplate);
  scratch.write("talks.jsonl", kCallingTalks);
  scratch.write("tools.json", R"([{"type": "function", "function": {"name": "f"}}])");
  scratch.write("bytes.json", byte_vocabulary());
  scratch.write("config.json", R"({"model": {"layers": 1, "width": 48, "heads": 2},
    "optimizer": {"kind": "adamw", "lr": 0.01}, "train": {"steps": 300, "batch": 2, "precision": "fp32"}})");
  const std::string window = "dew-window chat -t bytes.json --template calls.jinja --context 128 --ratios 1 ";
  scratch.must_run(window + "talks.jsonl -o data && dew-train config.json --data data -o run");
  const std::string chat = "dew-sample chat run --greedy ";
  const std::string calls = R"([{"type":"function","function":{"name":"f","arguments":{"x":1}}}])";

  const std::vector<Json> results = scratch.json_lines(chat + "--messages talks.jsonl");
  CHECK(ReplyWorkshop::each(results, "/reasoning") == R"(["Hm","So"])");
  CHECK(ReplyWorkshop::each(results, "/content") == R"(["","Two"])");
  CHECK(ReplyWorkshop::each(results, "/tool_calls") == "[" + calls + ",[]]");
  CHECK(results[1]["text"] == "<think>So</think>Two");

  const std::vector<Json> turns = scratch.json_lines("echo 1 | " + chat + "--tools tools.json --json");
  CHECK(to_line(turns[0]["tool_calls"]) == calls);
  const std::string history =
      scratch.json_lines("printf '2\\n1\\n' | " + chat + "--show-prompt")[1]["prompt"];
  CHECK_THAT(history, contains("a:Two") && !contains("So"));

  CHECK(scratch.json_lines("dew-sample score run --answers talks.jsonl --json").back()["exact_match"] == 1);

  Json bare = ReplyWorkshop::parsed(kCallingTalks).front();
  bare.erase("tools");
  scratch.write("bare.jsonl", to_line(bare));
  scratch.write("suite.json", R"({"train": {"steps": 1, "init_from": "run"},
    "eval": {"suites": {"calls": {"answers": "bare.jsonl", "tools": "tools.json"}}}})");
  CHECK(
      scratch.json_lines(
          "dew-train suite.json --data data -o tuned && grep calls tuned/metrics.jsonl")[0]["exact_match"] ==
      1);

  // The replies are those that were learnt, so the data is the same again.
  scratch.must_run(chat + "--messages talks.jsonl --append > again.jsonl && " + window +
                   "again.jsonl -o again");
  CHECK(scratch.must_run("dew-window show again") == scratch.must_run("dew-window show data"));
  const std::vector<Json> appended = scratch.json_lines(
      chat + "--messages talks.jsonl --append --tools tools.json --template-var terse=true");
  CHECK(ReplyWorkshop::each(appended, "/tools/0/function/name") == R"(["f","f"])");
  CHECK(ReplyWorkshop::each(appended, "/chat_template_kwargs/terse") == "[true,true]");

  Json body = ReplyWorkshop::parsed(kCallingTalks).front();
  body["messages"].erase(1);
  const auto answer = [&](const std::string& options) {
    scratch.write("in.jsonl", to_line({{"custom_id", "a"}, {"url", "/v1/chat/completions"}, {"body", body}}));
    return scratch.run(chat + "--messages in.jsonl" + options);
  };
  const Json choice = Json::parse(answer("").out)["response"]["body"]["choices"][0];
  CHECK(choice["finish_reason"] == "tool_calls");
  CHECK(choice["message"]["content"].is_null());
  CHECK(choice["message"]["tool_calls"][0]["id"].get<std::string>().starts_with("call_"));
  CHECK(Json::parse(choice["message"]["tool_calls"][0]["function"]["arguments"].get<std::string>())["x"] ==
        1);
  body["tools"][0]["function"]["strict"] = true;
  check_refusal(answer(""), 1, {"strict"});
  body["tool_choice"] = "none";
  CHECK_THAT(answer(" --tools tools.json").out, contains("200") && !contains("tool_calls"));
  scratch.write("in.jsonl", to_line(body));
  CHECK_THAT(scratch.must_run(chat + "--messages in.jsonl --show-prompt --tools tools.json"),
             !contains("T f"));
}

}  // namespace
}  // namespace dew::test
