#include "infer/batch/openai_response.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/file/sha256.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

std::string make_id(std::string_view prefix, const Record& line, std::string_view part = "") {
  const std::string hash =
      Sha256().add(fmt::format("{} {} {} ", prefix, part, line.number)).add(line.text).finish_hex();
  return std::string(prefix) + hash.substr(0, 24);
}

/// A padded embedding has rows that stand for no token.
std::string_view bytes_of_token(const Tokenizer& tokenizer, TokenId id) {
  return id < tokenizer.vocab_size() ? tokenizer.token_bytes(id) : "";
}

Json chat_logprobs(const Tokenizer& tokenizer, const Completion& completion) {
  const auto entry = [&](TokenId id, float logprob) {
    const std::string_view bytes = bytes_of_token(tokenizer, id);
    return Json{{"token", bytes},
                {"logprob", shortest(logprob)},
                {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  };
  Json tokens = Json::array();
  for (size_t index = 0; index < completion.ids.size(); ++index) {
    const TokenLogprobs& found = completion.logprobs[index];
    Json token = entry(completion.ids[index], found.logprob);
    token["top_logprobs"] = Json::array();
    for (const auto& [id, logprob] : found.top) token["top_logprobs"].push_back(entry(id, logprob));
    tokens.push_back(std::move(token));
  }
  return {{"content", tokens}, {"refusal", nullptr}};
}

/// Here tokens are keys, so one that is part of a character is spelt out, as OpenAI does.
std::string token_key(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  std::string key = "bytes:";
  for (const char byte : bytes) key += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return key;
}

Json text_logprobs(const Tokenizer& tokenizer, const Completion& completion) {
  Json all = Json::object();
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    all[key] = Json::array();
  int64_t characters = 0;
  for (size_t index = 0; index < completion.ids.size(); ++index) {
    const TokenLogprobs& found = completion.logprobs[index];
    const std::string_view bytes = bytes_of_token(tokenizer, completion.ids[index]);
    Json top = Json::object();
    for (const auto& [id, logprob] : found.top)
      top.emplace(token_key(bytes_of_token(tokenizer, id)), shortest(logprob));
    all["tokens"].push_back(token_key(bytes));
    all["token_logprobs"].push_back(shortest(found.logprob));
    all["top_logprobs"].push_back(std::move(top));
    all["text_offset"].push_back(characters);
    if (!tokenizer.is_special(completion.ids[index]))
      characters += std::ssize(bytes) - std::ranges::count_if(bytes, is_continuation_byte);
  }
  return all;
}

Json response_message(const Record& line, size_t choice, ChatMessage reply) {
  int64_t number = 0;
  for (ToolCall& call : reply.tool_calls)
    call.id = make_id("call_", line, fmt::format("{}.{}", choice, number++));
  Json message = message_json(reply, ToolArguments::text);
  if (reply.content.empty() && !reply.tool_calls.empty()) message["content"] = nullptr;
  message["refusal"] = nullptr;
  return message;
}

std::string output_line(const Record& line, const Json& custom_id, int status, Json body, Json error) {
  const Json response = {
      {"status_code", status}, {"request_id", make_id("req_", line)}, {"body", std::move(body)}};
  return to_line({{"id", make_id("batch_req_", line)},
                  {"custom_id", custom_id},
                  {"response", response},
                  {"error", std::move(error)}});
}

}  // namespace

std::string openai_response(const Record& line, const OpenAiRequest& request, const Tokenizer& tokenizer,
                            std::span<const Completion> completions, std::span<const ChatMessage> replies) {
  Json choices = Json::array();
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  for (size_t index = 0; index < completions.size(); ++index) {
    const Completion& completion = completions[index];
    const bool has_calls = request.chat && !replies[index].tool_calls.empty();
    Json choice = {{"index", index}};
    choice[request.chat ? "message" : "text"] =
        request.chat ? response_message(line, index, replies[index]) : Json(completion.text);
    choice["logprobs"] = request.requests.front().logprobs
                             ? (request.chat ? chat_logprobs : text_logprobs)(tokenizer, completion)
                             : Json();
    const char* ending = has_calls ? "tool_calls" : "stop";
    choice["finish_reason"] = completion.finish_reason == FinishReason::length ? "length" : ending;
    choices.push_back(std::move(choice));
    prompt_tokens += completion.sample == 0 ? completion.prompt_tokens : 0;
    completion_tokens += std::ssize(completion.ids);
  }
  const Json usage = {{"prompt_tokens", prompt_tokens},
                      {"completion_tokens", completion_tokens},
                      {"total_tokens", prompt_tokens + completion_tokens}};
  return output_line(line, request.custom_id, 200,
                     {{"id", make_id(request.chat ? "chatcmpl-" : "cmpl-", line)},
                      {"object", request.chat ? "chat.completion" : "text_completion"},
                      {"created", 0},
                      {"model", request.model},
                      {"choices", std::move(choices)},
                      {"usage", usage}},
                     nullptr);
}

std::string openai_error(const Record& line, const Json& custom_id, std::string_view message) {
  // Readers look for a failure in one place or the other.
  const Json refusal = {
      {"message", message}, {"type", "invalid_request_error"}, {"param", nullptr}, {"code", nullptr}};
  return output_line(line, custom_id, 400, {{"error", refusal}},
                     {{"code", "invalid_request_error"}, {"message", message}});
}

}  // namespace dew
