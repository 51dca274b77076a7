// Targets for JSON schemas and regular expressions. What compiles must lead to no dead end.
#include <nlohmann/json.hpp>

#include "constraint/matching.h"
#include "fuzz/targets.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::test {
namespace {

constexpr uint64_t kRandomMatches = 4;
constexpr size_t kMatchBytes = 100;

}  // namespace

void fuzz_schema(const Scratch& /*scratch*/, std::string_view input) {
  const auto compiled = grammar::grammar_of(schema_spec(input));
  for (uint64_t seed = 0; seed < kRandomMatches; ++seed) {
    const std::optional<std::string> text = random_match(*compiled, Random(seed), kMatchBytes);
    expect(!text || Json::accept(*text), "a match is JSON");
  }
}

void fuzz_pattern(const Scratch& /*scratch*/, std::string_view input) {
  const auto compiled = grammar::grammar_of(regex_spec(input));
  for (uint64_t seed = 0; seed < kRandomMatches; ++seed) {
    const std::optional<std::string> text = random_match(*compiled, Random(seed), kMatchBytes);
    expect(!text || (is_utf8(*text) && compiled->text->dfa->matches(*text)), "a match is UTF-8, and matches");
  }
}

}  // namespace dew::test
