#include "support/paths.h"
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

}  // namespace

TEST_CASE("ranks on stand-in GPUs train through NCCL as one CPU does") {
  const RankWorkshop shop;
  const std::string fp32 = "--set train.precision=fp32";
  shop.must_run(shop.train("cpu", kSmall + fp32) + " && " + on_gpus(4, 3, "gpus", fp32));
  shop.check_close("cpu", "gpus");
  CHECK(shop.experiment("gpus")["hardware"]["device"] == "cuda");
  CHECK(shop.must_run("ls nccl-*/ | wc -l") != "0\n");
}

TEST_CASE("ranks on stand-in GPUs resume to the same bits in bf16") {
  const RankWorkshop shop;
  shop.must_run(on_gpus(1, 1, "one") + " && " + on_gpus(2, 2, "two"));
  shop.check_close("one", "two", 0.02);
  shop.must_run("cp -r two cut && rm cut/model.* cut/checkpoints/*4* && " +
                on_gpus(2, 2, "cut", "--no-cuda-graphs"));
  shop.check_same_run("two", "cut");
}

TEST_CASE("more ranks than GPUs are refused") {
  const RankWorkshop shop;
  const Outcome counted = shop.run(on_gpus(2, 3, "run"));
  CHECK(counted.status == 2);
  CHECK_THAT(counted.err, contains("3 ranks and only 2 GPUs"));
  // A rank that sees one GPU cannot tell whether it is its own.
  const Outcome shared = shop.run(on_gpus(1, 2, "run"));
  CHECK(shared.status == 1);
  CHECK_THAT(shared.err, contains("each rank needs a GPU of its own"));
}

}  // namespace dew::test

#endif
