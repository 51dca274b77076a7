#include "support/paths.h"
#include "support/skip.h"
#include "tools/rank_workshop.h"

#if defined(DEW_WITH_MPI) && defined(DEW_WITH_SHIM)

namespace dew::test {
namespace {

const std::string kSmall =
    " --set model.layers=1 --set train.steps=4 --set train.micro_batch=2 --set train.ema=0.9 "
    "--set checkpoint.every=2 --set eval.every=2 --set eval.windows=3 ";

std::string on_gpus(int gpus, int ranks, const std::string& folder, const std::string& options = "") {
  return fmt::format("SHIM_GPUS={} {}{} config.json --data data --device cuda -o {}{}{}", gpus,
                     ranks > 1 ? RankWorkshop::on(ranks) : "",
                     (bin_folder() / "../tests/dew-train-shim").string(), folder, kSmall, options);
}

/// Each rank first runs `prelude`, with its number in $rank.
std::string on_two_ranks(const std::string& prelude, const std::string& device, const std::string& folder) {
  return fmt::format(
      "{} sh -c 'rank=$OMPI_COMM_WORLD_RANK; {}; exec \"$@\"' sh {} config.json --data data --device {} -o "
      "{}{}",
      RankWorkshop::on(2), prelude, (bin_folder() / "../tests/dew-train-shim").string(), device, folder,
      kSmall);
}

}  // namespace

TEST_CASE("ranks on stand-in GPUs train through NCCL as one CPU does") {
  const RankWorkshop shop;
  const std::string fp32 = "--set train.precision=fp32";
  shop.must_run(shop.train("cpu", kSmall + fp32) + " && " + on_gpus(4, 3, "gpus", fp32));
  shop.check_close("cpu", "gpus");
  CHECK(shop.experiment("gpus")["hardware"]["device"] == "cuda");
  // One group for the start-up check, and one for training.
  CHECK(shop.must_run("ls nccl-*/1.0 | wc -l") == "2\n");
}

TEST_CASE("ranks on stand-in GPUs resume to the same bits in bf16") {
  const RankWorkshop shop;
  shop.must_run(on_gpus(1, 1, "one") + " && " + on_gpus(2, 2, "two"));
  shop.check_close("one", "two", 0.02);
  shop.must_run("cp -r two cut && rm cut/model.* cut/checkpoints/*4* && " +
                on_gpus(2, 2, "cut", "--no-cuda-graphs"));
  shop.check_same_run("two", "cut");
}

TEST_CASE("a mesh of stand-in GPUs trains through NCCL as one CPU does") {
  const int fsdp = GENERATE(2, 4);
  const RankWorkshop shop;
  const std::string options = "--set train.precision=fp32 --set eval.prompts=The --set eval.preview_tokens=2";
  shop.must_run(shop.train("cpu", kSmall + options) + " && " +
                on_gpus(4, 4, "gpus", fmt::format("{} --set mesh.fsdp={}", options, fsdp)));
  shop.check_close("cpu", "gpus");
}

TEST_CASE("an error in NCCL's network ends the job with its message, and the run continues") {
  const RankWorkshop shop;
  const std::string sharded = "--set mesh.fsdp=2";
  shop.must_run(on_gpus(2, 2, "whole", sharded));
  // Three quarters of the way, which is after the first checkpoint. Without a poll, the call would hang.
  const int calls = std::stoi(shop.must_run("ls nccl-* | cut -d. -f1 | sort -n | tail -n 1"));
  const Outcome broken = shop.run(fmt::format("SHIM_NCCL_BREAK={} timeout 60 env ", calls * 3 / 4) +
                                  on_gpus(2, 2, "cut", sharded));
  CHECK(broken.status == 1);
  CHECK_THAT(broken.err, contains("NCCL failed: remote process exited") && contains("cable was pulled"));
  CHECK(shop.must_run("cat nccl-*/-1.*").starts_with("aborted"));
  CHECK_THAT(shop.run(on_gpus(2, 2, "cut", sharded)).err, contains("from step 2"));
  shop.check_same_run("whole", "cut");
}

TEST_CASE("ranks that NCCL cannot connect are told of --gpus-per-task only where each sees one GPU") {
  const RankWorkshop shop;
  const auto said = [&](const std::string& gpus) {
    return shop.run(on_two_ranks("export SHIM_FAULT=nccl-peers " + gpus, "cuda", "run")).err;
  };
  CHECK_THAT(said("SHIM_FIRST_GPU=$rank"), contains("cannot connect") && contains("--gpus-per-node"));
  CHECK_THAT(said("SHIM_GPUS=2"), contains("cannot connect") && !contains("--gpus-per-node"));
}

TEST_CASE("more ranks than GPUs are refused") {
  const RankWorkshop shop;
  const Outcome counted = shop.run(on_gpus(2, 3, "run"));
  CHECK(counted.status == 2);
  CHECK_THAT(counted.err, contains("3 ranks and only 2 GPUs"));
  const Outcome shared = shop.run(on_gpus(1, 2, "run"));
  CHECK(shared.status == 1);
  CHECK_THAT(shared.err, contains("each rank needs a GPU of its own"));
  CHECK(!shop.has("run"));
}

TEST_CASE("ranks that each see only their own GPU take it") {
  const RankWorkshop shop;
  shop.must_run(on_two_ranks("export SHIM_FIRST_GPU=$rank", "auto", "run"));
  CHECK(shop.experiment("run")["hardware"]["device"] == "cuda");
}

TEST_CASE("all ranks take the CPU or stop at once where any of them cannot use its GPU") {
  const RankWorkshop shop;
  shop.must_run(on_two_ranks("true", "cpu", "cpu"));
  const std::string second = "export SHIM_GPUS=2; [ $rank = 0 ] || export ";
  for (const auto& [prelude, reason] : std::vector<std::pair<std::string, std::string>>{
           {"export SHIM_GPUS=1", "2 ranks have the same GPU"},
           {second + "SHIM_GPUS=0", "finds no GPU"},
           {second + "SHIM_FAULT=norm.cu", "its norm"},
           {second + "SHIM_FAULT=no-nccl", "libnccl"},
           {"export SHIM_GPUS=2 SHIM_FAULT=nccl-id", "NCCL cannot start"},
           {second + "SHIM_FAULT=nccl-sums", "arrives wrong"}}) {
    INFO(prelude);
    const Outcome refused = shop.run(on_two_ranks(prelude, "cuda", "run"));
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, contains(reason));
    CHECK(!shop.has("run"));

    const Outcome chosen = shop.run(on_two_ranks(prelude, "auto", "run"));
    REQUIRE(chosen.status == 0);
    CHECK_THAT(chosen.err, contains("using the CPU: ") && contains(reason));
    shop.check_same_run("cpu", "run");
    shop.must_run("rm -r run");
  }
}

}  // namespace dew::test

#else

TEST_CASE("several ranks on stand-in GPUs") {
  dew::test::skip("built without MPI or the CUDA shim");
}

#endif
