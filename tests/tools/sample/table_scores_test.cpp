#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/random.h"
#include "support/refusal.h"

namespace dew::test {
namespace {

struct ScoreShop : Scratch {
  ScoreShop() {
    must_run("cp $DEW_SOURCE/tests/data/cases/tables/*.csv .");
    write("config.json", R"({"model": {"layers": 1, "width": 16, "heads": 2},
                             "train": {"steps": 40, "batch": 8, "precision": "fp32"}, "eval": {"every": 0}})");
  }

  void train(const std::string& settings = "") const {
    must_run("rm -rf run; dew-train config.json --data data -o run --device cpu --threads 1 " + settings);
  }
  Json score(const std::string& options = "") const {
    return json_lines("dew-sample score run --data data --json --threads 1 " + options).at(0);
  }
  Json validation() const { return read_json_file(*this / "run/experiment.json")["final_metrics"]["val"]; }
};

struct LoggedEvent {
  std::string action;  // empty where it is missing
  double amount = 0;
};

using EventLog = std::vector<std::vector<LoggedEvent>>;  // [user][time]

/// Sequences of 1 to 25 events, in which the next action mostly follows from the one before the last.
EventLog random_log(uint64_t seed) {
  EventLog log(24);
  for (size_t user = 0; user < log.size(); ++user) {
    const Random random = Random(seed).fork(user);
    std::vector<uint64_t> actions;
    for (uint64_t time = 0; time < (user < 3 ? user + 1 : 1 + random.below(25, 99)); ++time) {
      const Random draw = random.fork(time);
      actions.push_back(time > 1 && draw.uniform(0) < 0.7 ? (actions[time - 2] + 1) % 3 : draw.below(4, 1));
      log[user].push_back({draw.below(12, 2) == 0 ? "" : fmt::format("a{}", actions.back()),
                           static_cast<double>(actions.back() * draw.below(400, 3)) + 0.25});
    }
  }
  return log;
}

std::string csv_of(const EventLog& log) {
  std::string csv = "user,time,action,amount\n";
  for (size_t user = 0; user < log.size(); ++user) {
    for (size_t time = 0; time < log[user].size(); ++time)
      csv += fmt::format("{},{},{},{}\n", user, time, log[user][time].action, log[user][time].amount);
  }
  return csv;
}

/// The events of one user that a split holds.
struct HeldOut {
  size_t begin = 0;
  size_t end = 0;
};

/// The event that a model is asked for after the one at `time`.
std::optional<size_t> answer_after(const std::vector<LoggedEvent>& events, size_t time, HeldOut part,
                                   const std::string& kind, size_t offset) {
  if (time + offset < part.begin || time + offset >= part.end) return std::nullopt;
  if (kind != "next_occurrence") return kind == "causal" ? time + offset : part.end - 1;
  for (size_t later = time + offset; later < part.end; ++later) {
    if (events[later].action == "a3" || events[later].action == "a0") return later;
  }
  return std::nullopt;
}

/// Checks a score against the rows of `predict --all`, which is given no split and no window.
void check_score(const Json& score, const std::vector<Json>& predictions, const EventLog& log,
                 const std::vector<HeldOut>& parts, const std::string& kind, size_t offset) {
  double amounts = 0;
  double actions = 0;
  double hits = 0;
  double repeats = 0;
  double error = 0;
  for (const Json& row : predictions) {
    const auto user = row["user"].get<size_t>();
    const auto time = row["after_time"].get<size_t>();
    const std::optional<size_t> at = answer_after(log[user], time, parts[user], kind, offset);
    if (!at) continue;
    const LoggedEvent& answer = log[user][*at];
    ++amounts;
    error += std::abs(row["amount"].get<double>() - answer.amount);
    if (answer.action.empty()) continue;
    ++actions;
    hits += row["action"] == answer.action ? 1 : 0;
    repeats += log[user][time].action == answer.action ? 1 : 0;
  }
  REQUIRE(actions > 15);
  CHECK(score["targets"].get<double>() == amounts);
  CHECK(score["accuracy/action"].get<double>() == Approx(hits / actions).epsilon(1e-9));
  CHECK(score["baseline_last_accuracy/action"].get<double>() == Approx(repeats / actions).epsilon(1e-9));
  CHECK(score["mae/amount"].get<double>() == Approx(error / amounts).epsilon(1e-5));
}

}  // namespace

