#include <cmath>

#include "tools/training_workshop.h"

namespace dew::test {

TEST_CASE("a run learns and leaves its records") {
  const TrainingWorkshop shop;
  CHECK(shop.must_run(shop.train("run")).empty());
  CHECK(shop.list("run/checkpoints") == std::vector<std::string>{"step-000007.safetensors.zst",
                                                                 "step-000014.safetensors.zst",
                                                                 "step-000020.safetensors.zst"});

  const std::vector<Json> lines = shop.metrics("run");
  REQUIRE(lines.size() == 20 + 4);
  CHECK(lines.front()["loss"].get<double>() == Approx(std::log(280)));  // the head starts at zero
  CHECK(lines.front()["lr"].get<double>() == Approx(0.03 / 9));
  CHECK(lines.back()["split"] == "val");
  CHECK(lines.back()["loss"].get<double>() < std::log(280) - 0.5);

  const Json experiment = shop.experiment("run");
  for (const char* key :
       {"run_id", "start_time", "tokenizer", "dataset", "hardware", "seed", "command_line"}) {
    CHECK(experiment.contains(key));
  }
  CHECK(experiment["config"]["model"]["context"] == 24);
  CHECK(experiment["final_metrics"]["val"]["loss"] == lines.back()["loss"]);
  const Json score =
      parse_json(shop.must_run("dew-sample score run --data data --device cpu --json"), "score");
  CHECK(score["loss"].get<double>() == Approx(lines.back()["loss"].get<double>()).epsilon(1e-6));
}

TEST_CASE("threads and recomputation change no bit of a run") {
  const std::string recipe = GENERATE("", "--set model.family=gpt2 --set optimizer.kind=adamw");
  const TrainingWorkshop shop;
  shop.must_run(shop.train("one", recipe + " --threads 1"));
  shop.must_run(shop.train("two", recipe + " --threads 2"));
  shop.must_run(shop.train("recomputed", recipe + " --threads 3 --set train.recompute=true"));
  shop.check_same_run("one", "two");
  shop.check_same_run("one", "recomputed");
  shop.must_run(shop.train("reseeded", recipe + " --set train.seed=1"));
  CHECK(shop.run("dew-ckpt diff one reseeded").status == 3);
}

TEST_CASE("the micro-batch changes only the rounding") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("split") + " && " + shop.train("whole", "--set train.micro_batch=null"));
  CHECK(shop.experiment("whole")["choices"]["micro_batch"] == 6);
  CHECK(shop.metrics("split").back()["loss"].get<double>() ==
        Approx(shop.metrics("whole").back()["loss"].get<double>()).epsilon(1e-3));
}

TEST_CASE("an epoch takes every window once and a shorter context scores every target") {
  const TrainingWorkshop shop;
  const std::string context = GENERATE("24", "10", "100");
  shop.must_run(shop.train("run", "--set train.epochs=1 --set train.batch=1 --set model.context=" + context));
  const auto targets = [&](const std::string& split) {
    return std::stoi(shop.must_run("dew-window show data --json --count 1000 --split " + split +
                                   " | grep -o '\"weights\":.*' | tr -cd 1 | wc -c"));
  };
  const Json totals = shop.experiment("run")["final_metrics"];
  CHECK(totals["tokens"] == targets("train"));
  CHECK(totals["val"]["targets"] == targets("val"));
}

TEST_CASE("a context that the windows cannot fill gets a warning") {
  const TrainingWorkshop shop;
  CHECK(shop.run(shop.train("full", "--quiet")).err.empty());
  CHECK_THAT(shop.run(shop.train("long", "--set model.context=25")).err, contains("never trained"));
}

TEST_CASE("every shipped config and the empty one train") {
  const TrainingWorkshop shop;
  const std::string config = GENERATE("tiny", "shakespeare-char", "gpt2-124m", "llama-135m", "");
  shop.write("empty.json", "{}");
  shop.must_run("dew-train " + (config.empty() ? "empty" : "$DEW_SOURCE/configs/" + config) +
                ".json --data data -o run --set model.layers=1 --set train.steps=1 --set train.batch=2");
  CHECK(shop.experiment("run")["final_metrics"]["step"] == 1);
}

