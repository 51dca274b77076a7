#include "infer/score/grader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "infer/score/canonical_json.h"
#include "support/catch.h"

namespace dew::test {
namespace {

ChatMessage saying(const std::string& content) {
  return {ChatRole::assistant, content};
}

bool is_graded_right(const std::string& reply, const std::string& right, const Grader& grader = Grader()) {
  return grader.grade(saying(reply), std::vector{saying(right)}).is_match;
}

/// From few enough choices that two are often equal.
nlohmann::json small_json_value(Random random, int depth) {
  const uint64_t kind = random.below(depth == 0 ? 4 : 6, 0);
  if (kind == 0) return random.below(2, 1) * 10;
  if (kind == 1) return static_cast<double>(random.below(3, 1)) * 5;
  if (kind == 2) return random.below(2, 1) == 0 ? "10" : "a\",";
  if (kind == 3) return nullptr;
  nlohmann::json all = kind == 4 ? nlohmann::json::array() : nlohmann::json::object();
  for (uint64_t index = 0; index < random.below(3, 1); ++index) {
    const std::string key(1, static_cast<char>('a' + random.below(2, 2 + index)));
    (kind == 4 ? all[index] : all[key]) = small_json_value(random.fork(index), depth - 1);
  }
  return all;
}

TEST_CASE("JSON answers are compared as values", "[answers]") {
  CHECK(is_graded_right(" {\n \"b\": [1.0, \"\\u00e9\"], \"a\": -0.0}\n", R"({"a":0,"b":[1,"é"]})"));
  CHECK(is_graded_right("1.50e2", "150"));
  CHECK(is_graded_right("0.015", "15E-3"));
  CHECK_FALSE(is_graded_right("[1,2]", "[2,1]"));
  CHECK_FALSE(is_graded_right("true", "1"));
  CHECK_FALSE(is_graded_right("\"1\"", "1"));
  CHECK_FALSE(is_graded_right("-1", "1"));
  CHECK_FALSE(is_graded_right(R"({"a":1,"b":null})", R"({"a":1})"));
  CHECK_FALSE(is_graded_right(R"({"a":2,"a":1})", R"({"a":1})"));
  CHECK_FALSE(is_graded_right("123456789012345678901234567890", "123456789012345678901234567891"));
  for (const std::string& text : std::vector<std::string>{
           "", "{'a':1}", "[1,]", "[1] // one", "NaN", "01", "1 2", "```json\n1\n```", "\xef\xbb\xbf[]",
           std::string("1\0x", 3), "\"\xff\"", std::string(65, '[') + std::string(65, ']')}) {
    INFO(text);
    CHECK_FALSE(canonical_json(text));
  }
}

TEST_CASE("canonical JSON is equal where the library's values are", "[answers]") {
  int equal = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const nlohmann::json first = small_json_value(Random(seed), 2);
    const nlohmann::json second = small_json_value(Random(seed).fork("other"), 2);
    INFO(first.dump() << " " << second.dump());
    REQUIRE((canonical_json(first.dump()).value() == canonical_json(second.dump(2))) == (first == second));
    equal += first == second ? 1 : 0;
  }
  CHECK(equal > 50);
}

TEST_CASE("other answers are compared as text, or by what a pattern finds last", "[answers]") {
  CHECK(is_graded_right(" Paris\n", "Paris"));
  CHECK_FALSE(is_graded_right("paris", "Paris"));
  const Grader number(R"(-?\d*\.?\d*)");
  CHECK(is_graded_right("6 times 7 is 42.0 in all", "So: 42", number));
  CHECK_FALSE(is_graded_right("42, or 43", "42", number));
  const Grader documented(R"(-?\d+(?:,\d{3})*(?:\.\d+)?)");
  CHECK(is_graded_right("It is 1200.", "#### 1,200", documented));
  CHECK_FALSE(is_graded_right("It is 200", "#### 1,200", documented));
  CHECK_FALSE(is_graded_right("7.5", "3.5", documented));
  const Grader grouped(R"(answer is (\w+)|= (\w+))");
  CHECK(is_graded_right("The answer is 41. No, the answer is 42", "42", grouped));
  CHECK(is_graded_right("x = é", "The answer is é", grouped));
  CHECK_FALSE(is_graded_right("none", "none", grouped));
  CHECK_THROWS_WITH(Grader("(a", "--extract"), contains("--extract") && contains("parenthesis"));
  CHECK_THROWS_WITH(is_graded_right(std::string(60, 'a') + "b", "", Grader("^(a|aa)+$", "--extract")),
                    contains("too long"));
}

TEST_CASE("tool calls are compared by name and arguments, in any order", "[answers]") {
  const ToolCall add{"1", "add", R"({"a": 1, "b": 2})"};
  const ToolCall now{"2", "now"};
  const std::vector<ChatMessage> right = {{ChatRole::assistant, "", "Hm.", {add, now}}};
  const auto grade = [&](const std::vector<ToolCall>& calls) {
    return Grader().grade({ChatRole::assistant, "One moment.", "", calls}, right);
  };
  const Grade same = grade({now, {"", "add", R"({"b":2.0,"a":1})"}});
  CHECK((same.is_match && same.is_json));
  CHECK_FALSE(grade({add}).is_match);
  CHECK_FALSE(grade({now, {"", "sum", add.arguments}}).is_match);
  CHECK_FALSE(grade({now, {"", "add", R"({"a":1,"b":3})"}}).is_match);
  CHECK_FALSE(Grader().grade(right.front(), std::vector{saying("")}).is_match);
}

}  // namespace
}  // namespace dew::test
