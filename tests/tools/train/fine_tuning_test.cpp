#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/random.h"
#include "interop/model_source.h"
#include "tools/training_workshop.h"

namespace dew::test {
namespace {

/// Also has `base`, whose tokenizer has chat tokens, followed by others, that it was never trained on.
class TuningWorkshop : public TrainingWorkshop {
 public:
  TuningWorkshop() {
    must_run(
        "dew-tokenize train book.txt -o tok.json --vocab-size 284 --special '<|im_start|>' --special "
        "'<|im_end|>' "
        "--special '<spare>' && dew-window text book.txt -t tok.json -o data --context 24 && " +
        train("base", "--set model.context=512 --set train.steps=60 --set model.dropout=0"));
    std::string talks;
    std::string labelled = "text,label\n";
    for (uint64_t row = 0; row < 120; ++row) {
      const uint64_t number = Random(1).below(100'000, row);
      talks += to_line({{"prompt", std::to_string(number >> row % 8)}, {"completion", "ok"}}) + "\n";
      labelled +=
          fmt::format("{} {},{}\n", row % 2 == 0 ? "the" : "and", number, row % 2 == 0 ? "even" : "odd");
    }
    write("talks.jsonl", talks);
    write("labelled.csv", labelled);
    write("empty.json", "{}");
  }

  static std::string make_chat(const std::string& folder, const std::string& options) {
    return "dew-window chat talks.jsonl -t base --template chatml -o " + folder + " " + options;
  }

  Json config_of(const std::string& arguments) const {
    return parse_json(must_run("dew-train --base base --dry-run --json " + arguments), arguments)["config"];
  }
};

std::vector<float> head_of(const Path& model) {
  const ModelSource source(model);
  std::vector<float> values;
  read_group(source.checkpoint(), std::span(source.checkpoint().find("head.weight"), 1), values);
  return values;
}

}  // namespace

TEST_CASE("a base brings the rates and the budget of fine-tuning whatever shipped config is named") {
  const TuningWorkshop shop;
  const Json plain = shop.config_of("empty.json --data data");
  CHECK(plain["optimizer"]["kind"] == "adamw");
  CHECK(plain["optimizer"]["lr"] < 0.002);
  CHECK(plain["train"]["epochs"] == 2);
  shop.write("mine.json", R"({"extends": "gpt2-124m"})");
  for (const std::string config : {"tiny", "llama-135m", "$DEW_SOURCE/configs/tiny.json", "mine.json"})
    CHECK(shop.config_of(config + " --data data") == plain);

  CHECK(shop.config_of("empty.json --data data --set optimizer.kind=muon")["optimizer"]["lr"] < 0.01);
  // Such a rate can only be meant for Muon.
  CHECK(shop.config_of("empty.json --data data --set optimizer.lr=0.02")["optimizer"]["kind"] == "muon");
}

TEST_CASE("a fine-tune scores its base at step 0 and keeps it while nothing is better") {
  const TuningWorkshop shop;
  shop.must_run(
      "dew-train empty.json --data data --base base -o run --set optimizer.lr=3 --set train.steps=4 "
      "--set train.precision=fp32");
  CHECK(shop.logged("run", "val").at(0) == Approx(shop.logged("base", "val").at(60)).epsilon(1e-6));
  shop.must_run("dew-ckpt diff run:best base");
}

TEST_CASE("a fine-tune has the same bits however its conversations were packed") {
  const TuningWorkshop shop;
  const std::string config = GENERATE("lora", "empty.json");
  shop.must_run(shop.make_chat("short", "--context 48") + " && " + shop.make_chat("long", "--context 8192") +
                " && " + shop.make_chat("padded", "--context 64 --packing pad"));
  for (const std::string data : {"short", "long", "padded"})
    shop.must_run(fmt::format("dew-train {0} --base base --data {1} -o {1}-run --set train.precision=fp32",
                              config, data));
  shop.check_same_run("short-run", "long-run");
  shop.check_same_run("short-run", "padded-run");
  CHECK(shop.experiment("long-run")["final_metrics"]["step"] > 60);

  // Packed anew, each conversation still counts as if it stood alone.
  const Json alone = shop.json_lines("dew-sample score long-run --data padded --json").front();
  const Json packed = shop.experiment("long-run")["final_metrics"]["val"];
  CHECK(packed["targets"] == alone["tokens"]);
  CHECK(packed["loss"].get<double>() == Approx(alone["loss"].get<double>()).epsilon(1e-4));
}

TEST_CASE("LoRA trains the rows of chat tokens that its base has and learns to end a turn") {
  const TuningWorkshop shop;
  shop.must_run(shop.make_chat("talks", "--context 64") +
                " && dew-train lora --base base --data talks -o run");
  const std::vector<float> before = head_of(shop / "base");
  const std::vector<float> after = head_of(shop / "run");
  const Tokenizer tokenizer = Tokenizer::load(shop / "tok.json");
  std::vector<std::string> changed;
  for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
    if (!std::equal(&before[size_t{32} * id], &before[size_t{32} * id] + 32, &after[size_t{32} * id]))
      changed.emplace_back(tokenizer.token_bytes(id));
  }
  std::erase(changed, "<eos>");
  CHECK(changed == std::vector<std::string>{"<|im_start|>", "<|im_end|>"});
  shop.must_run("dew-ckpt diff run:latest run");

  shop.write("ask.jsonl", R"({"messages": [{"role": "user", "content": "4242"}]})");
  const Json reply =
      shop.json_lines("dew-sample chat run --messages ask.jsonl --greedy --max-new-tokens 20").front();
  CHECK(reply["finish_reason"] != "length");
  shop.must_run("dew-train lora --base base --data talks --set train.lora.tokens=0 -o frozen");
  CHECK(shop.logged("run", "val").rbegin()->second < 0.8 * shop.logged("frozen", "val").rbegin()->second);
}

TEST_CASE("a classifier is fine-tuned well by default in full and with LoRA") {
  const TuningWorkshop shop;
  const std::string config = GENERATE("lora", "empty.json");
  const std::string command =
      "dew-train " + config + " --base base --data labelled --set checkpoint.keep_last=9 -o ";
  shop.must_run("dew-window text labelled.csv --label-column label -t base -o labelled --context 12 && " +
                command + "run");
  CHECK(shop.experiment("run")["final_metrics"]["val"]["accuracy"] == 1.0);
  CHECK(shop.must_run("dew-sample predict run:latest labelled.csv") ==
        shop.must_run("dew-sample predict run labelled.csv"));

  shop.must_run("cp -r run parts && rm parts/model.* $(ls parts/checkpoints/* | tail -n 1) && " + command +
                "parts");
  shop.check_same_run("run", "parts");
}

}  // namespace dew::test
