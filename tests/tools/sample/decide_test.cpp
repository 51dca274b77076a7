#include "tools/encoder_workshop.h"

namespace dew::test {
namespace {

/// With `run`, a decision model that is not yet sure of anything.
struct DecisionWorkshop : EncoderWorkshop {
  explicit DecisionWorkshop(const std::string& options = "") {
    must_run(window("decisions") + " && " + tune("decisions", "run", options));
  }

  static std::string asked(const std::string& state) {
    return to_line({{"state", state}, {"questions", questions()}}) + "\n";
  }
};

double log_odds(const Json& answer) {
  return std::log(answer["probabilities"].back().get<double>() /
                  answer["probabilities"].front().get<double>());
}

}  // namespace

TEST_CASE("a decision has each type's answer, its probabilities and its confidence") {
  const DecisionWorkshop shop;
  const std::vector<Json> results = shop.json_lines("dew-sample decide run decisions.jsonl");
  REQUIRE(results.size() == EncoderWorkshop::kRecords);
  double hits = 0;
  for (int index = 0; index < EncoderWorkshop::kRecords; ++index) {
    const Json& answers = results[index].at("answers");
    std::vector<std::string> likeliest;
    for (const Json& answer : answers) {
      const std::map<std::string, double> p = answer.at("probabilities");
      const auto best = std::ranges::max_element(p, {}, [](const auto& entry) { return entry.second; });
      const auto count = static_cast<double>(p.size());
      double total = 0;
      for (const auto& [option, probability] : p) total += probability;
      CHECK(total == Approx(1));
      CHECK(answer["confidence"] == Approx((count * best->second - 1) / (count - 1)).margin(1e-6));
      likeliest.push_back(best->first);
    }
    REQUIRE(likeliest.size() == 3);
    CHECK(answers["red"]["answer"] == Json(likeliest[0] == "true"));
    CHECK(answers["colour"]["answer"] == likeliest[1]);
    const Json& levels = answers["level"]["probabilities"];
    CHECK(answers["level"]["answer"] == Approx(levels["a"].get<double>() + 2 * levels["high"].get<double>()));
    hits += (answers["red"]["answer"] == (index % 3 == 0) ? 1 : 0) +
            (likeliest[1] == EncoderWorkshop::kColours.at(index % 3) ? 1 : 0) +
            (shop.questions()["level"]["criteria"][index % 3] == Json(likeliest[2]) ? 1 : 0);
  }
  shop.must_run("dew-window decisions decisions.jsonl --like run -o all --ratios 1");
  CHECK(shop.json_lines("dew-sample score run --data all --split train --json").at(0)["accuracy"] ==
        Approx(hits / 3 / EncoderWorkshop::kRecords));
  CHECK(shop.json_lines("sed -n 8p decisions.jsonl | dew-sample decide run --threads 1").at(0) == results[7]);
}

TEST_CASE("decisions are made at the temperatures that validation fitted") {
  const DecisionWorkshop shop;
  shop.write("one.jsonl", shop.asked("red cat"));
  shop.must_run(shop.tune("decisions", "raw", "--set objective.temperature_noul=1"));
  const Outcome fitted = shop.run("dew-sample decide run one.jsonl");
  const Outcome raw = shop.run("dew-sample decide raw one.jsonl");
  CHECK_THAT(fitted.err, !contains("not calibrated"));
  for (const auto& [question, type] : {std::pair("red", "noul"), {"colour", "choice"}, {"level", "score"}}) {
    const double temperature = shop.validation("run")[std::string("temperature/") + type];
    CHECK(temperature != 1);
    CHECK(temperature * log_odds(parse_json(fitted.out, "fitted")["answers"][question]) ==
          Approx(log_odds(parse_json(raw.out, "raw")["answers"][question])).margin(1e-4));
  }
  shop.must_run("dew-window decisions decisions.jsonl -t bert -o all --ratios 1 && " +
                shop.tune("all", "unchecked"));
  CHECK_THAT(shop.run("dew-sample decide unchecked one.jsonl").err, contains("not calibrated"));
}

TEST_CASE("a pipe gets each decision before it sends the next line") {
  const DecisionWorkshop shop("--set train.steps=1");
  shop.write("two.jsonl", shop.asked("red cat") + shop.asked("blue dog"));
  CHECK(shop.must_run(
            "coproc dew-sample decide run; for line in 1 2; do sed -n ${line}p two.jsonl >&${COPROC[1]}; "
            "read -r -t 20 answer <&${COPROC[0]} || exit 3; echo \"$answer\"; done; "
            "exec {COPROC[1]}>&-; wait") == shop.must_run("dew-sample decide run two.jsonl"));
}

TEST_CASE("a bad record ends the decisions after those before it, or keeps its place") {
  const DecisionWorkshop shop("--set train.steps=1");
  shop.write("in.jsonl", shop.asked("red") + "{\"state\": \"dog\"}\n{\n" + shop.asked(std::string(80, ',')));
  for (const std::string input : {" in.jsonl", " <in.jsonl"}) {
    const Outcome stopped = shop.run("dew-sample decide run" + input);
    check_refusal(stopped, 1, {"line 2", "needs questions"});
    CHECK(std::ranges::count(stopped.out, '\n') == 1);
    const std::vector<Json> results = shop.json_lines("dew-sample decide run --skip-bad 2>log" + input);
    REQUIRE(results.size() == 4);
    CHECK(results[0] == parse_json(stopped.out, "the first"));
    CHECK_THAT(results[1].value("error", ""), contains("line 2"));
    CHECK_THAT(results[2].value("error", ""), contains("line 3"));
    CHECK(results[3].at("answers").size() == 3);
    CHECK_THAT(shop.read("log"), contains("skipped 2 records") && contains("1 state"));
  }
  check_refusal(shop.run("dew-sample decide bert in.jsonl"), 1, {"no decision model"});
  check_refusal(shop.run("dew-sample predict run labels.jsonl"), 1, {"decide"});
}

}  // namespace dew::test
