#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "io/json/json.h"
#include "support/refusal.h"

namespace dew::test {
namespace {

/// 30 users, of whom the nth has n events a day apart, from the nth of March on.
struct DailyEvents : Scratch {
  DailyEvents() {
    std::string table = "user,time,unix,item,price,End\n";
    for (int user = 1; user <= 30; ++user) {
      for (int day = user; day < 2 * user; ++day) {
        table += fmt::format("{},2024-{:02}-{:02},{},i{},{}.5,x\n", user, day > 31 ? 4 : 3,
                             (day - 1) % 31 + 1, 1'709'164'800 + day * 86'400, day, day);
      }
    }
    write("in.csv", table);
  }

  Outcome window(const std::string& options, const std::string& keys = "--id user --order time") const {
    return run(fmt::format("dew-window table in.csv -o data --context 4 {} {}", keys, options));
  }
  Json manifest(const std::string& folder = "data") const {
    return read_json_file(*this / folder / "manifest.json");
  }
};

}  // namespace

TEST_CASE("table options: cuts say what they did, and keep format version 1") {
  const DailyEvents events;
  CHECK_THAT(events.window("--hold-out-last 2,1").err,
             contains("kept whole in train: 3 sequences") && contains("val: 54 events") &&
                 contains("test: 27 events") && !contains("Too few"));
  CHECK_THAT(events.must_run("dew-window info data"),
             contains("holding out the last 2,1") && contains("every 86400 s"));
  CHECK(events.manifest()["version"] == 1);
  CHECK_THAT(events.window("--hold-out-last 0,1").err, contains("test: 29 events") && !contains("val:"));
  CHECK_THAT(events.window("--split-at '2024-04-20,25 Apr 2024,2024-04-28'").err,
             contains("Left out: 1 row from 2024-04-28 on") && contains("test: 5 events"));
  CHECK_THAT(events.must_run("dew-window info data"), contains("by position, at 2024-04-20, 25 Apr 2024"));
}

TEST_CASE("table options: derived, capped and hashed columns are shown, and carried by --like") {
  const DailyEvents events;
  const Outcome made = events.window("--calendar --end-event --max-labels item=5 --hash unix=8 --ratios 1");
  CHECK_THAT(made.err, contains("time_weekday: categorical, the weekday in UTC") && !contains("time_hour") &&
                           !contains("time_month") && contains("end_: categorical, true in the event") &&
                           !contains("never saw") && !contains("missing") && !contains("--real"));
  CHECK(events.manifest()["version"] == 2);
  CHECK_THAT(events.must_run("dew-window info data"),
             contains("5 text labels, and rarer") && contains("8 buckets"));
  CHECK_THAT(events.must_run("dew-window show data --count 1"),
             contains("[bucket ") && contains("[other]") && contains("true"));
  events.must_run("dew-window table in.csv -o again --context 4 --like data --ratios 1");
  CHECK(events.manifest("again")["fingerprint"] == events.manifest()["fingerprint"]);
  CHECK(events.manifest("again")["columns"] == events.manifest()["columns"]);
  CHECK(events.manifest("again")["order"] == events.manifest()["order"]);
  events.must_run("dew-window verify again");
}

TEST_CASE("table options: Unix times have the calendar of their dates") {
  const DailyEvents events;
  REQUIRE(events.window("--calendar --columns item").status == 0);
  const Json by_date = events.manifest()["splits"]["train"]["arrays"]["ids"];
  CHECK_THAT(events.window("--calendar --columns item", "--id user --order unix").err,
             contains("from Unix seconds"));
  CHECK(events.manifest()["splits"]["train"]["arrays"]["ids"] == by_date);
  check_refusal(events.run("dew-window table in.csv -o other --context 4 --like data --order time"), 1,
                {"held numbers", "unix_weekday"});
}

TEST_CASE("table options: senseless uses are refused") {
  const DailyEvents events;
  const std::vector<std::pair<std::string, std::string>> wrong_usage = {
      {"--hold-out-last 0", "as in 1,1"},
      {"--hold-out-last 1,1,1", "as in 1,1"},
      {"--hold-out-last 1 --ratios 1", "cannot go with --hold-out-last"},
      {"--hold-out-last 1 --split-at 2024-04-01", "excludes"},
      {"--split-at 2024-04-01 --val in.csv", "cannot go with --split-at"},
      {"--split-at 12", "is not a time"},
      {"--split-at 2024-04-02,2024-04-01", "is not later"},
      {"--end-event --hold-out-last 1", "training would see none"},
      {"--end-event --split-by position", "training would see none"},
      {"--hash 8", "name the column"},
      {"--hash item=0", "whole number"},
      {"--hash user=8", "id or an order column"},
      {"--hash item=8 --min-count item=2", "both name"},
      {"--hash price=8 --real price", "both name"},
      {"--max-labels 2 --max-labels 3", "two numbers"},
      {"--max-labels item=2 --max-labels item=3", "twice"},
      {"--max-labels item=2 --columns price", "leaves out 'item'"}};
  for (const auto& [options, message] : wrong_usage) check_refusal(events.window(options), 2, {message});
  const std::vector<std::pair<std::string, std::string>> wrong_data = {
      {"--hold-out-last 30", "no sequence has more events"},
      {"--split-at 2025-01-01", "from 2024-03-01T00:00:00 to 2024-04-28"},
      {"--calendar --split-at 2024-03-05", "comes round twice"},
      {"--max-labels price=2", "--categorical 'price'"},
      {"--max-labels thing=2", "has no column 'thing'"},
      {"--min-count 400", "no label of"}};
  for (const auto& [options, message] : wrong_data) check_refusal(events.window(options), 1, {message});
  check_refusal(events.window("--end-event --columns item", "--no-id --order time"), 2, {"one series"});
  check_refusal(events.window("--calendar --columns item", "--id user --order price"), 1,
                {"needs dates", "it holds 2.5"});
  check_refusal(events.window("--end-event --columns item --split-at 1709251201", "--id End --order unix"), 1,
                {"no sequence ends"});
}

}  // namespace dew::test
