#include <string>

#include "tools/training_workshop.h"

namespace dew::test {

namespace {

/// OpenBLAS reserves address space for a thread on each of the machine's cores.
std::string limited_prefix() {
  return "export OPENBLAS_NUM_THREADS=1 && ulimit -v 450000 && taskset -c $(taskset -cp $$ | grep -oE "
         "'[0-9]+' "
         "| sed -n 2p) ";
}

}  // namespace

TEST_CASE("blocks are recomputed only where a run would not otherwise fit") {
  const TrainingWorkshop shop;
  const std::string deep =
      "--set train.steps=1 --set train.batch=16 --set train.micro_batch=16 --set eval.windows=1 "
      "--set model.layers=48 --set model.ffn_width=2000 --set optimizer.kind=adamw --set "
      "train.precision=fp32 ";
  CHECK(parse_json(shop.must_run(shop.train("run", deep + "--dry-run --json")), "plan")["recompute"] ==
        false);
  const auto result = shop.run(limited_prefix() + shop.train("run", deep));
  CHECK(result.status == 0);
  CHECK_THAT(result.err, contains("recomputing each block"));
  check_refusal(shop.run(limited_prefix() + shop.train("other", deep + "--set train.recompute=false")), 2,
                {"; set train.", "train.recompute=true (saves"});
}

TEST_CASE("a refusal starts with the remedy that saves the most") {
  const TrainingWorkshop shop;
  const std::string wide =
      "--set model.layers=16 --set model.ffn_width=50000 --set optimizer.kind=adamw --set "
      "train.micro_batch=1 ";
  check_refusal(shop.run(limited_prefix() + shop.train("run", wide)), 2,
                {"ulimit; set optimizer.kind=muon (saves"});
}

TEST_CASE("memory is planned within ulimit -v") {
  const TrainingWorkshop shop;
  const std::string limited = limited_prefix();
  const std::string options =
      "--set train.steps=1 --set train.batch=64 --set train.micro_batch=null --set eval.windows=1 "
      "--set model.ffn_width=20000 --set optimizer.kind=adamw ";
  const Json unlimited = parse_json(shop.must_run(shop.train("run", options + "--dry-run --json")), "plan");
  shop.must_run(limited + shop.train("run", options));
  CHECK(shop.experiment("run")["choices"]["micro_batch"] < unlimited["micro_batch"]);
  check_refusal(shop.run(limited + shop.train("large", options + "--set model.ffn_width=500000")), 2,
                {"ulimit", "smaller model"});
}

}  // namespace dew::test
