#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "constraint/matching.h"
#include "support/catch.h"

// tests/interop/constraints_check.py compares the keywords with a validator. These are the rules of dew's
// own.
namespace dew::test {
namespace {

void check_texts(std::string_view schema, const std::vector<std::string>& allowed,
                 const std::vector<std::string>& others) {
  INFO(schema);
  for (const std::string& text : allowed) {
    INFO(text);
    CHECK(is_match(schema_spec(schema), text));
  }
  for (const std::string& text : others) {
    INFO(text);
    CHECK_FALSE(is_match(schema_spec(schema), text));
  }
}

TEST_CASE("white space, digits and nesting are bounded", "[constraint]") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  check_texts("true",
              {"[ 1, 2 ]", "{\n        \"a\" :\n\t1\n}", "[\n]", "-0.0", "1E+308", "0.1e-999", nested(64)},
              {" 1", "1 ", "[1,  2]", "[\n\n]", "[\n         1]", "[1 ,2]", "[1,]", "1e309", "1e0001", "01",
               "1.", std::string(22, '1'), "0." + std::string(25, '1'), nested(65)});
  check_texts(R"({"type": "integer"})", {"-9223372036854775808", "9223372036854775807"},
              {"9223372036854775808", "-0", "1.0", "1e2"});
  check_texts(R"({"type": "integer", "maximum": 18446744073709551615})", {"18446744073709551615"},
              {"18446744073709551616"});
}

TEST_CASE("a number is within its bounds both exactly and as a double", "[constraint]") {
  check_texts(R"({"type": "number", "exclusiveMinimum": 0.1, "maximum": 1})",
              {"0.10000000000000002", "1.000", "0.5e0"},
              {"0.1", "0.100000000000000001", "1.00000000000000000001", "0.5e1", "5e-1"});
  check_texts(R"({"type": "number", "minimum": 1e30})", {"2" + std::string(30, '0')}, {"1"});
  check_texts(R"({"type": "number", "minimum": 1e-40, "maximum": 2e-40})",
              {"0." + std::string(39, '0') + "1"}, {"0"});
  check_texts(R"({"minimum": 1, "exclusiveMinimum": true, "type": "integer"})", {"2"}, {"1"});
  check_texts(R"({"enum": [2.5, 3.0, -0.125]})", {"2.5", "3", "-0.125"}, {"2.50", "2", "-0.12"});
}

TEST_CASE("a string's escapes count as the characters that they stand for", "[constraint]") {
  check_texts(R"({"type": "string", "minLength": 2, "maxLength": 2})",
              {R"("\ud83d\uDE42\n")", R"("\u0000\/")", "\"\U0001F642\u00e9\""},
              {R"("\ud83d\ude42")", R"("\ud83da")", R"("\ude42a")", R"("\u0041a")", R"("\xa")", "\"a\n\""});
  check_texts(R"({"type": "object"})", {R"({"\u00e9": 1, "e": 2})"}, {"{\"\\u00e9\": 1, \"\u00e9\": 2}"});
}

TEST_CASE("draft 7's spellings and escaped references are read", "[constraint]") {
  check_texts(R"({"$id": "x", "items": [{"$ref": "#/definitions/a~1b%20c"}], "additionalItems": {"const": 0},
                  "definitions": {"a/b c": {"type": "null"}, "unused": {"not": {}}}})",
              {"[null, 0, 0]", "[]"}, {"[0]", "[null, null]"});
}

TEST_CASE("a recursive union that stays ambiguous does not multiply", "[constraint]") {
  std::string text = "1";
  for (int depth = 0; depth < 60; ++depth)
    text = fmt::format(R"({{"x": {}, "op": "{}"}})", text, "+*"[depth % 2]);
  check_texts(R"({"oneOf": [{"type": "integer"},
      {"type": "object", "properties": {"x": {"$ref": "#"}, "op": {"const": "+"}}, "required": ["x", "op"]},
      {"type": "object", "properties": {"x": {"$ref": "#"}, "op": {"const": "*"}}, "required": ["x", "op"]}]})",
              {text}, {R"({"x": 1, "op": "-"})"});
}

