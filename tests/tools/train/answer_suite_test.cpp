#include <fmt/format.h>

#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/skip.h"
#include "tools/rank_workshop.h"

namespace dew::test {
namespace {

/// `talks` teaches the replies of test.jsonl, but for its last.
struct AnswerWorkshop : RankWorkshop {
  AnswerWorkshop() {
    std::string records;
    for (int digit = 0; digit < 4; ++digit)
      records +=
          to_line({{"prompt", std::to_string(digit)}, {"completion", fmt::format("[{}]", digit)}}) + "\n";
    write("talks.jsonl", records);
    write("test.jsonl", records + R"({"prompt": "0", "completion": "no"})" + "\n");
    write("bytes.json", byte_vocabulary());
    write("config.json", R"({"model": {"layers": 1, "width": 32, "heads": 2, "context": 48, "dropout": 0.05},
      "optimizer": {"kind": "adamw", "lr": 0.01}, "eval": {"every": 50}, "checkpoint": {"every": 50, "keep_last": 9},
      "train": {"steps": 200, "batch": 4, "micro_batch": 2, "precision": "fp32"}})");
    must_run("dew-window chat talks.jsonl -t bytes.json --template plain --context 32 --ratios 1 -o talks");
  }

  static std::string with_suite(const std::string& folder, const std::string& keys = "",
                                const std::string& extra = "") {
    return train(
        folder,
        fmt::format(R"(--data talks --set 'eval.suites={{"task": {{"answers": "test.jsonl"{}}}}}' {})", keys,
                    extra));
  }

  Json score(const std::string& arguments) const {
    return json_lines("dew-sample score --answers test.jsonl --json " + arguments).back();
  }
};

TEST_CASE("a suite of answers scores as score --answers does, and changes no bit of training", "[answers]") {
  const AnswerWorkshop shop;
  const Outcome outcome =
      shop.run(shop.with_suite("run", R"(, "every": 20)", "--set checkpoint.best_metric=exact_match"));
  CHECK_THAT(outcome.err, contains("exact match 80.00% on task"));
  shop.must_run(shop.train("plain", "--data talks") + " && dew-ckpt diff run plain");
  CHECK(shop.experiment("run")["final_metrics"]["suites"]["task"] == shop.score("run"));

  const std::map<int64_t, double> matches = shop.logged("run", "task", "exact_match");
  REQUIRE(matches.size() == 10);
  const auto best = std::ranges::max_element(matches, {}, [](const auto& entry) { return entry.second; });
  REQUIRE((best->first > 20 && best->first < 200));
  CHECK(shop.json_lines("dew-ckpt info --json run:best").front()["step"] == best->first);
  CHECK(shop.json_lines("dew-ckpt compare --json run").front()["best"]["task"]["step"] == best->first);
  CHECK_THAT(shop.must_run("dew-ckpt report run -o report.html && cat report.html"), contains("Exact match"));
  shop.must_run("grep -q task/exact_match run/tensorboard/*");

  shop.must_run("cp -r run again && rm again/model.* again/checkpoints/*{150,200}*");
  shop.must_run(shop.with_suite("again", R"(, "every": 20)", "--set checkpoint.best_metric=exact_match"));
  shop.check_same_run("run", "again");

  // The base is scored at step 0.
  shop.write("list.json", R"({"const": [0]})");
  shop.write("config.json",
             R"({"train": {"steps": 2, "init_from": "run", "base_weights": "q4", "lora": {"rank": 2}}})");
  shop.must_run(shop.with_suite(
      "lora", R"(, "every": 0, "questions": 2, "json_schema": "list.json", "extract": "\\d")"));
  CHECK(shop.logged("lora", "task", "questions") == std::map<int64_t, double>{{0, 2}, {2, 2}});
  CHECK(shop.logged("lora", "task", "exact_match") == std::map<int64_t, double>{{0, 0.5}, {2, 0.5}});
}

TEST_CASE("a stop in a suite of answers keeps the answers so far", "[answers]") {
  const AnswerWorkshop shop;
  shop.must_run(shop.train("base", "--data talks") +
                " && for i in {1..60}; do cat test.jsonl; done > many && mv many test.jsonl");
  shop.write("config.json", R"({"train": {"steps": 1, "init_from": "base"}})");
  shop.must_run(shop.with_suite("whole"));
  int launches = 1;
  while (launches < 20 && shop.run(shop.with_suite("run", "", "--time-limit 0.001s")).status == 75)
    ++launches;
  CHECK((launches > 4 && launches < 20));  // 300 questions take three rounds, at each of two steps
  shop.check_same_run("whole", "run");
  CHECK(shop.logged("run", "task", "exact_match").at(0) == 0.8);
}

TEST_CASE("a suite of answers that cannot work is refused before the first step", "[answers]") {
  const AnswerWorkshop shop;
  const auto refuses = [&](const std::string& command, int status, const std::string& cause) {
    check_refusal(shop.run(command), status, {cause});
    CHECK_FALSE(shop.has("run"));
  };
  refuses(shop.with_suite("run", R"(, "extract": "(")"), 2, "eval.suites.task: extract");
  refuses(shop.with_suite("run", R"(, "json_schema": "missing.json")"), 1, "missing.json");
  refuses(shop.with_suite("run", R"(, "windows": 1)"), 2, "windows");
  refuses(shop.with_suite("run", "", "--set checkpoint.best_metric=task.loss"), 2, "ranks by exact_match");
  refuses(shop.train("run", "--set checkpoint.best_metric=exact_match"), 2, R"(a suite with "answers")");
  refuses(shop.train("run", R"(--set 'eval.suites={"task": {"answers": "test.jsonl"}}')"), 2,
          "chat template");
  shop.write("test.jsonl", shop.read("test.jsonl") + R"({"prompt": "a"})");
  refuses(shop.with_suite("run", R"(, "questions": 1)"), 1, "test.jsonl: line 6");
}

TEST_CASE("ranks share the questions of a suite", "[answers]") {
#ifndef DEW_WITH_MPI
  return skip("needs MPI");
#endif
  const AnswerWorkshop shop;
  shop.must_run(shop.on(2) + shop.with_suite("run", "", "--set train.ema=0.5"));
  const Json score = shop.score("run");
  CHECK(score["exact_match"] == 0.8);
  CHECK(shop.experiment("run")["final_metrics"]["suites"]["task"] == score);
}

}  // namespace
}  // namespace dew::test
