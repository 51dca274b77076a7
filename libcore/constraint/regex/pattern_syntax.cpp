#include "constraint/regex/pattern_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <utility>

#include "base/printable.h"
#include "constraint/regex/character_class.h"
#include "tokenizer/pretokenize/regex_cursor.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {
namespace {

using Kind = RegexNode::Kind;

constexpr size_t kMaxPatternBytes = 20'000;
constexpr int kMaxGroupDepth = 50;
constexpr unsigned kMaxRepeatCount = 100'000;

class PatternParser : RegexCursor {
 public:
  PatternParser(std::string_view pattern, Reading reading) : RegexCursor(pattern), reading_(reading) {}

  RegexNode parse() {
    if (take("(?") && !(take_flags() && take(")"))) {
      at_ = 0;
      flags_ = {};
    }
    lookahead_place_ = is_next("^") ? at_ + 1 : std::string_view::npos;
    RegexNode root = alternation();
    if (!at_end()) throw RegexError("has a ) that closes nothing");
    const auto& first = root.children.front().children;
    if (root.children.size() > 1 && std::ranges::count(first, Kind::lookahead, &RegexNode::kind) > 0)
      throw RegexError("uses a lookahead in one of several alternatives, which dew does not support");
    return root;
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool dot_matches_all = false;
  };

  std::string_view take_until(char32_t closer) {
    const size_t begin = at_;
    while (take_character() != closer) continue;
    return regex_.substr(begin, at_ - 1 - begin);
  }

  std::optional<unsigned> take_number(int base, size_t max_digits) {
    const std::string_view digits = regex_.substr(at_, max_digits);
    unsigned value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    at_ += end - digits.data();
    if (error == std::errc::result_out_of_range) return ~0U;
    return error == std::errc() ? std::optional(value) : std::nullopt;
  }

  bool take_flags() {
    for (const size_t begin = at_;;) {
      if (take("i")) {
        flags_.ignores_case = true;
      } else if (take("s")) {
        flags_.dot_matches_all = true;
      } else {
        return at_ > begin;
      }
    }
  }

  [[noreturn]] void refuse(std::string_view what, size_t begin, std::string_view where = "") const {
    throw RegexError(fmt::format("uses {} {}{}, which dew does not support", what,
                                 shown(regex_.substr(begin, at_ - begin)), where));
  }

  RegexNode alternation() {
    RegexNode node{.kind = Kind::alternation};
    do {
      RegexNode& sequence = node.children.emplace_back(RegexNode{.kind = Kind::sequence});
      while (!at_end() && !is_next("|") && !is_next(")")) sequence.children.push_back(repeated_atom());
    } while (take("|"));
    return node;
  }

  RegexNode repeated_atom() {
    const size_t begin = at_;
    if (quantifier()) refuse("the quantifier", begin, " with nothing to repeat");
    RegexNode node = atom();
    const size_t mark = at_;
    std::optional<RegexNode> repeat = quantifier();
    if (!repeat) return node;
    if (take("+")) refuse("the possessive quantifier", mark);
    if (node.kind == Kind::lookahead || node.kind == Kind::text_start)
      refuse("the repeated assertion", begin);
    take("?");  // a lazy repeat matches the same texts
    repeat->children.push_back(std::move(node));
    return std::move(*repeat);
  }

  std::optional<RegexNode> quantifier() {
    if (take("?")) return RegexNode{.kind = Kind::repeat, .max_count = 1};
    if (take("*")) return RegexNode{.kind = Kind::repeat};
    if (take("+")) return RegexNode{.kind = Kind::repeat, .min_count = 1};
    const size_t begin = at_;
    if (!take("{")) return std::nullopt;
    const std::optional<unsigned> least = take_number(10, kMaxPatternBytes);
    const bool has_comma = take(",");
    const std::optional<unsigned> most = has_comma ? take_number(10, kMaxPatternBytes) : least;
    if (!take("}") || (!least && !has_comma)) {
      at_ = begin;  // the brace is an ordinary character
      return std::nullopt;
    }
    if (least > most.value_or(kMaxRepeatCount) || most > kMaxRepeatCount) refuse("the count", begin);
    return RegexNode{.kind = Kind::repeat,
                     .min_count = static_cast<int>(least.value_or(0)),
                     .max_count = most ? static_cast<int>(*most) : RegexNode::kUnbounded};
  }

  RegexNode atom() {
    const size_t begin = at_;
    if (take("(")) return group(begin);
    if (take("^") || take("\\A")) return {.kind = Kind::text_start};
    if (take("\\z") || take("\\Z")) return {.kind = Kind::text_end};
    if (take("$")) return text_end();
    if (take("\\b") || take("\\B")) refuse("the word boundary", begin);
    if (take(".")) return character(flags_.dot_matches_all ? ~CharacterClass() : CharacterClass::dot());
    return character(take("[") ? bracket() : folded(class_atom(), begin));
  }

  RegexNode character(const CharacterClass& members) const {
    return {.kind = Kind::character, .codes = members.codes(reading_)};
  }

