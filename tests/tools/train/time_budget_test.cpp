#include "tools/image_workshop.h"
#include "tools/rank_workshop.h"

// How near a run ends to its budget is a matter for scripts/bench.
namespace dew::test {
namespace {

std::string timed(const std::string& run, const std::string& options = "") {
  return fmt::format(
      "dew-train config.json --data data --device cpu --threads 1 -o {} --budget 2s --set eval.every=50 "
      "--set checkpoint.every=0 --set checkpoint.final=last --set train.log_every=50 {}",
      run, options);
}

}  // namespace

TEST_CASE("a budget of time becomes recorded steps, which give the same bits again") {
  const RankWorkshop shop;
  shop.must_run(timed("run", "--set eval.prompts=The --set eval.preview_tokens=2"));
  const Json record = shop.experiment("run");
  CHECK(record["budget_seconds"] == 2);
  CHECK(record["final_metrics"]["step"] == record["config"]["train"]["steps"]);
  shop.write("recorded.json", to_line(record["config"]));
  shop.must_run("dew-train recorded.json --data data --device cpu -o again");
  shop.check_same_run("run", "again");
}

TEST_CASE("a run with a budget of time resumes with the steps that it began with") {
  const RankWorkshop shop;
  REQUIRE(shop.run(timed("run", "--time-limit 0.001s")).status == 75);
  const Json steps = shop.experiment("run")["config"]["train"]["steps"];
  check_refusal(shop.run(timed("run", "--budget 1h")), 2, {"follows from --budget 2", "train.steps"});
  const Outcome resumed = shop.run(timed("run"));
  CHECK(resumed.status == 0);
  CHECK_THAT(resumed.err, contains("resuming") && !contains("a step takes"));
  CHECK(shop.experiment("run")["final_metrics"]["step"] == steps);
  CHECK_THAT(shop.run(timed("run")).err, contains("already finished") && !contains("not applied"));
  CHECK_THAT(shop.run(timed("run", "--set eval.windows=3")).err, contains("eval settings were not applied"));
}

TEST_CASE("a run keeps its budget of time unless --set gives it a length") {
  const RankWorkshop shop;
  REQUIRE(shop.run(timed("run", "--time-limit 0.001s")).status == 75);
  const Json began = shop.experiment("run");
  std::string plain = timed("run");
  plain.erase(plain.find("--budget 2s"), 11);
  shop.must_run(plain);
  CHECK(shop.experiment("run")["config"] == began["config"]);
  CHECK(shop.experiment("run")["budget_seconds"] == 2);

  const int64_t longer = began["config"]["train"]["steps"].get<int64_t>() + 3;
  shop.must_run(fmt::format("{} --set train.steps={}", plain, longer));
  CHECK(shop.experiment("run")["final_metrics"]["step"] == longer);
}

TEST_CASE("a run with a budget of time ends with its best model, where its steps can be ranked") {
  const ImageWorkshop shop;
  const std::string train = "dew-train config.json --data data --device cpu -o run ";
  const auto final_of = [&](const std::string& options) {
    const Json plan = parse_json(shop.must_run(train + "--dry-run --json " + options), "plan");
    return plan["config"]["checkpoint"]["final"].get<std::string>();
  };
  CHECK(final_of("") == "last");
  CHECK(final_of("--budget 10s") == "best");
  CHECK(final_of("--budget 10s --set checkpoint.final=last") == "last");
  CHECK(final_of("--budget 10s --set checkpoint.keep_best=0") == "last");
  CHECK(final_of("--budget 10s --set objective.kind=jepa") == "last");
  CHECK(final_of("--budget 10s --set objective.kind=jepa --set checkpoint.best_metric=accuracy/knn") ==
        "best");
  REQUIRE(shop.run(train + "--budget 10s --time-limit 0.001s").status == 75);
  CHECK(final_of("--budget 10s") == "best");
}

TEST_CASE("a run that ends with its best model finds it before the first regular validation") {
  const RankWorkshop shop;
  const std::string options =
      "--set train.steps=150 --set train.batch=32 --set eval.every=100 --set checkpoint.every=0";
  shop.must_run(shop.train("last", options));
  shop.must_run(shop.train("best", options + " --set checkpoint.final=best"));
  CHECK(shop.logged("best", "train") == shop.logged("last", "train"));
  CHECK(shop.logged("last", "val").size() == 2);
  const auto loss = [&](const std::string& model) -> double {
    return parse_json(shop.must_run(fmt::format("dew-sample score {} --data data --json", model)),
                      "score")["loss"];
  };
  CHECK(loss("best") < loss("last:best") - 0.5);
}

TEST_CASE("a budget of time is refused where it cannot hold") {
  const RankWorkshop shop;
  check_refusal(shop.run(timed("run", "--budget 0.0001s")), 2, {"--budget", "give more time"});
  check_refusal(shop.run(timed("run", "--set train.epochs=2")), 2, {"--budget", "train.epochs"});
  CHECK(parse_json(shop.must_run(timed("run", "--dry-run --json")), "plan")["steps"] >= 1);
  CHECK(!shop.has("run"));
  shop.must_run(shop.train("plain"));
  check_refusal(shop.run(timed("plain")), 2, {"no --budget"});
}

#ifdef DEW_WITH_MPI
TEST_CASE("sharded ranks agree on the steps of a budget of time") {
  const RankWorkshop shop;
  shop.must_run(
      shop.on(2) +
      timed("run", "--budget 4s --set mesh.fsdp=2 --set eval.prompts=The --set eval.preview_tokens=2"));
  CHECK(shop.has("run/model.safetensors.zst"));
}
#endif

}  // namespace dew::test
