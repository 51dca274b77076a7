#include <fmt/format.h>

#include <set>

#include "support/catch.h"
#include "support/refusal.h"
#include "tools/reply_workshop.h"

namespace dew::test {
namespace {

std::string batch_line(const std::string& id, const std::string& body,
                       const std::string& url = "/v1/chat/completions") {
  return to_line({{"custom_id", id}, {"method", "POST"}, {"url", url}, {"body", Json::parse(body)}}) + "\n";
}

/// A body with one question, and `more` keys.
std::string asking(const std::string& more) {
  return R"({"model": "m", "messages": [{"role": "user", "content": "Hi"}], )" + more + "}";
}

TEST_CASE("lines take OpenAI's names as they take dew's", "[batch]") {
  const ReplyWorkshop shop;
  const auto answers = [&](const std::string& keys) {
    shop.write("in.jsonl", R"({"prompt": "a", )" + keys + "}");
    std::vector<Json> lines = shop.json_lines("dew-sample generate random --prompts in.jsonl --ignore-eos");
    for (Json& line : lines) line.erase("n");
    return lines;
  };
  const std::vector<Json> wanted = answers(R"("max_new_tokens": 3, "count": 2, "logprobs": 2)");
  REQUIRE(wanted.size() == 2);
  CHECK(answers(R"("max_tokens": 3, "n": 2, "logprobs": true, "top_logprobs": 2)") == wanted);
  CHECK(
      answers(R"("max_completion_tokens": 3, "n": 2, "logprobs": 2, "response_format": {"type": "text"})") ==
      wanted);
  CHECK_FALSE(answers(R"("max_tokens": 1, "logprobs": false)").front().contains("logprobs"));
}

TEST_CASE("each line may have a constraint of its own", "[batch]") {
  const ReplyWorkshop shop;
  shop.write("in.jsonl", R"({"prompt": "a"}
{"prompt": "a", "regex": "x{3}"}
{"prompt": "a", "choice": ["yes"]}
{"prompt": "a", "json_schema": {"const": 7}}
{"prompt": "a", "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": {"const": 8}}}}
{"prompt": "a:", "response_format": {"type": "text"}}
{"prompt": "a", "response_format": {"type": "json_object"}, "max_tokens": 2}
)");
  for (const char* command : {"generate fixed --prompts", "chat fixed --template plain --messages"}) {
    const Outcome outcome = shop.run(fmt::format("dew-sample {} in.jsonl --choice flag", command));
    CHECK_THAT(ReplyWorkshop::each(ReplyWorkshop::parsed(outcome.out), "/text"),
               contains(R"(["flag","xxx","yes","7","8","[1.0, 2]","{)"));
    CHECK_THAT(outcome.err, contains("cut 1 of 6"));
  }
}

TEST_CASE("a setting that is not honoured is refused, and data of the same name is copied", "[batch]") {
  const ReplyWorkshop shop;
  shop.write("data.jsonl",
             R"({"prompt": "a", "choice": "B", "model": "m", "n": "two", "content": 1, "reasoning": 2})");
  for (const char* command : {"generate fixed --prompts", "chat fixed --template plain --messages"}) {
    CHECK_THAT(shop.must_run(fmt::format("dew-sample {} data.jsonl", command)),
               contains(R"("choice":"B","model":"m","n":"two","content":1,"reasoning":2})"));
  }
  const std::vector<std::pair<std::string, std::string>> faults = {
      {R"("logit_bias": {"5": 1})", "logit_bias is not supported"},
      {R"("tool_choice": "required")", R"(tool_choice "required" is not supported)"},
      {R"("tools": [{"type": "function"}])", "use chat --messages"},
      {R"("max_tokens": 0)", "max_tokens must be 1 or more"},
      {R"("n": 2024)", "if it is data, rename it"},
      {R"("logprobs": false, "top_logprobs": 1)", "top_logprobs needs"},
      {R"("response_format": {"type": "json_schema"})", "response_format must be"},
      {R"("regex": "a", "choice": ["a"])", "drop one"},
      {R"("max_token": 1)", R"(did you mean "max_tokens")"}};
  std::string lines;
  for (const auto& [keys, cause] : faults) lines += R"({"prompt": "a", )" + keys + "}\n";
  shop.write("in.jsonl", lines);
  const std::vector<Json> errors =
      ReplyWorkshop::parsed(shop.run("dew-sample generate fixed --prompts in.jsonl").out);
  REQUIRE(errors.size() == faults.size());
  for (size_t index = 0; index < faults.size(); ++index)
    CHECK_THAT(errors[index].value("error", ""), contains(faults[index].second));
}

TEST_CASE("an OpenAI batch is answered in OpenAI's format", "[batch]") {
  const ReplyWorkshop shop;
  shop.write("in.jsonl",
             batch_line("a", asking(R"("n": 2, "logprobs": true, "top_logprobs": 1, "user": "u")")) +
                 batch_line("b", asking(R"("max_tokens": 2)")) +
                 batch_line("c", R"({"prompt": ["a:", "bb,"], "logprobs": 0})", "/v1/completions"));
  const std::string out = shop.must_run("dew-sample chat fixed --template plain --messages in.jsonl");
  const std::vector<Json> lines = ReplyWorkshop::parsed(out);
  REQUIRE(lines.size() == 3);
  CHECK(ReplyWorkshop::each(lines, "/custom_id") == R"(["a","b","c"])");
  CHECK(ReplyWorkshop::each(lines, "/error") == "[null,null,null]");
  CHECK(ReplyWorkshop::each(lines, "/response/status_code") == "[200,200,200]");
  CHECK(ReplyWorkshop::each(lines, "/response/body/model") == R"(["m","m","fixed"])");
  CHECK(ReplyWorkshop::each(lines, "/response/body/choices/0/finish_reason") ==
        R"(["stop","length","stop"])");
  CHECK(std::set{to_line(lines[0]["id"]), to_line(lines[1]["id"]), to_line(lines[2]["id"])}.size() == 3);
  const Json& chat = lines[0]["response"]["body"];
  CHECK(to_line(chat["choices"][1]["message"]) ==
        R"({"role":"assistant","content":"[1.0, 2]","refusal":null})");
  CHECK(to_line(chat["choices"][1]["logprobs"]["content"][1]["top_logprobs"][0]["bytes"]) == "[49]");
  CHECK(to_line(chat["usage"]) == R"({"prompt_tokens":19,"completion_tokens":16,"total_tokens":35})");
  const Json& text = lines[2]["response"]["body"];
  CHECK(text["object"] == "text_completion");
  CHECK(text["choices"][1]["text"] == " 2]");
  CHECK(to_line(text["choices"][1]["logprobs"]["text_offset"]) == "[0,1,2]");
  CHECK(text["usage"]["prompt_tokens"] == 5);
  CHECK(shop.must_run("dew-ckpt import fixed --template plain -o own && mv own fixed && "
                      "dew-sample generate fixed --prompts - --batch 1 < in.jsonl") == out);
}

TEST_CASE("equal requests of a batch get samples of their own, unless they share a seed", "[batch]") {
  const ReplyWorkshop shop;
  std::string requests;
  for (const char* id : {"a", "b"}) requests += batch_line(id, asking(R"("ignore_eos": true)"));
  for (const char* id : {"c", "d"}) requests += batch_line(id, asking(R"("seed": -1)"));
  shop.write("in.jsonl", requests);
  const std::vector<Json> lines =
      shop.json_lines("dew-sample chat random --template plain --messages in.jsonl");
  const auto choices = [&](size_t line) { return to_line(lines.at(line)["response"]["body"]["choices"]); };
  CHECK(choices(0) != choices(1));
  CHECK(choices(2) == choices(3));
  CHECK(lines[0]["response"]["body"]["usage"]["total_tokens"] == 97);  // to the end of the context
}

TEST_CASE("a bad request of a batch gets an error on its line, and the job goes on", "[batch]") {
  const ReplyWorkshop shop;
  const std::string good = batch_line("good", asking(R"("temperature": 0)"));
  const Json old = {{"role", "user"}, {"content", std::string(90, 'x')}};
  const Json last = {{"role", "user"}, {"content", "Hi"}};
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"{\"custom_id\": \n", "not valid JSON"},
      {batch_line("a", asking(R"("logit_bias": {"5": 1})")), "logit_bias"},
      {batch_line("a", asking(R"("n": 1)")), "is that of line 2 too"},
      {batch_line("b", asking(R"("n": "2")")), R"("n": "2")"},
      {batch_line("c", R"({"input": "a"})", "/v1/embeddings"), "/v1/completions"},
      {batch_line("d", R"({"prompt": "a", "suffix": "b"})", "/v1/completions"), "suffix"},
      {batch_line("e", to_line({{"messages", {old, last}}})), "the context of fixed is 96"},
      {batch_line("f", R"({"messages": [{"role": "assistant", "content": "a"}]})"),
       "ends with the assistant's"},
      {"{\"prompt\": \"a\"}\n", "custom_id is missing"}};
  std::string requests;
  for (const auto& [line, cause] : faults) requests += line;
  shop.write("in.jsonl", requests + good);
  const Outcome outcome = shop.run("dew-sample chat fixed --template plain --messages in.jsonl");
  check_refusal(outcome, 1, {"9 of 10 requests failed"});
  const std::vector<Json> lines = ReplyWorkshop::parsed(outcome.out);
  REQUIRE(lines.size() == 10);
  CHECK(ReplyWorkshop::each(lines, "/custom_id") == R"([null,"a","a","b","c","d","e","f",null,"good"])");
  for (size_t index = 0; index < faults.size(); ++index) {
    CHECK_THAT(lines[index]["error"].value("message", ""), contains(faults[index].second));
    CHECK(lines[index]["response"]["status_code"] == 400);
  }
  CHECK(lines[9]["error"].is_null());
}

