#include "chat/jinja/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/printable.h"
#include "tokenizer/unicode/strip.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

/// Jinja makes every line end a line feed, and drops the last.
std::string with_line_feeds(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> read_all() {
    while (!rest_.empty()) {
      size_t tag = rest_.find('{');
      while (tag < rest_.size() && !is_one_of(tag + 1, "{%#")) tag = rest_.find('{', tag + 1);
      read_text(tag);
      if (rest_.empty()) break;
      if (const auto end = raw_tag_end(0, "raw")) {
        read_raw(*end);
      } else if (rest_[1] == '#') {
        skip_comment();
      } else {
        read_tag();
      }
    }
    add(Token::Kind::end);
    return std::move(tokens_);
  }

 private:
  bool is_one_of(size_t at, std::string_view choices) const {
    return at < rest_.size() && choices.find(rest_[at]) != std::string_view::npos;
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  size_t after_spaces(size_t at) const {
    return rest_.size() - without_leading_space(rest_.substr(at)).size();
  }
  size_t after_opening(size_t tag) const { return tag + (is_one_of(tag + 2, "-+") ? 3 : 2); }
  void add(Token::Kind kind, std::string_view text = "") {
    tokens_.push_back({kind, std::string(text), line_});
  }

  /// The text before the tag at `tag`, less the white space that the tag strips.
  void read_text(size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    if (tag < rest_.size() && is_one_of(tag + 2, "-")) {
      text = without_trailing_space(text);
    } else if (tag < rest_.size() && rest_[tag + 1] != '{' && !is_one_of(tag + 2, "+")) {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || rest_.data() == source_.data() || rest_.data()[-1] == '\n';
      if (starts_line && without_leading_space(text.substr(line_start)).empty())
        text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Kind::text, text);
    take(tag);
  }

  /// Takes a tag's closing, with its sign and the white space that it strips.
  void take_closing(bool trims_line_end) {
    const bool has_sign = is_one_of(0, "-+");
    if (take(has_sign ? 3 : 2)[0] == '-') take(after_spaces(0));
    if (!has_sign && trims_line_end && rest_.starts_with('\n')) take(1);
  }

  /// Where the closing starts, if the tag at `tag` holds only `word`.
  std::optional<size_t> raw_tag_end(size_t tag, std::string_view word) const {
    const size_t start = after_spaces(after_opening(tag));
    if (rest_[tag + 1] != '%' || !rest_.substr(start).starts_with(word)) return std::nullopt;
    const size_t end = after_spaces(start + word.size());
    if (!rest_.substr(end + (is_one_of(end, word == "raw" ? "-" : "-+") ? 1 : 0)).starts_with("%}"))
      return std::nullopt;
    return end;
  }

  void read_raw(size_t opening_end) {
    take(opening_end);
    take_closing(/*trims_line_end=*/false);
    size_t tag = rest_.find("{%");
    while (tag < rest_.size() && !raw_tag_end(tag, "endraw")) tag = rest_.find("{%", tag + 1);
    if (tag >= rest_.size()) refuse_line(line_, "a raw block is not closed");
    read_text(tag);
    take(raw_tag_end(0, "endraw").value());
    take_closing(/*trims_line_end=*/true);
  }

  void skip_comment() {
    take(after_opening(0));
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) refuse_line(line_, "a comment is not closed");
    take(end > 0 && is_one_of(end - 1, "-+") ? end - 1 : end);
    take_closing(/*trims_line_end=*/true);
  }

  void read_tag() {
    const bool is_block = rest_[1] == '%';
    const int first_line = line_;
    add(is_block ? Token::Kind::block_begin : Token::Kind::output_begin);
    take(after_opening(0));
    open_brackets_ = 0;
    while (true) {
      take(after_spaces(0));
      if (rest_.empty()) refuse_line(first_line, "a tag is not closed");
      const size_t sign = is_one_of(0, is_block ? "-+" : "-") ? 1 : 0;
      if (open_brackets_ <= 0 && rest_.substr(sign).starts_with(is_block ? "%}" : "}}")) break;
      if (is_one_of(0, kDecimalDigits)) {
        read_number();
      } else if (is_one_of(0, "'\"")) {
        read_string();
      } else if (!read_name()) {
        read_symbol();
      }
    }
    add(is_block ? Token::Kind::block_end : Token::Kind::output_end);
    take_closing(/*trims_line_end=*/is_block);
  }

  size_t after_digits(size_t at, std::string_view digits) const {
    while (is_one_of(at, digits) || (is_one_of(at, "_") && is_one_of(at + 1, digits))) ++at;
    return at;
  }

  void read_number() {
    const bool has_base = rest_[0] == '0' && is_one_of(1, "bBoOxX");
    const size_t whole = has_base ? after_digits(2, kHexDigits) : after_digits(0, kDecimalDigits);
    size_t end = whole;
    if (!has_base && rest_.data()[-1] != '.') {  // `rows.0.1` holds two indices
      if (is_one_of(end, ".") && is_one_of(end + 1, kDecimalDigits))
        end = after_digits(end + 1, kDecimalDigits);
      const size_t exponent = end + (is_one_of(end + 1, "-+") ? 2 : 1);
      if (is_one_of(end, "eE") && is_one_of(exponent, kDecimalDigits))
        end = after_digits(exponent, kDecimalDigits);
    }
    add(end == whole ? Token::Kind::integer : Token::Kind::real, take(end));
    std::erase(tokens_.back().text, '_');
  }

  bool read_name() {
    size_t size = 0;
    while (size < rest_.size()) {
      const Utf8Character character = first_character(rest_.substr(size));
      const UnicodeClass kind = unicode_class(character.code);
      if (character.code != '_' && kind != UnicodeClass::letter && kind != UnicodeClass::digit) break;
      size += character.bytes;
    }
    if (size > 0) add(Token::Kind::name, take(size));
    return size > 0;
  }

  void read_symbol() {
    constexpr auto kPairs = std::to_array<std::string_view>({"//", "**", "==", "!=", ">=", "<="});
    const bool is_pair = std::ranges::count(kPairs, rest_.substr(0, 2)) > 0;
    if (!is_pair && !is_one_of(0, "+-/*%~[](){}><=.:|,;"))
      refuse_line(line_, "a tag has a stray " + shown(rest_.substr(0, first_character(rest_).bytes)));
    open_brackets_ += is_one_of(0, "([{") ? 1 : is_one_of(0, ")]}") ? -1 : 0;
    add(Token::Kind::symbol, take(is_pair ? 2 : 1));
  }

  void read_string() {
    add(Token::Kind::string);
    Token& token = tokens_.back();
    const std::string_view quote = take(1);
    while (!rest_.starts_with(quote)) {
      if (rest_.size() < 2) refuse_line(token.line, "a string is not closed");
      const char next = take(1)[0];
      if (next == '\\') {
        read_escape(token.text);
      } else {
        token.text += next;
      }
    }
    take(1);
  }

  /// What follows a backslash, as Python reads it.
  void read_escape(std::string& text) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv", kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (is_one_of(0, kLetters)) {
      text += kMeanings[kLetters.find(take(1))];
    } else if (is_one_of(0, "\n")) {
      take(1);
    } else if (is_one_of(0, "01234567")) {
      read_code(text, std::min<size_t>(rest_.substr(0, 3).find_first_not_of("01234567"), 3), 8);
    } else if (is_one_of(0, "xuU")) {
      read_code(text, size_t{2} << std::string_view("xuU").find(take(1)), 16);
    } else if (is_one_of(0, "N") || first_character(rest_).code >= 0x80) {
      refuse_line(line_, "dew does not support a backslash before " +
                             shown(rest_.substr(0, first_character(rest_).bytes)));
    } else {
      text += '\\';
    }
  }

  void read_code(std::string& text, size_t size, int base) {
    const std::string_view digits = take(size);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (end != digits.data() + size || code >= kCodePoints || (code >= 0xD800 && code < 0xE000))
      refuse_line(line_, fmt::format("the escape {} names no character", shown(digits)));
    append_utf8(text, code);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  int open_brackets_ = 0;  // within which `}}` does not close a tag
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  return Lexer(with_line_feeds(source)).read_all();
}

void refuse_line(int line, std::string_view message) {
  throw DataError("line {}: {}", line, message);
}

}  // namespace dew::jinja
