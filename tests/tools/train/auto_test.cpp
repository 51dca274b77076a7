#include "tools/image_workshop.h"
#include "tools/rank_workshop.h"

// Whether it chooses well is a matter for scripts/bench. Here the data is so small that it, and not the
// clock, decides.
namespace dew::test {
namespace {

std::string automatic(const std::string& options) {
  return "dew-train auto --data data --device cpu --threads 1 --budget 60s " + options;
}

Json planned(const Scratch& shop, const std::string& options) {
  return parse_json(shop.must_run(automatic("--dry-run --json " + options)), "plan")["config"];
}

}  // namespace

TEST_CASE("auto says what it chose and records it, so that a resume and a rerun give the same bits") {
  const TrainingWorkshop shop;
  const Outcome first = shop.run(automatic("-o run --time-limit 0.001s"));
  REQUIRE(first.status == 75);
  const Json config = shop.experiment("run")["config"];
  CHECK_THAT(first.err,
             contains(fmt::format("auto: 2 layers of width {}", to_line(config["model"]["width"]))) &&
                 contains(fmt::format("auto: batch {}, lr ", to_line(config["train"]["batch"]))));
  const Outcome resumed = shop.run(automatic("-o run"));
  CHECK(resumed.status == 0);
  CHECK_THAT(resumed.err, contains("resuming") && !contains("auto:"));
  CHECK(shop.experiment("run")["config"] == config);

  shop.write("recorded.json", to_line(config));
  shop.must_run("dew-train recorded.json --data data --device cpu -o again");
  shop.check_same_run("run", "again");
}

TEST_CASE("auto trains a small model on little data, for few epochs and with dropout") {
  const TrainingWorkshop shop;
  const Outcome outcome = shop.run(automatic("--dry-run --json"));
  CHECK_THAT(outcome.err, contains("may end early"));
  const Json plan = parse_json(outcome.out, "plan");
  CHECK(plan["config"]["model"]["width"] == 32);
  CHECK(plan["epochs"][0] < 20);
  CHECK(plan["config"]["model"]["dropout"] > 0.1);
  CHECK(plan["config"]["checkpoint"]["final"] == "best");
}

TEST_CASE("what the user sets wins over auto") {
  const TrainingWorkshop shop;
  const Json config = planned(shop, "--set model.width=48 --set train.batch=5 --set optimizer.lr=0.011");
  CHECK(config["model"]["width"] == 48);
  CHECK(config["train"]["batch"] == 5);
  CHECK(config["optimizer"]["lr"] == 0.011);
  CHECK(planned(shop, "--set model.heads=3")["model"]["width"] == 96);
  // Muon's rates would wreck AdamW.
  CHECK(planned(shop, "--set optimizer.kind=adamw")["optimizer"]["lr"] == 0.001);

  shop.must_run(shop.train("base"));
  const Json tuned = planned(shop, "--base base --budget 30s");
  const Json untimed =
      parse_json(shop.must_run("echo {} | dew-train - --data data --base base --dry-run --json"), "plan");
  CHECK(tuned["train"]["steps"] == untimed["steps"]);
  CHECK(tuned["model"]["ffn_width"] == 48);
  CHECK(tuned["optimizer"]["kind"] == "adamw");
}

TEST_CASE("precision auto takes fp32 for a full fine-tune whose updates bf16 would not see") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("base"));
  const auto precision = [&](const std::string& options) {
    return parse_json(
        shop.must_run(shop.train("run", "--dry-run --json --set train.precision=auto " + options)),
        "plan")["precision"];
  };
  CHECK(precision("--base base --set optimizer.lr=1e-5") == "fp32");
  CHECK(precision("--base base --set optimizer.lr=1e-3") == precision(""));
  CHECK(precision("--base base --set optimizer.lr=1e-5 --set train.lora.rank=2") == precision(""));
}

TEST_CASE("auto is refused where it has nothing to go by") {
  const TrainingWorkshop shop;
  check_refusal(shop.run("dew-train auto --data data -o run"), 2, {"auto", "--budget 30m"});
  check_refusal(shop.run(automatic("-o run --set auto=yes")), 2, {"auto must be true or false"});
  check_refusal(shop.run(automatic("-o run --set model.widht=64")), 2, {"widht"});
  CHECK(!shop.has("run"));
  check_refusal(ImageWorkshop().run(automatic("-o run")), 2, {"writes text", "supervised"});
}

TEST_CASE("the whole validation split is scored at the end unless that is turned off") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("whole", "--set eval.windows=1"));
  shop.must_run(shop.train("part", "--set eval.windows=1 --set eval.whole_at_end=false"));
  CHECK(shop.logged("whole", "val.all").size() == 1);
  CHECK(shop.logged("part", "val.all").empty());
  CHECK(shop.logged("part", "val") == shop.logged("whole", "val"));
}

#ifdef DEW_WITH_MPI
TEST_CASE("ranks agree on what auto chooses") {
  const RankWorkshop shop;
  shop.must_run(shop.on(2) + automatic("-o run"));
  CHECK(shop.experiment("run")["config"]["train"]["batch"].get<int64_t>() % 2 == 0);
  CHECK(shop.has("run/model.safetensors.zst"));
}
#endif

}  // namespace dew::test
