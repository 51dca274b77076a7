#include <chrono>
#include <cmath>
#include <map>
#include <numbers>

#include "tools/table_workshop.h"

namespace dew::test {
namespace {

constexpr int64_t kDays = 1500;
constexpr int64_t kHorizon = 10;

/// A daily load with a weekly cycle and noise of deviation 2, and rain, which is mostly 0.
struct Readings : Scratch {
  explicit Readings(const std::string& settings) {
    std::string table = "date,load,rain\n";
    for (int64_t day = 0; day < kDays; ++day) {
      const std::chrono::year_month_day date(std::chrono::sys_days(std::chrono::year(2020) / 1 / 1) +
                                             std::chrono::days(day));
      loads.push_back(100 + 10 * std::sin(2 * std::numbers::pi * static_cast<double>(day) / 7) +
                      2 * Random(1).normal(day));
      table += fmt::format("{}-{:02}-{:02},{},{:.1f}\n", static_cast<int>(date.year()),
                           static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                           loads.back(), std::max(Random(2).normal(day) - 0.5, 0.0));
    }
    write("days.csv", table);
    must_run(
        fmt::format("dew-window table days.csv -o data --context 42 --order date --calendar --hold-out-last "
                    "200,200 --max-target-offset {}",
                    kHorizon));
    must_run(
        "dew-train forecast --data data -o run --device cpu --set train.precision=fp32 --set "
        "model.layers=1 " +
        settings);
  }

  std::vector<Json> predict(const std::string& options) const {
    return json_lines("dew-sample predict run days.csv --json " + options);
  }