TEST_CASE("chat --append prints training data, and a cut reply is not learnt", "[batch]") {
  const ReplyWorkshop shop;
  shop.write("in.jsonl", R"({"id": 1, "question": "a", "answer": "old", "reasoning": "Hm."}
{"messages": [{"role": "user", "content": "b"}, {"role": "assistant", "content": "bad", "weight": 0}, {"role": "user", "content": "c"}]}
{"prompt": "d", "system": "Own.", "chosen": "good", "rejected": "bad"}
{"prompt": "e", "max_tokens": 2}
{"text": "no conversation"}
)");
  const Outcome outcome =
      shop.run("dew-sample chat fixed --template plain --system S --messages in.jsonl --append");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, contains("cut 1 of the replies") && contains("left out in.jsonl: line 5"));
  const std::vector<Json> lines = ReplyWorkshop::parsed(outcome.out);
  REQUIRE(lines.size() == 4);
  CHECK(to_line(lines[0]) ==
        R"({"messages":[{"role":"system","content":"S"},{"role":"user","content":"a"},)"
        R"({"role":"assistant","content":"[1.0, 2]"}],"id":1,"answer":"old","input_reasoning":"Hm."})");
  CHECK(ReplyWorkshop::each(lines, "/messages/2/weight") == "[0,0]");
  CHECK(lines[2]["input_chosen"] == "good");

  shop.write("talks.jsonl", outcome.out);
  const std::string shown = shop.must_run(
      "dew-window chat talks.jsonl -t fixed --template plain --context 200 --ratios 1 -o data && dew-window "
      "show data");
  CHECK_THAT(shown, contains("3 conversations") &&
                        contains("Assistant: bad\nUser: c\nAssistant:⟦ [1.0, 2]\n") &&
                        contains("System: Own.\nUser: d\nAssistant:⟦ [1.0, 2]\n"));
}

}  // namespace
}  // namespace dew::test
