#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>

#include "support/language_models.h"
#include "support/refusal.h"
#include "tools/chat_workshop.h"

namespace dew::test {
namespace {

/// Shows all that it is given, but reasoning only in the last message.
constexpr const char* kTellingJinja = R"({% if tools %}{{ tools | tojson }};{% endif %}
{% if mood is defined %}{{ mood | tojson }} {{ strftime_now('%d.%m.%Y') }};{% endif %}
{% for m in messages %}{{ m.role[0] }}:{{ '~' ~ m.reasoning_content ~ '~' if loop.last and m.reasoning_content }}
{%- if m.content == 'rude' %}{{ raise_exception('Be polite') }}{% endif %}{{ m.content }}
{%- for call in m.tool_calls %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}<eos>
{%- endfor %}{{ 'a:' if add_generation_prompt }})";

struct ToolsWorkshop : ChatWorkshop {
  ToolsWorkshop() { write("telling.jinja", kTellingJinja); }

  std::string told(const std::string& records, const std::string& arguments = "") const {
    write("in.jsonl", records);
    return shown("in.jsonl --template telling.jinja --context 999 " + arguments);
  }
};

std::string two_thoughts(int number) {
  return fmt::format(
      R"({{"messages": [{{"role": "user", "content": "q{}"}}, {{"role": "assistant", "content": "b", "reasoning": "1"}},)"
      R"({{"role": "user", "content": "c"}}, {{"role": "assistant", "content": "d", "thinking": "2"}}]}})"
      "\n",
      number);
}

}  // namespace

