#include "tokenizer/pretokenize/pre_tokenizer.h"

#include "base/error.h"
#include "support/catch.h"
#include "tokenizer/samples.h"

namespace dew::test {
namespace {

using Behavior = SplitStep::Behavior;
using Pieces = std::vector<std::string>;

Pieces cut(const Splitter& splitter, std::string_view text) {
  Pieces pieces;
  splitter.split(text, Preceding::nothing(), [&](std::string_view whole, std::span<const size_t> bounds) {
    for (size_t at = 1; at < bounds.size(); ++at)
      pieces.emplace_back(whole.substr(bounds[at - 1], bounds[at] - bounds[at - 1]));
  });
  return pieces;
}

Pieces cut(std::string_view regex, std::string_view text, Behavior behavior = Behavior::isolated) {
  return cut(PreTokenizer({SplitStep::split(regex, behavior)}), text);
}

std::string random_regex(const Random& random) {
  static const Pieces kAtoms = {"\\s", "\\S", "\\p{L}", "\\p{N}",     "[^a']", " ",
                                "'",   ".",   "\\n",    "(?:s|\\d.)", "\\w",   "\\W"};
  static const Pieces kRepeats = {"", "", "+", "++", "{2}", "{1,3}", "+?"};
  static const Pieces kAround = {"",        "",           "",  "",    " ?",  "\\s*",    "'?+",
                                 "(?!\\S)", "(?=\\s\\s)", "$", "\\z", "\\b", "(?<!\\s)"};
  uint64_t draws = 0;
  const auto any = [&](const Pieces& list) { return list[random.below(list.size(), draws++)]; };
  std::string regex;
  for (int choice = 0; choice < 3; ++choice) {
    if (choice > 0) regex += '|';
    for (const Pieces* list : {&kAround, &kAtoms, &kRepeats, &kAround}) regex += any(*list);
  }
  return regex;
}

TEST_CASE("PCRE2 splits any bytes as each scanner does") {
  for (const Pattern pattern : kPatterns) {
    const PreTokenizer general({SplitStep::split(regex_of(pattern), Behavior::isolated)});
    for (int seed = 0; seed < 200; ++seed) {
      const std::string text = arbitrary_bytes(seed, 40);
      REQUIRE(cut(general, text) == pieces_of(pattern, text));
    }
  }
}

TEST_CASE("any expression's safe split points change no piece") {
  int points = 0;
  for (int seed = 0; seed < 300; ++seed) {
    const Random random(seed);
    std::vector<SplitStep> steps;
    for (int step = 0; step <= seed % 2; ++step) {
      steps.push_back(
          SplitStep::split(random_regex(random.fork(step)), static_cast<Behavior>(random.below(6, step))));
    }
    if (seed % 3 == 0) steps.push_back(SplitStep::byte_level(true, /*add_prefix_space=*/true));
    const PreTokenizer splitter(steps);
    INFO(splitter.identity());
    const std::string text = arbitrary_bytes(seed, 60) + tricky_text(seed, 60);
    const Pieces whole = cut(splitter, text);
    for (size_t point = 0; (point = splitter.find_safe_split(text, point)) != std::string::npos; ++points) {
      Pieces joined = cut(splitter, text.substr(0, point));
      for (const std::string& piece : cut(splitter, text.substr(point))) joined.push_back(piece);
      REQUIRE(joined == whole);
    }
  }
  CHECK(points > 1000);
}

TEST_CASE("an expression means what it does to Oniguruma") {
  CHECK(cut(R"(\d{1,2}+)", "12345") == Pieces{"12345"});
  CHECK(cut("a$", "aa\naa") == Pieces{"a", "a", "\na", "a"});
  CHECK(cut(R"(\s)", "a\u180Eb") == Pieces{"a\u180Eb"});
  CHECK(cut(R"(\p{L})", "!\U0001E5D0!") == Pieces{"!", "\U0001E5D0", "!"});  // new in Unicode 16.0
  CHECK(cut("[a-c&&[^b]]+", "acb") == Pieces{"ac", "b"});
  CHECK(cut("-", "a--b", Behavior::merged_with_previous) == Pieces{"a-", "-", "b"});
  CHECK(cut("-", "a--b", Behavior::merged_with_next) == Pieces{"a", "-", "-b"});
  CHECK(cut("-", "a--b", Behavior::contiguous) == Pieces{"a", "--", "b"});
  CHECK(from_tiktoken_dialect(R"(^\pL{1,3}+\xe9{2}?$)") == R"(\A(?>\p{L}{1,3})\x{e9}{2}\z)");
}

TEST_CASE("word characters follow each library's definition") {
  const std::string text = "a\u00b2b\u200dc";
  CHECK(cut(R"(\w+)", text) == Pieces{"a\u00b2b", "\u200d", "c"});
  CHECK(cut(R"(\b)", text) == Pieces{"a\u00b2b", "\u200d", "c"});
  CHECK(cut(R"([\w]+)", text) == Pieces{"a", "\u00b2", "b", "\u200d", "c"});
  CHECK(cut(from_tiktoken_dialect(R"(\w+)"), text) == Pieces{"a", "\u00b2", "b\u200dc"});
  CHECK(cut("[[:alpha:]]+", "a\u00e9!") == Pieces{"a\u00e9", "!"});
  CHECK(cut(from_tiktoken_dialect("[[:alpha:]]+"), "a\u00e9!") == Pieces{"a", "\u00e9!"});
}

TEST_CASE("digits are grouped from the right by a word boundary or by empty matches") {
  const std::string by_boundary = R"(\d{1,3}(?=(?:\d{3})*\b))";
  CHECK(cut(by_boundary, "1234567 89x") == Pieces{"1", "234", "567", " 89x"});
  CHECK(cut(R"((?=(\d{3})+(?!\d)))", "1234567 89x") == Pieces{"1", "234", "567 89x"});
  const PreTokenizer steps({SplitStep::split(by_boundary, Behavior::isolated), SplitStep::byte_level(true)});
  CHECK(steps.find_safe_split("1234, and some more", 0) == 5);
}

TEST_CASE("an expression that dew may not match exactly is refused by name") {
  const std::vector<std::pair<std::string, std::string>> errors = {
      {R"(\X+)", R"(\\X)"},  {R"((a)\1)", R"(\\1)"},   {R"(\p{Runic})", "Runic"},
      {"(?i:ss)", "case"},   {"(?i:\u00e9)", "case"},  {"(?<a", "not closed"},
      {"(a", "not closed"},  {"a)", "closes nothing"}, {"[[:word]]", "[:"},
      {"(?<=a+)b", "PCRE2"}, {"(?x)a", "(?x"},         {std::string(99, '('), "nested"}};
  for (const auto& [regex, cause] : errors) CHECK_THROWS_WITH(cut(regex, "a"), contains(cause));
}

TEST_CASE("a long word passes through a repeated group and catastrophic backtracking fails") {
  CHECK(cut("(?:ab?)+", std::string(100'000, 'a')).size() == 1);
  CHECK_THROWS_AS(cut("(?:a|aa)+[bc]", std::string(100, 'a')), DataError);
}

}  // namespace
}  // namespace dew::test
