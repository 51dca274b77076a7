#include "support/catch.h"
#include "support/refusal.h"
#include "tools/reply_workshop.h"

namespace dew::test {
namespace {

TEST_CASE("generate and chat write only what a schema, a pattern or the choices allow", "[constraint]") {
  const ReplyWorkshop shop;
  shop.write("pair.json", R"({"type": "array", "items": {"enum": [1, 2]}, "minItems": 2, "maxItems": 2})");
  shop.write("asked.jsonl", R"({"messages": [{"role": "user", "content": "Hi"}]})");
  const std::string generate = "dew-sample generate random --prompt : ";
  CHECK(Json::parse(shop.must_run(generate + "--json-schema pair.json")).size() == 2);
  CHECK(shop.must_run("dew-sample generate fixed --prompt : --choice '[2]' --choice '[1.0]' --choice no") ==
        "[1.0]");
  const auto replies = shop.json_lines(
      R"(dew-sample chat fixed --template plain --messages asked.jsonl --regex '\[1\.0, 2!')");
  CHECK(ReplyWorkshop::each(replies, "/text") == R"(["[1.0, 2!"])");

  const Outcome cut = shop.run(generate + "--regex 'a{5}' --max-new-tokens 4 --count 3 --json");
  CHECK(ReplyWorkshop::each(ReplyWorkshop::parsed(cut.out), "/finish_reason") ==
        R"(["length","length","length"])");
  CHECK_THAT(cut.err, contains("cut 3 of 3 constrained samples"));
}

TEST_CASE("a constrained reply closes the reasoning that its template opens", "[constraint]") {
  const ReplyWorkshop shop;
  shop.write("thinks.json", R"({"generation_prompt": "A: <think>\n", "roles": {
      "user": {"prefix": "Q: ", "suffix": "\n"},
      "assistant": {"prefix": "A: <think>\n", "suffix": {"special": "<eos>"}}}})");
  shop.write("asked.jsonl", R"({"messages": [{"role": "user", "content": "Hi"}], "choice": ["Yes"]})");
  const auto replies =
      shop.json_lines("dew-sample chat random --template thinks.json --messages asked.jsonl --show-prompt");
  CHECK(replies.at(0)["text"] == "Yes");
  CHECK_THAT(replies.at(0)["prompt"].get<std::string>(), contains("A: <think>\n\n</think>\n\n"));
}

TEST_CASE("a constrained reply starts where its content does in training", "[constraint]") {
  const ReplyWorkshop shop;
  shop.write(
      "thinks.jinja",
      "{% for m in messages %}{{ m.role[0] }}:{% if m.role == 'assistant' %}<think>-</think>{% endif %}"
      "{{ m.content + eos_token }}{% endfor %}{% if add_generation_prompt %}a:{% endif %}");
  shop.write("asked.jsonl", R"({"messages": [{"role": "user", "content": "Hi"}]})");
  const std::string chat =
      "dew-sample chat random --template thinks.jinja --messages asked.jsonl --show-prompt ";
  const std::string free = shop.json_lines(chat + "--max-new-tokens 1").at(0)["prompt"];
  CHECK(free.ends_with("a:"));
  CHECK(shop.json_lines(chat + "--choice Yes").at(0)["prompt"] == free + "<think>-</think>");
}

TEST_CASE("a wrong constraint is refused before the model is opened", "[constraint]") {
  const Scratch shop;
  shop.write("not.json", R"({"items": {"not": {}}})");
  shop.write("broken.json", "{");
  const auto run = [&](const std::string& options) {
    return shop.run("dew-sample generate absent " + options);
  };
  check_refusal(run("--json-schema not.json"), 2, {"not.json: #/items/not"});
  check_refusal(run("--json-schema broken.json"), 1, {"broken.json: not valid JSON"});
  check_refusal(run("--json-schema '{}'"), 2, {"takes a file"});
  check_refusal(run("--regex '(?<=a)b'"), 2, {"--regex", "lookbehind"});
  check_refusal(run("--choice $'\\xff'"), 2, {"--choice", "not UTF-8"});
  check_refusal(run("--regex a --choice a"), 2, {"--regex", "--choice"});
}

}  // namespace
}  // namespace dew::test
