#include <cmath>
#include <numbers>

#include "tools/table_workshop.h"
#include "tools/training_workshop.h"

namespace dew::test {

TEST_CASE("train on a table: the loss comes within 5% of the best possible") {
  const TableWorkshop shop(4000);
  shop.must_run(shop.train("run",
                           "--set objective.real_loss=squared --set train.steps=500 --set train.batch=32 "
                           "--set eval.every=0 --set checkpoint.every=0"));
  const Json scores = shop.validation("run");
  // One event says nothing of the next action. The noise has a variance of 25, and the amounts of 150.
  const double action = (std::log(4) - 15 * (0.7 * std::log(0.7) + 0.3 * std::log(0.1))) / 16;
  const double best = action + 25.0 / 150;
  INFO(scores << " against " << best);
  CHECK(std::abs(scores["loss"].get<double>() / best - 1) < 0.05);
  CHECK(scores["accuracy/action"].get<double>() == Approx((0.25 + 15 * 0.7) / 16).margin(0.025));
  CHECK(scores["baseline_last_accuracy/action"].get<double>() == Approx(0.25).margin(0.025));
  CHECK(scores["mae/amount"].get<double>() == Approx(5 * std::sqrt(2 / std::numbers::pi)).epsilon(0.05));
  CHECK(shop.json_lines("dew-sample score run --data data --json").at(0)["loss"].get<double>() ==
        Approx(scores["loss"].get<double>()).epsilon(1e-6));
  CHECK_THAT(shop.read("run/report.html"),
             contains("val, training median") && contains("mean absolute error"));
}

TEST_CASE("train on a table: the baseline repeats the last event and skips missing targets") {
  const TableWorkshop shop;
  shop.write("held.csv",
             "user,time,action,amount\n1,2024-01-01,cart,100.0\n1,2024-01-02,cart,103.0\n"
             "1,2024-01-03,view,110.0\n1,2024-01-04,,\n");
  shop.must_run(shop.train("run") +
                " && dew-window table held.csv -o held --like run --context 16 --ratios 0,1");
  const Json scores = shop.json_lines("dew-sample score run --data held --json").at(0);
  CHECK(scores["targets"] == 2);
  CHECK(scores["baseline_last_accuracy/action"].get<double>() == Approx(1.0 / 2));
  CHECK(scores["baseline_last_mae/amount"].get<double>() == Approx((3 + 7) / 2.0));
}

TEST_CASE("train on a table: each objective resumes to the same bits on other threads") {
  const std::string objective = GENERATE(
      "--set objective.view_stride=3 --set model.context=8 --set model.family=gpt2",
      "--set objective.kind=final_value",
      "--set objective.kind=ranking --set objective.max_dense_labels=2 --set objective.negatives=8",
      "--set objective.kind=forecast --set objective.horizon=3",
      "--set objective.kind=next_occurrence --set objective.column=action --set objective.values=cart",
      "--set objective.kind=masked --set objective.mean_span=2");
  INFO(objective);
  const TableWorkshop shop;
  shop.must_run(shop.train("whole", objective + " --threads 1") +
                " && cp -r whole cut && rm cut/model.* cut/checkpoints/step-00001* && rm -f "
                "cut/checkpoints/step-000008.*");
  CHECK_THAT(shop.run(shop.train("cut", objective + " --threads 3")).err, contains("from step 5"));
  CHECK(shop.run("dew-ckpt diff whole cut").status == 0);
  CHECK(shop.validation("whole") == shop.validation("cut"));
  CHECK(shop.json_lines("dew-sample score cut --data data --json").at(0)["loss"].get<double>() ==
        Approx(shop.validation("whole")["loss"].get<double>()).epsilon(1e-6));
}

TEST_CASE("train on a table: a column's figure ranks checkpoints and a model starts another") {
  const TableWorkshop shop;
  shop.must_run(shop.train("base",
                           "--set objective.kind=masked --set objective.targets=amount "
                           "--set checkpoint.keep_best=1 --set checkpoint.best_metric=mae/amount"));
  CHECK_THAT(shop.must_run("dew-ckpt info base:best"), contains(": action, amount"));
  shop.must_run(
      "dew-ckpt average base:5 base:10 -o mean.safetensors.zst && dew-sample embed mean.safetensors.zst "
      "events.csv");
  shop.must_run(
      "echo {} | dew-train - --data data -o next --base base --set train.steps=1 --set optimizer.lr=0 "
      "--set optimizer.adamw_lr=0 --set objective.kind=masked --set objective.joint=false --set "
      "train.precision=fp32");
  CHECK(shop.validation("next")["loss/amount"].get<double>() ==
        Approx(shop.validation("base")["loss/amount"].get<double>()));
  CHECK(shop.validation("next")["loss/action"].get<double>() == Approx(std::log(7)));
  check_refusal(shop.run(shop.train("x", "--base base --set objective.inputs=action")), 2,
                {"objective.inputs"});
  check_refusal(shop.run(shop.train("x", "--base base --set model.width=64")), 2, {"model.width", "32"});
}

TEST_CASE("a run that ends with its best step's model has finished, and can go on") {
  const TableWorkshop shop(12);
  const auto train = [&](const std::string& folder, int64_t steps) {
    return shop.train(
        folder,
        fmt::format("--set checkpoint.final=best --set checkpoint.keep_last=1 --set schedule.kind=constant "
                    "--set eval.every=10 --set train.steps={}",
                    steps));
  };
  const Outcome first = shop.run(train("run", 200));
  const Json metrics = read_json_file(shop / "run/experiment.json")["final_metrics"];
  REQUIRE(metrics["step"] < 200);
  CHECK_THAT(first.err,
             contains(fmt::format("from step {}, which scored best", metrics["step"].get<int64_t>())));
  CHECK(shop.must_run("dew-sample predict run events.csv") ==
        shop.must_run(fmt::format("dew-sample predict run:{} events.csv", metrics["step"].get<int64_t>())));
  CHECK(shop.must_run("dew-sample predict run events.csv") !=
        shop.must_run("dew-sample predict run:latest events.csv"));
  CHECK(shop.json_lines("dew-sample score run --data data --json").at(0)["loss"].get<double>() ==
        Approx(metrics["val"]["loss"].get<double>()));
  CHECK_THAT(shop.run(train("run", 200)).err, contains("has already finished"));

  shop.must_run(train("run", 220) + " && " + train("whole", 220));
  CHECK(
      shop.run("dew-ckpt diff whole run && dew-ckpt diff whole:latest run:latest && dew-ckpt verify run:200")
          .status == 0);
  check_refusal(shop.run(train("x", 1) + " --set checkpoint.keep_best=0"), 2,
                {"checkpoint.final", "keep_best"});
}

TEST_CASE("train on a table: what cannot work is refused by name") {
  const TableWorkshop shop;
  const auto refused = [&](const std::string& setting, std::initializer_list<std::string> words) {
    check_refusal(shop.run(shop.train("run", "--set " + setting)), 2, words);
  };
  refused("objective.targets=price", {"price", "action, amount"});
  refused("objective.target_offset=2", {"--max-target-offset 2"});
  refused("model.context=17", {"--context 17"});
  refused("objective.kind=next_occurrence", {"objective.column"});
  refused("objective.class_weights.action.sell=2", {"sell", "cart"});
  refused("objective.loss_weights.amount=-1", {"loss_weights.amount"});
  refused("objective.kind=masked --set objective.rate=0.05", {"objective.rate", "none of 16"});
  refused("eval.prompts=a", {"eval.prompts"});
  refused("train.lora.rank=2", {"train.lora", "text"});
  refused("eval.plateau.metric=accuracy/amount", {"val.accuracy/amount", "mae/COLUMN"});
  CHECK_FALSE(shop.has("run"));
  shop.must_run("head -n 6 events.csv | dew-window table -o short --context 16 --like data --ratios 1");
  CHECK_THAT(shop.run("dew-train config.json --data short -o idle --set objective.kind=masked").err,
             contains("step 1: its batch holds no target"));
  shop.must_run("head -n 300 events.csv | dew-window table -o other --context 16 --id user --order time");
  check_refusal(shop.run(shop.train("run", "--data other")), 1, {"columns", "--like data"});
}

TEST_CASE("a masked model of text is scored and embeds both ways but writes nothing") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("run", "--set objective.kind=masked"));
  CHECK(shop.experiment("run")["config"]["objective"]["mask_token"] == "<pad>");
  const Json scores = Json::parse(shop.must_run("dew-sample score run --data data --json"));
  CHECK(scores["loss"].get<double>() == Approx(shop.logged("run", "val").at(20)).epsilon(1e-5));
  CHECK(shop.logged("run", "val").at(20) < shop.logged("run", "train").at(1));

  // A causal model's mean over two tokens would follow from the two states that it gives as last ones.
  const auto first_value = [&](const std::string& text, const std::string& pooling) {
    return Json::parse(shop.must_run("printf '" + text + "' | dew-sample embed run --pooling " +
                                     pooling))["embedding"][0]
        .get<double>();
  };
  CHECK(2 * first_value("#$", "mean") !=
        Approx(first_value("#", "last") + first_value("#$", "last")).epsilon(1e-4));

  for (const char* command :
       {"dew-sample generate run", "dew-sample score run book.txt", "dew-ckpt export run --format hf -o hf"})
    check_refusal(shop.run(command), 1, {"hidden tokens", "embed"});
  check_refusal(shop.run("dew-sample predict run book.txt"), 1, {"model of text"});
  check_refusal(shop.run(shop.train("x", "--set objective.kind=masked --set objective.mask_token=e")), 2,
                {"mask_token", "--special"});
}

}  // namespace dew::test
