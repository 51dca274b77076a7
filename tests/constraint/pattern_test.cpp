#include <fmt/format.h>

#include <array>
#include <regex>

#include "constraint/matching.h"
#include "constraint/regex/pattern_dfa.h"
#include "support/catch.h"

namespace dew::test {
namespace {

std::string random_pattern(Random random, int depth) {
  constexpr std::array kAtoms = {"a", "b", "1", "[ab]", "[^a]", ".", R"(\d)", R"(\W)"};
  constexpr std::array kRepeats = {"", "", "?", "*", "+?", "{2}", "{1,2}", "{2,}"};
  std::string pattern = random.below(5, 0) == 0 ? "^" : "";
  for (uint64_t part = 0; part <= random.below(3, 1); ++part) {
    const Random draws = random.fork(part);
    pattern += depth > 0 && draws.below(3, 0) == 0
                   ? fmt::format("({}|{})", random_pattern(draws.fork(0), depth - 1),
                                 random_pattern(draws.fork(1), 0))
                   : kAtoms[draws.below(kAtoms.size(), 1)];
    pattern += kRepeats[draws.below(kRepeats.size(), 2)];
  }
  return pattern + (random.below(5, 2) == 0 ? "$" : "");
}

TEST_CASE("a pattern matches what std::regex does, whole or in part", "[constraint]") {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const std::string pattern = random_pattern(Random(seed), 1);
    const std::regex peer(pattern);
    grammar::Budget budget;
    const auto whole = compile_pattern(pattern, grammar::Extent::whole, grammar::Reading::in_both, budget);
    const auto part = compile_pattern(pattern, grammar::Extent::part, grammar::Reading::in_both, budget);
    for (uint64_t trial = 0; trial < 40; ++trial) {
      std::string text(trial % 6, ' ');
      for (size_t at = 0; at < text.size(); ++at) text[at] = "ab1-"[Random(seed).fork(trial).below(4, at)];
      if (whole->matches(text) != std::regex_match(text, peer) ||
          part->matches(text) != std::regex_search(text, peer))
        FAIL(pattern << " on " << text);
    }
  }
}

TEST_CASE("a class holds what both ECMAScript and Python put in it", "[constraint]") {
  for (const char* pattern : {R"(\d)", R"(\D)", R"([^\d])"})
    CHECK_FALSE(is_match(regex_spec(pattern), "\u0663"));
  for (const char* pattern : {R"(\w)", R"(\W)"}) CHECK_FALSE(is_match(regex_spec(pattern), "\u00e9"));
  CHECK(is_match(regex_spec(R"([\w\W][\s\S]\p{L}\P{L}\p{Script=Greek})"), "\u00e9\x1c\u65e5!\u03c3"));
  CHECK(is_match(regex_spec(R"(\ud83d\ude42\u{1F642}[\w-.]{x)"), "\U0001F642\U0001F642-{x"));
  CHECK(is_match(regex_spec("(?i)a[b-c](?s:.)"), "AC\n"));
  CHECK_FALSE(is_match(regex_spec("(?i)[^k]"), "\u212A"));
}

TEST_CASE("only well-formed UTF-8 matches", "[constraint]") {
  const ConstraintSpec anything = regex_spec("(?s).*");
  CHECK(is_match(anything, "\x7f\u0080\u07ff\u0800\ud7ff\ue000\U00010000\U0010ffff"));
  const auto compiled = grammar::grammar_of(anything);
  for (const char* start :
       {"\x80", "\xc0", "\xc1", "\xe0\x9f", "\xed\xa0", "\xf0\x8f", "\xf4\x90", "\xf5", "\xc3z"})
    CHECK_FALSE(grammar::Matcher(*compiled).add(start));
  CHECK_FALSE(is_match(anything, "\xc3"));
}

TEST_CASE("what a pattern cannot enforce is refused by name", "[constraint]") {
  const auto [pattern, complaint] = GENERATE(table<const char*, const char*>({
      {R"((a)\1)", "back-reference"},
      {"(?P<x>a)(?P=x)", "back-reference"},
      {"a(?=b)b", "lookahead"},
      {"^(?!a).|b", "lookahead"},
      {"(?<!a)b", "lookbehind"},
      {R"(\bword)", "word boundary"},
      {"a++", "possessive"},
      {"(?m)a", "the group"},
      {"(?i)\u00e9", "case is ignored"},
      {"[z-a]", "the range"},
      {"[[:alpha:]]", "POSIX"},
      {R"(\p{Klingon})", "Unicode property"},
      {"*a", "nothing to repeat"},
      {"(a", "not closed"},
      {"a^b", "matches no text"},
      {"a{99999999999}", "the count"},
      {"(a{10000}){10000}", "too complex"},
  }));
  CHECK_THROWS_WITH(grammar::grammar_of(regex_spec(pattern)), contains("--regex: ") && contains(complaint));
}

}  // namespace
}  // namespace dew::test
