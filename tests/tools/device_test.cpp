#include <nlohmann/json.hpp>

#include "base/version.h"
#include "tools/training_workshop.h"

namespace dew::test {
namespace {

/// Trains for two steps with every GPU hidden, so that these tests mean the same on any machine.
std::string train_without_gpu(const std::string& options) {
  return "CUDA_VISIBLE_DEVICES= dew-train config.json --data data -o run --set train.steps=2 "
         "--set schedule.warmup=1 " +
         options;
}

/// A word of any reason why there is no GPU.
std::string reason() {
  return built_features().find("cuda") != std::string::npos ? "NVIDIA driver" : "no CUDA back end";
}

TEST_CASE("the device auto says that it chose the CPU and why") {
  const TrainingWorkshop shop;
  for (const std::string& command : {train_without_gpu("--no-cuda-graphs --no-flash-attention"),
                                     std::string("CUDA_VISIBLE_DEVICES= dew-sample score run --data data")}) {
    const Outcome outcome = shop.run(command);
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.err, contains("using the CPU: ") && contains(reason()));
  }
  CHECK(shop.experiment("run")["choices"]["device"] == "cpu");
  CHECK_THAT(shop.run("dew-sample score run --data data --device cpu").err, !contains("using the CPU"));
  CHECK(shop.run("CUDA_VISIBLE_DEVICES= dew-sample score run --data data --quiet").err.empty());
}

TEST_CASE("a GPU that is not there is refused with the reason") {
  const TrainingWorkshop shop;
  for (const std::string device : {"cuda", "cuda:0", "cuda:7"}) {
    check_refusal(shop.run(train_without_gpu("--device " + device)), 1, {"--device " + device, reason()});
  }
  CHECK(!shop.has("run"));
}

TEST_CASE("a malformed device is wrong usage") {
  const TrainingWorkshop shop;
  for (const std::string device : {"gpu", "cuda:", "cuda:-1", "cuda:-0", "cuda:1x", "cuda:99999999999"}) {
    check_refusal(shop.run(train_without_gpu("--device " + device)), 2, {device, "cuda:N"});
  }
}

}  // namespace
}  // namespace dew::test
