#include "sample/completion_printer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/printable.h"
#include "base/units.h"
#include "io/file/output.h"
#include "tokenizer/formats/json_string.h"

namespace dew {
namespace {

constexpr auto kResultKeys =
    std::to_array<std::string_view>({"line", "sample", "text", "ids", "prompt_tokens", "finish_reason",
                                     "error", "dropped_messages", "prompt", "prompt_ids", "top_logprobs"});
constexpr auto kPartKeys = std::to_array<std::string_view>({"content", "reasoning", "tool_calls"});

/// The members that open a record, each with its comma.
std::string origin_members(const Origin& origin) {
  std::string members = origin.id.empty() ? "" : fmt::format(R"("id":{},)", origin.id);
  return origin.line == 0 ? members : members + fmt::format(R"("line":{},)", origin.line);
}

std::string part_members(const ChatMessage& reply) {
  return fmt::format(R"(,"content":{},"reasoning":{},"tool_calls":{})", json_string(reply.content),
                     json_string(reply.reasoning),
                     to_line(message_json(reply).value("tool_calls", Json::array())));
}

/// One that a result may have of its own is renamed, as "text" is to "input_text".
std::string members_of_input(const CopiedMembers& copied, bool has_parts) {
  std::string members;
  for (const auto& [given, value] : copied) {
    std::string key = given;
    if (std::ranges::count(kResultKeys, key) > 0 || (has_parts && std::ranges::count(kPartKeys, key) > 0)) {
      while (std::ranges::count(copied, key, &CopiedMembers::value_type::first) > 0) key.insert(0, "input_");
    }
    members += fmt::format(",{}:{}", json_string(key), value);
  }
  return members;
}

double rate(const GeneratorStats::Phase& phase) {
  return phase.seconds > 0 ? static_cast<double>(phase.tokens) / phase.seconds : 0;
}

}  // namespace

Origin Origin::of(const Record& line, const Json& record, CopiedMembers copied) {
  return {record.contains("id") ? to_line(record["id"]) : "", line.number, std::move(copied)};
}

CompletionPrinter::CompletionPrinter(Tokenizer tokenizer, bool json, const TemplateFeatures& features)
    : tokenizer_(std::move(tokenizer)),
      json_(json),
      on_terminal_(output::is_terminal()),
      replies_have_parts_(features.reasoning || features.tool_calls) {}

void CompletionPrinter::print_text(std::string_view text) const {
  if (!json_) output::write(on_terminal_ ? printable(text) : std::string(text));
}

void CompletionPrinter::print(const Origin& origin, const Request& request, const Completion& completion,
                              const ChatMessage* reply) const {
  if (json_) {
    const bool is_numbered = origin.line > 0 && request.count > 1;
    const bool has_parts =
        reply != nullptr && (replies_have_parts_ || !reply->reasoning.empty() || !reply->tool_calls.empty());
    output::line(R"({{{}{}"text":{}{},"ids":[{}],"prompt_tokens":{},"finish_reason":"{}"{}{}{}}})",
                 origin_members(origin), is_numbered ? fmt::format(R"("sample":{},)", completion.sample) : "",
                 json_string(completion.text), has_parts ? part_members(*reply) : "",
                 fmt::join(completion.ids, ","), completion.prompt_tokens,
                 completion.finish_reason == FinishReason::stop ? "stop" : "length", prompt_members(request),
                 members_of_input(origin.copied, has_parts),
                 request.logprobs ? logprob_members(completion) : "");
  } else if (completion.sample + 1 < request.count) {
    output::write("\n---\n");
  } else if (on_terminal_ || request.count > 1) {
    output::write("\n");
  }
}

std::string CompletionPrinter::prompt_members(const Request& request) const {
  std::string members;
  if (request.dropped_messages > 0)
    members = fmt::format(R"(,"dropped_messages":{})", request.dropped_messages);
  if (!request.shows_prompt) return members;
  return fmt::format(R"({},"prompt":{},"prompt_ids":[{}])", members,
                     json_string(tokenizer_.decode(request.prompt, /*keep_special=*/true)),
                     fmt::join(request.prompt, ","));
}

std::string CompletionPrinter::logprob_members(const Completion& completion) const {
  std::vector<float> logprobs;
  std::vector<std::string> tops;
  for (const TokenLogprobs& token : completion.logprobs) {
    logprobs.push_back(token.logprob);
    std::vector<std::string> top;
    for (const auto& [id, logprob] : token.top) {
      const std::string_view text = id < tokenizer_.vocab_size() ? tokenizer_.token_bytes(id) : "";
      top.push_back(fmt::format(R"({{"id":{},"text":{},"logprob":{}}})", id, json_string(text), logprob));
    }
    tops.push_back(fmt::format("[{}]", fmt::join(top, ",")));
  }
  return fmt::format(R"(,"logprobs":[{}],"top_logprobs":[{}])", fmt::join(logprobs, ","),
                     fmt::join(tops, ","));
}

void print_error_record(const Origin& origin, std::string_view error) {
  output::line(R"({{{}"error":{}}})", origin_members(origin), json_string(error));
}

void CutSamples::add(const Request& request, const Completion& completion) {
  if (!request.constraint) return;
  ++constrained_;
  if (completion.finish_reason == FinishReason::length) ++cut_;
}

void print_stats(const GeneratorStats& stats, bool json) {
  const auto describe = [&](std::string_view name, const GeneratorStats::Phase& phase) {
    return json ? fmt::format(R"("{0}_tokens":{1},"{0}_seconds":{2},"{0}_tokens_per_s":{3})", name,
                              phase.tokens, phase.seconds, rate(phase))
                : fmt::format("{:<8} {} tokens in {:.3f}s, {:.1f} tokens/s", name, phase.tokens,
                              phase.seconds, rate(phase));
  };
  const std::string prefill = describe("prefill", stats.prefill);
  const std::string decode = describe("decode", stats.decode);
  if (json) {
    fmt::print(stderr, "{{{},{},\"reused_tokens\":{},\"cache_tokens\":{},\"cache_bytes\":{}}}\n", prefill,
               decode, stats.reused_tokens, stats.cache_tokens, stats.cache_bytes);
  } else {
    fmt::print(stderr, "{}\n{}\ncache    {} tokens in {}, {} prompt tokens reused\n", prefill, decode,
               stats.cache_tokens, format_bytes(stats.cache_bytes), stats.reused_tokens);
  }
}

}  // namespace dew
