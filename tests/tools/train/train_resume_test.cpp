#include <fmt/format.h>

#include "tools/training_workshop.h"

namespace dew::test {
namespace {

/// Leaves `folder` as a kill after step 14's checkpoint would.
void copy_interrupted(const TrainingWorkshop& shop, const std::string& folder) {
  shop.must_run(fmt::format(
      "cp -r whole {0} && cd {0} && rm model.* checkpoints/step-000020.* && truncate -s -30 metrics.jsonl",
      folder));
}

}  // namespace

TEST_CASE("7 + 13 steps give the bits and the losses of 20") {
  const std::string recipe = GENERATE("--set train.precision=fp32", "--set train.precision=bf16",
                                      "--set model.family=gpt2 --set optimizer.kind=adamw");
  const TrainingWorkshop shop;
  shop.must_run(shop.train("whole", recipe));
  copy_interrupted(shop, "parts");
  shop.must_run("rm parts/checkpoints/step-000014.*");

  CHECK_THAT(shop.run(shop.train("parts", recipe + " --threads 1")).err, contains("from step 7"));
  shop.check_same_run("whole", "parts");
  shop.must_run("cmp {whole,parts}/checkpoints/step-000020.safetensors.zst");
  CHECK(shop.experiment("parts")["resumes"].size() == 1);
}

TEST_CASE("a run keeps the precision that auto gave it on another processor") {
  const std::string precision = GENERATE("fp32", "bf16");
  const TrainingWorkshop shop;
  const std::string options = "--set train.precision=auto --set schedule.kind=constant ";
  shop.must_run(shop.train("run", options + "--set train.steps=7"));
  Json record = shop.experiment("run");
  record["choices"]["precision"] = precision;
  shop.write("run/experiment.json", to_line(record));

  CHECK_THAT(shop.run(shop.train("run", options)).err,
             contains("parameters in " + precision) && contains("from step 7"));
  CHECK(shop.experiment("run")["choices"]["precision"] == precision);
  CHECK_THAT(shop.run(shop.train("run", options + "--set train.precision=" + precision)).err,
             contains("already finished"));
  const std::string other = precision == "fp32" ? "bf16" : "fp32";
  check_refusal(shop.run(shop.train("run", options + "--set train.precision=" + other)), 2,
                {"train.precision"});
}

TEST_CASE("bf16 tracks fp32") {
  const TrainingWorkshop shop;
  for (const std::string precision : {"fp32", "bf16"})
    shop.must_run(shop.train(precision, "--set train.precision=" + precision));
  const double exact = shop.logged("fp32", "val").at(20);
  const double rounded = shop.logged("bf16", "val").at(20);
  CHECK(rounded != exact);
  CHECK(rounded == Approx(exact).epsilon(0.01));
}

TEST_CASE("a damaged checkpoint is skipped by name") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("whole"));
  copy_interrupted(shop, "cut");
  shop.must_run("truncate -s -100 cut/checkpoints/step-000014.*");
  const std::string said = shop.run(shop.train("cut")).err;
  CHECK_THAT(said, contains("skipping cut/checkpoints/step-000014") && contains("from step 7"));
  shop.check_same_run("whole", "cut");

  copy_interrupted(shop, "ruined");
  shop.must_run("truncate -s 100 ruined/checkpoints/*");
  check_refusal(shop.run(shop.train("ruined")), 1, {"step-000007", "No checkpoint is intact"});
  CHECK(shop.list("ruined/checkpoints").size() == 2);
}

TEST_CASE("a finished run is left as it is and a lost model is written again") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("whole") + " && cp -r whole lost && rm lost/model.*");
  const std::string listing = "find whole -type f -printf '%p %s %T@\\n' | sort";
  const std::string before = shop.must_run(listing);
  shop.must_run(shop.train("whole"));
  CHECK(shop.must_run(listing) == before);

  shop.must_run(shop.train("lost"));
  shop.check_same_run("whole", "lost");
}

TEST_CASE("a raised budget continues a run and a lowered one is refused") {
  const TrainingWorkshop shop;
  const std::string constant = "--set schedule.kind=constant --set eval.every=10 ";
  shop.must_run(shop.train("whole", constant) + " && " +
                shop.train("raised", constant + "--set train.steps=10"));
  CHECK_THAT(shop.run(shop.train("raised", constant)).err, contains("the run had 10 steps and now has 20"));
  shop.check_same_run("whole", "raised");
  check_refusal(shop.run(shop.train("raised", constant + "--set train.steps=15")), 2, {"step 20", "15"});
  CHECK(shop.has("raised/model.safetensors.zst"));
}

TEST_CASE("resuming names what differs from the run") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("run"));
  const Json stored = shop.experiment("run");
  check_refusal(shop.run(shop.train("run", "--set optimizer.lr=0.5 --set train.seed=3")), 2,
                {"optimizer.lr was 0.03 and is now 0.5", "train.seed was 0 and is now 3"});

  shop.must_run("dew-window text book.txt -t tok.json -o strided --context 24 --stride 5");
  check_refusal(shop.run(shop.train("run", "--data strided")), 1,
                {"dataset", stored["dataset"]["fingerprint"]});

  shop.must_run(
      "dew-tokenize train book.txt -o other.json --vocab-size 270 && dew-window text book.txt -t other.json "
      "-o other --context 24");
  const Json other = parse_json(shop.must_run("dew-tokenize info -t other.json --json"), "info");
  check_refusal(shop.run(shop.train("run", "--data other")), 1,
                {stored["tokenizer"]["fingerprint"], other["fingerprint"]});
  CHECK(shop.experiment("run") == stored);
}

TEST_CASE("a second job on a run folder is refused") {
  const TrainingWorkshop shop;
  check_refusal(shop.run("mkdir run && flock run/.lock " + shop.train("run")), 1, {"another job"});
  shop.must_run(shop.train("run", "--set checkpoint.keep_last=1"));
  CHECK(shop.list("run/checkpoints") == std::vector<std::string>{"step-000020.safetensors.zst"});
}

}  // namespace dew::test
