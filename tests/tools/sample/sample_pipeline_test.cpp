#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "io/json/json.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// A model of context 8 that goes on "abcd" and ends. After any other byte, all 257 tokens are equally
/// likely.
struct Alphabet : Scratch {
  Alphabet() {
    save_scripted_model(path() / "model",
                        {{kByteEos, 'a'}, {'a', 'b'}, {'b', 'c'}, {'c', 'd'}, {'d', kByteEos}});
  }
};

std::vector<Json> records(const std::string& text) {
  std::vector<Json> all;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) all.push_back(parse_json(line, "output"));
  return all;
}

/// The values under a key as a JSON list, with null where a record has none.
std::string column(const std::vector<Json>& all, const std::string& key) {
  Json values = Json::array();
  for (const Json& record : all) values.push_back(record.value(key, Json()));
  return to_line(values);
}

TEST_CASE("Lines of prompts override the flags and keep their ids and order") {
  const Alphabet scratch;
  scratch.write("in.jsonl", R"({"prompt":"a","id":{"k":[1]},"max_new_tokens":20.0,"ignore_eos":true,"stop":[]}

{"prompt":"a","id":"two","seed":null}
{"prompt":[97],"stop_ids":[99],"count":2}
{"prompt":"123456789a","truncate":true,"stop":"c","logprobs":2})");
  const auto all = records(scratch.must_run("dew-sample generate model --prompts in.jsonl --stop d"));
  CHECK(column(all, "text") == R"(["bcdabcdabcdabcda","bc","b","b","b"])");
  CHECK(column(all, "id") == R"([{"k":[1]},"two",null,null,null])");
  CHECK(column(all, "line") == "[1,3,4,4,5]");
  CHECK(column(all, "sample") == "[null,null,0,1,null]");
  CHECK(column(all, "prompt_tokens") == "[1,1,1,1,4]");
  CHECK(all[2]["ids"] == Json{'b'});
  CHECK(all[4]["logprobs"].size() == 2);
  CHECK(all[4]["top_logprobs"][1].size() == 2);
  CHECK(all[4]["top_logprobs"][1][0]["text"] == "c");
  CHECK(scratch.must_run("dew-sample generate model --prompt a --stop-id 100") == "bc");
}

TEST_CASE("Other keys of a line of prompts are copied to its results") {
  const Alphabet scratch;
  const auto task = records(scratch.must_run(
      "dew-sample generate model --truncate --prompts $DEW_SOURCE/tests/data/cases/chat/evalprompts.jsonl"));
  CHECK(column(task, "task_id") == R"(["t/0"])");
  CHECK(column(task, "entry_point") == R"(["add"])");

  scratch.write(
      "in.jsonl",
      R"({"prompt":"a","answer":[1,{"b":null}],"text":"t","line":9,"prompt_id":3,"step":4,"topic":"x","count":2})");
  const auto all = records(scratch.must_run("dew-sample generate model --prompts in.jsonl"));
  CHECK(column(all, "answer") == R"([[1,{"b":null}],[1,{"b":null}]])");
  CHECK(column(all, "text") == R"(["bcd","bcd"])");
  CHECK(column(all, "input_text") == R"(["t","t"])");
  CHECK(column(all, "line") == "[1,1]");
  CHECK(column(all, "input_line") == "[9,9]");
  CHECK(column(all, "prompt_id") == "[3,3]");

  for (const auto& [key, meant] :
       std::vector<std::pair<std::string, std::string>>{{"top-p", "top_p"},
                                                        {"max_length", "max_new_tokens"},
                                                        {"Seed", "seed"},
                                                        {"stops", "stop"},
                                                        {"maxNewTokens", "max_new_tokens"}}) {
    scratch.write("in.jsonl", to_line({{"prompt", "a"}, {key, 1}}));
    check_refusal(scratch.run("dew-sample generate model --prompts in.jsonl"), 1,
                  {"did you mean \"" + meant + "\""});
  }
}

