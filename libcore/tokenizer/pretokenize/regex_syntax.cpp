#include "tokenizer/pretokenize/regex_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>
#include <utility>

#include "base/printable.h"
#include "tokenizer/pretokenize/regex_cursor.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

using Kind = RegexNode::Kind;

constexpr size_t kMaxRegexBytes = 10'000;
constexpr int kMaxRegexDepth = 50;
constexpr unsigned kMaxRepeats = 10'000;

// Oniguruma's \w includes six Latin-1 numerals, but only outside brackets. Rust's includes ZWNJ and ZWJ.
constexpr std::string_view kWordInBrackets = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
constexpr std::string_view kLatinNumerals = R"(\x{b2}\x{b3}\x{b9}\x{bc}-\x{be})";
constexpr std::string_view kJoiners = R"(\x{200c}\x{200d})";

struct Shorthand {
  std::string_view text;
  std::string_view meaning;
};

constexpr std::array kOnigurumaEscapes = {Shorthand{R"(\Z)", R"((?=\n?\z))"},
                                          Shorthand{R"(\R)", R"((?>\r\n|[\n-\r\x{85}\x{2028}\x{2029}]))"}};

/// As Oniguruma has them. To Rust, they hold only ASCII.
constexpr auto kPosixClasses = std::to_array<Shorthand>({{"alnum:]", R"(\p{Alphabetic}\d)"},
                                                         {"alpha:]", R"(\p{Alphabetic})"},
                                                         {"ascii:]", R"(\x00-\x7f)"},
                                                         {"blank:]", R"(\p{Zs}\t)"},
                                                         {"cntrl:]", R"(\p{Cc})"},
                                                         {"digit:]", R"(\d)"},
                                                         {"lower:]", R"(\p{Lowercase})"},
                                                         {"punct:]", R"(\p{P}\p{S})"},
                                                         {"space:]", R"(\s)"},
                                                         {"upper:]", R"(\p{Uppercase})"},
                                                         {"word:]", kWordInBrackets},
                                                         {"xdigit:]", "0-9A-Fa-f"}});

constexpr auto kLongNames = std::to_array<Shorthand>({{"Letter", "L"},
                                                      {"Uppercase_Letter", "Lu"},
                                                      {"Lowercase_Letter", "Ll"},
                                                      {"Mark", "M"},
                                                      {"Number", "N"},
                                                      {"Decimal_Number", "Nd"},
                                                      {"Punctuation", "P"},
                                                      {"Symbol", "S"},
                                                      {"Separator", "Z"}});

RegexNode around(Kind kind, RegexNode child) {
  RegexNode node{.kind = kind};
  node.children.push_back(std::move(child));
  return node;
}

/// Besides the ASCII letters, a long s folds to s and the Kelvin sign to k.
CodeSet in_either_case(CodeSet codes) {
  for (char32_t lower = 'a'; lower <= 'z'; ++lower) {
    const char32_t upper = lower - 'a' + 'A';
    if (!codes.contains(lower) && !codes.contains(upper)) continue;
    const char32_t third = lower == 's' ? 0x17F : lower == 'k' ? 0x212A : lower;
    for (const char32_t code : {lower, upper, third}) codes = codes | CodeSet(code, code);
  }
  return codes;
}

class Parser : RegexCursor {
 public:
  Parser(std::string_view regex, bool tiktoken) : RegexCursor(regex), rewritten_(regex), tiktoken_(tiktoken) {
    if (regex.size() > kMaxRegexBytes) throw RegexError(fmt::format("is over {} bytes long", kMaxRegexBytes));
    if (!is_utf8(regex)) throw RegexError("is not UTF-8");
  }

  RegexNode parse() {
    ignore_case_ = take("(?i)");
    RegexNode root = alternation();
    if (!at_end()) throw RegexError("has a ) that closes nothing");
    return root;
  }

  std::string rewritten() {
    std::ranges::stable_sort(edits_, std::greater(), &Edit::at);
    for (const Edit& edit : edits_) rewritten_.replace(edit.at, edit.length, edit.text);
    return rewritten_;
  }

