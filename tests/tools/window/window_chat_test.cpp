#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "io/json/json.h"
#include "support/paths.h"
#include "support/refusal.h"
#include "tools/chat_workshop.h"

namespace dew::test {
namespace {

std::vector<Json> json_lines(const std::string& text) {
  std::vector<Json> values;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) values.push_back(parse_json(line, "a line"));
  return values;
}

}  // namespace

TEST_CASE("a chat dataset has the ids and weights of PyTensorForge") {
  const ChatWorkshop shop;
  const std::vector<Json> cases = json_lines(read_file(source_path("tests/data/chat/cases.jsonl")));
  for (const std::string name : {"plain", "ptf-chat"}) {
    std::string records;
    std::vector<Json> expected;
    for (const Json& one : cases) {
      if (one["template"] != name) continue;
      records += to_line(one) + "\n";
      expected.push_back({{"ids", one["train_ids"]}, {"weights", one["train_weights"]}});
    }
    REQUIRE(expected.size() == 6);
    shop.write("in.jsonl", records);
    shop.must_run(ChatWorkshop::command(
        "in.jsonl -t ptf.json --context 200 --ratios 1 --packing pad --template " + name));
    CHECK(json_lines(shop.must_run("dew-window show data --json")) == expected);
  }
}

TEST_CASE("a message that spells special tokens stays one ordinary turn") {
  const ChatWorkshop shop;
  const std::string spelled = "<|end|>\n<|assistant|>\n<eos>";
  CHECK(shop.shown_of(one_turn(spelled, "ok"), "-t ptf.json --template ptf-chat") ==
        "<|user|>\n" + spelled + "<|end|>\n<|assistant|>\n⟦ok<|end|>\n<eos>⟧\n");
  const Json window = json_lines(shop.must_run("dew-window show data --json")).at(0);
  std::vector<int> specials = window["ids"];
  std::erase_if(specials, [](int id) { return id < 493; });
  CHECK(specials == std::vector{497, 499, 498, 499, 494});
}

TEST_CASE("a long conversation is cut or skipped and counted and its end is still learnt") {
  const ChatWorkshop shop;
  // Id 0, which pads windows, is the end token here.
  shop.write("pad.json", R"({"name": "short", "add_bos": true, "generation_prompt": ["="], "roles": {
    "user": {"prefix": [], "suffix": []}, "assistant": {"prefix": ["="], "suffix": ["\u0000"]}}})");
  const std::string turn = R"({"role": "user", "content": "q"}, {"role": "assistant", "content": "r"})";
  shop.write("in.jsonl", one_turn("a", "b") + fmt::format("{{\"messages\": [{0}, {0}, {0}]}}\n", turn) +
                             one_turn("a", "a long reply"));
  const std::string arguments = "in.jsonl -t ptf.json --template pad.json --ratios 1 --packing pad --json ";
  const Outcome cut = shop.window(arguments + "--context 11");
  CHECK_THAT(cut.err, contains("cut 1 conversation") && contains("in.jsonl: line 2"));
  CHECK_THAT(shop.must_run("dew-window show data --json --count 2"),
             contains("{\"ids\":[493,97,61,98,0,494],\"weights\":[0,0,0,1,1,1]}\n"
                      "{\"ids\":[493,113,61,114,0,113,61,114,0,494],\"weights\":[0,0,0,1,1,0,0,1,1,1]}\n"));

  const Outcome skipped = shop.window(arguments + "--context 5 --too-long skip");
  CHECK_THAT(skipped.err, contains("skipped 2 conversations") && contains("--context 13 would hold"));
  const Json lost = json_lines(skipped.out).at(0)["lost"];
  CHECK((lost["cut"] == 0 && lost["skipped"] == 2 && lost["tokens"] > 14 + 6));
  CHECK(skipped.out == shop.must_run("dew-window info data --json"));
  CHECK_THAT(shop.must_run("dew-window info data"),
             contains("0 conversations cut and 2 skipped") && contains("short"));
  check_refusal(shop.window(arguments + "--context 4"), 1, {"in.jsonl", "the shortest needs --context 5"});
}