TEST_CASE("tools and calls are read in the shapes of OpenAI, transformers and ShareGPT", "[chat]") {
  const ToolsWorkshop shop;
  const std::string wanted =
      R"([{"type": "function", "function": {"name": "f"}}];u:q<eos>a:⟦f{"x": 1}<eos>⟧t:r<eos>a:⟦b<eos>⟧)"
      "\n";
  const std::string tools = R"([{"type": "function", "function": {"name": "f"}}])";
  const auto record = [](const std::string& more, const std::string& call, const std::string& result) {
    return fmt::format(
        R"({{{} "messages": [{{"role": "user", "content": "q"}}, {{"role": "assistant", {}}}, )"
        R"({{"role": "{}", "content": "r"}}, {{"role": "assistant", "content": "b"}}]}})",
        more, call, result);
  };
  const std::string openai =
      R"("content": null, "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{\"x\":1}"}}])";
  const std::string bare = R"("tool_calls": [{"name": "f", "arguments": {"x": 1}}])";
  CHECK(shop.told(record("\"tools\": " + tools + ",", openai, "tool")) == wanted);
  CHECK(shop.told(record("\"tools\": " + to_line(tools) + ",", bare, "tool")) == wanted);
  CHECK(shop.told(record(R"("functions": [{"name": "f"}],)",
                         R"("function_call": {"name": "f", "arguments": "{\"x\":1}"})", "function")) ==
        wanted);
  shop.write("tools.json", tools);
  CHECK(shop.told(record("", bare, "tool"), "--tools tools.json") == wanted);
  const std::string sharegpt =
      R"({"tools": "[{\"name\": \"f\"}]", "conversations": [{"from": "human", "value": "q"}, )"
      R"({"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {\"x\": 1}}"}, )"
      R"({"from": "observation", "value": "r"}, {"from": "gpt", "value": "b"}]})";
  CHECK(shop.told(sharegpt) == wanted);

  // A template with no place for them names the option that leaves each out.
  std::string options;
  for (const std::string name : {"tools", "function_call", "observation"}) {
    check_refusal(shop.window("in.jsonl" + options), 1, {"line 1", "--template", "--ignore-field " + name});
    options += " --ignore-field " + name;
  }
  CHECK(shop.shown("in.jsonl" + options) == "User: q\nAssistant:⟦ b\n<eos>⟧\n");
  check_refusal(shop.window("in.jsonl --tools tools.json"), 2, {"--tools", "no place"});

  shop.write("in.jsonl", record("", R"("tool_calls": [{"name": "f", "arguments": "{x"}])", "tool"));
  check_refusal(shop.window("in.jsonl --template telling.jinja"), 1,
                {"line 1", "message 2", "call 1", "'arguments'"});
  shop.write("in.jsonl", one_turn("a", "b") + one_turn("rude", "b"));
  check_refusal(shop.window("in.jsonl --template telling.jinja"), 1, {"line 2", "Be polite"});
}

TEST_CASE("variables and the date go from the dataset to the tuned model and its prompts", "[chat]") {
  const ToolsWorkshop shop;
  const std::string options = "--template-var mood=False --date 2024-02-29";
  CHECK(shop.told(R"({"prompt": "a", "completion": "b", "chat_template_kwargs": {"mood": "calm"}})",
                  options) == "\"calm\" 29.02.2024;u:a<eos>a:⟦b<eos>⟧\n");
  shop.write_talks(40);
  shop.must_run(ChatWorkshop::command("talks.jsonl --template telling.jinja " + options));
  shop.must_run(ChatWorkshop::command("talks.jsonl --template telling.jinja -o later --date 2025-01-01"));
  shop.must_run("dew-window chat talks.jsonl -t data -o alike");
  CHECK_THAT(shop.must_run("dew-window info alike"), contains("2024-02-29") && contains("mood"));
  shop.must_run("dew-train config.json --data data --data later -o run");
  const auto prompt = [&](const std::string& more) {
    return shop.json_lines("echo hi | dew-sample chat run --show-prompt --max-new-tokens 1 " + more)
        .at(0)["prompt"];
  };
  CHECK(prompt("") == "false 29.02.2024;u:hi<eos>a:");
  CHECK(prompt("--template-var mood=calm --date 2000-01-02 --system S") ==
        "\"calm\" 02.01.2000;s:S<eos>u:hi<eos>a:");
  CHECK_THAT(shop.must_run("dew-ckpt info run"), contains("telling.jinja") && contains("2024-02-29"));
  shop.must_run("dew-ckpt export run --format hf -o hf");
  CHECK(shop.json_lines("dew-ckpt info hf --json").at(0)["config"]["chat_template"]["jinja"] ==
        std::string("{%- if mood is not defined %}{%- set mood = false %}{%- endif %}\n") + kTellingJinja);
  check_refusal(shop.window("talks.jsonl --date 2023-02-29"), 2, {"--date", "such as"});
  check_refusal(shop.window("talks.jsonl --template-var mood"), 2, {"NAME=VALUE"});
}

TEST_CASE("a tuned model thinks by default if most of its data does", "[chat]") {
  const ToolsWorkshop shop;
  shop.write("switch.jinja",
             "{% for m in messages %}{{ 'u:' if m.role == 'user' else 'a:(' ~ m.reasoning_content ~ ')' }}"
             "{{ m.content }}<eos>{% endfor %}{{ ('a:(' if enable_thinking else 'a:()') if "
             "add_generation_prompt }}");
  std::string thoughts = one_turn("a", "b");
  for (int number = 0; number < 39; ++number)
    thoughts += fmt::format(R"({{"prompt": "q{}", "completion": "b", "reasoning": "1"}})", number) + "\n";
  shop.write("thoughts.jsonl", thoughts);
  shop.write_talks(40);
  const auto notes = [&](const std::string& arguments) {
    return shop.must_run(ChatWorkshop::command(arguments + " --template switch.jinja") + " 2>&1");
  };
  CHECK_THAT(notes("thoughts.jsonl"),
             contains("on in 39 examples and off in 1,") && contains("thinks by default"));
  CHECK_THAT(notes("talks.jsonl -o direct"), contains("on in 0 examples") && contains("does not think"));
  const auto prompt = [&](const std::string& arguments) {
    return shop.json_lines("echo hi | dew-sample chat --show-prompt --max-new-tokens 1 " + arguments)
        .at(0)["prompt"];
  };
  shop.must_run("dew-train config.json --data direct:1 --data data:3 -o run");
  CHECK(prompt("run") == "u:hi<eos>a:(");
  CHECK(prompt("run --template-var enable_thinking=false") == "u:hi<eos>a:()");
  shop.must_run("dew-ckpt export run --format hf -o hf");
  CHECK(prompt("hf") == "u:hi<eos>a:(");
  // That default binds no later data, as a variable would.
  for (const std::string model : {"run", "hf"})
    CHECK_THAT(shop.must_run("dew-window chat talks.jsonl -o next -t " + model + " 2>&1"),
               contains("does not think"));

  check_refusal(shop.window("thoughts.jsonl --template switch.jinja --template-var enable_thinking=false"), 1,
                {"line 2", "has reasoning", "enable_thinking=null", "--reasoning drop"});
  shop.write("pairs.jsonl",
             R"({"prompt": "a", "chosen": [{"role": "assistant", "content": "b", "reasoning": "1"}],)"
             R"( "rejected": [{"role": "assistant", "content": "c"}]})");
  CHECK_THAT(shop.must_run("dew-window preferences pairs.jsonl -t direct -o pairs --ratios 1 2>&1"),
             contains("on in 1 pair and off in 0"));
}

TEST_CASE("the examples of one conversation stay in one split, and are cut apart", "[chat]") {
  const ToolsWorkshop shop;
  const std::string first = "u:q0<eos>a:⟦~1~b<eos>⟧\n";
  CHECK(shop.told(two_thoughts(0)) == first + "- - -\nu:q0<eos>a:b<eos>u:c<eos>a:⟦~2~d<eos>⟧\n");
  CHECK(shop.shown("in.jsonl --template telling.jinja --context 15") == first);
  check_refusal(shop.window("in.jsonl --template telling.jinja --context 15 --too-long skip"), 1,
                {"--context 19"});
  CHECK(shop.told(two_thoughts(0), "--reasoning drop") == "u:q0<eos>a:⟦b<eos>⟧u:c<eos>a:⟦d<eos>⟧\n");

  shop.write("in.jsonl", two_thoughts(0) + two_thoughts(1) + two_thoughts(2));
  shop.must_run("dew-window chat in.jsonl -t tok.json --template telling.jinja -o data --split-by position");
  const Json splits = shop.json_lines("dew-window info data --json").at(0)["splits"];
  CHECK(splits["train"]["documents"] == 4);
  CHECK(splits["val"]["documents"] == 2);
}

TEST_CASE("a dataset made with frames trains on a base whose Jinja agrees with them", "[chat]") {
  const ToolsWorkshop shop;
  const std::string jinja =
      "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}\n{% endfor %}{{ 'Assistant:' if "
      "add_generation_prompt }}";
  shop.write("plain.jinja", jinja);
  shop.write_talks(40);
  shop.must_run(ChatWorkshop::command("talks.jsonl"));
  shop.must_run(ChatWorkshop::command("talks.jsonl --template plain.jinja -o newer"));
  shop.must_run(
      "dew-train config.json --data data --data newer -o mixed && dew-ckpt export mixed --format hf -o base");
  shop.must_run("echo '{\"train\": {\"steps\": 2}}' | dew-train - --data data --base base -o run");
  shop.must_run("dew-ckpt export run --format hf -o tuned");
  CHECK(shop.json_lines("dew-ckpt info run --json").at(0)["config"]["chat_template"]["name"] == "plain");
  CHECK(shop.json_lines("dew-ckpt info tuned --json").at(0)["config"]["chat_template"]["jinja"] == jinja);
  shop.must_run(ChatWorkshop::command("talks.jsonl --template telling.jinja -o other"));
  check_refusal(shop.run("dew-train config.json --data data --data other -o no"), 1,
                {"different chat templates"});
}

}  // namespace dew::test
