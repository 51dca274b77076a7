#include "constraint/text_rule.h"

#include <algorithm>
#include <utility>

namespace dew::grammar {

TextRule TextRule::make(SharedDfa dfa, int64_t min_length, int64_t max_length, Budget& budget) {
  if (min_length > max_length) return {one_of({}, budget)};
  const Completions texts = dfa->texts();
  TextRule rule{.dfa = std::move(dfa),
                .min_length = texts.shortest >= min_length ? 0 : min_length,
                .max_length = texts.longest <= max_length ? kEndless : max_length};
  // The lengths that can follow a state are never further apart than the automaton has states. So a wider
  // window that lies between the shortest and the longest holds one of them.
  const bool is_narrow = rule.min_length > 0 && rule.max_length - rule.min_length < rule.dfa->size();
  return is_narrow && rule.dfa != any_text() ? TextRule{rule.with_bounds_built_in(budget)} : rule;
}

SharedDfa TextRule::with_bounds_built_in(Budget& budget) const {
  return intersection(dfa, of_length(min_length, max_length, budget), budget);
}

bool TextCursor::is_alive() const {
  const Completions rest = completions();
  if (taken_.empty()) return rule_->fits(length_, rest);
  if (reader_.is_between_characters()) return rest.count > std::ssize(taken_);
  int64_t taken = 0;
  reader_.for_each_candidate(
      [&](char32_t first, char32_t last) { taken += std::ssize(taken_within(first, last)); });
  return rest.count > taken;
}

bool TextCursor::is_complete() const {
  return reader_.is_between_characters() && (*rule_->dfa)[state_].accepts && length_ >= rule_->min_length &&
         (taken_.empty() || taken_.front().size() > bytes_);
}

TextCursor TextCursor::restarted_in(const TextRule& rule) const {
  TextCursor cursor(rule, /*is_json=*/false);
  cursor.reader_ = reader_;
  cursor.state_ = state_;
  return cursor;
}

Completions TextCursor::completions_of_partial() const {
  const Dfa& dfa = *rule_->dfa;
  Completions rest;
  reader_.for_each_candidate([&](char32_t first, char32_t last) {
    for (const Dfa::Edge& edge : dfa.edges_from(state_, first)) {
      if (edge.first > last) break;
      rest.add(std::min(edge.last, last) - std::max(edge.first, first) + 1, dfa[edge.target].completions);
    }
  });
  return rest;
}

std::span<const std::string_view> TextCursor::taken_within(char32_t first, char32_t last) const {
  const auto next_code = [&](std::string_view text) -> int64_t {
    return text.size() == bytes_ ? -1 : static_cast<int64_t>(first_character(text.substr(bytes_)).code);
  };
  return {std::ranges::lower_bound(taken_, int64_t{first}, {}, next_code),
          std::ranges::upper_bound(taken_, int64_t{last}, {}, next_code)};
}

void TextCursor::narrow_taken() {
  taken_ = taken_within(last_, last_);
  if (!taken_.empty()) bytes_ += first_character(taken_.front().substr(bytes_)).bytes;
}

}  // namespace dew::grammar