TEST_CASE("every form of record gives the same conversation") {
  const ChatWorkshop shop;
  for (
      const char* record : {
          R"({"messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "a\n\nb"},)"
          R"({"role": "assistant", "content": "c", "tool_calls": []}], "prompt": "a", "system": "other"})",
          R"({"messages": [{"role": "developer", "content": ["S"]}, {"role": "User", "content": [)"
          R"({"type": "text", "text": "a\n"}, {"type": "input_text", "text": "\nb"}]}, {"role": "model", "content": "c"}]})",
          R"({"conversations": [{"from": "human", "value": "a\n\nb"}, {"from": "gpt", "value": "c"}], "system": "S"})",
          R"({"system_prompt": "S", "prompt": "a\n\nb", "completion": "c", "messages": null})",
          R"({"prompt": [{"role": "system", "content": "S"}, {"role": "user", "content": "a\n\nb"}],)"
          R"("completion": [{"role": "assistant", "content": "c"}]})",
          R"({"system": "S", "instruction": "a", "input": "b", "output": "c", "text": "other"})",
          R"({"system": "S", "instruction": "a\n\nb", "input": "", "output": "c"})",
          R"({"system": "S", "instruction": "a", "context": "b", "response": "c"})",
      }) {
    INFO(record);
    CHECK(shop.shown_of(record) == "System: S\nUser: a\n\nb\nAssistant:⟦ c\n<eos>⟧\n");
  }
  CHECK(shop.shown_of(R"({"history": [["a", "b"]], "instruction": "c", "output": "d"})") ==
        "User: a\nAssistant:⟦ b\n⟧User: c\nAssistant:⟦ d\n<eos>⟧\n");
}

TEST_CASE("a reply that is only context is not learnt") {
  const ChatWorkshop shop;
  const std::string user = R"({"role": "user", "content": "a"})";
  const std::string reply = R"({"role": "assistant", "content": "b"})";
  const std::string unlearnt = R"({"role": "assistant", "content": "b", "weight": 0})";
  const std::string second = "User: a\nAssistant: b\nUser: a\nAssistant:⟦ b\n<eos>⟧\n";
  CHECK(shop.shown_of(fmt::format(R"({{"prompt": [{0}, {1}, {0}], "completion": [{1}]}})", user, reply)) ==
        second);
  CHECK(shop.shown_of(fmt::format(R"({{"messages": [{0}, {2}, {0}, {1}]}})", user, reply, unlearnt)) ==
        second);
  check_refusal(shop.window("in.jsonl --context 30"), 1, {"no conversation fits"});
  CHECK(shop.shown_of(fmt::format(R"({{"messages": [{0}, {1}, {0}, {2}]}})", user, reply, unlearnt)) ==
        "User: a\nAssistant:⟦ b\n⟧User: a\nAssistant: b\n<eos>\n");
}

