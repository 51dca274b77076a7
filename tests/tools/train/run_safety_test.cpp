// No launch of a run loses what an earlier one made, or mixes another run's work into it.
#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "tools/stepped_job.h"
#include "tools/training_workshop.h"

namespace dew::test {
namespace {

using Steps = std::vector<int64_t>;

constexpr auto kKeepOne = R"(--set 'checkpoint={"every": 2, "keep_last": 1, "keep_best": 0}' )";

}  // namespace

TEST_CASE("a resume deletes nothing that an earlier rule kept") {
  const TrainingWorkshop shop;
  const std::string command = shop.train("run", kKeepOne);
  shop.must_run(command + "--set checkpoint.keep_every=5 --set train.steps=12");
  shop.must_run(command + "--set train.steps=16 && " + command);
  CHECK(shop.kept("run") == Steps{5, 10, 12, 16, 20});

  // prune applies the present rules, and removes a step at which the run finished only when given one.
  shop.must_run("dew-ckpt prune run");
  CHECK(shop.kept("run") == Steps{12, 16, 20});
  shop.must_run("dew-ckpt prune run --keep-last 2");
  CHECK(shop.kept("run") == Steps{16, 20});
}

TEST_CASE("a changed best_metric keeps the checkpoint that was best by the old one") {
  const TrainingWorkshop shop;
  shop.must_run(
      "head -c 99 /dev/zero | dew-window text -t tok.json -o odd --context 24 --ratios 1 --input-format raw");
  const std::string command =
      shop.train("run", kKeepOne) + "--set checkpoint.keep_best=1 --set eval.suites.odd=odd ";
  shop.must_run(command + "--set checkpoint.best_metric=odd.loss");
  REQUIRE(shop.kept("run") == Steps{5, 20});
  shop.must_run(command + "--set train.steps=30");
  CHECK(shop.kept("run").front() == 5);
}

TEST_CASE("a finished model and the adapters on it outlive a raised budget") {
  const TrainingWorkshop shop;
  const std::string base = shop.train("base", kKeepOne);
  shop.must_run(base +
                "--set train.steps=10 --set checkpoint.keep_last=2 && cp base/model.safetensors.zst ten.zst");
  const auto adapt = [&](const std::string& run, const std::string& model, int steps) {
    return fmt::format(
        "dew-train lora --data data -o {} --base {} --set train.steps={} --set schedule.kind=constant", run,
        model, steps);
  };
  shop.must_run(adapt("final", "base", 3) + " && " + adapt("eight", "base:8", 3) + " && " +
                adapt("latest", "base:latest", 3) + " && " + adapt("whole", "base", 5));

  shop.must_run(base + "--set checkpoint.keep_last=2");
  CHECK(shop.kept("base") == Steps{8, 10, 18, 20});
  shop.must_run("dew-ckpt diff base:10 ten.zst && dew-ckpt prune base --keep-last 1");
  CHECK(shop.kept("base") == Steps{8, 10, 20});
  shop.must_run("dew-ckpt diff final:3 final && dew-ckpt diff eight:3 eight");
  // The same words now name a later model, and the runs still find their own.
  shop.must_run(adapt("final", "base", 5) + " && " + adapt("latest", "base:latest", 5));
  shop.must_run("dew-ckpt diff final whole && dew-ckpt diff latest whole");

  shop.must_run("dew-ckpt prune base --keep-last 1 --force");
  CHECK(shop.kept("base") == Steps{20});
}

TEST_CASE("a job whose folder was taken from it writes nothing more") {
  const TrainingWorkshop shop;
  SteppedJob old_job(shop,
                     shop.train("run", "--set train.seed=1 --set train.steps=2000 --threads 1 2>old.err"));
  old_job.run_until([&] { return !shop.kept("run").empty(); });
  REQUIRE_FALSE(old_job.status());
  shop.must_run(GENERATE("rm -r run", "mv run aside") + (" && " + shop.train("run")));
  const std::string listing = "find run -type f -printf '%p %s %T@\\n' | sort";
  const std::string before = shop.must_run(listing);

  old_job.run_until([] { return false; });
  CHECK(old_job.status() == 1);
  CHECK(shop.must_run(listing) == before);
}

TEST_CASE("another run's checkpoint is neither resumed from nor deleted") {
  const TrainingWorkshop shop;
  shop.must_run("dew-window text book.txt -t tok.json -o strided --context 24 --stride 5 && " +
                shop.train("whole"));
  for (const auto& [options, named] : {std::pair("--set optimizer.lr=0.01", "optimizer.lr was 0.01"),
                                       std::pair("--set train.steps=15", "train.steps was 15"),
                                       std::pair("--data strided", "fingerprint")}) {
    INFO(options);
    shop.must_run("rm -rf other run && " + shop.train("other", options) +
                  " && cp -r whole run && rm run/model.* run/checkpoints/step-000020.* && "
                  "cp other/checkpoints/step-000014.* run/checkpoints");
    check_refusal(shop.run(shop.train("run")), 1, {"step-000014", named});
    shop.must_run("cmp {other,run}/checkpoints/step-000014.safetensors.zst && cp other/model.* run");
    check_refusal(shop.run(shop.train("run")), 1, {"model.safetensors.zst", named});
  }
}

TEST_CASE("a run continues with the same bits without its experiment.json") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("whole"));
  for (const std::string damage :
       {"rm", "truncate -s 0", "truncate -s 300", "echo '[]' >", "sed -i s/choices/c/"}) {
    INFO(damage);
    shop.must_run("rm -rf run && cp -r whole run && " + damage + " run/experiment.json && " +
                  shop.train("run"));
    shop.must_run("rm run/model.* run/checkpoints/step-000020.*");
    check_refusal(shop.run(shop.train("run", "--set train.seed=1")), 2, {"train.seed was 0"});
    shop.must_run(shop.train("run"));
    shop.check_same_run("whole", "run");
    CHECK(shop.experiment("run")["config"] == shop.experiment("whole")["config"]);
  }
}