 private:
  struct Edit {
    size_t at;
    size_t length;
    std::string text;
  };

  std::optional<unsigned> take_number(int base, size_t max_digits) {
    const std::string_view digits = regex_.substr(at_, max_digits);
    unsigned value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    at_ += end - digits.data();
    return error == std::errc() ? std::optional(value) : std::nullopt;
  }

  /// Records that, in Hugging Face's dialect, `text` replaces what was read since `begin`.
  void rewrite(size_t begin, std::string text) { edits_.push_back({begin, at_ - begin, std::move(text)}); }

  [[noreturn]] void refuse(size_t begin, std::string_view where = "") const {
    throw RegexError(fmt::format("uses {}{}, which dew does not support",
                                 shown(regex_.substr(begin, at_ - begin)), where));
  }

  /// Parses `meaning`, in Hugging Face's dialect, in place of what was read since `begin`.
  RegexNode expand(size_t begin, const std::string& meaning) {
    rewrite(begin, meaning);
    RegexNode root = parse_regex(meaning);
    return std::move(root.children.front().children.front());
  }

  std::string word_class(bool in_brackets, bool negated = false) const {
    const std::string_view extra = tiktoken_ ? kJoiners : in_brackets ? "" : kLatinNumerals;
    return fmt::format("[{}{}{}]", negated ? "^" : "", kWordInBrackets, extra);
  }

  /// An escape outside brackets that stands for a longer expression.
  std::optional<RegexNode> shorthand() {
    const size_t begin = at_;
    if (take("\\w") || take("\\W")) return expand(begin, word_class(false, regex_[begin + 1] == 'W'));
    if (take("\\b"))
      return expand(begin, fmt::format("(?:(?<={0})(?!{0})|(?<!{0})(?={0}))", word_class(false)));
    if (take("\\B"))
      return expand(begin, fmt::format("(?:(?<={0})(?={0})|(?<!{0})(?!{0}))", word_class(false)));
    for (const auto& [text, meaning] : kOnigurumaEscapes) {
      if (!tiktoken_ && take(text)) return expand(begin, std::string(meaning));
    }
    return std::nullopt;
  }

  /// From after the [: of [:alpha:].
  CodeSet posix_class(size_t begin) {
    const std::string_view sign = take("^") ? "^" : "";
    for (const auto& [text, meaning] : kPosixClasses) {
      if (!take(text)) continue;
      return expand(begin, fmt::format("[{}{}{}]", sign, meaning, tiktoken_ ? R"(&&\x00-\x7f)" : "")).codes;
    }
    refuse(begin);
  }

  /// The name of a group changes no match, as nothing may refer to it.
  bool take_group_name(size_t begin) {
    if (!take("?<") && !(tiktoken_ && take("?P<"))) return false;
    while (!take(">")) take_character();
    rewrite(begin, "(?:");
    return true;
  }

  void descend() {
    if (++depth_ > kMaxRegexDepth) throw RegexError(fmt::format("is nested over {} deep", kMaxRegexDepth));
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
    const int depth = depth_;
    RegexNode node = atom();
    for (bool first = true;; first = false) {
      const size_t mark = at_;
      const bool counted = is_next("{");
      std::optional<RegexNode> repeat = quantifier();
      if (!repeat) break;
      if (tiktoken_ && !first) refuse(begin);
      descend();
      repeat->children.push_back(std::move(node));
      node = std::move(*repeat);
      // To Oniguruma, the ? of x{2}? and the + of x{1,2}+ repeat again.
      const bool exact = counted && regex_.substr(mark, at_ - mark).find(',') == std::string_view::npos;
      if ((tiktoken_ || !exact) && take("?")) {
        node.lazy = true;
        if (exact) rewrite(at_ - 1, "");
      } else if ((tiktoken_ || !counted) && take("+")) {
        node = around(Kind::atomic, std::move(node));
        if (counted) edits_.insert(edits_.end(), {{begin, 0, "(?>"}, {at_ - 1, 1, ")"}});
      }
    }
    depth_ = depth;
    return node;
  }

