#include "infer/generate/request_lines.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/nearest.h"
#include "base/printable.h"
#include "infer/generate/line_settings.h"
#include "io/json/settings.h"

namespace dew {
namespace {

/// What other programs call a setting.
constexpr auto kForeignKeys =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"max_output_tokens", "max_new_tokens"},
                                                                  {"max_length", "max_new_tokens"},
                                                                  {"n_predict", "max_new_tokens"},
                                                                  {"num_predict", "max_new_tokens"},
                                                                  {"temp", "temperature"},
                                                                  {"do_sample", "greedy"},
                                                                  {"repeat_penalty", "repetition_penalty"},
                                                                  {"stop_sequences", "stop"},
                                                                  {"stop_strings", "stop"},
                                                                  {"stop_token_ids", "stop_ids"},
                                                                  {"num_return_sequences", "count"}});

/// Ordinary keys that are one letter away from a setting.
constexpr auto kOrdinaryKeys = std::to_array<std::string_view>(
    {"step",    "top",       "shop",     "speed",    "feed",     "seen",   "court", "county",
     "counts",  "truncated", "top_1",    "top1",     "top_5",    "top5",   "min",   "prompt1",
     "prompt2", "prompt_1",  "prompt_2", "prompt_a", "prompt_b", "message"});

void refuse_near_miss(const Json& record, const std::string& key, const std::string& place,
                      std::span<const std::string_view> expected) {
  if (std::ranges::count(kOrdinaryKeys, key) > 0 || std::ranges::count(expected, key) > 0) return;
  const auto check = [&](std::string_view meant, bool is_near) {
    if (!is_near || record.contains(meant)) return;
    throw UsageError("{}: unknown key {}; did you mean \"{}\"? If not, rename it", place, shown(key), meant);
  };
  for (const auto& [foreign, meant] : kForeignKeys) check(meant, key == foreign);
  // "topp" is one edit away from top_k too.
  for (const std::string_view meant : kSettingKeys)
    check(meant, is_typo_of(key, meant) && (key.back() | ' ') == meant.back());
  for (const std::string_view meant : kSettingKeys) check(meant, is_typo_of(key, meant));
  for (const std::string_view meant : expected) check(meant, is_typo_of(key, meant));
}

std::vector<TokenId> read_prompt(const LanguageModel& model, Settings& record, bool allow_special) {
  const Json* prompt = record.raw("prompt");
  if (prompt == nullptr) record.refuse("prompt", R"(is missing; a line is like {"prompt": "The"})");
  if (prompt->is_string()) return prompt_ids(model, prompt->get_ref<const std::string&>(), allow_special);
  const int64_t vocab_size = model.tokenizer.vocab_size();
  const auto is_id = [&](const Json& entry) {
    return is_whole_number(entry) && entry.get<int64_t>() >= 0 && entry.get<int64_t>() < vocab_size;
  };
  if (!prompt->is_array() || !std::all_of(prompt->begin(), prompt->end(), is_id)) {
    record.refuse("prompt", fmt::format("must be a string, or a list of ids from 0 to {}", vocab_size - 1));
  }
  return prompt->empty() ? prompt_ids(model, "") : prompt->get<std::vector<TokenId>>();
}

}  // namespace

CopiedMembers copied_members(const Json& record, const std::string& place, std::span<const std::string> used,
                             std::span<const std::string_view> expected) {
  CopiedMembers members;
  for (const auto& [key, value] : record.items()) {
    const bool is_setting = key != "json_schema" && std::ranges::count(kSettingKeys, key) > 0;
    if (key == "id" || is_setting || std::ranges::count(used, key) > 0) continue;
    if (key == "top_logprobs" && has_setting(record, key)) continue;
    refuse_near_miss(record, key, place, expected);
    members.emplace_back(key, to_line(value));
  }
  return members;
}

PromptLine read_prompt_line(const LanguageModel& model, const Json& record, const std::string& place,
                            const RequestSettings& flags) {
  constexpr auto kPromptKeys = std::to_array<std::string_view>({"prompt", "allow_special"});
  Settings keys(record, place);
  const RequestSettings settings = read_line_settings(record, place, flags);
  if (!keys.has("prompt") && record.contains("text")) keys.refuse("text", R"(is unknown; call it "prompt")");
  const bool may_call = read_tool_use(record, place) != ToolUse::none;
  for (const std::string key : {"tools", "chat_template_kwargs"}) {
    const Json* value = keys.raw(key);
    if (value != nullptr && value->is_structured() && !value->empty() && (may_call || key != "tools"))
      keys.refuse(key, "is for a chat template, which a prompt does not pass through; use chat --messages");
  }
  const bool allow_special = keys.boolean("allow_special", flags.allow_special);
  const std::vector<std::string> used(kPromptKeys.begin(), kPromptKeys.end());
  PromptLine line{.copied = copied_members(record, place, used, kPromptKeys)};
  line.request = make_request(model, read_prompt(model, keys, allow_special), settings);
  return line;
}

}  // namespace dew