TEST_CASE("a bad config or dataset is refused before anything is written") {
  const TrainingWorkshop shop;
  const auto refused = [&](const std::string& extra, int status, std::initializer_list<std::string> parts) {
    INFO(extra);
    check_refusal(shop.run(shop.train("run", extra)), status, parts);
    CHECK_FALSE(shop.has("run"));
  };
  refused("--set model.n_layer=3", 2, {"config.json", "model.n_layer", "model.layers"});
  refused("--set optimiser.lr=1", 2, {"optimiser", "optimizer"});
  refused("--set layers=3", 2, {"did you mean \"model.layers\""});
  refused("--set train.lr=0.1", 2, {"train.lr", "did you mean \"optimizer.lr\""});
  refused("--set model.rope_scaling.facter=2", 2, {"did you mean \"model.rope_scaling.factor\""});
  refused("--set model.layers=two", 2, {"model.layers", "whole number", "\"two\""});
  refused("--set model.kv_heads=3", 2, {"model.kv_heads", "divide"});
  refused("--set optimizer.betas=[0.9]", 2, {"optimizer.betas", "2 numbers"});
  refused("--set checkpoint.every=soon", 2, {"checkpoint.every", "30m"});
  refused("--set train.steps", 2, {"KEY=VALUE"});
  refused(
      "--set model.width=131072 --set model.head_dim=8 --set model.ffn_width=500000 --set model.layers=1000",
      2, {"weights", "smaller model"});
  refused("--set model.layers=1024 --set model.family=gpt2", 2, {"tensors", "model.layers"});
  refused("--data nowhere", 1, {"nowhere"});
  for (const std::string shard : {"damaged/train.ids.00000.npy", "damaged/val.ids.00000.npy"}) {
    shop.must_run("rm -rf damaged && cp -r data damaged && printf xx | dd conv=notrunc bs=1 seek=130 of=" +
                  shard);
    refused("--data damaged", 1, {shard, "checksum"});
  }

  shop.write("config.json", "{\"model\": {\n\"layers\": }");
  refused("", 2, {"config.json", "line 2"});
  shop.write("config.json", R"({"model.layers": 2})");
  refused("", 2, {"model.layers", "nested objects"});
  shop.write("config.json", "");
  refused("", 2, {"config.json", "empty"});
  shop.write("config.json", R"({"extends": "config.json"})");
  refused("", 2, {"extend each other"});
  shop.must_run("rm config.json");
  refused("", 1, {"config.json", "No such file"});
}

TEST_CASE("a run never lands among other files") {
  const TrainingWorkshop shop;
  shop.write("notes/keep.txt", "mine");
  check_refusal(shop.run(shop.train("notes")), 1, {"notes", "keep.txt"});
  CHECK(shop.list("notes") == std::vector<std::string>{"keep.txt"});
  check_refusal(shop.run(shop.train("book.txt")), 1, {"book.txt", "is a file"});
  check_refusal(shop.run(shop.train("-")), 2, {"stdout"});
  shop.must_run("mkdir -p logged/lost+found && " + shop.train("logged", "2>logged/train.log"));
}

TEST_CASE("a diverging run names the step and the value and keeps its last good checkpoint") {
  const TrainingWorkshop shop;
  const std::string settings = "--set optimizer.kind=adamw --set optimizer.lr=1e30 --set checkpoint.every=1";
  const Outcome outcome = shop.run(shop.train("run", settings));
  const std::vector<std::string> kept = shop.list("run/checkpoints");
  REQUIRE_FALSE(kept.empty());
  check_refusal(outcome, 1, {"step " + std::to_string(kept.size() + 1) + ":", "not finite"});
  shop.must_run("dew-ckpt verify run");
  CHECK_FALSE(shop.has("run/model.safetensors.zst"));
}

}  // namespace dew::test
