#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "constraint/character_reader.h"
#include "constraint/regex/dfa.h"

namespace dew::grammar {

/// The texts that an automaton matches and whose length in code points is within bounds. The length is
/// counted beside the automaton, so that a large bound costs nothing.
struct TextRule {
  SharedDfa dfa;
  int64_t min_length = 0;
  int64_t max_length = kEndless;

  /// Drops the bounds that the automaton keeps anyway, and builds them into it where fits() would be inexact.
  static TextRule make(SharedDfa dfa, int64_t min_length, int64_t max_length, Budget& budget);

  bool has_bounds() const { return min_length > 0 || max_length < kEndless; }
  /// Whether one of `rest` can follow `length` characters.
  bool fits(int64_t length, const Completions& rest) const {
    return rest.count > 0 && length + rest.shortest <= max_length && length + rest.longest >= min_length;
  }
  bool is_empty() const { return !fits(0, dfa->texts()); }
  SharedDfa with_bounds_built_in(Budget& budget) const;
};

/// A place within a text that follows a rule. From it, the text can always be completed.
class TextCursor {
 public:
  /// The text may be none of `taken`: sorted texts that the rule, which then has no bounds, matches. Both
  /// must outlive this.
  TextCursor(const TextRule& rule, bool is_json, std::span<const std::string_view> taken = {})
      : rule_(&rule), reader_(is_json), taken_(taken) {}

  /// False if no completion is left, and then the cursor is of no more use.
  bool add(uint8_t byte) {
    const CharacterReader::Result result = reader_.add(byte);
    if (result != CharacterReader::Result::whole)
      return result == CharacterReader::Result::partial && is_alive();
    last_ = reader_.take();
    state_ = rule_->dfa->next(state_, last_);
    if (state_ == Dfa::kDead) return false;
    ++length_;
    if (taken_.empty()) return rule_->fits(length_, (*rule_->dfa)[state_].completions);
    narrow_taken();
    return is_alive();
  }

  bool is_alive() const;
  bool is_complete() const;
  bool is_between_characters() const { return reader_.is_between_characters(); }
  /// The last whole character.
  char32_t last() const { return last_; }

  /// By the automaton alone. A character that has been begun counts as still to come.
  Completions completions() const {
    return reader_.is_between_characters() ? (*rule_->dfa)[state_].completions : completions_of_partial();
  }

  const TextRule& rule() const { return *rule_; }
  int32_t state() const { return state_; }
  const CharacterReader& reader() const { return reader_; }
  int64_t length() const { return length_; }
  /// Whether the taken texts can rule out a byte, and not just the end.
  bool is_hemmed_in() const { return !taken_.empty() && !rule_->dfa->is_always_open(); }
  /// The same place in `rule`, which has the same automaton, with no characters counted and no text taken.
  TextCursor restarted_in(const TextRule& rule) const;

 private:
  Completions completions_of_partial() const;
  /// The taken texts whose next character is in the range.
  std::span<const std::string_view> taken_within(char32_t first, char32_t last) const;
  void narrow_taken();

  const TextRule* rule_;
  CharacterReader reader_;
  int32_t state_ = 0;
  char32_t last_ = 0;
  int64_t length_ = 0;
  std::span<const std::string_view> taken_;  // those that start with the text so far
  size_t bytes_ = 0;                         // of that text, while any do
};

}  // namespace dew::grammar