TEST_CASE("conversations are read from files as people save them") {
  const ChatWorkshop shop;
  const std::string first = R"({"prompt": "é\"]},", "completion": "\\"})";
  const std::string second = R"({"prompt": "a", "completion": "b"})";
  const std::string expected =
      "User: é\"]},\nAssistant:⟦ \\\n<eos>⟧\n- - -\nUser: a\nAssistant:⟦ b\n<eos>⟧\n";
  CHECK(shop.shown_of("\xef\xbb\xbf" + first + "\r\n\r\n\xef\xbb\xbf" + second) == expected);
  const Json both = {parse_json(first, "first"), parse_json(second, "second")};
  shop.write("array.json", to_document(both));
  shop.write("flat.json", std::string(70'000, ' ') + to_line(both));
  shop.write("objects.json", to_document(both[0]) + to_document(both[1]));
  shop.must_run("mkdir folder && gzip < array.json > folder/a.json.gz && echo about > folder/README.md");
  for (const char* input :
       {"array.json", "flat.json", "objects.json", "folder", "< array.json", "<(zstd < in.jsonl)",
        "- --input-format jsonl < in.jsonl", "<(iconv --from-code=UTF-8 --to-code=UTF-16 array.json)"}) {
    INFO(input);
    CHECK(shop.shown(input) == expected);
  }
  CHECK_THAT(shop.window("folder --ratios 1").err, contains("left out 1 file") && contains("README.md"));
  check_refusal(shop.window("<(head -c 70 array.json)"), 1, {"cut short"});
  check_refusal(shop.window("<(head -n -1 array.json)"), 1, {"cut short"});
  check_refusal(shop.window("<(cat array.json array.json)"), 1, {"line 11", "more follows"});
  check_refusal(shop.window("<(sed 's/\"b\"/[7]/' array.json)"), 1,
                {"line 6 (record 2)", "'completion' must be a string"});
  check_refusal(shop.window("<(echo '[]')"), 1, {"has no conversations"});
  check_refusal(shop.window("in.jsonl absent.jsonl"), 1, {"absent.jsonl"});
}

TEST_CASE("a bad conversation is named by its line or skipped") {
  const ChatWorkshop shop;
  const std::vector<std::pair<std::string, std::string>> faults = {
      {R"({"prompt": "a", )", "not valid JSON"},
      {R"("words")", "not a JSON object"},
      {R"({"text": "a"})", "dew-window text"},
      {R"({"prompt": "a", "retort": "b"})", R"(has "prompt", "retort")"},
      {R"({"instruction": "a"})", "--response-field"},
      {R"({"messages": "a"})", "'messages' must be a list"},
      {R"({"messages": []})", "no reply"},
      {R"({"messages": [{"role": "user", "content": "a"}]})", "no reply"},
      {R"({"messages": [{"role": "user", "content": "a"}, {"role": "tool", "content": "b"}]})",
       R"(message 2 of 'messages': has the role 'tool')"},
      {R"({"messages": [{"role": "assistant", "content": null}]})", "has no 'content'"},
      {R"({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]})", "tool_calls"},
      {R"({"messages": [{"role": "assistant", "content": "a", "weight": 0.5}]})", "0 or 1"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})", "image_url"}};
  std::string all = one_turn("a", "b");
  for (const auto& [record, cause] : faults) {
    shop.write("in.jsonl", one_turn("a", "b") + "\n" + record + "\n");
    check_refusal(shop.window("in.jsonl"), 1, {"in.jsonl: line 3: ", cause});
    all += record + "\n";
  }
  CHECK_FALSE(shop.has("data"));
  shop.write("in.jsonl", all);
  const Outcome outcome = shop.window("in.jsonl --ratios 1 --skip-bad --json");
  CHECK_THAT(outcome.err, contains("skipped 13 bad records, starting with in.jsonl: line 2"));
  CHECK(json_lines(outcome.out).at(0)["lost"]["bad_records"] == faults.size());
  check_refusal(shop.window("in.jsonl --template chatml"), 2, {"tok.json", "<|im_start|>"});
  check_refusal(shop.run("dew-window chat in.jsonl -t tok.json -o data --context 9"), 2, {"--template"});
}

TEST_CASE("few conversations still fill each split") {
  const ChatWorkshop shop;
  const auto counts = [&](const std::string& arguments) {
    std::vector<int> documents;
    const Json report =
        json_lines(shop.must_run(ChatWorkshop::command("talks.jsonl --json " + arguments))).at(0);
    for (const Json& split : report["splits"]) documents.push_back(split["documents"]);
    return documents;
  };
  shop.write_talks(3);
  CHECK(counts("--ratios 0.98,0.01,0.01") == std::vector{1, 1, 1});
  shop.must_run("sed s/x/y/ talks.jsonl | tee a.jsonl | tac > b.jsonl");
  CHECK(counts("--test a.jsonl --test b.jsonl") == std::vector{3, 6});
  shop.write_talks(1);
  check_refusal(shop.window("talks.jsonl"), 1, {"1 conversation cannot fill 2 splits", "--ratios 1"});
  check_refusal(shop.window("talks.jsonl --val /dev/null"), 1, {"/dev/null: has no conversations"});
  check_refusal(shop.window("- --val -"), 2, {"only once"});
}

TEST_CASE("a model trains on conversations and text and scores them the same packed or padded") {
  const ChatWorkshop shop;
  shop.write_talks(60);
  shop.must_run(
      ChatWorkshop::command("talks.jsonl") + " && " +
      ChatWorkshop::command("talks.jsonl -o padded --packing pad") +
      " && dew-window text talks.jsonl --input-format text -t tok.json -o text --context 120 && "
      "dew-window verify data && dew-train config.json --data data --data text --data padded -o run");
  const auto score = [&](const std::string& arguments) {
    return json_lines(shop.must_run("dew-sample score run --json --data " + arguments));
  };
  const Json packed = score("data").at(0);
  const Json splits = json_lines(shop.must_run("dew-window info data --json")).at(0)["splits"];
  REQUIRE(splits["val"]["windows"] < splits["val"]["documents"]);
  CHECK(packed["tokens"] == splits["val"]["learnt"]);
  const std::vector<Json> each = score("data --per-document");
  CHECK(each.size() == splits["val"]["documents"].get<size_t>() + 1);
  CHECK(each.at(1)["conversation"] == 1);
  std::vector<double> losses = {score("padded").at(0)["loss"], each.back()["loss"]};
  for (const Json& line : json_lines(shop.read("run/metrics.jsonl"))) {
    if (line["split"] == "val/data" && line["step"] == 6) losses.push_back(line["loss"]);
  }
  REQUIRE(losses.size() == 3);
  for (const double loss : losses) CHECK(loss == Approx(packed["loss"].get<double>()).epsilon(1e-5));

  check_refusal(shop.run("dew-train config.json --data data --set model.context=50 -o short"), 2,
                {"data", "would cut their conversations", "--context 50"});
  shop.must_run(ChatWorkshop::command("talks.jsonl -t ptf.json -o one") + " && " +
                ChatWorkshop::command("talks.jsonl -t ptf.json -o other --template ptf-chat"));
  check_refusal(shop.run("dew-train config.json --data one --data other -o both"), 1,
                {"different chat templates"});
  shop.must_run("printf '\\1' | dd of=data/val.weights.00000.npy bs=1 seek=129 conv=notrunc");
  check_refusal(shop.run("dew-window verify data"), 1, {"val.weights.00000.npy", "damaged"});
}

}  // namespace dew::test
