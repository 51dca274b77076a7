#include <cmath>
#include <map>

#include "tools/table_workshop.h"

namespace dew::test {
namespace {

/// A trip is to Paris in France for about 10, or to Tokyo in Japan for about 1,000. A third follow the last
/// at once, and the others after a minute or a week. After each, the traveller stops 1 time in 4.
struct Trips : Scratch {
  explicit Trips(int64_t steps) {
    std::string table = "id,t,city,country,amount\n";
    std::string starts = table;
    for (int64_t id = 0; id < 1500; ++id) {
      const Random random(id);
      int64_t time = 0;
      for (int64_t trip = 0; trip == 0 || random.fork("stop").uniform(trip) > 0.25; ++trip) {
        const bool is_far = random.uniform(trip) < 0.5;
        time += std::array{0, 60, 604'800}[random.fork("gap").below(3, trip)];
        const std::string row =
            fmt::format("{},{},{},{:.2f}\n", id, time, is_far ? "Tokyo,Japan" : "Paris,France",
                        (is_far ? 1000 : 10) * std::exp(0.1 * random.fork("amount").normal(trip)));
        table += row;
        if (trip == 0 && id < 20) starts += row;
      }
    }
    write("trips.csv", table);
    write("starts.csv", starts);
    must_run("dew-window table trips.csv -o data --context 8 --id id --order t --gap gap --end-event");
    must_run(fmt::format(
        "dew-train events --data data -o run --device cpu --set train.precision=fp32 --set model.layers=1 "
        "--set model.width=32 --set model.heads=1 --set train.steps={}",
        steps));
  }

  std::vector<Json> predict(const std::string& options) const {
    return json_lines("dew-sample predict run starts.csv --json " + options);
  }
};

}  // namespace

TEST_CASE("roll-outs: events are whole, reals have their modes, time runs on, and paths end") {
  const Trips shop(400);
  std::map<std::string, double> counts;
  int64_t time = 0;
  for (const Json& row : shop.predict("--steps 100 --count 50")) {
    if (row["step"] == 1) time = row["after_t"];
    if (row["end"] == true) {
      counts["paths"] += 1;
      REQUIRE((row["city"].is_null() && row["amount"].is_null() && row["t"].is_null()));
      continue;
    }
    const bool is_far = row["city"] == "Tokyo";
    REQUIRE(row["gap"].get<double>() >= 0);
    REQUIRE(row["amount"].get<double>() > 0);
    REQUIRE(row["t"] == (time += row["gap"].get<int64_t>()));
    counts["events"] += 1;
    counts["far"] += is_far ? 1 : 0;
    counts["impossible"] += is_far == (row["country"] == "Japan") ? 0 : 1;
    counts["off its mode"] +=
        std::abs(std::log(row["amount"].get<double>() / (is_far ? 1000 : 10))) < 0.7 ? 0 : 1;
    counts["at once"] += row["gap"] == 0 ? 1 : 0;
  }
  CHECK(counts["paths"] == 20 * 50);
  CHECK(counts["events"] / counts["paths"] == Approx(3).epsilon(0.15));
  CHECK(counts["far"] / counts["events"] == Approx(0.5).margin(0.06));
  CHECK(counts["at once"] / counts["events"] == Approx(1.0 / 3).margin(0.06));
  CHECK(counts["impossible"] / counts["events"] < 0.01);
  CHECK(counts["off its mode"] / counts["events"] < 0.02);

  // Probabilities and quantiles are of the history alone, and not of the event that is written.
  for (const Json& row : shop.predict("--probabilities --quantiles 0.25,0.75")) {
    CHECK((row["city"] == "Tokyo") == (row["country"] == "Japan"));
    CHECK(row["country=Japan"].get<double>() == Approx(0.5).margin(0.15));
    CHECK(row["amount_q0.25"].get<double>() == Approx(10).epsilon(0.3));
    CHECK(row["amount_q0.75"].get<double>() == Approx(1000).epsilon(0.3));
  }
  // 3 in 4 paths go on at each step, so under half are left after the third.
  const std::vector<Json> summary = shop.json_lines(
      "head -n 2 starts.csv | dew-sample predict run --json --steps 9 --count 2000 --quantiles 0.25,0.75");
  REQUIRE(summary.size() == 3);
  CHECK(summary[1]["amount_q0.25"].get<double>() == Approx(10).epsilon(0.3));
  CHECK(summary[1]["amount_q0.75"].get<double>() == Approx(1000).epsilon(0.3));
  CHECK(summary[2]["end"] == true);

  // Only the impossible event is unlikely.
  shop.write("odd.csv",
             "id,t,city,country,amount\n1,0,Paris,France,10\n1,60,Tokyo,Japan,1000\n1,120,Paris,Japan,10\n");
  const std::vector<Json> events = shop.json_lines("dew-sample score run odd.csv --per-event --json");
  REQUIRE(events.size() == 4);
  CHECK(events[0]["log_likelihood/country"].get<double>() > -0.05);
  CHECK(events[1]["t"] == 120);
  CHECK(events[1]["log_likelihood/country"].get<double>() < -4);
  CHECK(events[2]["end"] == true);
  CHECK(events[2]["log_likelihood"].get<double>() == Approx(std::log(0.25)).margin(0.3));
}

TEST_CASE("predict: a later target is its own best guess unless the earlier ones rule that out") {
  // Paris is the likeliest city. There, most come by rail and stay about 10 hours; but overall most fly, stay
  // about 12, and are in Japan, where the fare is 1,000.
  const Scratch shop;
  std::string table = "id,t,city,way,country,hours,fare\n";
  for (int64_t row = 0; row < 6000; ++row) {
    const Random random(row);
    const bool is_far = random.uniform(0) < 0.6;
    table += fmt::format("{},{},{},{},{},{:.2f},{:.2f}\n", row / 4, row % 4,
                         is_far ? std::array{"Tokyo", "Kyoto", "Osaka"}[random.below(3, 1)] : "Paris",
                         is_far || random.uniform(2) < 0.4 ? "air" : "rail", is_far ? "Japan" : "France",
                         (is_far ? 13.5 : 10) + 4 * random.fork("hours").normal(0),
                         (is_far ? 1000 : 10) * std::exp(0.1 * random.fork("fare").normal(0)));
  }
  shop.write("trips.csv", table);
  shop.must_run(
      "dew-window table trips.csv -o data --context 4 --id id --order t && dew-train events --data data -o "
      "run "
      "--device cpu --set train.precision=fp32 --set model.layers=1 --set model.width=16 --set model.heads=1 "
      "--set train.steps=300 --set checkpoint.final=last");
  const std::vector<Json> rows =
      shop.json_lines("head -n 81 trips.csv | dew-sample predict run --json --top 1 --quantiles 0.5");
  REQUIRE(rows.size() == 20);
  for (const Json& row : rows) {
    INFO(row);
    CHECK((row["city"] == "Paris" && row["way"] == "air" && row["way_top1"] == "air"));
    CHECK((row["country"] == "France" && row["country_top1"] == "Japan"));
    CHECK(row["hours"] == row["hours_q0.5"]);
    CHECK(row["fare"].get<double>() == Approx(10).epsilon(0.3));
  }
}

TEST_CASE("a calendar teaches daily and weekly patterns and no sequence is memorised by it") {
  const Scratch shop;
  std::string table = "id,t,busy,noise\n";
  for (int64_t row = 0; row < 3200; ++row) {
    const auto hour_of = [](int64_t at) {
      return at % 8 * 2000 + static_cast<int64_t>(Random(1).below(2000, at));
    };
    // Hours count from the start of a Monday.
    const int64_t before = hour_of(row % 8 == 0 ? row : row - 1);
    const bool is_busy = before % 24 >= 12 && before / 24 % 7 < 5;
    table += fmt::format("{},{},{},n{}\n", row / 8, 1'704'067'200 + 3600 * hour_of(row), is_busy,
                         Random(2).below(4, row));
  }
  shop.write("log.csv", table);
  shop.must_run(
      "dew-window table log.csv -o data --context 8 --id id --order t --calendar --ratios 0.7,0.3 && "
      "dew-train "
      "events --data data -o run --device cpu --set train.precision=fp32 --set model.layers=1 --set "
      "model.width=32 "
      "--set model.heads=1 --set train.steps=500 --set checkpoint.final=last --set "
      "'objective.inputs=[\"t_hour\",\"t_weekday\"]'");
  const Json scores = shop.json_lines("dew-sample score run --data data --json").at(0);
  CHECK(scores["accuracy/busy"] > 0.98);
  CHECK(scores["loss/noise"] < std::log(4) + 0.1);
}

TEST_CASE("a model of events reads the day of the month in a daily series and not in an hourly one") {
  const int64_t hours = GENERATE(1, 24);
  const Scratch shop;
  std::string table = "t,x\n";
  for (int64_t row = 0; row < 2000; ++row)
    table += fmt::format("{},k{}\n", 1'704'067'200 + 3600 * hours * row, row % 3);
  shop.write("log.csv", table);
  shop.must_run(
      "dew-window table log.csv -o data --context 4 --order t --calendar && dew-train events --data data -o "
      "run "
      "--set train.steps=1");
  CHECK(read_json_file(shop / "run/experiment.json")["config"]["objective"]["inputs"] ==
        (hours == 1 ? Json{"x", "t_hour", "t_weekday"} : Json{"x", "t_weekday", "t_day", "t_month"}));
}

TEST_CASE("roll-outs: no draw is far beyond what training saw, and a fine-tune may drop a target") {
  const Trips shop(1);
  for (const Json& row : shop.predict("--count 200 --temperature 3"))
    REQUIRE((row["gap"].is_null() || row["gap"] <= 2 * 604'800 + 60));
  shop.must_run(
      "dew-train events --data data -o next --base run --set train.steps=1 --set "
      "'objective.targets=[\"city\",\"gap\"]'");
  CHECK(read_json_file(shop / "next/experiment.json")["config"]["checkpoint"]["final"] == "best");
  check_refusal(shop.run("dew-train events --data data -o x --set objective.kind=final_value"), 2,
                {"--end-event"});
}

TEST_CASE("roll-outs: a path depends on the seed and its own sequence alone") {
  const Trips shop(5);
  const std::vector<Json> all = shop.predict("--steps 5 --count 3");
  const std::vector<Json> alone =
      shop.json_lines("head -n 2 starts.csv | dew-sample predict run --json --steps 5 --count 2 --threads 1");
  CHECK(std::equal(alone.begin(), alone.end(), all.begin()));
  CHECK(all != shop.predict("--steps 5 --count 3 --seed 1"));

  const auto refused = [&](const std::string& options, std::initializer_list<std::string> words) {
    check_refusal(shop.run("dew-sample predict run starts.csv " + options), 2, words);
  };
  refused("--quantiles 90", {"--quantiles", "between 0 and 1"});
  refused("--count 2 --temperature 0", {"--count", "--temperature"});
  refused("--count 2 --all", {"--count", "--all"});
  refused("--steps 2 --quantiles 0.5 --top 1", {"--quantiles", "--top"});
}

TEST_CASE("score on a raw table gives what its dataset gives") {
  const std::string objective = GENERATE(
      "", "--set objective.kind=final_value", "--set model.family=gpt2 --set model.context=8",
      "--set objective.kind=next_occurrence --set objective.column=action --set objective.values=cart",
      "--set objective.kind=forecast --set objective.horizon=3");
  INFO(objective);
  const TableWorkshop shop;
  shop.must_run(shop.train("run", objective) +
                " && dew-window table events.csv -o all --like run --context 16 --ratios 0,1");
  const Json stored = shop.json_lines("dew-sample score run --data all --json").at(0);
  const Json raw = shop.json_lines("dew-sample score run events.csv --json").at(0);
  REQUIRE(raw.size() == stored.size());
  for (const auto& entry : stored.items())
    CHECK(raw[entry.key()].get<double>() == Approx(entry.value().get<double>()));
  check_refusal(shop.run("dew-sample score run --data all --per-event"), 2, {"--per-event", "INPUT"});
}

}  // namespace dew::test
