#include <nlohmann/json.hpp>

#include "io/json/json.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

constexpr const char* kTerseTemplate = R"({"name": "terse", "generation_prompt": ":", "output_lstrip": true,
  "stop_strings": ["\n>"], "roles": {"user": {"prefix": ">"}, "assistant": {"prefix": ": ", "suffix": "\n"}}})";

TEST_CASE("chat strips a reply's start and ends it at the template's stop string", "[chat]") {
  const Scratch scratch;
  save_scripted_model(scratch / "model", {{':', ' '}, {' ', 'o'}, {'o', 'k'}, {'k', '\n'}, {'\n', '>'}});
  scratch.write("terse.json", kTerseTemplate);
  CHECK_THAT(scratch.run("echo a | dew-sample chat missing").err,
             contains("missing") && !contains("template"));
  check_refusal(scratch.run("echo a | dew-sample chat model"), 2,
                {"no chat template", "--template", "chatml"});
  check_refusal(scratch.run("echo a | dew-sample chat model --template chatml"), 2,
                {"<|im_start|>", "--special"});
  scratch.must_run("dew-ckpt import model --template terse.json -o model.zst");
  CHECK_THAT(scratch.must_run("dew-ckpt info model.zst"), contains("terse"));

  const Outcome talk = scratch.run(R"(printf '\xef\xbb\xbfa\r\n\r\nb' | dew-sample chat model.zst --greedy)");
  CHECK(talk.out == "ok\nok\n");
  CHECK_THAT(talk.err, contains("oldest turn is forgotten"));
  CHECK_THAT(scratch.must_run(R"(printf 'a\r\n' | dew-sample chat model.zst --show-prompt)"),
             contains(R"("prompt":">a:","prompt_ids":[62,97,58])"));
  CHECK_THAT(scratch.run("echo a | dew-sample chat model.zst --max-new-tokens 2").err,
             contains("cut at 2 tokens"));
  check_refusal(scratch.run(R"(printf 'a\n1234567\n' | dew-sample chat model.zst)"), 1,
                {"line 2", "9 tokens", "is 8"});
  check_refusal(scratch.run("echo a | dew-sample chat model.zst --system Hi"), 2, {"no system role"});
}

TEST_CASE("chat answers a file of conversations with each line's settings and errors", "[chat]") {
  const Scratch scratch;
  save_random_model(scratch / "model", R"({"layers":1,"width":32,"context":64})");
  scratch.write("talks.jsonl",
                R"({"id": 7, "messages": [{"role": "user", "content": "Hi"}], "max_new_tokens": 2}
{"messages": [{"role": "tool", "content": "Hi"}]}
{"messages": [{"role": "system", "content": "T"}, {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]}
{"messages": [{"role": "user", "content": "An old and rather long question"}, {"role": "assistant", "content": "Yo"}, {"role": "user", "content": "Hi"}]}
{"text": "Hi"}
{"messages": []}
{"prompt": "Hi", "completion": "Yo", "source": "web"}
)");
  const Outcome outcome = scratch.run(
      "dew-sample chat model --template plain --system S --messages talks.jsonl --show-prompt "
      "--max-new-tokens 5 --ignore-eos");
  check_refusal(outcome, 1, {"talks.jsonl: line 2", "tool", "first of 3"});
  std::vector<Json> records;
  for (size_t start = 0; start < outcome.out.size(); start = outcome.out.find('\n', start) + 1) {
    records.push_back(parse_json(outcome.out.substr(start, outcome.out.find('\n', start) - start), "out"));
  }
  REQUIRE(records.size() == 7);
  const auto member = [&](size_t line, const char* key) {
    return to_line(records[line - 1].value(key, Json()));
  };
  CHECK(member(1, "id") == "7");
  CHECK(member(1, "prompt") == R"("System: S\nUser: Hi\nAssistant:")");
  CHECK(records[0]["ids"].size() == 2);
  CHECK(member(3, "prompt") == R"("System: T\nUser: Hi\nAssistant:")");
  CHECK(records[2]["ids"].size() == 5);
  CHECK(member(4, "dropped_messages") == "1");
  CHECK(member(4, "prompt") == R"("System: S\nAssistant: Yo\nUser: Hi\nAssistant:")");
  CHECK_THAT(member(5, "error"), contains("it needs 'messages'"));
  CHECK_THAT(member(6, "error"), contains("line 6: has no message"));
  CHECK(member(7, "prompt") == member(1, "prompt"));
}

TEST_CASE("chat templates and their end of turn travel through imports and exports", "[chat]") {
  const Scratch scratch;
  const auto config = [&](const std::string& model) {
    return parse_json(scratch.must_run("dew-ckpt info --json " + model), model)["config"];
  };
  scratch.must_run(
      "cp -r $DEW_SOURCE/tests/data/ptf/learned-gelu-tied ptf && cp "
      "$DEW_SOURCE/tests/data/chat/ptf-chat.json .");
  const Json wanted = parse_json(scratch.read("ptf-chat.json"), "template");
  Json exported = parse_json(scratch.read("ptf/config.json"), "config");
  exported["chat_template"] = wanted;
  scratch.write("ptf/config.json", to_line(exported));
  scratch.must_run(
      "dew-ckpt import ptf -o a.zst && dew-ckpt copy a.zst -o b.zst && dew-ckpt export b.zst --format hf -o "
      "hf");
  CHECK(to_line(config("hf")["chat_template"]) == to_line(wanted));
  CHECK(to_line(parse_json(scratch.read("hf/generation_config.json"), "hf")["eos_token_id"]) == "[494,499]");
  check_refusal(scratch.run("dew-ckpt export ptf --format hf -o other --template llama3"), 2, {"<|eot_id|>"});

  // A file of its own outranks tokenizer_config.json.
  scratch.must_run("cp $DEW_SOURCE/tests/data/fuzz/jinja/own-frames hf/chat_template.jinja");
  CHECK(to_line(config("hf")["chat_template"]["name"]) == R"("jinja")");
  scratch.must_run("cp $DEW_SOURCE/tests/data/fuzz/jinja/bad-function hf/chat_template.jinja");
  check_refusal(scratch.run("echo a | dew-sample chat hf"), 2, {"hf", "lipsum", "--template"});
  scratch.must_run("dew-ckpt import hf -o c.zst");
  check_refusal(scratch.run("echo a | dew-sample chat c.zst"), 2, {"lipsum", "--template"});
  scratch.must_run("echo a | dew-sample chat hf --template plain");
  scratch.must_run("cp $DEW_SOURCE/tests/data/fuzz/jinja/bad-open hf/chat_template.jinja");
  check_refusal(scratch.run("echo a | dew-sample chat hf"), 2, {"chat_template.jinja", "--template"});

  // A processor's file serves where there is no other.
  scratch.must_run("rm hf/chat_template.jinja && echo {} > hf/tokenizer_config.json");
  scratch.write("hf/chat_template.json", R"({"chat_template": "{{ messages[0].content }}"})");
  CHECK(config("hf")["chat_template"]["jinja"] == "{{ messages[0].content }}");
}

}  // namespace
}  // namespace dew::test
