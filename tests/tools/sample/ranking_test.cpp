#include <cmath>
#include <map>
#include <set>

#include "tools/table_workshop.h"

namespace dew::test {
namespace {

constexpr int64_t kItems = 60;
constexpr int64_t kUsers = 300;

/// Each user walks up the items in steps of 1 to 3, so none comes twice. Some have more events than the
/// context.
struct Catalogue : Scratch {
  explicit Catalogue(const std::string& settings = "") {
    std::string all = "user,time,item\n";
    std::string known = all;
    for (int64_t user = 0; user < kUsers; ++user) {
      const Random random(user);
      std::vector<int64_t>& items = taken[user];
      const auto length = static_cast<int64_t>(5 + random.below(12, 100));
      for (auto item = static_cast<int64_t>(random.below(kItems, 101)); std::ssize(items) < length;) {
        const std::string row = fmt::format("{},{},{}\n", user, items.size(), item);
        all += row;
        items.push_back(item);
        if (std::ssize(items) < length) known += row;
        item = (item + 1 + static_cast<int64_t>(random.below(3, items.size()))) % kItems;
      }
    }
    write("all.csv", all);
    write("known.csv", known);
    must_run("dew-window table all.csv -o data --context 8 --id user --order time --hold-out-last 1,1");
    must_run(
        "dew-train recommend --data data -o run --device cpu --set train.precision=fp32 --set model.layers=1 "
        "--set model.width=32 --set train.steps=60 --set eval.every=20 " +
        settings);
  }

  Json score(const std::string& arguments) const {
    return json_lines("dew-sample score run --json " + arguments).back();
  }

  /// The rank of each user's last item, among those that `predict` lists; 0 where it lists none.
  std::vector<int64_t> predicted_ranks(const std::string& options) const {
    std::vector<int64_t> ranks;
    for (const Json& row : json_lines("dew-sample predict run known.csv --json --top 60 " + options)) {
      ranks.push_back(0);
      for (int64_t rank = 1; rank <= kItems; ++rank) {
        if (row[fmt::format("item_top{}", rank)] == taken.at(row["user"]).back()) ranks.back() = rank;
      }
    }
    return ranks;
  }