TEST_CASE("A bad line of prompts gets an error record and the others still run") {
  const Alphabet scratch;
  const std::vector<std::pair<std::string, std::string>> faults = {
      {R"({"prompt":"a","temprature":1})", R"(did you mean "temperature")"},
      {R"({"prompt":"a","top_p":0})", "top_p: must be above 0"},
      {R"({"prompt":"a","top_k":1.5})", "top_k must be a whole number"},
      {R"({"prompt":"a","seed":-1})", "seed must be"},
      {R"({"prompt":"a","count":0})", "count: must be"},
      {R"({"prompt":"a","stop":[1]})", "stop must be"},
      {R"({"prompt":"a","stop_ids":[257]})", "0 to 256"},
      {R"({"prompt":[257]})", "0 to 256"},
      {R"({"prompt":"123456789"})", "9 tokens"},
      {R"({"prompt":"1234567"})", "--cache-tokens is 6"},
      {R"({"text":"a"})", R"(call it "prompt")"},
      {R"({"id":1})", "prompt is missing"},
      {R"({"prompt":"a)", "not valid JSON: column"},
      {"{\"prompt\":\"\xff\"}", "UTF-8"},
      {R"([{"prompt":"a"}])", "jq -c"},
      {"7", "not a JSON object"}};
  std::string lines;
  for (const auto& [line, cause] : faults) lines += "{\"prompt\":\"a\"}\n" + line + "\n";
  scratch.write("in.jsonl", lines);
  const Outcome outcome =
      scratch.run("dew-sample generate model --prompts in.jsonl --max-new-tokens 2 --cache-tokens 6");
  check_refusal(outcome, 1, {"in.jsonl: line 2: ", "16 lines"});
  const auto all = records(outcome.out);
  REQUIRE(all.size() == 2 * faults.size());
  for (size_t index = 0; index < faults.size(); ++index) {
    CHECK(all[2 * index]["text"] == "bc");
    const auto error = all[2 * index + 1].at("error").get<std::string>();
    CHECK_THAT(error,
               contains(fmt::format("in.jsonl: line {}: ", 2 * index + 2)) && contains(faults[index].second));
  }
  CHECK(all[23]["id"] == 1);
  check_refusal(scratch.run("dew-sample generate model --prompts in.jsonl --stop-id 257"), 2, {"--stop-id"});
  check_refusal(scratch.run("dew-sample generate model --prompts in.jsonl --prompt a"), 2, {"--prompt"});
}

TEST_CASE("The name of a special token is that token only where it is allowed") {
  const Alphabet scratch;
  const std::string eos = scratch.must_run("echo 256 | dew-tokenize decode -t model --keep-special");
  Json line = {{"prompt", "x" + eos.substr(0, eos.find('\n'))}, {"truncate", true}};
  const std::string plain = to_line(line) + "\n";
  line["allow_special"] = true;
  scratch.write("in.jsonl", plain + to_line(line));
  const auto all = records(scratch.must_run("dew-sample generate model --prompts in.jsonl"));
  CHECK(all[0]["prompt_tokens"] > 2);
  CHECK(all[1]["prompt_tokens"] == 2);
  CHECK(column(records(scratch.must_run("dew-sample generate model --prompts in.jsonl --allow-special")),
               "text") == R"(["abcd","abcd"])");
  CHECK(scratch.must_run("dew-sample generate model --allow-special --prompt " + to_line(line["prompt"])) ==
        "abcd");
}

TEST_CASE("Prompts are read as people save them") {
  const Alphabet scratch;
  scratch.write("in", "\xef\xbb\xbf{\"prompt\":\"a\"}\r\n \r\n\xef\xbb\xbf{\"prompt\":\"b\"}");
  for (const char* filter : {"cat", "gzip", "zstd", "iconv -f utf-8 -t utf-16le"}) {
    INFO(filter);
    const std::string piped =
        scratch.must_run(fmt::format("{} < in | tee saved | dew-sample generate model --prompts -", filter));
    CHECK(column(records(piped), "text") == R"(["bcd","cd"])");
    CHECK(scratch.must_run("dew-sample generate model --prompts saved") == piped);
  }
  CHECK(scratch.must_run("dew-sample generate model --prompts - < /dev/null").empty());
  const Outcome endless = scratch.run(
      "(head -c 64000001 /dev/zero | tr '\\0' x; echo; cat in) | dew-sample generate model --prompts -");
  check_refusal(endless, 1, {"line 1", "64"});
  CHECK(column(records(endless.out), "text") == R"([null,"bcd","cd"])");
}

