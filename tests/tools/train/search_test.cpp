#include "tools/rank_workshop.h"
#include "tools/stepped_job.h"

namespace dew::test {
namespace {

class SearchWorkshop : public RankWorkshop {
 public:
  static std::string search(const std::string& folder, const std::string& options = "") {
    return train(
        folder,
        R"(--search --threads 1 --set 'sweep={"draws": 10, "random": {"optimizer.lr": {"min": 1e-5, "max": 0.1, "scale": "log"}}}' )" +
            options);
  }

  Json trial(const std::string& folder, int number) const {
    return read_json_file(*this / fmt::format("{}/.search/{}.json", folder, number));
  }

  std::map<std::string, int> states(const std::string& folder) const {
    std::map<std::string, int> counts;
    for (int number = 0; has(fmt::format("{}/.search/{}.json", folder, number)); ++number)
      ++counts[trial(folder, number)["state"]];
    return counts;
  }
};

}  // namespace

TEST_CASE("workers share a random sweep's trials, and each is the run that --trial makes") {
  const SearchWorkshop shop;
  shop.must_run(fmt::format("({0} 2>a.log & {0} 2>b.log && wait $!)", shop.search("runs")));
  CHECK(shop.states("runs") == std::map<std::string, int>{{"finished", 10}});
  CHECK(shop.must_run("cat a.log b.log | grep -c '^wrote '") == "10\n");
  std::string alone = shop.search("alone", "--trial 7");
  shop.must_run(alone.erase(alone.find("--search"), 8));
  shop.check_same_run("runs/7", "alone");
  const Outcome again = shop.run(shop.search("runs"));
  CHECK(again.out == shop.must_run("dew-ckpt compare runs/* --best"));
  CHECK_THAT(again.err, !contains("training"));
}

TEST_CASE("a search stops weak trials, and any trial can be repeated from its record") {
  const SearchWorkshop shop;
  const std::string best = shop.must_run(shop.search("runs", "--set sweep.method=tpe"));
  CHECK(shop.states("runs")["pruned"] >= 2);
  for (int number = 0; number < 10; ++number) {
    const std::string run = fmt::format("runs/{}", number);
    const bool is_pruned = shop.trial("runs", number)["state"] == "pruned";
    CHECK(shop.has(run + "/model.safetensors.zst") == !is_pruned);
    CHECK(shop.logged(run, "train").size() <= (is_pruned ? 10 : 20));
  }
  const std::string run = best.substr(0, best.size() - 1);
  shop.write("recorded.json", to_line(shop.experiment(run)["config"]));
  shop.must_run("dew-train recorded.json --data data --device cpu -o again");
  shop.check_same_run(run, "again");

  shop.must_run(shop.search("runs", "--set sweep.method=tpe --set sweep.draws=11"));
  CHECK(shop.has("runs/10"));
  check_refusal(shop.run(shop.search("runs", "--set model.layers=1")), 2, {"another config"});
  check_refusal(shop.run(shop.search("again")), 1, {"no search's"});
}

TEST_CASE("a killed worker's trial is taken up by another, and the search ends as it would have") {
  const SearchWorkshop shop;
  const std::string options = "--set sweep.method=tpe --set sweep.draws=8";
  shop.must_run(shop.search("whole", options));
  {
    SteppedJob job(shop, shop.search("cut", options) + " 2>log");
    job.run_until([&] { return shop.has("cut/0/checkpoints/step-000007.safetensors.zst"); });
    REQUIRE(!job.status());
  }
  CHECK(shop.trial("cut", 0)["state"] == "open");
  CHECK_THAT(shop.run(shop.search("cut", options)).err, contains("resuming cut/0"));
  for (int number = 0; number < 8; ++number) CHECK(shop.trial("cut", number) == shop.trial("whole", number));
}

TEST_CASE("values that diverge or are refused cost a search only their own trial") {
  const SearchWorkshop shop;
  const auto search = [&](const std::string& folder, const std::string& rates) {
    return shop.run(
        shop.train(folder, "--search --set optimizer.kind=adamw --set sweep.grid.optimizer.lr=" + rates));
  };
  check_refusal(search("runs", "[-1,-2]"), 2, {"no trial finished", "optimizer.lr"});
  CHECK(search("runs", "[-1,1e30,0.01]").out == "runs/2\n");
  CHECK(shop.states("runs") == std::map<std::string, int>{{"failed", 2}, {"finished", 1}});
  CHECK(shop.run(shop.search("stopped", "--time-limit 0.001s")).status == 75);
  CHECK(shop.states("stopped") == std::map<std::string, int>{{"open", 1}});
}

#ifdef DEW_WITH_MPI
TEST_CASE("a worker of several ranks searches as one of a single rank does") {
  const SearchWorkshop shop;
  const std::string options = "--set sweep.stop_early=true --set sweep.draws=6";
  shop.must_run(shop.search("one", options) + " && " + shop.on(2) + shop.search("two", options));
  CHECK(shop.states("one")["pruned"] > 0);
  CHECK(shop.states("one") == shop.states("two"));
}
#endif

}  // namespace dew::test
