#include <nlohmann/json.hpp>

#include "support/catch.h"
#include "support/scratch.h"
#include "train/config/config_file.h"
#include "train/step/schedule.h"

namespace dew::test {

TEST_CASE("a config lies over its base and --set over both") {
  const Scratch scratch;
  scratch.write("base/first.json",
                R"({"model": {"layers": 2, "width": 64}, "train": {"steps": 5, "batch": 3}})");
  const Path file = scratch.write("second.json",
                                  "\xef\xbb\xbf{\"extends\": \"base/first.json\", /* more */\r\n"
                                  R"("model": {"layers": 3}, "train": {"epochs": 2}})");
  CHECK(load_config(file) ==
        Json::parse(R"({"model": {"layers": 3, "width": 64}, "train": {"batch": 3, "epochs": 2}})"));

  const Json set = with_overrides(load_config(file), {"train.tokens=1e6", "model.family=gpt2",
                                                      R"(model.bias=["qkv"])", "checkpoint.every=30m"});
  CHECK(set["train"] == Json::parse(R"({"batch": 3, "tokens": 1e6})"));
  CHECK(set["model"]["family"] == "gpt2");
  CHECK(set["model"]["bias"] == Json::array({"qkv"}));
  CHECK(set["checkpoint"]["every"] == "30m");
  CHECK(with_overrides(load_config(file), {"optimizer.lr=.01"})["optimizer"]["lr"] == 0.01);
  CHECK(with_overrides(load_config(file), {"optimizer.lr=nan"})["optimizer"]["lr"] == "nan");
}

TEST_CASE("each schedule warms up to the peak and ends at its final ratio") {
  using enum Schedule::Kind;
  const auto [kind, at_35, at_110] = GENERATE(Catch::Generators::table<Schedule::Kind, double, double>(
      {{constant, 1, 1}, {linear, 0.775, 0.1}, {cosine, 0.868198, 0.1}, {wsd, 1, 0.1}}));
  const Schedule schedule{.kind = kind, .warmup = 10, .decay = 0.2, .final_ratio = 0.1};
  CHECK(schedule.scale_at(1, 110) == Approx(0.1));
  CHECK(schedule.scale_at(10, 110) == 1);
  CHECK(schedule.scale_at(35, 110) == Approx(at_35));
  CHECK(schedule.scale_at(110, 110) == Approx(at_110));
  if (kind == wsd) CHECK(schedule.scale_at(99, 110) == Approx(0.55));
  CHECK(Schedule{.kind = kind, .warmup = 0}.scale_at(1, 1) == 1);
}

}  // namespace dew::test