TEST_CASE("A coprocess gets each answer before it writes the next prompt") {
  const Alphabet scratch;
  const auto all = records(scratch.must_run(R"(
      coproc timeout 60 dew-sample generate model --prompts -
      for line in '{"prompt":"a"}\n' 'oops\n' '{"prompt":"b"}\n\n{"pro' 'mpt":"c"}\n'; do
        printf "$line" >&"${COPROC[1]}"
        head -n 1 <&"${COPROC[0]}"
      done)"));
  CHECK(column(all, "text") == R"(["bcd",null,"cd","d"])");
}

TEST_CASE("Statistics count the tokens of each phase") {
  const Alphabet scratch;
  const std::string command = "dew-sample generate model --prompt 12a --count 2 --quiet --stats";
  const Json stats = parse_json(scratch.run(command + " --json").err, "stats");
  CHECK(stats["prefill_tokens"] == 6);
  CHECK(stats["decode_tokens"] == 6);
  CHECK(stats["decode_tokens_per_s"].get<double>() == Approx(6 / stats["decode_seconds"].get<double>()));
  CHECK_THAT(scratch.run(command).err, contains("decode   6 tokens"));
}

TEST_CASE("dew-sample score reports tokens and documents before the totals") {
  const Alphabet scratch;
  scratch.write("one.txt", "a");
  scratch.write("two.jsonl", "{\"text\":\"\"}\n{\"text\":\"ab\\t\"}\n");
  const std::string command = "dew-sample score model one.txt two.jsonl ";
  const auto tokens = records(scratch.must_run(command + "--per-token --json"));
  CHECK(column(tokens, "text") == R"(["a","a","b","\t",null])");
  CHECK(column(tokens, "document") == "[0,2,2,2,null]");
  CHECK(column(tokens, "top") == "[true,true,true,false,null]");
  const auto documents = records(scratch.must_run(command + "--per-document --json"));
  CHECK(column(documents, "source") == R"(["one.txt","two.jsonl","two.jsonl",null])");
  CHECK(column(documents, "tokens") == "[1,0,3,4]");
  CHECK(documents[1]["loss"].is_null());
  CHECK(documents.back() == records(scratch.must_run(command + "--json")).back());
  CHECK_THAT(scratch.must_run(command + "--per-token"), contains("2\t2\t9\t\"\\t\"\t-"));
  check_refusal(scratch.run(command + "--stride 9"), 2, {"--stride", "8"});
  check_refusal(scratch.run(command + "--window 9"), 2, {"--window", "8"});
}

TEST_CASE("A dataset scores the same token by token as in one go") {
  const Scratch scratch;
  save_random_model(scratch / "model", R"({"layers":1,"width":32,"context":16})");
  scratch.write("config.json", R"({"model":{"layers":1,"width":32,"context":16},"train":{"steps":5,"batch":4},
                                   "objective":{"isolate_documents":true}})");
  scratch.must_run(R"(seq 300 > text && dew-window text text -t model -o data --context 40 --separator 7 &&
                      dew-train config.json --data data -o run)");
  for (const std::string model : {"model", "run"}) {
    const std::string command = "dew-sample score --data data --json " + model;
    const Json whole = records(scratch.must_run(command)).back();
    const auto tokens = records(scratch.must_run(command + " --per-token"));
    CHECK(whole["tokens"] == tokens.size() - 1);
    CHECK(tokens.back()["loss"].get<double>() == Approx(whole["loss"].get<double>()).epsilon(1e-5));
  }
}

TEST_CASE("Questions are judged by total and by per-character probability") {
  const Alphabet scratch;
  // In the second, each "x" costs ln 257 and so does the "a", but "bcd" is free.
  scratch.write("in.jsonl", R"({"context":"a","choices":["x","bc"],"label":"bc","id":"q"}
{"context":"x","choices":["x","xabcd"],"label":"1","subject":"letters"})");
  const std::string command = "dew-sample score model --choices in.jsonl --json --per-document ";
  const auto all = records(scratch.must_run(command + "--delimiter ''"));
  CHECK(column(all, "id") == R"(["q",null,null])");
  CHECK(column(all, "choice") == "[1,0,null]");
  CHECK(all[1]["logprobs"][1].get<double>() == Approx(-2 * std::log(257.0)));
  CHECK(to_line(all[2]) == R"({"accuracy":0.5,"accuracy_norm":1.0,"questions":2})");
  CHECK(records(scratch.must_run(command))[1]["logprobs"][0].get<double>() == Approx(-2 * std::log(257.0)));

  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"context":"a","choices":["b"]})", R"(no key "label")"},
           {R"({"context":"a","choices":["b"],"label":1})", "from 0 to 0"},
           {R"({"context":"a","choices":["1","2"],"label":"1"})", "both a choice and an index"},
           {R"({"context":"a","choices":"b","label":0})", "list of strings"},
           {R"({"context":"a","choices":["12345678"],"label":0})", "9 tokens"}}) {
    scratch.write("bad.jsonl", line);
    check_refusal(scratch.run("dew-sample score model --choices bad.jsonl"), 1,
                  {"bad.jsonl: line 1: ", cause});
  }
  CHECK_THAT(
      scratch.must_run("(cat in.jsonl; echo; echo 7) | dew-sample score model --choices - --skip-bad --json"),
      contains(R"("questions":2)"));
}

TEST_CASE("dew-sample embed writes the same numbers as lines and as an array") {
  const Alphabet scratch;
  scratch.write("in.jsonl", "{\"text\":\"aab\"}\n{\"text\":\"\"}\n");
  const auto all = records(scratch.must_run("dew-sample embed model in.jsonl --normalize"));
  CHECK(column(all, "tokens") == "[3,1]");
  CHECK(all[0]["embedding"]['a'].get<double>() == Approx(2 / std::sqrt(5.0)));
  scratch.must_run("dew-sample embed model in.jsonl --normalize -o out.npy");
  const std::string file = scratch.read("out.npy");
  CHECK_THAT(file.substr(10, 100), contains("'<f4'") && contains("(2, 257)"));
  const auto last = all[1]["embedding"].get<std::vector<float>>();
  CHECK(file.ends_with(bytes_of(std::span(last))));
  check_refusal(scratch.run("echo oops | dew-sample embed model --input-format jsonl -o out.npy"), 1,
                {"line 1"});
  CHECK(scratch.read("out.npy") == file);
}

}  // namespace
}  // namespace dew::test
