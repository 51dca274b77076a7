#include "tools/training_workshop.h"

namespace dew::test {

TEST_CASE("a run starts from another model's weights and settings") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("base", "--set model.family=gpt2"));
  shop.write("config.json",
             R"({"train": {"steps": 2, "init_from": "base"}, "schedule": {"kind": "constant"}})");
  shop.must_run(shop.train("frozen", "--set optimizer.lr=0 --set optimizer.adamw_lr=0 --set train.ema=0"));
  shop.must_run("dew-ckpt diff base frozen");
  CHECK(shop.experiment("frozen")["config"]["model"] == shop.experiment("base")["config"]["model"]);

  check_refusal(shop.run(shop.train("run", "--set model.heads=2")), 2, {"model.heads is 2", "has 4"});
  check_refusal(shop.run(shop.train("run", "--set model.context=12")), 2, {"model.context is 12", "has 24"});
  check_refusal(shop.run(shop.train("run", "--set train.init_from=nowhere")), 1,
                {"train.init_from", "nowhere"});
  shop.must_run(
      "dew-tokenize train book.txt -o alien.json --vocab-size 270 && "
      "dew-window text book.txt -t alien.json -o alien --context 24");
  check_refusal(shop.run(shop.train("run", "--data alien")), 1,
                {shop.experiment("base")["tokenizer"]["fingerprint"], "-t base"});
  CHECK_FALSE(shop.has("run"));

  // Once it has saved, it needs its base no more.
  shop.must_run(shop.train("whole", "--set train.steps=4 --set model.dropout=0.2") + " && " +
                shop.train("run", "--set model.dropout=0.2") + " && rm -r base && " +
                shop.train("run", "--set train.steps=4 --set model.dropout=0.2"));
  shop.must_run("dew-ckpt diff whole run");
}

TEST_CASE("the embedding grows by the special tokens that the tokenizer has gained") {
  const TrainingWorkshop shop;
  const std::string recipe = GENERATE("--set model.bias=true", "--set model.family=gpt2");
  shop.must_run(shop.train("base", recipe));
  shop.must_run(
      "dew-tokenize train book.txt -o more.json --vocab-size 282 --special '<a>' --special '<b>' && "
      "dew-window text book.txt -t more.json -o more --context 24");
  shop.must_run(shop.train("run",
                           "--data more --set train.init_from=base --set train.steps=1 --set optimizer.lr=0 "
                           "--set optimizer.adamw_lr=0"));
  const auto logits = [&](const std::string& run) {
    return parse_json(shop.must_run("dew-sample logits --prompt The " + run), run).get<std::vector<double>>();
  };
  std::vector<double> expected = logits("base");
  double mean = 0;
  for (const double logit : expected) mean += logit / 280;
  expected.insert(expected.end(), 2, mean);
  CHECK_THAT(logits("run"), Catch::Matchers::Approx(expected).margin(1e-5));
}

TEST_CASE("datasets are mixed by weight and validated each alone and together") {
  const TrainingWorkshop shop;
  shop.must_run(
      "tail -c 4000 $DEW_SOURCE/tests/data/bytebpe/corpus.txt | dew-window text -t tok.json -o short "
      "--context 6");
  shop.must_run(shop.train("run", "--data short:2 --data data"));
  // 120 windows, of which the last of each dataset may be padded.
  const int64_t tokens = shop.experiment("run")["final_metrics"]["tokens"];
  CHECK(tokens <= 80 * 6 + 40 * 24);
  CHECK(tokens > 79 * 6 + 39 * 24);
  CHECK(shop.logged("run", "val").at(20) ==
        Approx((2 * shop.logged("run", "val/short").at(20) + shop.logged("run", "val/data").at(20)) / 3));

  const std::string plateau =
      "--data short:2 --data data --set eval.plateau.min_delta=100 --set eval.plateau.metric=";
  CHECK_THAT(shop.run(shop.train("part", plateau + "val/short.loss --set eval.plateau.patience=1")).err,
             contains("ending at step 10: val/short.loss"));
  check_refusal(shop.run(shop.train("none", plateau + "val/long.loss")), 2, {"val/long.loss", "mixed"});

  shop.must_run(shop.train("run", "--data short:1 --data data:0.5"));
  check_refusal(shop.run(shop.train("run", "--data short --data data")), 1,
                {"short (66.67%)", "short (50%)"});
}

TEST_CASE("a dry run tells what the real one will be and writes nothing") {
  const TrainingWorkshop shop;
  const std::vector<std::string> before = shop.list();
  const std::string options =
      "--set train.ema=0.9 --set train.epochs=2 --set eval.plateau=9 --set eval.suites.a=data ";
  const Json forecast = parse_json(shop.must_run(shop.train("run", options + "--dry-run --json")), "dry run");
  const std::string text = shop.must_run("dew-train config.json --data data --dry-run " + options);
  CHECK(shop.list() == before);
  CHECK_THAT(text, contains("// FLOPs") && contains("// time        about") && contains("gradients") &&
                       contains("average"));

  shop.write("config.json", text);
  shop.must_run(shop.train("run"));
  const Json experiment = shop.experiment("run");
  CHECK(forecast["config"] == experiment["config"]);
  CHECK(forecast["seconds"] > 0);
  CHECK(forecast["parameters"] == experiment["parameters"]);
  CHECK(forecast["steps"] == experiment["final_metrics"]["step"]);
  CHECK(forecast["memory"]["average"] == forecast["memory"]["gradients"]);

  // The usual estimate is six FLOPs for each parameter and token, and the attention of a short context adds
  // little.
  const Json gpt2 = parse_json(shop.must_run("dew-train $DEW_SOURCE/configs/gpt2-124m.json --data data "
                                             "--dry-run --json --set model.context=24 --set model.layers=40"),
                               "dry run");
  CHECK(gpt2["seconds"].is_null());  // timing it would take too much of a login node
  CHECK(gpt2["flops_per_step"].get<double>() ==
        Approx(6 * gpt2["parameters"].get<double>() * gpt2["tokens_per_step"].get<double>()).epsilon(0.02));

  const Outcome too_large = shop.run(shop.train(
      "run", "--dry-run --set model.ffn_width=500000 --set model.width=131072 --set model.head_dim=8"));
  check_refusal(too_large, 2, {"smaller model"});
  CHECK_THAT(too_large.out, contains("// memory"));
}

}  // namespace dew::test
