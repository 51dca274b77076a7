#include "constraint/constraint.h"

#include <vector>

#include "constraint/matching.h"
#include "support/catch.h"
#include "tokenizer/sentencepiece_samples.h"

namespace dew::test {
namespace {

/// With tokens that cross the parts of JSON, and single bytes for the rest.
Tokenizer json_tokenizer() {
  return SentencePieceFile({"_", "a", "b", "1", "\"", ":", ",", "{", "}", "\\", "\u00e9"}, {{"a", "b"},
                                                                                            {"ab", "ab"},
                                                                                            {"_", "a"},
                                                                                            {"_", "_"},
                                                                                            {"\"", ":"},
                                                                                            {"\":", "\""},
                                                                                            {"\"", ","},
                                                                                            {"\",", "\""},
                                                                                            {"{", "\""},
                                                                                            {"{\"", "a"},
                                                                                            {"b", "\""},
                                                                                            {"b\"", "}"},
                                                                                            {"\\", "\""},
                                                                                            {"1", "1"},
                                                                                            {"1", ","},
                                                                                            {"_", "{"},
                                                                                            {"\u00e9", "a"}})
      .tokenizer();
}

TEST_CASE("the allowed tokens are those whose decoded text the matcher takes", "[constraint]") {
  const ConstraintSpec spec = GENERATE(
      schema_spec(
          R"({"type": "object", "additionalProperties": {"type": "string", "minLength": 3, "maxLength": 5}})"),
      schema_spec(
          R"({"type": "object", "properties": {"ab": {"type": "integer"}, "a": {"pattern": "^a?b{1,9}$",
          "minLength": 4, "type": "string"}}, "propertyNames": {"pattern": "^[ab]{1,2}$"}, "minProperties": 6})"),
      regex_spec(" ?(ab|\u00e9a?|\"){2,6}"));
  const Tokenizer tokenizer = json_tokenizer();
  const Constraint constraint(spec, tokenizer);
  const auto compiled = grammar::grammar_of(spec);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    ConstrainedText text(constraint, {});
    std::vector<TokenId> ids;
    while (!text.is_finished() && ids.size() < 30) {
      const std::string before = tokenizer.decode(ids);
      grammar::Matcher matcher(*compiled);
      REQUIRE(matcher.add(before));
      std::vector<TokenId> expected;
      for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
        ids.push_back(id);
        const bool fits = grammar::Matcher(matcher).add(tokenizer.decode(ids).substr(before.size()));
        ids.pop_back();
        if (fits && !tokenizer.is_special(id)) expected.push_back(id);
        if (text.allowed().contains(id) != (fits && !tokenizer.is_special(id)))
          FAIL(id << " after " << before);
      }
      // Half of the draws are among the last ids, which are the merged tokens.
      const uint64_t among = ids.size() % 2 == 0 ? expected.size() : std::min<size_t>(expected.size(), 12);
      ids.push_back(expected[expected.size() - 1 - Random(seed).below(among, ids.size())]);
      text.add(ids.back());
    }
  }
}

TEST_CASE("a mask selects its tokens' values, and finds a token by its place among them", "[constraint]") {
  constexpr TokenId kSize = 300;
  TokenMask mask(kSize);
  std::vector<float> values;
  std::vector<float> expected;
  for (TokenId id = 0; id < kSize; ++id) {
    values.push_back(static_cast<float>(id));
    if ((id < 60 || id > 200) && Random(0).below(2, id) == 0) continue;
    mask.add(id);
    CHECK(mask.nth(std::ssize(expected)) == id);
    expected.push_back(values.back());
  }
  std::vector<float> memory;
  CHECK(std::ranges::equal(mask.select(values, memory), expected));
}

}  // namespace
}  // namespace dew::test