TEST_CASE("table scores: they are those of predict --all under each way of splitting") {
  struct Setting {
    std::string kind;
    size_t offset;
    std::string others;
  };
  const Setting setting = GENERATE(
      Setting{"causal", 1, ""}, Setting{"causal", 2, "--set model.context=3 --set objective.view_stride=2"},
      Setting{"causal", 1, "--set model.family=gpt2"}, Setting{"final_value", 1, ""},
      Setting{"next_occurrence", 2, R"(--set objective.column=action --set 'objective.values=["a0","a3"]')"});
  INFO(setting.kind << " " << setting.offset << " " << setting.others);
  const ScoreShop shop;
  const EventLog log = random_log(1);
  shop.write("log.csv", csv_of(log));
  shop.write("other.csv", csv_of(random_log(2)));
  const std::string window = "dew-window table -o data --context 6 --max-target-offset 2 ";
  shop.must_run(window + "other.csv --val log.csv --id user --order time");
  shop.train(fmt::format("--set objective.kind={} --set objective.target_offset={} {}", setting.kind,
                         setting.offset, setting.others));
  const std::vector<Json> predictions =
      shop.json_lines("dew-sample predict run log.csv --all --json --threads 1");
  const auto check = [&](const Json& score, const auto& part_of) {
    std::vector<HeldOut> parts;
    for (size_t user = 0; user < log.size(); ++user) parts.push_back(part_of(user, log[user].size()));
    check_score(score, predictions, log, parts, setting.kind, setting.offset);
  };

  const auto whole = [](size_t /*user*/, size_t length) { return HeldOut{0, length}; };
  check(shop.score(), whole);
  check(shop.validation(), whole);
  CHECK(shop.score("--stride 3")["targets"] == shop.score()["targets"]);

  shop.must_run(window +
                "log.csv --like run --split-by position --ratios 0.5,0.25,0.25 --stride 1 --placement exact");
  check(shop.score("--split train"), [](size_t /*user*/, size_t length) { return HeldOut{0, length / 2}; });
  check(shop.score(), [](size_t /*user*/, size_t length) { return HeldOut{length / 2, 3 * length / 4}; });
  check(shop.score("--split test"), [](size_t /*user*/, size_t length) {
    return HeldOut{3 * length / 4, length};
  });

  shop.must_run(window + "log.csv --like run --ratios 0.5,0.5 --stride 20");
  std::vector<bool> is_held_out(log.size());
  for (const Json& shown : shop.json_lines("dew-window show data --split val --count 999 --json"))
    is_held_out.at(std::stoul(shown["sequence"].get<std::string>())) = true;
  check(shop.score(), [&](size_t user, size_t length) { return HeldOut{0, is_held_out[user] ? length : 0}; });
}

TEST_CASE("table scores: a cut by position keeps the earlier events as context") {
  const ScoreShop shop;
  shop.must_run("dew-window table position.csv -o data --context 16 --id id --order t --split-by position");
  shop.train("--set train.steps=80");
  CHECK(shop.score()["targets"] == 400);
  CHECK(shop.score()["accuracy/x"] == 1.0);
  CHECK(shop.validation()["accuracy/x"] == 1.0);
}

