#include "io/array/npy.h"
#include "tools/encoder_workshop.h"

namespace dew::test {
namespace {

using Spellings = std::vector<std::string>;

/// One key of each item of the dataset that the command makes.
Spellings spellings(const EncoderWorkshop& shop, const std::string& command, const char* key) {
  Spellings words;
  for (const Json& item :
       shop.json_lines(command + " -t bert -o out --ratios 1 && dew-window show out --json --count 99"))
    words.push_back(item.value(key, "-"));
  return words;
}

std::string decision_line(const std::string& question, const std::string& rest = R"("answers": {"q": 0})") {
  return fmt::format(R"({{"state": "the cat", "questions": {{"q": {}}}, {}}})", question, rest) + "\n";
}

constexpr auto kPetQuestion = R"({"type": "choice", "criteria": ["cat", "dog"]})";

}  // namespace

TEST_CASE("pairs are found under their usual names or those given, with a negative where there is one") {
  const EncoderWorkshop shop;
  shop.write("faq.csv", "neg,answer,query,other\nbird,dog,cat,low\n,green,red,high\n");
  CHECK(spellings(shop, "dew-window pairs faq.csv", "text") == Spellings{"cat", "red"});
  CHECK(spellings(shop, "dew-window pairs faq.csv", "positive") == Spellings{"dog", "green"});
  CHECK(spellings(shop, "dew-window pairs faq.csv", "negative") == Spellings{"bird", "-"});
  const Json info = shop.json_lines("dew-window verify out >&2 && dew-window info --json out").at(0);
  CHECK(info["kind"] == "pairs");
  CHECK(info["schema"]["text_length"] == 64);
  CHECK(spellings(
            shop,
            "dew-window pairs faq.csv --anchor-column answer --positive-column query --negative-column other",
            "negative") == Spellings{"low", "high"});
  CHECK(spellings(shop, "dew-window pairs faq.csv --field query --label-column other", "label") ==
        Spellings{"low", "high"});
}

TEST_CASE("pairs that lack a part are refused by their line, or skipped") {
  const EncoderWorkshop shop;
  const auto pairs = [&](const std::string& rows, const std::string& options = "") {
    shop.write("in.csv", rows);
    return shop.run("dew-window pairs in.csv -t bert -o out --ratios 1 " + options);
  };
  const std::string holes = "anchor,positive,negative\ncat,dog,\nred,,blue\n,low,\n";
  check_refusal(pairs(holes), 1, {"line 3", "no positive", "--skip-bad"});
  CHECK_THAT(pairs(holes, "--skip-bad").err, contains("skipped 2 items"));
  CHECK(shop.items("out").size() == 1);
  check_refusal(pairs("anchor,positive\n,low\n"), 1, {"line 2", "no anchor"});
  check_refusal(pairs("one,two\ncat,dog\n"), 1, {"anchor", "--anchor-column"});
  check_refusal(pairs(holes, "--negative-column wrong"), 1, {"wrong"});
  check_refusal(pairs(holes, "--field anchor"), 2, {"--field", "--label-column"});
  check_refusal(pairs(holes, "--label-column a --anchor-column b"), 2, {"excludes"});
  check_refusal(shop.run("dew-window pairs in.csv -o out"), 2, {"--tokenizer"});
}

TEST_CASE("each answered question becomes an item with its options and targets") {
  const EncoderWorkshop shop;
  shop.write(
      "in.jsonl",
      decision_line(R"({"type": "noul", "instructions": "is it", "criteria": {"true": "red"}})",
                    R"("answers": {"q": true})") +
          decision_line(R"({"type": "noul"})", R"("targets": {"q": 0.25})") +
          decision_line(R"({"type": "choice", "criteria": {"dog": "low", "cat": null}})",
                        R"("answers": {"q": "cat"})") +
          decision_line(kPetQuestion, R"("targets": {"q": {"dog": 1}})") +
          decision_line(R"({"type": "score", "criteria": [1, 2, 3]})", R"("answers": {"q": 1})") +
          decision_line(R"({"type": "score", "criteria": ["low", "high"]})", R"("answers": {"q": 1.0})") +
          decision_line(kPetQuestion, R"("targets": {"q": [0.495, 0.495]})") +
          decision_line(kPetQuestion, R"("answers": {"q": null})"));
  CHECK_THAT(shop.run("dew-window decisions in.jsonl -t bert -o out --ratios 1").err,
             contains("left out 1 question") && contains("7 questions"));
  Spellings found;
  for (const Json& item : shop.items("out"))
    found.push_back(
        to_line(Json::array({item["type"], item["instructions"], item["options"], item["targets"]})));
  CHECK(found ==
        Spellings{R"(["noul","is it",["no","yes : red"],[0.0,1.0]])",
                  R"(["noul","q",["no","yes"],[0.75,0.25]])",
                  R"(["choice","q",["dog : low","cat"],[0.0,1.0]])",
                  R"(["choice","q",["cat","dog"],[0.0,1.0]])", R"(["score","q",["1","2","3"],[1.0,0.0,0.0]])",
                  R"(["score","q",["low","high"],[0.0,1.0]])", R"(["choice","q",["cat","dog"],[0.5,0.5]])"});
  CHECK_THAT(shop.must_run("dew-window verify out && dew-window info out && dew-window show out"),
             contains("decisions") && contains("questions of up to 64") && contains("\"the cat\"\t\"noul\""));
}

TEST_CASE("each kind of bad decision is refused by its line, or skipped") {
  const EncoderWorkshop shop;
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"{\"state\": \n", "JSON"},
      {"{\"questions\": {}}\n", "no state"},
      {"{\"state\": 1, \"questions\": []}\n", "needs questions"},
      {decision_line("null", R"("answers": {})"), "needs questions"},
      {decision_line("\"why\""), "must be an object"},
      {decision_line(R"({"type": "rank"})"), "noul, choice or score"},
      {decision_line(R"({"type": "choice", "options": ["a", "b"]})"), "options"},
      {decision_line(R"({"type": "noul", "criteria": ["a", "b"]})"), "only describe true and false"},
      {decision_line(R"({"type": "choice", "criteria": ["a"]})"), "2 to 255"},
      {decision_line(R"({"type": "score", "criteria": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]})"), "2 to 10"},
      {decision_line(R"({"type": "choice", "criteria": ["a", "a"]})"), "twice"},
      {decision_line(R"({"type": "choice", "criteria": ["a", ""]})"), "no name"},
      {decision_line(R"({"type": "choice", "criteria": ["a", " "]})"), "no tokens"},
      {decision_line(R"({"type": "noul", "instructions": "zzzzzzzzzzzzzzzzzzzzzzzzzzzzzz"})"),
       "the context is 24"},
      {decision_line(kPetQuestion, R"("answers": {"q": "bird"})"), "bird"},
      {decision_line(kPetQuestion, R"("answers": {"q": 2})"), "nor an index"},
      {decision_line(kPetQuestion, R"("answers": {"other": 0})"), "none of its questions"},
      {decision_line(kPetQuestion, R"("answers": ["cat"])"), "answers must be an object"},
      {decision_line(kPetQuestion, R"("targets": {"q": [1]})"), "a list of 2"},
      {decision_line(kPetQuestion, R"("targets": {"q": [2, -1]})"), "no probability"},
      {decision_line(kPetQuestion, R"("targets": {"q": [0.5, 0.2]})"), "add up to 0.7"}};
  const std::string command = "dew-window decisions in.jsonl -t bert -o out --ratios 1 --context 24";
  std::string all = decision_line(kPetQuestion);
  for (const auto& [line, cause] : faults) {
    INFO(line);
    shop.write("in.jsonl", decision_line(kPetQuestion) + line);
    check_refusal(shop.run(command), 1, {"in.jsonl: line 2", cause});
    all += line;
  }
  CHECK(!shop.has("out"));
  shop.write("in.jsonl", all);
  const Json info = shop.json_lines(command + " --skip-bad --json").at(0);
  CHECK(info["skipped"] == faults.size());
  CHECK(info["splits"]["train"]["items"] == 1);
}