  std::optional<RegexNode> quantifier() {
    if (take("?")) return RegexNode{.kind = Kind::repeat, .max_count = 1};
    if (take("*")) return RegexNode{.kind = Kind::repeat};
    if (take("+")) return RegexNode{.kind = Kind::repeat, .min_count = 1};
    const size_t begin = at_;
    if (!take("{")) return std::nullopt;
    const std::optional<unsigned> min_count = take_number(10, 9);
    const std::optional<unsigned> max_count = take(",") ? take_number(10, 9) : min_count;
    if (!take("}") || (!min_count && !max_count)) refuse(begin, " with no backslash before it");
    if (min_count > max_count.value_or(kMaxRepeats) || max_count > kMaxRepeats) refuse(begin);
    return RegexNode{.kind = Kind::repeat,
                     .min_count = static_cast<int>(min_count.value_or(0)),
                     .max_count = max_count ? static_cast<int>(*max_count) : RegexNode::kUnbounded};
  }

  RegexNode atom() {
    const size_t begin = at_;
    if (take("(")) return group();
    if (take("\\A")) return {.kind = Kind::text_start};
    if (take("\\z")) return {.kind = Kind::text_end};
    if (take("^") || take("$")) {
      const bool start = regex_[begin] == '^';
      rewrite(begin, start ? "\\A" : "\\z");
      return {.kind = start ? Kind::line_start : Kind::line_end};
    }
    if (std::optional<RegexNode> node = shorthand()) return std::move(*node);
    if (quantifier()) refuse(begin, " with nothing to repeat");
    if (take(".")) return {.kind = Kind::character, .codes = ~CodeSet('\n', '\n')};
    const bool has_case = !is_next("\\s") && !is_next("\\S") && !is_next("\\d") && !is_next("\\D");
    CodeSet codes = take("[") ? bracket() : class_atom();
    if (ignore_case_ && has_case) {
      check_folding(begin, codes);
      codes = in_either_case(std::move(codes));
    }
    return {.kind = Kind::character, .codes = std::move(codes)};
  }

  /// Oniguruma also lets one character, such as a ligature, match two letters.
  void check_folding(size_t begin, const CodeSet& codes) {
    const bool is_pair = at_ == begin + 1 && std::ranges::any_of(kLigatures, [&](std::string_view pair) {
                           return std::ranges::equal(pair, regex_.substr(begin, 2), {}, {},
                                                     [](unsigned char byte) { return std::tolower(byte); });
                         });
    if (is_pair) ++at_;
    if (is_pair || !codes.is_ascii()) refuse(begin, " where case is ignored");
  }

  RegexNode group() {
    const size_t begin = at_ - 1;
    const bool ignored_case = ignore_case_;
    std::optional<Kind> kind;
    if (take("?=") || take("?!")) {
      kind = Kind::lookahead;
    } else if (take("?<=") || take("?<!")) {
      kind = Kind::lookbehind;
    } else if (take("?>")) {
      kind = Kind::atomic;
    } else if (take("?i:")) {
      ignore_case_ = true;
    } else if (!take("?:") && !take_group_name(begin) && take("?")) {
      take_character();
      refuse(begin);
    }
    const bool negated = regex_[at_ - 1] == '!';
    descend();
    RegexNode node = alternation();
    --depth_;
    take_character();
    ignore_case_ = ignored_case;
    if (kind) node = around(*kind, std::move(node));
    node.negated = negated;
    return node;
  }

  /// From after the [.
  CodeSet bracket() {
    descend();
    const bool negated = take("^");
    CodeSet kept = ~CodeSet();
    CodeSet codes;
    do {
      const size_t begin = at_;
      if (tiktoken_ && (take("--") || take("~~"))) refuse(begin);
      if (take("[:")) {
        codes = codes | posix_class(begin);
      } else if (take("&&")) {
        kept = kept & std::exchange(codes, {});
        if (is_next("]")) refuse(begin);
      } else {
        codes = codes | (take("[") ? bracket() : range());
      }
    } while (!take("]"));
    --depth_;
    return negated ? ~(kept & codes) : kept & codes;
  }

