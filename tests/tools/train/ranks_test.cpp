#include "support/paths.h"
#include "support/skip.h"
#include "tools/rank_workshop.h"
#include "tools/table_workshop.h"

namespace dew::test {

#ifdef DEW_WITH_MPI

TEST_CASE("any number of ranks see the same batches and one number gives the same bits") {
  const std::string options = GENERATE(
      std::string("--set train.ema=0.9 --set eval.prompts=The --set eval.preview_tokens=3") +
          RankWorkshop::kSteady,
      "--set model.family=gpt2 --set model.kv_heads=4 --set optimizer.kind=adamw --set train.micro_batch=1");
  const RankWorkshop shop;
  shop.must_run(shop.train("1", options));
  for (const int ranks : {2, 4}) {
    shop.must_run(shop.on(ranks) + shop.train(std::to_string(ranks), options));
    shop.check_close("1", std::to_string(ranks));
    CHECK(shop.experiment(std::to_string(ranks))["hardware"]["ranks"] == ranks);
  }
  const Outcome again = shop.run(shop.on(4) + shop.train("again", options + " --threads 2"));
  CHECK(again.err.find("wrote ") == again.err.rfind("wrote "));  // the lead alone speaks
  shop.check_same_run("4", "again");
}

TEST_CASE("rows of 10 and 100 and 0 targets give one rank's gradient on three") {
  const RankWorkshop shop;
  const Outcome outcome =
      shop.run(shop.on(3) + (bin_folder() / "../tests/unit-tests").string() + " '[three-ranks]'");
  INFO(outcome.out);
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, contains("All tests passed"));
}

TEST_CASE("on a table, ranks give one rank's losses, and the same bits again") {
  const std::string objective = GENERATE("--set objective.max_dense_labels=2 --set objective.negatives=8",
                                         "--set objective.kind=forecast --set objective.horizon=3");
  const RankWorkshop shop;
  const TableWorkshop table;
  const auto train = [&](const std::string& folder) {
    return fmt::format("dew-train {0}/config.json --data {0}/data --device cpu -o {1} {2}{3}",
                       table.path().string(), folder, objective, RankWorkshop::kSteady);
  };
  shop.must_run(train("1") + " && " + shop.on(3) + train("3") + " && " + shop.on(3) + train("again"));
  shop.check_close("1", "3");
  CHECK(shop.run("dew-ckpt diff 3 again").status == 0);
}

TEST_CASE("a run saved on four ranks continues on any number") {
  const RankWorkshop shop;
  const auto until = [](int steps) {
    return fmt::format(
        "--set schedule.kind=constant --set train.ema=0.9 --set eval.every=7 --set train.steps={}{}", steps,
        RankWorkshop::kSteady);
  };
  shop.must_run(shop.on(4) + shop.train("whole", until(21)));
  // Step 14 is saved in the background, and a run's last step as it is gathered.
  shop.must_run("cp -r whole cut && rm cut/model.* cut/checkpoints/*21* && " + shop.on(4) +
                shop.train("cut", until(21)));
  shop.check_same_run("whole", "cut");
  shop.must_run(shop.on(4) + shop.train("moved", until(7)) + " && " + shop.train("moved", until(14)) +
                " && " + shop.on(2) + shop.train("moved", until(21)));
  shop.check_close("whole", "moved");
  shop.must_run("dew-ckpt verify moved");
}

TEST_CASE("each rank holds its share of the optimiser's state") {
  const RankWorkshop shop;
  const std::string kind = GENERATE("muon", "adamw");
  const auto state_bytes = [&](const std::string& launcher) -> double {
    return parse_json(
        shop.must_run(launcher + shop.train("run", "--dry-run --json --set optimizer.kind=" + kind)),
        "out")["memory"]["optimizer"];
  };
  CHECK(state_bytes(shop.on(2)) / state_bytes("") == Approx(0.5).margin(0.02));
}

