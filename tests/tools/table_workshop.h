#pragma once

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "base/random.h"
#include "io/json/json.h"
#include "support/refusal.h"

namespace dew::test {

/// A folder with events.csv, its dataset `data` with a context of 16, and a small config.
///
/// Each user has 17 events. An action is the sum of the two before it, modulo 4, 7 times in 10, and else any
/// other. An amount is 10 times the action before it, plus 100 and noise with a deviation of 5.
class TableWorkshop : public Scratch {
 public:
  static constexpr std::array kActions = {"=buy", "cart", "seen, left", "view"};

  explicit TableWorkshop(int64_t users = 60) {
    std::string table = "user,time,action,amount\n";
    for (int64_t user = 0; user < users; ++user) {
      const Random random(user);
      std::array past = {random.below(4, 100), random.below(4, 101)};
      for (int64_t time = 0; time < 17; ++time) {
        const uint64_t miss = random.uniform(time) < 0.7 ? 0 : 1 + random.fork(1).below(3, time);
        const uint64_t action = (past[0] + past[1] + miss) % 4;
        const double amount = 100 + 10 * static_cast<double>(past[1]) + 5 * random.fork(2).normal(time);
        table += fmt::format("{},2024-03-{:02},\"{}\",{:.3f}\n", kFirstUser + user, time + 1,
                             kActions[action], amount);
        past = {past[1], action};
      }
    }
    write("events.csv", table);
    write("config.json", R"({"model": {"layers": 2, "width": 32, "heads": 2},
      "train": {"steps": 12, "batch": 8, "log_every": 1, "precision": "fp32"},
      "eval": {"every": 4}, "checkpoint": {"every": 5, "keep_last": 9}})");
    must_run("dew-window table events.csv -o data --context 16 --id user --order time");
  }

  /// Too large for a double to tell from its neighbours.
  static constexpr int64_t kFirstUser = (int64_t{1} << 60) + 1;

  static std::string train(const std::string& folder, const std::string& extra = "") {
    return "dew-train config.json --data data --device cpu -o " + folder + " " + extra;
  }

  Json validation(const std::string& folder) const {
    return read_json_file(*this / folder / "experiment.json")["final_metrics"]["val"];
  }
};

}  // namespace dew::test
