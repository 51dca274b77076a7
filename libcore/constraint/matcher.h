#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "constraint/grammar.h"
#include "constraint/json/nesting.h"
#include "constraint/text_rule.h"

namespace dew::grammar {

/// Follows a text through a grammar, a byte at a time. It takes a byte only if the text can then still be
/// completed, so there are no dead ends. Copying one is cheap.
class Matcher {
 public:
  /// One of the ways in which the string or plain text at hand can go on.
  struct Thread {
    TextCursor cursor;
    const Nesting::Candidate* candidate = nullptr;
  };

  /// The grammar must outlive it.
  explicit Matcher(const Grammar& grammar);

  /// After false, the matcher is of no more use.
  bool add(uint8_t byte);
  bool add(std::string_view bytes);
  /// A quick test that spares a copy: where it is false, so is add().
  bool might_add(uint8_t byte) const;

  /// Whether the text so far matches.
  bool is_complete() const;
  /// Within a string or plain text, where only they decide on any byte but a quote. Otherwise empty.
  const std::vector<Thread>& threads() const { return threads_; }

 private:
  /// What is due next, or is being read.
  enum class Phase : uint8_t {
    plain_text,
    first_member,  // or the closing bracket
    key,
    in_key,
    colon,
    value,
    in_string,
    in_number,
    in_literal,
    comma,  // or the closing bracket
    end,
  };

  bool add_space(uint8_t byte);
  bool add_punctuation(uint8_t byte);
  bool start_value(uint8_t byte);
  bool start_string(Phase phase, std::vector<Nesting::Candidate> candidates);
  bool add_to_text(uint8_t byte);
  bool end_string();
  bool add_to_number(uint8_t byte);
  bool add_to_literal(uint8_t byte);
  bool enter(Nesting::Shared nesting, Phase phase);
  bool end_value(Nesting::Shared nesting);

  Phase phase_;
  Nesting::Shared nesting_;
  int spaces_ = 0;  // bytes of white space since the last other one
  bool has_line_end_ = false;
  std::string text_;  // the number or literal; or the string, decoded, where it must not come twice
  std::vector<Thread> threads_;
  std::shared_ptr<const std::vector<Nesting::Candidate>> candidates_;  // which the threads point into
};

}  // namespace dew::grammar
