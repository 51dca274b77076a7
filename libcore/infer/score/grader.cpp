#include "infer/score/grader.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/printable.h"
#include "infer/score/canonical_json.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

bool is_same_answer(std::string_view first, std::string_view second) {
  first = without_outer_space(first);
  second = without_outer_space(second);
  if (first == second) return true;
  const std::optional<std::string> value = canonical_json(first);
  return value && value == canonical_json(second);
}

/// In any order.
std::vector<std::pair<std::string, std::string>> compared_calls(const ChatMessage& reply) {
  std::vector<std::pair<std::string, std::string>> calls;
  calls.reserve(reply.tool_calls.size());
  for (const ToolCall& call : reply.tool_calls)
    calls.emplace_back(call.name, canonical_json(call.arguments).value_or(call.arguments));
  std::ranges::sort(calls);
  return calls;
}

bool holds_json(const ChatMessage& reply) {
  if (reply.tool_calls.empty()) return canonical_json(without_outer_space(reply.content)).has_value();
  return std::ranges::all_of(reply.tool_calls,
                             [](const ToolCall& call) { return canonical_json(call.arguments).has_value(); });
}

}  // namespace

class Grader::Pattern {
 public:
  Pattern(const std::string& pattern, const std::string& source) : source_(source) {
    if (pattern.empty()) throw UsageError("{}: the pattern is empty", source);
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C,
                              &error, &offset, nullptr));
    if (code_) return;
    std::array<PCRE2_UCHAR, 256> cause{};
    pcre2_get_error_message(error, cause.data(), cause.size());
    throw UsageError("{}: {} is not a regular expression: {} at byte {}", source, shown(pattern),
                     reinterpret_cast<const char*>(cause.data()), offset);
  }

  /// Of the last match that is not empty: the first group that took part in it, or else all of it.
  std::optional<std::string_view> find_last(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
        pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
    const size_t* bounds = pcre2_get_ovector_pointer(data.get());  // [group, start and end]
    std::optional<std::string_view> found;
    for (size_t from = 0; from < text.size(); from = std::max(bounds[1], from + 1)) {
      const int groups = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                     from, PCRE2_NOTEMPTY, data.get(), nullptr);
      if (groups == PCRE2_ERROR_NOMATCH) break;
      if (groups < 0) throw DataError("{} takes too long to match; simplify it", source_);
      size_t group = groups > 1 ? 1 : 0;
      while (bounds[2 * group] == PCRE2_UNSET) ++group;  // the last of `groups` is set
      found = text.substr(bounds[2 * group], bounds[2 * group + 1] - bounds[2 * group]);
    }
    return found;
  }

 private:
  std::string source_;
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

Grader::Grader(const std::optional<std::string>& pattern, const std::string& source)
    : pattern_(pattern ? std::make_shared<const Pattern>(*pattern, source) : nullptr) {}

Grade Grader::grade(const ChatMessage& reply, std::span<const ChatMessage> accepted) const {
  const std::string_view content = without_outer_space(reply.content);
  const std::optional<std::string_view> answer = pattern_ ? pattern_->find_last(content) : content;
  const auto ungrouped = [](std::string_view text) {  // 1,200 is 1200
    static const Pattern grouped(R"(^-?\d{1,3}(?:,\d{3})+(?:\.\d+)?$)", "a number");
    std::string plain(text);
    if (grouped.find_last(text)) std::erase(plain, ',');
    return plain;
  };
  Grade grade{.is_json = holds_json(reply)};
  if (pattern_ && answer) grade.extracted = *answer;
  grade.is_match = std::ranges::any_of(accepted, [&](const ChatMessage& right) {
    if (!reply.tool_calls.empty() || !right.tool_calls.empty())
      return compared_calls(reply) == compared_calls(right);
    const std::string_view whole = without_outer_space(right.content);
    if (!pattern_) return is_same_answer(content, whole);
    return answer &&
           is_same_answer(ungrouped(*answer), ungrouped(pattern_->find_last(whole).value_or(whole)));
  });
  return grade;
}

}  // namespace dew