TEST_CASE("a finished run needs nothing written") {
  const TrainingWorkshop shop;
  // Root may write to any file, but nobody can open a folder to write.
  shop.must_run(shop.train("run") + " && rm run/.lock && mkdir run/.lock");
  CHECK(shop.run(shop.train("run")).status == 0);
  CHECK(shop.run(shop.train("run", "--set train.steps=21")).status == 1);
}

TEST_CASE("a resume keeps the defaults that its run began with") {
  const TrainingWorkshop shop;
  // A run as a release with other defaults would have recorded it.
  const std::string defaults =
      "--set optimizer.lr=0.007 --set schedule.kind=constant --set checkpoint.keep_best=0 ";
  shop.must_run(shop.train("whole", defaults) + " && " +
                shop.train("run", defaults + "--set train.steps=10"));
  check_refusal(shop.run(shop.train("run")), 2, {"optimizer.lr was 0.007 and is now 0.03"});
  Json record = shop.experiment("run");
  record.erase("given");
  shop.write("run/experiment.json", to_line(record));
  shop.must_run(shop.train("run") + " && dew-ckpt diff whole run");
  CHECK(shop.experiment("run")["config"] == shop.experiment("whole")["config"]);
}

TEST_CASE("more checkpoints than there are file handles are averaged exactly") {
  const TrainingWorkshop shop;
  shop.must_run(shop.train("run"));
  // Forty copies of two models have the mean of those two.
  shop.must_run(
      "for n in $(seq 40); do cp run/checkpoints/step-000007.* a$n.zst; cp run/checkpoints/step-000020.* "
      "b$n.zst; done");
  shop.must_run(
      "dew-ckpt average a1.zst b1.zst -o two.safetensors && ulimit -n 75 && "
      "dew-ckpt average a*.zst b*.zst -o many.safetensors && dew-ckpt diff two.safetensors many.safetensors");
}

}  // namespace dew::test
