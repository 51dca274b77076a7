#include "support/skip.h"
#include "tools/encoder_workshop.h"
#include "tools/table_workshop.h"

namespace dew::test {

#ifdef DEW_WITH_MPI

namespace {

std::string fsdp(int ranks) {
  return fmt::format(" --set mesh.fsdp={} ", ranks);
}

std::string previews_of(const RankWorkshop& shop, const std::string& run) {
  return shop.must_run("cat " + run + "/previews.jsonl");
}

}  // namespace

TEST_CASE("every mesh gives one rank's losses, and one mesh gives the same bits") {
  const std::string options = GENERATE(
      std::string("--set train.ema=0.9 --set eval.prompts=The --set eval.preview_tokens=3 --set "
                  "train.recompute=true") +
          RankWorkshop::kSteady,
      "--set model.family=gpt2 --set model.kv_heads=4 --set optimizer.kind=adamw --set train.micro_batch=1");
  const RankWorkshop shop;
  shop.must_run(shop.train("one", options));
  for (const auto& [ranks, sharded] : {std::pair{2, 2}, {3, 3}, {4, 4}, {4, 2}}) {
    const std::string run = fmt::format("{}-{}", ranks, sharded);
    shop.must_run(shop.on(ranks) + shop.train(run, options + fsdp(sharded)));
    shop.check_close("one", run);
    if (shop.has("one/previews.jsonl")) CHECK(previews_of(shop, run) == previews_of(shop, "one"));
  }
  shop.must_run(shop.on(4) + shop.train("again", options + fsdp(2) + "--threads 2"));
  shop.check_same_run("4-2", "again");
}

TEST_CASE("a mesh draws the first weights that one rank does, and saves them whole") {
  const RankWorkshop shop;
  const std::string still =
      "--set train.steps=1 --set optimizer.lr=0 --set optimizer.adamw_lr=0 --set model.ffn_width=8";
  shop.must_run(shop.train("one", still) + " && " + shop.on(3) + shop.train("three", still + fsdp(3)));
  const auto tensors = [&](const std::string& run) {
    return shop.must_run("zstd -dc " + run + "/model.safetensors.zst | tail -c 30000 | sha256sum");
  };
  CHECK(tensors("one") == tensors("three"));
}

TEST_CASE("ranks in bf16 resume to the same bits, whether or not an evaluation came before the save") {
  const auto [ranks, sharded] = GENERATE(Catch::Generators::table<int, int>({{2, 1}, {2, 2}, {4, 2}}));
  const RankWorkshop shop;
  const std::string options =
      "--set train.precision=bf16 --set train.ema=0.9 --set train.steps=12 --set checkpoint.every=4 "
      "--set checkpoint.keep_last=9 --set eval.every=8";
  const auto train = [&, ranks = ranks, sharded = sharded](const std::string& run) {
    return shop.on(ranks) + shop.train(run, options + fsdp(sharded));
  };
  shop.must_run(shop.train("one", options) + " && " + train("whole"));
  shop.check_close("one", "whole", 0.02);
  for (const char* lost : {"12", "{08,12}"}) {
    shop.must_run(
        fmt::format("rm -rf cut && cp -r whole cut && rm cut/model.* cut/checkpoints/step-*{}.* && ", lost) +
        train("cut"));
    shop.check_same_run("whole", "cut");
  }
}

TEST_CASE("a sharded run that is killed resumes to the same bits") {
  const RankWorkshop shop;
  const auto train = [&](const std::string& run) {
    return shop.on(2) + shop.train(run, "--set train.steps=200 --set checkpoint.every=20" + fsdp(2));
  };
  shop.must_run(train("whole"));
  CHECK(shop.signal_rank(train("cut"), "ls cut/checkpoints/step-*.zst >/dev/null 2>&1", "KILL", 1).status !=
        0);
  REQUIRE(!shop.has("cut/model.safetensors.zst"));
  shop.must_run(train("cut"));
  shop.check_same_run("whole", "cut");
}

TEST_CASE("a run saved on one mesh continues on another") {
  const RankWorkshop shop;
  const auto until = [](int steps) {
    return fmt::format(
        "--set schedule.kind=constant --set train.ema=0.9 --set eval.every=5 --set train.steps={}{}", steps,
        RankWorkshop::kSteady);
  };
  shop.must_run(shop.train("whole", until(20)));
  shop.must_run(shop.on(4) + shop.train("moved", until(5) + fsdp(4)) + " && " +
                shop.train("moved", until(10)) + " && " + shop.on(4) +
                shop.train("moved", until(15) + fsdp(2)) + " && " + shop.on(3) +
                shop.train("moved", until(20) + fsdp(3)));
  shop.check_close("whole", "moved");
  shop.must_run("dew-ckpt verify moved && dew-sample generate moved --prompt The --max-new-tokens 3");
}

TEST_CASE("LoRA's base is sharded in each of its formats") {
  const std::string held = GENERATE("f32", "bf16", "q8", "q4");
  const RankWorkshop shop;
  // With so narrow an MLP, the embedding is split by rows.
  shop.must_run(shop.train("base", "--set train.steps=2 --set model.ffn_width=32"));
  const auto tune = [&](const std::string& run) {
    return fmt::format(
        "dew-train lora --base base --data data --device cpu -o {} --set train.steps=6 --set train.batch=4 "
        "--set train.log_every=1 "
        "--set eval.prompts=The --set eval.preview_tokens=20 --set optimizer.lr=0.02 "
        "--set train.precision=fp32 --set train.base_weights={} --set 'train.lora.tokens=[3, 200]' ",
        run, held);
  };
  shop.must_run(tune("one") + " && " + shop.on(2) + tune("two") + fsdp(2));
  shop.check_close("one", "two");
  CHECK(previews_of(shop, "one") == previews_of(shop, "two"));
  const auto weights = [&](const std::string& mesh) -> double {
    return parse_json(shop.must_run(tune("plan") + "--dry-run --json" + mesh), "plan")["memory"]["weights"];
  };
  CHECK(weights(fsdp(2)) / weights("") == Approx(0.5).margin(0.1));
}

TEST_CASE("the objectives of tables run on a mesh") {
  const std::string objective = GENERATE("--set objective.max_dense_labels=2 --set objective.negatives=8",
                                         "--set objective.kind=forecast --set objective.horizon=3");
  const RankWorkshop shop;
  const TableWorkshop table;
  const auto train = [&](const std::string& folder) {
    return fmt::format("dew-train {0}/config.json --data {0}/data --device cpu -o {1} {2}{3}",
                       table.path().string(), folder, objective, RankWorkshop::kSteady);
  };
  shop.must_run(train("one") + " && " + shop.on(3) + train("three") + fsdp(3));
  shop.check_close("one", "three");
}

TEST_CASE("packed texts run on a mesh, though its ranks need different numbers of passes") {
  const std::string kind = GENERATE("tags", "pairs", "decisions");
  INFO(kind);
  const EncoderWorkshop shop;
  const std::string options = "--set model.dropout=0.2 --set train.batch=25 --set train.micro_batch=1";
  shop.must_run(shop.window(kind) + " && " + shop.tune(kind, "one", options) + " && " + shop.on(3) +
                shop.tune(kind, "three", options + fsdp(3)));
  shop.check_close("one", "three");
}

TEST_CASE("a sharded run that diverges names the value") {
  const RankWorkshop shop;
  const Outcome outcome = shop.run(
      shop.on(2) + shop.train("run", "--set optimizer.kind=adamw --set optimizer.lr=1e37" + fsdp(2)));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, contains("training diverged: ") && contains(" (in "));
}

