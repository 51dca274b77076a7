#include "io/json/json.h"

#include <nlohmann/json.hpp>

#include "support/catch.h"

namespace dew::test {

TEST_CASE("JSON keeps its order and may hold comments and a byte-order mark") {
  CHECK(to_line(parse_json("\xef\xbb\xbf{\"b\": 1, // why\n \"a\": [true]}", "f")) ==
        R"({"b":1,"a":[true]})");
  CHECK(to_line(Json("a\xff")) == "\"a\xef\xbf\xbd\"");
  CHECK(to_line(Json(shortest(0.1F))) == "0.1");
}

TEST_CASE("bad JSON is refused with its place") {
  CHECK_THROWS_WITH(parse_json("{\n\"a\": }", "f.json"), contains("f.json") && contains("line 2"));
  CHECK_THROWS_WITH(parse_json("", "f.json"), contains("is empty"));
  CHECK_THROWS_WITH(parse_json("1e999", "f.json"), contains("f.json: not valid JSON"));
  CHECK_THROWS_WITH(parse_json(std::string("{}\0{", 4), "f.json"), contains("f.json: not valid JSON"));
}

TEST_CASE("a key may repeat only in another object") {
  CHECK(parse_json(R"({"a": {"a": 1}, "b": [{"a": 2}, {"a": 3}]})", "f").size() == 2);
  CHECK_THROWS_WITH(parse_json(R"({"train": {"steps": 3}, "model": {}, "train": {"batch": 2}})", "f.json"),
                    contains("f.json") && contains("\"train\" appears twice"));
}

TEST_CASE("JSON past a limit is refused") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_json(nested(kMaxJsonDepth), "f").is_array());
  CHECK_THROWS_WITH(parse_json(nested(kMaxJsonDepth + 1), "f"), contains("nested deeper"));
  std::string object = "{";
  for (int key = 0; key <= kMaxJsonKeys; ++key) object += "\"" + std::to_string(key) + "\":0,";
  object.back() = '}';
  CHECK_THROWS_WITH(parse_json(object, "f"), contains("keys"));
  std::string list = "[";
  while (list.size() < 24'000'000) list += "0,0,0,0,0,0,0,0,0,0,";
  CHECK_THROWS_WITH(parse_json(list + "0]", "f"), contains("limit of 12000000 JSON values"));
}

}  // namespace dew::test