TEST_CASE("table scores: each target is scored once") {
  const ScoreShop shop;
  const std::string window =
      "dew-window table twice.csv --val again.csv -o data --context 8 --id id --order t --allow-repeats";
  shop.must_run("head -n 101 twice.csv >again.csv && " + window);
  shop.train("--set train.steps=2");
  CHECK(shop.validation()["targets"] == 90);
  // At this rate, every event is selected.
  shop.train("--set train.steps=2 --set objective.kind=masked --set objective.rate=1");
  CHECK(shop.validation()["targets"] == 100);
  shop.must_run(
      "dew-window table again.csv -o data --context 8 --like run --split-by position --ratios 0.7,0.3 "
      "--stride 1");
  CHECK(shop.score()["targets"] == 30);

  shop.must_run("head -n 2 twice.csv >again.csv && " + window);
  shop.train("--set train.steps=2");
  check_refusal(shop.run("dew-sample score run --data data"), 1, {"holds no target"});
}

TEST_CASE("table scores: a large validation shares passes and keeps every target") {
  const ScoreShop shop;
  shop.must_run(
      "(echo t,x; seq 0 5999 | awk '{ print $1 \",k\" $1 * $1 % 7 }') >long.csv && "
      "dew-window table long.csv -o data --context 8 --order t --ratios 0.5,0.5");
  shop.train("--set train.steps=5");
  const Json validation = shop.validation();
  CHECK(validation["targets"] == 3000);
  CHECK(validation["loss"].get<double>() ==
        Approx(shop.score("--stride 2")["loss"].get<double>()).epsilon(1e-9));
  CHECK(validation["baseline_last_accuracy/x"] == shop.score()["baseline_last_accuracy/x"]);
}

TEST_CASE("table scores: the best of the baselines is set beside the model") {
  const ScoreShop shop;
  shop.write(
      "train.csv",
      "id,t,x,wait,level\n1,1,a,1.5,0.5\n1,2,b,2.5,1.5\n1,3,b,1000.5,2.5\n1,4,c,4.5,3.5\n1,5,b,,4.5\n");
  shop.write("val.csv", "id,t,x,wait,level\n1,1,a,90.5,7.5\n1,2,b,1.5,8.5\n1,3,a,50.5,9.5\n1,4,b,3.5,10.5\n");
  shop.must_run("dew-window table train.csv --val val.csv -o data --context 4 --id id --order t");
  shop.train("--set train.steps=2");
  const Json logged = shop.validation();
  // A dataset without a training split takes them from the model.
  shop.must_run("dew-window table val.csv -o data --context 4 --like run --ratios 0,1");
  for (const Json& scores : {logged, shop.score()}) {
    const std::map<std::string, double> expected = {{"last_accuracy/x", 0},
                                                    {"most_common_accuracy/x", 2.0 / 3},
                                                    {"accuracy/x", 2.0 / 3},
                                                    {"last_mae/wait", (89 + 49 + 47) / 3.0},
                                                    {"median_mae/wait", (2 + 47 + 0) / 3.0},
                                                    {"mae/wait", (2 + 47 + 0) / 3.0},
                                                    {"median_mae/level", 7},
                                                    {"mae/level", 1}};
    for (const auto& [name, value] : expected) {
      INFO(name);
      CHECK(scores.at("baseline_" + name).get<double>() == Approx(value).margin(1e-4));
    }
  }
  CHECK_THAT(shop.read("run/report.html"), contains("<td>0.66667</td><td>most common label</td>") &&
                                               contains("<td>16.333</td><td>training median</td>") &&
                                               contains("<td>repeat last</td>"));
}

TEST_CASE("table scores: a constant or nearly constant column has a scale of 1") {
  const ScoreShop shop;
  shop.must_run(GENERATE("true", "sed -i '2s/0.5$/0.50000006/' constant.csv"));
  shop.must_run("dew-window table constant.csv -o data --context 4 --id user --order t --split-by position");
  const Json shown = shop.json_lines("dew-window show data --split val --count 1 --json").at(0);
  CHECK(shown["columns"]["fee"][0].get<double>() == Approx(1));
  shop.train("--set objective.real_loss=squared");
  CHECK(shop.validation()["loss/fee"].get<double>() == Approx(1).margin(0.3));
}

}  // namespace dew::test