TEST_CASE("a long state is cut to fit its question, and a state's questions share a split") {
  const EncoderWorkshop shop;
  const Outcome outcome = shop.run(shop.window("decisions") + " --context 15");
  CHECK_THAT(outcome.err, contains("cut to 15 tokens"));
  for (const Json& item : shop.items("decisions")) {
    // Three separators, the instructions' two tokens and one more, and two for each option.
    CHECK(item["ids"].size() <= 15 - 6 - 2 * item["options"].size());
    CHECK(item["ids"].size() >= 3);
  }
  shop.must_run(shop.tune("decisions", "run", "--set train.steps=1") + " && " + shop.window("decisions"));
  std::map<std::string, int> questions;
  for (const Json& item : shop.items("decisions --split val")) ++questions[item["text"]];
  REQUIRE(!questions.empty());
  for (const auto& [state, count] : questions) CHECK(count == 3);
}

TEST_CASE("several labels are read from lists and from cells") {
  const EncoderWorkshop shop;
  const std::string lists = "dew-window text in.jsonl --label-column tags";
  const std::string cells = "dew-window text in.csv --label-column tags --label-type several";
  const Spellings wanted = {"a|b c", "", "é", "a|é"};
  shop.write("in.jsonl", R"({"text": "cat", "tags": ["b c", "a", "a"]}
{"text": "dog", "tags": []}
{"text": "red", "tags": "é"}
{"text": "low", "tags": ["é", "a"]}
)");
  CHECK(spellings(shop, lists, "label") == wanted);
  for (const auto& [first, last] : {std::pair("b c|a", "a | é"),
                                    {"a; b c", "é;a;"},
                                    {"\"a, b c\"", "\"a,é\""},
                                    {R"("['a', 'b c']")", R"("[""a"", ""\u00e9""]")"}}) {
    INFO(first);
    shop.write("in.csv", fmt::format("Text,Tags\ncat,{}\ndog,\nred,é\nlow,{}\n", first, last));
    CHECK(spellings(shop, cells, "label") == wanted);
  }
  shop.must_run("dew-window verify out && mv out first");
  const auto refusal = [&](const char* file, const std::string& rows, const std::string& command) {
    shop.write(file, rows);
    return shop.run(command + " -t bert -o out --ratios 1");
  };
  check_refusal(
      refusal("in.csv", "text,tags\ncat,\"law, order\"\ndog,\"law, order|tax\"\n", cells + " --skip-bad"), 2,
      {"law, order|tax", "list"});
  check_refusal(refusal("in.csv", "text,other\ncat,a\n", cells + " --like first"), 1, {"tags"});
  check_refusal(refusal("in.csv", "text,tags\ncat,z\n", cells + " --like first"), 1, {"line 2", "z"});
  check_refusal(refusal("in.jsonl", R"({"text": "cat", "tags": [0.0, 1.0, 0.0]})", lists), 1,
                {"line 1", "names"});
  check_refusal(
      refusal("in.jsonl", R"({"text": "cat", "tags": {"a": true}})", lists + " --label-type several"), 1,
      {"line 1", "list"});
  check_refusal(refusal("in.jsonl", R"({"text": "cat", "tags": ["a", null]})", lists), 1, {"line 1", "list"});
  check_refusal(refusal("in.jsonl", R"({"text": "cat", "tags": []})", lists), 1, {"no item has a label"});
}