TEST_CASE("where few values are left, each can be written and no start leads nowhere", "[constraint]") {
  const auto [schema, values] = GENERATE(table<const char*, size_t>({
      {R"({"type": "integer", "minimum": -120, "maximum": 1001, "multipleOf": 250})", 5},
      {R"({"type": "string", "pattern": "^(\u00e9\u00e9\u00e9|\ud83d\ude42{5})+$", "minLength": 7, "maxLength": 8})",
       2},
      {R"({"items": {"enum": ["\u00e9", "\u00e8", 1]}, "type": "array", "uniqueItems": true, "minItems": 3})",
       6},
      {R"({"items": {"enum": [1, 12, 120]}, "type": "array", "uniqueItems": true, "minItems": 3})", 6},
      {R"({"type": "object", "propertyNames": {"pattern": "^a{0,2}$"}, "additionalProperties": {"const": 0},
           "properties": {"a": false}})",
       4},
      {R"({"type": "object", "properties": {"a": {"const": 0}, "ab": {"const": 0}, "b": {"const": 0}},
           "required": ["ab"], "minProperties": 2, "maxProperties": 2, "additionalProperties": false})",
       2},
      {R"({"type": "object", "additionalProperties": false, "properties": {"never": {"$ref": "#/$defs/loop"}},
           "$defs": {"loop": {"type": "array", "items": {"$ref": "#/$defs/loop"}, "minItems": 1}}})",
       1},
  }));
  INFO(schema);
  const auto compiled = grammar::grammar_of(schema_spec(schema));
  std::set<nlohmann::json> written;
  for (uint64_t seed = 0; seed < 80; ++seed)
    written.insert(nlohmann::json::parse(random_match(*compiled, Random(seed), 1000).value()));
  CHECK(written.size() == values);
}

TEST_CASE("every start of a number within random bounds can be completed", "[constraint]") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Random random(seed);
    const double least = std::ldexp(random.normal(0), static_cast<int>(random.below(240, 1)) - 120);
    const double most = least + std::ldexp(std::abs(least), 2 - static_cast<int>(random.below(48, 2)));
    const Json schema = {{"type", "number"}, {"exclusiveMinimum", least}, {"exclusiveMaximum", most}};
    const std::string text =
        random_match(*grammar::grammar_of(schema_spec(schema.dump())), random, 200).value();
    INFO(schema.dump() << " " << text);
    CHECK((std::stod(text) > least && std::stod(text) < most));
  }
}

TEST_CASE("what a schema cannot enforce is refused, with its place", "[constraint]") {
  const auto [schema, complaint] = GENERATE(table<const char*, const char*>({
      {R"({"properties": {"a/b": {"not": {}}}})",
       R"(#/properties/a~1b/not: dew does not enforce the keyword "not")"},
      {R"({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"if": {}}}})", "#/$defs/a/if: "},
      {R"({"name": "reply", "strict": true, "schema": {}})", "#/schema: is OpenAI's wrapping"},
      {R"({"maxlength": 3})", "#/maxlength: "},
      {R"({"items": {"$id": "inner"}})", "#/items/$id: "},
      {R"({"additionalItems": false})", "#/additionalItems: "},
      {R"({"format": "colour"})", R"(#/format: dew does not enforce the format "colour")"},
      {R"({"multipleOf": 0.01})", "#/multipleOf: "},
      {R"({"uniqueItems": true, "items": {"type": "number"}})", "#/uniqueItems: "},
      {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "#/oneOf: "},
      {R"({"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})", "#/oneOf: "},
      {R"({"type": "string", "oneOf": [{"format": "date"}, {"format": "ipv4"}]})", "#/oneOf: "},
      {R"({"pattern": "(a)\\1"})", "#/pattern: the pattern uses the back-reference"},
      {R"({"$ref": "other.json"})", "#/$ref: dew follows only references within"},
      {R"({"$ref": "#/$defs/gone"})", "#/$ref: the schema has nothing at"},
      {R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})", "#: refers to itself"},
      {R"({"type": "text"})", "#/type: must be null, boolean"},
      {R"({"minItems": -1})", "#/minItems: must be a whole number"},
      {R"({"required": true})", "#/required: must be an array"},
      {R"({"properties": {"a": "string"}})", "#/properties/a: must be a schema"},
      {"false", "#: no value satisfies"},
      {R"({"type": "integer", "minimum": 1, "maximum": 4, "multipleOf": 5})", "#: no value satisfies"},
      {R"({"type": "object", "required": ["a"], "additionalProperties": false})", "#: no value satisfies"},
      {R"({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}})",
       "#: no value satisfies"},
      {R"({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": true, "minItems": 3})",
       "#: no value satisfies"},
  }));
  CHECK_THROWS_WITH(grammar::grammar_of(schema_spec(schema)),
                    contains(std::string("schema.json: ") + complaint));
}

TEST_CASE("equal schemas are compiled once", "[constraint]") {
  ConstraintSpec spec = schema_spec(R"({"type": "null"})");
  const auto first = grammar::grammar_of(spec);
  spec.source = "another line";
  CHECK(grammar::grammar_of(spec) == first);
}

}  // namespace
}  // namespace dew::test