TEST_CASE("a model that is too large for one rank is told the mesh that holds it, and trains there") {
  const RankWorkshop shop;
  const std::string limited = "export OPENBLAS_NUM_THREADS=1 && ulimit -d 400000 && ";
  const std::string large =
      "--set model.layers=16 --set model.ffn_width=20000 --set optimizer.kind=adamw --set train.steps=2 "
      "--set train.batch=4 --set eval.windows=1 --threads 1";
  const Outcome refused = shop.run(limited + shop.train("run", large));
  check_refusal(refused, 2, {"With mesh.fsdp=", " ranks, each would need"});
  const Outcome gathered = shop.run(
      limited +
      shop.train("run",
                 large + " --set train.micro_batch=1 --set model.layers=2 --set model.width=256 --dry-run" +
                     fsdp(2)));
  CHECK(gathered.status == 2);
  CHECK_THAT(gathered.err, !contains("halve the length"));
  const Outcome unsharded =
      shop.run(limited + shop.on(4) + shop.train("run", large + " --set train.ema=0.9"));
  CHECK(unsharded.status == 2);
  CHECK_THAT(unsharded.err, contains(" on 4 ranks, each would need"));
  shop.must_run(limited + shop.on(4) + shop.train("run", large + fsdp(4)));
}

TEST_CASE("a mesh that the job or the model cannot fill is refused") {
  const RankWorkshop shop;
  check_refusal(shop.run(shop.train("run", "--set fsdp=2")), 2, {"mesh.fsdp"});
  check_refusal(shop.run(shop.train("run", fsdp(2))), 2, {"mesh.fsdp is 2", "1 rank"});
  check_refusal(shop.run(shop.train("run", fsdp(64) + "--dry-run")), 2, {"mesh.fsdp is 64", "shards"});
  CHECK(shop.run(shop.on(3) + shop.train("run", fsdp(2))).status == 2);
  CHECK(!shop.has("run"));
}

#else

TEST_CASE("sharded training") {
  skip("built without MPI");
}

#endif

}  // namespace dew::test
