// What a release wrote must open, resume and give the same results in every later one. Each folder of
// tests/data/releases/ holds its artifacts, and commands with what they printed. Never change one to pass.
#include <nlohmann/json.hpp>

#include "support/catch.h"
#include "support/paths.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// Later versions may print more keys, and other kernels round in their own way.
void check_still_holds(const Json& recorded, const Json& printed) {
  if (recorded.is_object()) {
    for (const auto& entry : recorded.items()) {
      INFO(entry.key());
      REQUIRE(printed.contains(entry.key()));
      check_still_holds(entry.value(), printed[entry.key()]);
    }
  } else if (recorded.is_array()) {
    REQUIRE(printed.size() == recorded.size());
    for (size_t index = 0; index < recorded.size(); ++index)
      check_still_holds(recorded[index], printed[index]);
  } else if (recorded.is_number_float()) {
    CHECK(printed.get<double>() == Approx(recorded.get<double>()).epsilon(1e-4).margin(1e-4));
  } else {
    CHECK(printed == recorded);
  }
}

}  // namespace

TEST_CASE("the artifacts of every release open and resume and give the same results") {
  int resumed = 0;
  for (const auto& release : std::filesystem::directory_iterator(source_path("tests/data/releases"))) {
    const Scratch scratch;
    std::filesystem::copy(release.path(), scratch.path(), std::filesystem::copy_options::recursive);
    for (const Json& record : scratch.json_lines("cat commands.jsonl")) {
      INFO(release.path().filename().string() << ": " << record["command"]);
      check_still_holds(record["prints"], Json(scratch.json_lines(record["command"])));
    }
    // A run that started again from nothing would reach the same results.
    for (const std::string& run : scratch.list("runs")) {
      INFO(run);
      const std::string log = "runs/" + run + "/metrics.jsonl";
      const std::string before = read_file(release.path() / log);
      CHECK(scratch.read(log).starts_with(before.substr(0, before.find('\n'))));
      resumed += std::filesystem::exists(release.path() / "runs" / run / "model.safetensors.zst") ? 0 : 1;
    }
  }
  CHECK(resumed >= 7 + 18);  // of 0.1 and of 0.2
}

TEST_CASE("a finished run of 0.1 is not said to have changed settings") {
  const Scratch scratch;
  std::filesystem::copy(source_path("tests/data/releases/0.1"), scratch.path(),
                        std::filesystem::copy_options::recursive);
  const auto again = scratch.run("dew-train config.json --data data/text -o runs/finished --device cpu");
  CHECK_THAT(again.err, contains("has already finished") && !contains("not applied"));
}

TEST_CASE("a run of an earlier release keeps what a shipped config then said") {
  const Scratch scratch;
  std::filesystem::copy(source_path("tests/data/releases/0.1"), scratch.path(),
                        std::filesystem::copy_options::recursive);
  const std::string resume = "dew-train config.json --data data/table --device cpu -o ";
  scratch.must_run("cp -r runs/table plain && " + resume + "plain");
  // In 0.1, `events` set nothing that this config leaves unset.
  Json config = Json::parse(scratch.read("config.json"));
  config["extends"] = "events";
  scratch.write("config.json", config.dump());
  scratch.must_run(resume + "runs/table");
  CHECK(scratch.run("dew-ckpt diff plain runs/table").status == 0);
  CHECK(scratch.run("dew-ckpt average runs/table:4 runs/table:8 -o mean.safetensors.zst").status == 0);
}

}  // namespace dew::test
