#include "support/refusal.h"
#include "tools/chat_workshop.h"

namespace dew::test {
namespace {

struct PreferenceWorkshop : ChatWorkshop {
  static std::string pairs(const std::string& arguments) {
    const bool has_template = arguments.find("--template") != std::string::npos;
    return fmt::format("dew-window preferences -t tok.json -o data {} {}",
                       has_template ? "" : "--template plain", arguments);
  }

  Outcome read_pairs(const std::string& records, const std::string& arguments = "") const {
    write("in.jsonl", records);
    return run(pairs("in.jsonl --ratios 1 " + arguments) + " && dew-window show data | grep -v '^--- '");
  }
};

}  // namespace

TEST_CASE("every shape of a preference record gives the same pair") {
  const PreferenceWorkshop shop;
  const std::string record = GENERATE(
      R"({"prompt": "Sky?", "chosen": "Blue", "rejected": "Green"})",
      R"({"prompt": "Sky?", "a": "Green", "b": "Blue", "chosen": "b", "rejected": "a"})",
      R"({"question": "Sky?", "system": "", "chosen": "Blue", "rejected": "Green"})",
      R"({"instruction": "Sky?", "input": "", "chosen_response": "Blue", "rejected_response": "Green"})",
      R"({"prompt": [{"role": "user", "content": "Sky?"}], "chosen": [{"role": "assistant", "content": "Blue"}],)"
      R"( "rejected": [{"role": "assistant", "content": "Green"}]})",
      R"({"chosen": [{"role": "user", "content": "Sky?"}, {"role": "assistant", "content": "Blue"}],)"
      R"( "rejected": [{"role": "user", "content": "Sky?"}, {"role": "assistant", "content": "Green"}]})",
      R"({"prompt": "Sky?", "chosen": [{"role": "user", "content": "Sky?"}, {"role": "assistant", "content": "Blue"}],)"
      R"( "rejected": [{"role": "user", "content": "Sky?"}, {"role": "assistant", "content": "Green"}],)"
      R"( "messages": [{"role": "user", "content": "Sky?"}, {"role": "assistant", "content": "Blue"}]})",
      R"({"conversations": [{"from": "human", "value": "Sky?"}], "chosen": {"from": "gpt", "value": "Blue"},)"
      R"( "rejected": {"from": "gpt", "value": "Green"}})",
      R"({"input": {"messages": [{"role": "user", "content": "Sky?"}]}, "preferred_output": [{"role": "assistant",)"
      R"( "content": "Blue"}], "non_preferred_output": [{"role": "assistant", "content": "Green"}]})",
      R"({"chosen": "\n\nHuman: Sky?\n\nAssistant: Blue", "rejected": "\n\nHuman: Sky?\n\nAssistant: Green"})",
      R"({"prompt": "\n\nHuman: Sky?\n\nAssistant:", "chosen": " Blue", "rejected": " Green"})");
  INFO(record);
  const std::string expected =
      shop.shown_of(one_turn("Sky?", "Blue")) + "- - -\n" + shop.shown_of(one_turn("Sky?", "Green"));
  CHECK(shop.read_pairs(record).out == expected);
}

TEST_CASE("only the replies in which a pair differs are compared") {
  const PreferenceWorkshop shop;
  const std::string shown = shop.read_pairs(read_file(source_path("tests/data/cases/chat/dpo.jsonl"))).out;
  CHECK_THAT(shown, contains("Assistant: Hello\n") && contains("\u27e6 Lima") && contains("\u27e6 Quito"));

  shop.write("in.csv", "Ask;Good;Bad\nSky?;Blue;\n");
  shop.must_run(shop.pairs("in.csv --ratios 1 --prompt-field Ask --chosen-field Good --rejected-field Bad"));
  CHECK_THAT(shop.must_run("dew-window show data"), contains("\u27e6 Blue\n") && contains("\u27e6 \n"));
}

TEST_CASE("plain texts are compared from the word in which they differ") {
  const PreferenceWorkshop shop;
  const std::string implicit = R"({"chosen": "The sky is grey.", "rejected": "The sky is green."})";
  const std::string shown = shop.read_pairs(implicit, "--template none").out;
  CHECK_THAT(shown, contains("The sky is\u27e6 grey.") && contains("The sky is\u27e6 green."));
  CHECK(shop.read_pairs(R"({"prompt": "The sky is", "chosen": " grey.", "rejected": " green."})",
                        "--template none")
            .out == shown);
  check_refusal(shop.read_pairs(implicit), 1, {"in.jsonl: line 1", "--template none"});
  check_refusal(shop.read_pairs(R"({"chosen": "Yes", "rejected": "No"})", "--template none"), 1,
                {"do not begin alike"});
}

TEST_CASE("a record that is no pair is refused") {
  const PreferenceWorkshop shop;
  check_refusal(shop.read_pairs(R"({"prompt": "a", "completion": "b", "label": true})"), 1,
                {"line 1", "'chosen'"});
  check_refusal(shop.read_pairs(R"({"prompt": "a", "chosen": "b"})"), 1, {"'rejected'", "--rejected-field"});
  check_refusal(
      shop.read_pairs(
          R"({"chosen": "\n\nHuman: a\n\nAssistant: c", "rejected": "\n\nHuman: b\n\nAssistant: d"})"),
      1, {"first differ in message 1"});
  check_refusal(shop.read_pairs(R"({"prompt": "a", "chosen": "b", "rejected": "b"})"), 1,
                {"no pair to learn"});
  CHECK_FALSE(shop.has("data"));
}

TEST_CASE("ties and pairs that are too long are left out and counted") {
  const PreferenceWorkshop shop;
  const auto pair = [](const std::string& chosen, const std::string& rejected) {
    return to_line({{"prompt", "p"}, {"chosen", chosen}, {"rejected", rejected}}) + "\n";
  };
  const Outcome outcome = shop.read_pairs(
      pair("a", "b") + pair("c", "c") + pair("d", std::string(40, 'e')) + pair("", "f"), "--context 32");
  CHECK_THAT(outcome.err, contains("1 pair whose replies are the same, starting with in.jsonl: line 2") &&
                              contains("skipped 1 pair as too long") && contains("train: 1 pair"));
  const Json info =
      parse_json(shop.must_run("dew-window verify data >&2 && dew-window info data --json"), "info");
  CHECK(info["kind"] == "preferences");
  CHECK(info["splits"]["train"]["windows"] == 1);
  CHECK(info["lost"]["skipped"] == 1);
  CHECK(info["lost"]["tied_pairs"] == 1);
  CHECK(info["lost"]["empty_replies"] == 1);
}

TEST_CASE("all the pairs of a prompt are in one split") {
  const PreferenceWorkshop shop;
  std::string records;
  for (int index = 0; index < 120; ++index)
    records +=
        to_line({{"prompt", fmt::format("<{}>", index % 40)}, {"chosen", index}, {"rejected", "no"}}) + "\n";
  shop.write("in.jsonl", records);
  shop.must_run(shop.pairs("in.jsonl --ratios 0.5,0.5"));
  const auto prompts = [&](const std::string& split) {
    return std::stoi(
        shop.must_run("dew-window show data --split " + split + " | grep -o '<[0-9]*>' | sort -u | wc -l"));
  };
  CHECK(prompts("val") > 5);
  CHECK(prompts("train") + prompts("val") == 40);
}

}  // namespace dew::test