TEST_CASE("ranks score each validation window once") {
  const int windows = GENERATE(5, 1);
  const RankWorkshop shop;
  shop.must_run(
      fmt::format("head -c {} /dev/zero | tr '\\0' '~' >val.txt && "
                  "dew-window text book.txt --val val.txt -t tok.json -o few --context 24",
                  24 * windows));
  // With no learning, both score the same weights.
  const std::string options =
      "--data few --set train.steps=1 --set model.family=gpt2 --set model.kv_heads=4 "
      "--set optimizer.kind=adamw --set optimizer.lr=0 --set train.micro_batch=2";
  shop.must_run(shop.train("one", options) + " && " + shop.on(2) + shop.train("two", options));
  CHECK(shop.logged("two", "val", "targets").at(1) == 24 * windows);
  CHECK(shop.logged("two", "val").at(1) == Approx(shop.logged("one", "val").at(1)).epsilon(1e-12));
}

TEST_CASE("ranks divide the CPUs that they share") {
  const RankWorkshop shop;
  const int cpus = std::stoi(shop.must_run(shop.train("one", "--set train.steps=1") + " && nproc"));
  shop.must_run(shop.on(2) + shop.train("two", "--set train.steps=1"));
  CHECK(shop.experiment("two")["hardware"]["threads"] <= std::max(1, cpus / 2));
}

TEST_CASE("ranks that cannot be one job are refused") {
  const RankWorkshop shop;
  const auto refusal = [&](const std::string& command) {
    const Outcome outcome = shop.run(command);
    CHECK(outcome.status == 2);
    CHECK(outcome.err.find("error:") == outcome.err.rfind("error:"));
    CHECK_FALSE(shop.has("run"));
    return outcome.err;
  };
  CHECK_THAT(refusal(shop.on(3) + shop.train("run", "--set train.batch=2")),
             contains("some of the 3 ranks idle"));
  CHECK_THAT(refusal(shop.on(2) + shop.train("run", "--set model.layer=1")), contains("model.layers"));
  CHECK_THAT(refusal(shop.on(2) + "sh -c '" + shop.train("run", "--set train.seed=$OMPI_COMM_WORLD_RANK'")),
             contains("differ in their config"));
  CHECK_THAT(refusal("SLURM_STEP_NUM_TASKS=2 " + shop.train("run")), contains("srun --mpi=pmix"));
}

TEST_CASE("a config on stdin reaches every rank") {
  const RankWorkshop shop;
  shop.must_run(shop.on(2) + "dew-train - --data data -o run <config.json");
  CHECK(shop.experiment("run")["config"]["model"]["width"] == 32);
}

#else

TEST_CASE("training on several ranks") {
  skip("built without MPI");
}

TEST_CASE("a build without MPI refuses several ranks") {
  const TrainingWorkshop shop;
  const std::string variable = GENERATE("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS");
  const Outcome outcome = shop.run(variable + "=2 " + shop.train("run"));
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, contains("built without MPI"));
  CHECK_FALSE(shop.has("run"));
}

#endif

TEST_CASE("a plain launch does not load MPI") {
  const TrainingWorkshop shop;
  const auto [variables, options] =
      GENERATE(Catch::Generators::table<std::string, std::string>({{"", ""},
                                                                   {"SLURM_NTASKS=4", ""},
                                                                   {"OMPI_COMM_WORLD_SIZE=1", ""},
                                                                   {"SLURM_STEP_NUM_TASKS=4", "--alone"}}));
  const Outcome outcome = shop.run("LD_DEBUG=files " + variables + " " + shop.train("run", options));
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, contains("libc.so") && !contains("mpi.so"));
}

TEST_CASE("a job that is given one CPU computes on one thread") {
  const TrainingWorkshop shop;
  const std::string limit = GENERATE(
      "taskset -c $(grep -Po 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status) ", "SLURM_CPUS_PER_TASK=1 ");
  shop.must_run(limit + shop.train("run", "--set train.steps=1"));
  CHECK(shop.experiment("run")["hardware"]["threads"] == 1);
}

}  // namespace dew::test
