#include <fmt/format.h>

#include <cmath>

#include "support/catch.h"
#include "support/refusal.h"
#include "tools/reply_workshop.h"

namespace dew::test {
namespace {

constexpr const char* kScoreFixed =
    "dew-sample score fixed --template plain --json --per-document --answers ";

TEST_CASE("score --answers compares the last reply of every form of record", "[answers]") {
  const ReplyWorkshop shop;
  shop.write("test.jsonl", R"({"id": "a", "prompt": "a", "completion": "[1,2]"}
{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "no"}, {"role": "user", "content": "b"}, {"role": "assistant", "content": " [1, 2.0]\n"}]}
{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "[2,1]"}]}
{"question": "a", "answer": ["no", "[1,2]"]}
{"question": "a", "answers": {"text": ["no", "never"]}}
{"question": "a", "answer": "no", "answers": ["[1,2]", "no"]}
{"prompt": "a", "chosen": "[1,2]", "rejected": "no"}
{"prompt": "a", "response": "<think>\nHm.\n</think>\n\n[1,2]"}
{"prompt": "a", "response": "[1,2]", "reasoning": "Hm."}
{"prompt": "a", "completion": "[1,2]", "max_tokens": 3}
{"prompt": "a", "completion": "[1,2]", "label": false}
{"prompt": "a", "completion": ""}
)");
  const Outcome outcome = shop.run(std::string(kScoreFixed) + "test.jsonl");
  CHECK_THAT(outcome.err, contains("left out 2 records"));
  const std::vector<Json> lines = ReplyWorkshop::parsed(outcome.out);
  CHECK(ReplyWorkshop::each(lines, "/exact_match") ==
        "[true,true,false,true,false,false,true,true,true,false,0.6]");
  REQUIRE(lines.size() == 11);
  CHECK(to_line(lines[0]) ==
        R"({"id":"a","line":1,"exact_match":true,"valid_json":true,"finish_reason":"stop",)"
        R"("reply":"[1.0, 2]","accepted":["[1,2]"]})");
  CHECK(lines[10]["valid_json"] == 0.9);
  CHECK(lines[10]["cut"] == 1);
  CHECK(lines[10]["questions"] == 10);
  CHECK(lines[10]["exact_match_stderr"].get<double>() == Approx(std::sqrt(0.6 * 0.4 / 9)));
  CHECK(shop.must_run(std::string(kScoreFixed) + "- < test.jsonl") == outcome.out);
  CHECK_THAT(shop.must_run("dew-sample score fixed --template plain --answers test.jsonl"),
             contains("exact match") && contains("60.00%"));
}

TEST_CASE("score --answers takes tables, patterns and constraints", "[answers]") {
  const ReplyWorkshop shop;
  shop.write("test.csv", "a|2\nb|So 1, then 2.0\nc|1\n");
  const std::string score =
      std::string(kScoreFixed) +
      "test.csv --header q,regex --delimiter '|' --prompt-field q --response-field regex";
  const std::vector<Json> lines = shop.json_lines(score + R"( --extract '[\d.]+')");
  CHECK(ReplyWorkshop::each(lines, "/extracted") == R"(["2","2","2"])");
  CHECK(ReplyWorkshop::each(lines, "/exact_match").starts_with("[true,true,false,"));
  CHECK(ReplyWorkshop::each(shop.json_lines(score + " --choice 1"), "/exact_match")
            .starts_with("[false,false,true,"));
}

TEST_CASE("score --answers is greedy, whatever the batch, and leaves a long answer room", "[answers]") {
  const ReplyWorkshop shop;
  std::string questions;
  for (int index = 0; index < 20; ++index)
    questions += to_line({{"prompt", std::string(1 + index, 'q')}, {"completion", "x"}}) + "\n";
  shop.write("test.jsonl", questions);
  const std::string score =
      "dew-sample score random --template plain --json --per-document --answers test.jsonl";
  const std::string greedy = shop.must_run(score);
  CHECK(shop.must_run(score + " --batch 3 --seed 1") == greedy);
  CHECK(shop.must_run(score + " --temperature 1") != greedy);
  CHECK(shop.must_run(score + " --temperature 1") == shop.must_run(score + " --temperature 1 --batch 1"));

  save_scripted_model(shop / "endless", {{':', 'x'}, {'x', 'x'}}, 400);
  shop.write("long.jsonl",
             to_line({{"prompt", "a"}, {"completion", std::string(300, 'x')}, {"regex", "x{300}"}}));
  CHECK(shop.json_lines("dew-sample score endless --template plain --json --answers long.jsonl")
            .back()["exact_match"] == 1);
}

TEST_CASE("score --answers finds a bad line before it starts", "[answers]") {
  const ReplyWorkshop shop;
  shop.write("test.jsonl", R"({"prompt": "a", "completion": "[1,2]"}
{"prompt": "a"}
)");
  const std::string score = std::string(kScoreFixed) + "test.jsonl";
  const Outcome refused = shop.run(score + " --batch 1");
  check_refusal(refused, 1, {"test.jsonl: line 2", "a reply"});
  CHECK(refused.out.empty());
  CHECK(shop.json_lines(score + " --skip-bad").back()["questions"] == 1);
  check_refusal(shop.run(score + " --extract '('"), 2, {"--extract", "not a regular expression"});
  check_refusal(shop.run(score + " --per-token"), 2, {"--per-token", "not for --answers"});
  check_refusal(shop.run("dew-sample score fixed test.jsonl --extract a"), 2,
                {"--extract", "is for --answers"});
  check_refusal(shop.run(std::string(kScoreFixed) + "- < /dev/null"), 1, {"holds no question"});
}

}  // namespace
}  // namespace dew::test
