#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/random.h"
#include "constraint/matcher.h"

namespace dew::test {

inline ConstraintSpec schema_spec(std::string_view text) {
  return {.kind = ConstraintSpec::Kind::json_schema, .text = std::string(text), .source = "schema.json"};
}

inline ConstraintSpec regex_spec(std::string_view text) {
  return {.kind = ConstraintSpec::Kind::regex, .text = std::string(text), .source = "--regex"};
}

inline bool is_match(const ConstraintSpec& spec, std::string_view text) {
  const auto compiled = grammar::grammar_of(spec);
  grammar::Matcher matcher(*compiled);
  return matcher.add(text) && matcher.is_complete();
}

/// Draws bytes that the matcher takes, with a liking for those that close something. Nothing if the text is
/// unfinished after `most` of them. A dead end is an InternalError.
inline std::optional<std::string> random_match(const grammar::Grammar& compiled, Random random, size_t most) {
  constexpr std::string_view kLiked = "\"\"\"]},\\u0d";
  grammar::Matcher matcher(compiled);
  for (std::string text; text.size() < most;) {
    const Random draws = random.fork(text.size());
    if (matcher.is_complete() && draws.below(4, 0) == 0) return text;
    const auto take = [&](char byte) {
      grammar::Matcher after = matcher;
      if (!after.add(static_cast<uint8_t>(byte))) return false;
      if (!matcher.might_add(static_cast<uint8_t>(byte)))
        throw InternalError("might_add() is wrong after {}", text);
      matcher = after;
      text += byte;
      return true;
    };
    bool has_grown = draws.below(2, 1) == 0 && take(kLiked[draws.below(kLiked.size(), 2)]);
    for (int index = 0; index < 256 && !has_grown; ++index)
      has_grown = take(static_cast<char>(draws.shuffled(index, 256)));
    if (has_grown) continue;
    if (matcher.is_complete()) return text;
    throw InternalError("nothing can follow {}", text);
  }
  return std::nullopt;
}

}  // namespace dew::test