  /// Python's $ also matches before a last line end.
  RegexNode text_end() const {
    if (reading_ == Reading::in_both) return {.kind = Kind::text_end};
    return PatternParser(R"(\n?\z)", reading_).parse();
  }

  RegexNode group(size_t begin) {
    if (take("?<=") || take("?<!")) refuse("the lookbehind", begin);
    if (take("?P=")) refuse("the back-reference", begin);
    if (take("?>")) refuse("the atomic group", begin);
    if (take("?=") || take("?!")) return lookahead(begin);
    const Flags outer = flags_;
    if (take("?<") || take("?P<")) {
      take_until('>');
    } else if (take("?")) {
      take_flags();
      if (take_character() != ':') refuse("the group", begin);
    }
    RegexNode node = group_body();
    flags_ = outer;
    return node;
  }

  RegexNode group_body() {
    if (++depth_ > kMaxGroupDepth) throw RegexError(fmt::format("is nested over {} deep", kMaxGroupDepth));
    RegexNode node = alternation();
    --depth_;
    take_character();
    return node;
  }

  RegexNode lookahead(size_t begin) {
    if (begin != lookahead_place_) refuse("the lookahead", begin, " elsewhere than after an opening ^");
    RegexNode node{.kind = Kind::lookahead, .negated = regex_[at_ - 1] == '!'};
    const Reading outer = reading_;
    if (node.negated) reading_ = outer == Reading::in_both ? Reading::in_either : Reading::in_both;
    node.children.push_back(group_body());
    reading_ = outer;
    lookahead_place_ = at_;
    return node;
  }

  /// From after the [.
  CharacterClass bracket() {
    const size_t begin = at_ - 1;
    const bool negated = take("^");
    // [] and [^] are whole classes to ECMAScript, and open one with a ] in it to Python.
    if (take("]")) refuse("the class", begin, " with no backslash before its ]");
    CharacterClass members;
    while (!take("]")) members = members | range();
    return negated ? ~members : members;
  }

  CharacterClass range() {
    const size_t begin = at_;
    if (take("[:")) refuse("the POSIX class", begin);
    const CharacterClass first = class_atom();
    if (!first.single() || is_next("-]") || !take("-")) return folded(first, begin);
    const std::optional<char32_t> last = class_atom().single();
    if (last < first.single()) refuse("the range", begin);
    return folded(CharacterClass(CodeSet(*first.single(), *last)), begin);
  }

  CharacterClass folded(const CharacterClass& members, size_t begin) const {
    if (!flags_.ignores_case) return members;
    if (std::optional<CharacterClass> both_cases = members.in_either_case()) return *both_cases;
    refuse("the non-ASCII letter", begin, " where case is ignored");
  }

  /// A character, or an escape that stands for one or for a class.
  CharacterClass class_atom() {
    const size_t begin = at_;
    const bool is_escape = take("\\");
    char32_t code = take_character();
    if (is_escape && code < 0x80 && std::isalnum(static_cast<int>(code)) != 0) {
      if (std::optional<CharacterClass> named = CharacterClass::shorthand(code)) return *named;
      if (code == 'p' || code == 'P') return code == 'p' ? property(begin) : ~property(begin);
      code = escaped_character(code, begin);
    }
    return CharacterClass(CodeSet(code, code));
  }

  CharacterClass property(size_t begin) {
    const auto members = take("{") ? CharacterClass::property(take_until('}')) : std::nullopt;
    if (!members) refuse("the Unicode property", begin);
    return *members;
  }

  char32_t escaped_character(char32_t letter, size_t begin) {
    if (const size_t index = std::u32string_view(U"nrtfvb").find(letter); index != std::u32string_view::npos)
      return U"\n\r\t\f\v\b"[index];
    if (letter == '0' && !take_number(10, 1)) return 0;
    if (letter == 'k' || (letter >= '1' && letter <= '9')) refuse("the back-reference", begin);
    if (letter != 'x' && letter != 'u' && letter != 'U') refuse("the escape", begin);
    const char32_t code = hex_code(letter == 'x' ? 2 : letter == 'u' ? 4 : 8, begin);
    if (code < 0xD800 || code >= 0xDC00 || !take("\\u")) return code;
    const char32_t low = hex_code(4, begin);
    if (low < 0xDC00 || low > 0xDFFF) refuse("the broken surrogate pair", begin);
    return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }

  char32_t hex_code(size_t digits, size_t begin) {
    const bool braced = take("{");
    const size_t end = at_ + digits;
    const char32_t code = take_number(16, braced ? 6 : digits).value_or(kCodePoints);
    if (code >= kCodePoints || (braced ? !take("}") : at_ != end)) refuse("the escape", begin);
    return code;
  }

  Reading reading_;
  Flags flags_;
  size_t lookahead_place_ = 0;  // the one place where a lookahead may start
  int depth_ = 0;
};

}  // namespace

RegexNode parse_pattern(std::string_view pattern, Reading reading) {
  if (pattern.size() > kMaxPatternBytes)
    throw RegexError(fmt::format("is over {} bytes long", kMaxPatternBytes));
  if (!is_utf8(pattern)) throw RegexError("is not UTF-8");
  return PatternParser(pattern, reading).parse();
}

}  // namespace dew::grammar