  std::map<int64_t, std::vector<int64_t>> taken;
};

void check_ranking(const Json& scores, const std::string& prefix, const std::vector<int64_t>& ranks) {
  double hits = 0;
  double gains = 0;
  double reciprocals = 0;
  for (const int64_t rank : ranks) {
    if (rank == 0) continue;
    reciprocals += 1.0 / static_cast<double>(rank);
    hits += rank <= 10 ? 1 : 0;
    gains += rank <= 10 ? 1 / std::log2(rank + 1) : 0;
  }
  REQUIRE(ranks.size() == kUsers);
  CHECK(scores[prefix + "hit_rate_10/item"].get<double>() == Approx(hits / kUsers));
  CHECK(scores[prefix + "ndcg_10/item"].get<double>() == Approx(gains / kUsers));
  CHECK(scores[prefix + "mrr/item"].get<double>() == Approx(reciprocals / kUsers));
}

}  // namespace

TEST_CASE("ranking: the scores are those of predict's lists, with a full or a sampled softmax") {
  const Catalogue shop(GENERATE("", "--set objective.max_dense_labels=10 --set objective.negatives=16"));
  for (const std::string option : {"", "--exclude-seen", "--include-seen"}) {
    INFO(option);
    check_ranking(shop.score("--data data --split test " + option), "", shop.predicted_ranks(option));
  }
  const Json scores = shop.score("--data data --split test");
  CHECK(scores["hit_rate_10/item"].get<double>() > 0.9);
  CHECK(scores["baseline_hit_rate_10/item"].get<double>() < 0.4);
  const Json config = read_json_file(shop / "run/experiment.json")["config"];
  CHECK(config["checkpoint"]["best_metric"] == "val.ndcg_10/item");
  CHECK(config["objective"]["exclude_seen"] == Json{"item"});
  CHECK_THAT(shop.read("run/report.html"), contains("val, popularity"));
}

TEST_CASE("ranking: runs are compared by their ranking, and not by their loss") {
  const Catalogue shop("--set train.steps=20");
  // The same model, with a log in which it has the lower loss and the lower NDCG.
  shop.must_run("cp -r run other");
  std::string log;
  for (Json line : shop.json_lines("cat run/metrics.jsonl")) {
    if (line.contains("ndcg_10/item")) line.update({{"loss", 0.1}, {"ndcg_10/item", 0.001}});
    log += to_line(line) + "\n";
  }
  shop.write("other/metrics.jsonl", log);
  CHECK(shop.must_run("dew-ckpt compare other run --best") == "run\n");
  CHECK(shop.json_lines("dew-ckpt compare other run --json").front()["run"] == "run");
  CHECK_THAT(shop.must_run("dew-ckpt compare other run"), contains("best val ndcg_10/item"));
}

TEST_CASE("ranking: the baseline ranks by the count in training, less a user's own items") {
  const Catalogue shop("--set train.steps=1");
  std::vector<int64_t> counts(kItems);
  for (const auto& [user, items] : shop.taken) {
    for (size_t at = 0; at + 2 < items.size(); ++at) ++counts[items[at]];
  }
  std::vector<int64_t> ranks;
  for (const auto& [user, items] : shop.taken) {
    const int64_t own = items.back();
    ranks.push_back(1);
    for (int64_t item = 0; item < kItems; ++item) {
      if (std::ranges::count(items, item) == 0 &&
          std::pair(-counts[item], item) < std::pair(-counts[own], own))
        ++ranks.back();
    }
  }
  check_ranking(shop.score("--data data --split test"), "baseline_", ranks);
}

TEST_CASE("ranking: no item comes again from beyond the context, or from earlier in a path") {
  const Catalogue shop("--set train.steps=1");
  std::map<std::pair<int64_t, int64_t>, std::set<int64_t>> paths;
  int64_t empty = 0;
  for (const Json& row : shop.json_lines(
           "head -n 100 all.csv | dew-sample predict run --json --steps 60 --count 2 --top-p 0.9")) {
    std::set<int64_t>& seen = paths[{row["user"], row["path"]}];
    const std::vector<int64_t>& items = shop.taken.at(row["user"]);
    if (seen.empty()) seen.insert(items.begin(), items.begin() + row["after_time"].get<int64_t>() + 1);
    empty += row["item"].is_null() ? 1 : 0;
    REQUIRE((row["item"].is_null() ? seen.size() == kItems : seen.insert(row["item"].get<int64_t>()).second));
  }
  CHECK(empty > 0);
}

TEST_CASE("ranking: where items come again, they are not excluded unless that is asked for") {
  const TableWorkshop shop;
  shop.must_run(shop.train("run", "--set objective.kind=ranking"));
  const Json objective = read_json_file(shop / "run/experiment.json")["config"]["objective"];
  CHECK(objective["targets"] == Json{"action"});
  CHECK(objective["exclude_seen"].empty());
  CHECK(shop.json_lines("dew-sample score run events.csv --json --exclude-seen")
            .at(0)["hit_rate_10/action"]
            .get<double>() < 0.3);
  check_refusal(shop.run(shop.train("x", "--set objective.kind=ranking --set objective.targets=amount")), 2,
                {"categorical"});
  shop.must_run("dew-window table events.csv -o hashed --context 16 --id user --order time --hash action=50");
  check_refusal(shop.run("dew-train recommend --data hashed -o x"), 2, {"action", "--hash"});
  check_refusal(shop.run(shop.train("x", "--set objective.exclude_seen=amount")), 2,
                {"exclude_seen", "amount"});
}

}  // namespace dew::test