  std::vector<double> loads;
};

}  // namespace

TEST_CASE("forecast: the scores are those of predict's rows, and near the best possible") {
  const Readings shop("--set train.steps=400 --set optimizer.lr=0.002");
  const Json scores = shop.json_lines("dew-sample score run --data data --split test --json").at(0);
  const std::vector<Json> rows = shop.predict("--all --quantiles 0.1,0.9");
  REQUIRE(rows.size() == kDays * kHorizon);
  double count = 0;
  double error = 0;
  double last_error = 0;
  double seasonal_error = 0;
  double covered = 0;
  for (int64_t origin = kDays - 200; origin <= kDays - kHorizon; ++origin) {
    for (int64_t step = 0; step < kHorizon; ++step) {
      const Json& row = rows[(origin - 1) * kHorizon + step];
      const double load = shop.loads[origin + step];
      count += 1;
      error += std::abs(row["load"].get<double>() - load);
      last_error += std::abs(shop.loads[origin - 1] - load);
      seasonal_error += std::abs(shop.loads[origin - 7 + step % 7] - load);
      covered += row["load_q0.1"] <= load && load <= row["load_q0.9"] ? 1 : 0;
      REQUIRE(row["rain_q0.1"] >= 0);
    }
  }
  CHECK(scores["mae/load"].get<double>() == Approx(error / count).epsilon(1e-4));
  CHECK(scores["baseline_last_mae/load"].get<double>() == Approx(last_error / count).epsilon(1e-4));
  CHECK(scores["baseline_seasonal_mae/load"].get<double>() == Approx(seasonal_error / count).epsilon(1e-4));
  CHECK(scores["coverage_80/load"].get<double>() == Approx(covered / count).margin(0.002));
  CHECK(error / count < 1.25 * 2 * std::sqrt(2 / std::numbers::pi));
  CHECK(covered / count == Approx(0.8).margin(0.1));
  CHECK_THAT(shop.read("run/report.html"), contains("repeat the last season"));

  // Past the horizon, and along a drawn path, the cycle goes on.
  for (const char* options : {"--steps 30", "--steps 30 --count 1"}) {
    const std::vector<Json> steps = shop.predict(options);
    REQUIRE(steps.size() == 30);
    CHECK(steps.front()["after_date"] == "2024-02-08T00:00:00");
    CHECK(steps.back()["date"] == "2024-03-09T00:00:00");
    double miss = 0;
    for (int64_t day = kDays; const Json& step : steps)
      miss += std::abs(step["load"].get<double>() - 100 -
                       10 * std::sin(2 * std::numbers::pi * static_cast<double>(day++) / 7)) /
              30;
    CHECK(miss < 4);
  }

  // Rows that are absent count as rows of missing values.
  shop.must_run("sed '1490,1492d' days.csv >hole.csv && sed '1490,1492s/,.*/,,/' days.csv >blank.csv");
  CHECK(shop.must_run("dew-sample predict run hole.csv") ==
        shop.must_run("dew-sample predict run blank.csv"));
  const std::vector<Json> holed = shop.json_lines("dew-sample score run hole.csv --per-event --json");
  const std::vector<Json> blank = shop.json_lines("dew-sample score run blank.csv --per-event --json");
  REQUIRE(holed.size() == kDays - 3);
  CHECK(holed[1487]["date"] == blank[1490]["date"]);  // the first row after the hole
  CHECK(holed[1487]["log_likelihood"] == blank[1490]["log_likelihood"]);

  shop.must_run("awk -F, -v OFS=, 'NR == 1000 {$2 += 30} 1' days.csv >spike.csv");
  std::vector<Json> events = shop.json_lines("dew-sample score run spike.csv --per-event --json");
  REQUIRE(events.size() == kDays);
  const auto by_load = [](const Json& event) { return event["log_likelihood/load"].get<double>(); };
  CHECK((*std::ranges::min_element(events.begin() + 42, events.end() - 1, {}, by_load))["event"] == 998);
}

TEST_CASE("forecast: the first step of a random walk is nearly as good as its last known value") {
  const Scratch shop;
  std::string table = "t,level\n";
  std::vector<double> levels = {0};
  for (int64_t step = 0; step < 4000; ++step) {
    const bool is_missing = step % 10 == 5;
    table += is_missing ? fmt::format("{},\n", step) : fmt::format("{},{}\n", step, levels.back());
    levels.push_back(levels.back() + Random(3).normal(step));
  }
  shop.write("walk.csv", table);
  shop.must_run(
      "dew-window table walk.csv -o data --context 64 --order t --ratios 1 && dew-train forecast --data data "
      "-o run --device cpu --set train.steps=300 --set model.layers=1");
  double error = 0;
  double last_error = 0;
  for (const Json& row : shop.json_lines("dew-sample predict run walk.csv --all --steps 1 --json")) {
    const int64_t step = row["t"];
    error += std::abs(row["level"].get<double>() - levels[step]);
    last_error += std::abs(levels[step - (step % 10 == 6 ? 2 : 1)] - levels[step]);
  }
  CHECK(error < 1.15 * last_error);
}

TEST_CASE("forecast: absent rows shift nothing in training or scoring or predicting") {
  constexpr int64_t kSteps = 1500;
  const Scratch shop;
  std::string table = "t,level\n";
  std::map<int64_t, double> levels;
  for (int64_t step = 0; step < kSteps; ++step) {
    if (step % (kSteps - 1) != 0 && Random(4).uniform(step) < 0.2) continue;
    levels[step] =
        10 * std::sin(2 * std::numbers::pi * static_cast<double>(step) / 7) + Random(5).normal(step);
    table += fmt::format("{},{}\n", step, levels[step]);
  }
  shop.write("holes.csv", table);
  shop.must_run(
      "dew-window table holes.csv -o data --context 28 --order t --split-at 1200 && dew-window verify data "
      "&& "
      "dew-train forecast --data data -o run --device cpu --set train.precision=fp32 --set train.steps=400 "
      "--set optimizer.lr=0.003 --set model.layers=1 --set objective.horizon=10");
  CHECK(read_json_file(shop / "run/experiment.json")["config"]["objective"]["season"] == 7);

  const int64_t last_trained = std::prev(levels.lower_bound(1200))->first;
  std::array<double, 2> counts{}, errors{};  // of the whole table, and of val
  for (const Json& row : shop.json_lines("dew-sample predict run holes.csv --all --json")) {
    const int64_t after = row["after_t"];
    if (after + 10 >= kSteps || !levels.contains(row["t"])) continue;
    for (size_t part = 0; part < (after < last_trained ? 1 : 2); ++part) {
      counts[part] += 1;
      errors[part] += std::abs(row["level"].get<double>() - levels[row["t"]]);
    }
  }
  for (size_t part = 0; const std::string input : {"holes.csv", "--data data"}) {
    const Json scores = shop.json_lines("dew-sample score run --json " + input).at(0);
    CHECK(scores["targets"] == counts[part]);
    CHECK(scores["mae/level"].get<double>() == Approx(errors[part] / counts[part]).epsilon(1e-4));
    ++part;
  }
  CHECK(errors[1] / counts[1] < 2);  // counting rows gives over 5
}

TEST_CASE("forecast: what cannot work is refused by name") {
  const Readings shop("--set train.steps=1");
  check_refusal(shop.run("dew-sample predict run days.csv --steps 11 --quantiles 0.5"), 2,
                {"--quantiles", "objective.horizon"});
  check_refusal(shop.run("dew-sample predict run days.csv --top 3"), 2, {"--top", "--quantiles"});
  check_refusal(shop.run("dew-sample embed run days.csv"), 1, {"forecaster"});
  check_refusal(shop.run("dew-train events --data data -o x --base run"), 2, {"forecaster"});
  check_refusal(shop.run("dew-train forecast --data data -o x --set objective.targets=date_weekday"), 2,
                {"categorical"});
  check_refusal(shop.run("dew-train forecast --data data -o x --base run --set objective.horizon=4"), 2,
                {"objective.horizon", "10"});
  shop.must_run("dew-train forecast --data data -o load --set train.steps=1 --set objective.targets=load");
  check_refusal(shop.run("dew-sample predict load days.csv --steps 11"), 2, {"--steps", "rain"});
}

}  // namespace dew::test