  CodeSet range() {
    const size_t begin = at_;
    CodeSet first = class_atom();
    if (is_next("-]") || (tiktoken_ && is_next("--")) || !take("-")) return first;
    if (take("[")) refuse(begin);
    const CodeSet last = class_atom();
    const auto is_one = [](const CodeSet& set) { return set.bounds().back() == set.bounds().front() + 1; };
    if (!is_one(first) || !is_one(last) || last.bounds() < first.bounds()) refuse(begin);
    return {first.bounds().front(), last.bounds().front()};
  }

  /// A character, or an escape that stands for one or for a class.
  CodeSet class_atom() {
    const size_t begin = at_;
    const bool escaped = take("\\");
    char32_t code = take_character();
    if (!escaped) return {code, code};
    if (code == 'w' || code == 'W') return expand(begin, word_class(true, code == 'W')).codes;
    if (code == 'h' || code == 'H') return expand(begin, code == 'h' ? "[0-9A-Fa-f]" : "[^0-9A-Fa-f]").codes;
    if (code == 's' || code == 'd' || code == 'p') return class_escape(code, begin);
    if (code == 'S' || code == 'D' || code == 'P') return ~class_escape(code - 'A' + 'a', begin);
    if (const size_t index = std::u32string_view(U"nrtfva").find(code); index != std::u32string_view::npos) {
      code = U"\n\r\t\f\v\a"[index];
    } else if (code == 'x' || code == 'u') {
      code = hex_escape(code, begin);
    } else if (code >= 0x80 || std::isalnum(static_cast<int>(code)) != 0 ||
               (tiktoken_ && (code == '<' || code == '>'))) {
      refuse(begin);
    }
    return {code, code};
  }

  CodeSet class_escape(char32_t letter, size_t begin) {
    if (letter != 'p') return CodeSet::named(letter == 's' ? "White_Space" : "Nd");
    const bool braced = take("{");
    const bool negated = braced && !tiktoken_ && take("^");
    const size_t name_begin = at_;
    for (char32_t code = take_character(); braced && code != '}';) code = take_character();
    const std::string_view name = regex_.substr(name_begin, at_ - name_begin - (braced ? 1 : 0));
    const auto* long_name = std::ranges::find(kLongNames, name, &Shorthand::text);
    const std::optional<CodeSet> codes =
        CodeSet::property(long_name != kLongNames.end() ? long_name->meaning : name);
    if (!codes || name.ends_with(" step") || (!braced && !tiktoken_)) refuse(begin);
    if (!braced) rewrite(name_begin, fmt::format("{{{}}}", name));
    return negated ? ~*codes : *codes;
  }

  /// To Oniguruma, \xe9 is a byte and \x{e9} a character.
  char32_t hex_escape(char32_t letter, size_t begin) {
    const bool braced = (letter == 'x' || tiktoken_) && take("{");
    const size_t digits = braced ? 6 : letter == 'x' ? 2 : 4;
    const size_t digits_end = at_ + digits;
    const unsigned code = take_number(16, digits).value_or(kCodePoints);
    if (code >= kCodePoints || (braced ? !take("}") : at_ != digits_end)) refuse(begin);
    if (digits == 2 && code >= 0x80 && !tiktoken_) refuse(begin);
    if (code >= 0x80 || braced) rewrite(begin, fmt::format("\\x{{{:x}}}", code));
    return code;
  }

  static constexpr std::array<std::string_view, 5> kLigatures = {"ss", "st", "ff", "fi", "fl"};

  std::string rewritten_;
  bool tiktoken_;
  int depth_ = 0;
  bool ignore_case_ = false;
  std::vector<Edit> edits_;
};

}  // namespace

RegexNode parse_regex(std::string_view regex) {
  return Parser(regex, /*tiktoken=*/false).parse();
}

std::string from_tiktoken_dialect(std::string_view regex) {
  Parser parser(regex, /*tiktoken=*/true);
  parser.parse();
  return parser.rewritten();
}

}  // namespace dew