TEST_CASE("a dataset like a model without labels takes its inputs and keeps its own labels") {
  const EncoderWorkshop shop;
  shop.must_run(shop.window("pairs") +
                " && dew-window pairs pairs.jsonl --like bert -o like --ratios 0.8,0.2");
  CHECK(shop.items("like") == shop.items("pairs"));
  shop.patch("bert/config.json", R"({"architectures": ["BertModel"]})");
  shop.must_run(shop.window("tags") +
                " && dew-window text labels.jsonl --label-column tags --like bert -o like --ratios 0.8,0.2");
  CHECK(shop.items("like") == shop.items("tags"));

  shop.patch("dinov2/config.json", R"({"architectures": ["Dinov2Model"]})");
  shop.must_run(
      "mkdir -p photos/{a,b} && cp picture.png photos/a && cp picture.png "
      "photos/b");
  const Json schema =
      shop.json_lines("dew-window images photos --like dinov2 -o out --ratios 1 --json").at(0)["schema"];
  CHECK(schema["classes"] == Json::array({"a", "b"}));
  CHECK(schema["image"]["width"] == 12);
}

TEST_CASE("pictures are resized to the bytes that Pillow gives") {
  const EncoderWorkshop shop;
  shop.patch("dinov2/config.json", R"({"architectures": ["Dinov2Model"]})");
  const Json processors = shop.expected()["processors"];
  for (const Json& processor : processors) {
    INFO(to_line(processor["config"]));
    shop.write("dinov2/preprocessor_config.json", to_line(processor["config"]));
    shop.must_run("dew-window images picture.png --like dinov2 -o out --ratios 1");
    std::string digits;
    for (const char byte : shop.read("out/train.pixels.00000.npy").substr(kNpyHeaderBytes))
      digits += fmt::format("{:02x}", static_cast<uint8_t>(byte));
    CHECK(digits == processor["bytes"].get<std::string>());
  }
}

}  // namespace dew::test
