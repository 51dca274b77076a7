#include "constraint/matcher.h"

#include <algorithm>
#include <utility>

#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {
namespace {

constexpr int kMaxIndent = 8;  // for each level

struct Literal {
  std::string_view spelling;
  Types type;
};

Literal literal_from(char first) {
  return first == 'n'   ? Literal{"null", kNull}
         : first == 't' ? Literal{"true", kTrue}
                        : Literal{"false", kFalse};
}

bool is_among(uint8_t byte, std::string_view bytes) {
  return std::ranges::find(bytes, static_cast<char>(byte)) != bytes.end();
}

constexpr std::string_view kNumberBytes = "0123456789+-.eE";
constexpr std::string_view kAfterValue = " \n,]}";

}  // namespace

Matcher::Matcher(const Grammar& grammar) : phase_(grammar.text ? Phase::plain_text : Phase::value) {
  if (grammar.text) {
    threads_.push_back({TextCursor(*grammar.text, /*is_json=*/false)});
  } else {
    nesting_ = Nesting::document(grammar.values.front());
  }
}

bool Matcher::is_complete() const {
  if (phase_ == Phase::plain_text) return threads_.front().cursor.is_complete();
  if (phase_ == Phase::in_number) return nesting_->depth() == 0 && nesting_->with_number(text_) != nullptr;
  return phase_ == Phase::end;
}

bool Matcher::might_add(uint8_t byte) const {
  switch (phase_) {
    case Phase::plain_text:
    case Phase::in_key:
    case Phase::in_string:
      return byte == '"' ||
             std::ranges::any_of(threads_, [&](Thread thread) { return thread.cursor.add(byte); });
    case Phase::in_number: return is_among(byte, kNumberBytes) || is_among(byte, kAfterValue);
    case Phase::in_literal: return byte == literal_from(text_.front()).spelling[text_.size()];
    case Phase::first_member:
    case Phase::value: return is_among(byte, " \n\t\"[]{}-0123456789tfn");
    case Phase::end: return false;
    default: return is_among(byte, " \n\t\":,]}");
  }
}

bool Matcher::add(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char byte) { return add(static_cast<uint8_t>(byte)); });
}

bool Matcher::add(uint8_t byte) {
  switch (phase_) {
    case Phase::plain_text: return threads_.front().cursor.add(byte);
    case Phase::in_key:
    case Phase::in_string:
      return byte == '"' && threads_.front().cursor.is_between_characters() ? end_string()
                                                                            : add_to_text(byte);
    case Phase::in_number: return add_to_number(byte);
    case Phase::in_literal: return add_to_literal(byte);
    case Phase::end: return false;
    default: return is_among(byte, " \n\t") ? add_space(byte) : add_punctuation(byte);
  }
}

/// A gap is one space, or a line end and an indent. The document has none around it, and a comma none before
/// it.
bool Matcher::add_space(uint8_t byte) {
  if (spaces_++ > 0) return has_line_end_ && byte != '\n' && spaces_ <= 1 + kMaxIndent * nesting_->depth();
  has_line_end_ = byte == '\n';
  if (byte == '\t' || nesting_->depth() == 0) return false;
  if (phase_ == Phase::comma) return nesting_->can_close();
  return byte == ' ' || phase_ != Phase::colon;
}

bool Matcher::add_punctuation(uint8_t byte) {
  const bool follows_gap = std::exchange(spaces_, 0) > 0;
  const bool is_object = nesting_->is_object();
  if ((phase_ == Phase::first_member || phase_ == Phase::comma) && byte == (is_object ? '}' : ']'))
    return end_value(nesting_->close());
  if (phase_ == Phase::comma) {
    phase_ = is_object ? Phase::key : Phase::value;
    return byte == ',' && !follows_gap && nesting_->can_add();
  }
  if (phase_ == Phase::colon) {
    phase_ = Phase::value;
    return byte == ':';
  }
  if (is_object && phase_ != Phase::value)
    return byte == '"' && start_string(Phase::in_key, nesting_->keys());
  return start_value(byte);
}

bool Matcher::start_value(uint8_t byte) {
  if (byte == '"') return start_string(Phase::in_string, nesting_->strings());
  if (byte == '{' || byte == '[')
    return enter(nesting_->open(/*is_object=*/byte == '{'), Phase::first_member);
  text_.assign(1, static_cast<char>(byte));
  phase_ = is_among(byte, "tfn") ? Phase::in_literal : Phase::in_number;
  if (phase_ == Phase::in_literal) return nesting_->allows_literal(literal_from(text_.front()).type);
  return nesting_->allows_number(text_);
}

bool Matcher::start_string(Phase phase, std::vector<Nesting::Candidate> candidates) {
  if (candidates.empty()) return false;
  phase_ = phase;
  text_.clear();
  candidates_ = std::make_shared<const std::vector<Nesting::Candidate>>(std::move(candidates));
  for (const Nesting::Candidate& candidate : *candidates_)
    threads_.push_back({TextCursor(*candidate.rule, /*is_json=*/true, candidate.taken), &candidate});
  return true;
}

bool Matcher::add_to_text(uint8_t byte) {
  auto kept = threads_.begin();
  for (Thread& thread : threads_) {
    if (thread.cursor.add(byte)) *kept++ = thread;
  }
  threads_.erase(kept, threads_.end());
  if (threads_.empty()) return false;
  const TextCursor& cursor = threads_.front().cursor;
  if (cursor.is_between_characters() && (phase_ == Phase::in_key || nesting_->has_unique_items()))
    append_utf8(text_, cursor.last());
  return true;
}

bool Matcher::end_string() {
  std::vector<const Nesting::Candidate*> matched;
  for (const Thread& thread : threads_) {
    if (thread.cursor.is_complete()) matched.push_back(thread.candidate);
  }
  threads_.clear();
  const auto candidates = std::exchange(candidates_, nullptr);  // `matched` points into them
  if (phase_ == Phase::in_key) return enter(nesting_->with_key(text_, matched), Phase::colon);
  return end_value(nesting_->with_string(text_, matched));
}

bool Matcher::add_to_number(uint8_t byte) {
  if (is_among(byte, kAfterValue)) return end_value(nesting_->with_number(text_)) && add(byte);
  text_ += static_cast<char>(byte);
  return nesting_->allows_number(text_);
}

bool Matcher::add_to_literal(uint8_t byte) {
  const Literal literal = literal_from(text_.front());
  text_ += static_cast<char>(byte);
  if (text_ == literal.spelling) return end_value(nesting_->with_literal(literal.type));
  return literal.spelling.starts_with(text_);
}

bool Matcher::enter(Nesting::Shared nesting, Phase phase) {
  nesting_ = std::move(nesting);
  phase_ = phase;
  return nesting_ != nullptr;
}

bool Matcher::end_value(Nesting::Shared nesting) {
  const bool is_document = nesting != nullptr && nesting->depth() == 0;
  return enter(std::move(nesting), is_document ? Phase::end : Phase::comma);
}

}  // namespace dew::grammar
