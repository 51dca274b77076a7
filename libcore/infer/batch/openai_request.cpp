#include "infer/batch/openai_request.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/random.h"
#include "chat/record_keys.h"
#include "checkpoint/stored_paths.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr auto kChatUrl = "/v1/chat/completions";
constexpr auto kCompletionsUrl = "/v1/completions";
/// OpenAI's default for the second.
constexpr int64_t kCompletionTokens = 16;

constexpr auto kChatBodyKeys = key_list("messages", "tools", "chat_template_kwargs");
constexpr auto kCompletionBodyKeys = key_list("prompt", "allow_special");
/// These change no result.
constexpr auto kPassiveBodyKeys =
    key_list("model", "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
             "prompt_cache_retention", "prediction", "stream", "stream_options");

/// Whether a setting that dew lacks is given as its default.
bool is_default_value(const std::string& key, const Json& value) {
  if (key == "best_of") return value == 1;
  if (key == "modalities") return value == Json::array({"text"});
  return value.empty() || (key == "echo" && value == false) || (key == "suffix" && value == "");
}

/// The members that matter. A body holds no data of the user's, so any unknown one is refused.
Json checked_body(const Json& body, std::span<const std::string_view> own_keys, const std::string& place) {
  Json kept = Json::object();
  for (const auto& [key, value] : body.items()) {
    if (std::ranges::count(own_keys, key) > 0 || has_setting(body, key)) {
      kept[key] = value;
    } else if (std::ranges::count(kPassiveBodyKeys, key) == 0 && !is_default_value(key, value)) {
      throw DataError("{}: body has {}: {:.40}, which is not supported; drop or correct it", place,
                      shown(key), to_line(value));
    }
  }
  // OpenAI's seeds are signed.
  if (const auto seed = kept.find("seed"); seed != kept.end() && seed->is_number_integer())
    *seed = seed->get<uint64_t>();
  return kept;
}

void refuse_strict_tools(const Json& body, const std::string& place) {
  for (const Json& tool : body.value("tools", Json())) {
    if (value_at(tool, "/function/strict") != true) continue;
    throw DataError(
        R"({}: tools: "strict" is not supported; drop it, or ask for the arguments with response_format)",
        place);
  }
}

}  // namespace

bool is_openai_request(const Json& record) {
  if (record.contains("prompt") || record.contains("messages")) return false;
  const Json url = record.value("url", Json());
  if (url.is_string() && url.get_ref<const std::string&>().starts_with("/v1/"))
    return record.contains("custom_id") || record.contains("body");
  return record.contains("custom_id") && record.contains("body") &&
         (record["body"].contains("messages") || record["body"].contains("prompt"));
}

OpenAiReader::OpenAiReader(const LanguageModel& model, std::function<ChatRequests&()> chat,
                           RequestSettings flags)
    : model_(model), chat_(std::move(chat)), flags_(std::move(flags)) {}

OpenAiRequest OpenAiReader::read(const Record& line, const Json& record) {
  OpenAiRequest request{.custom_id = read_custom_id(line, record)};
  Settings keys(record, line.place);
  const Json* body = keys.raw("body");
  if (body == nullptr || !body->is_object())
    keys.refuse("body", R"(must be an object, such as {"messages": [...]})");
  keys.word("method", "POST", {"POST"});
  const bool is_chat = keys.word("url", body->contains("prompt") ? kCompletionsUrl : kChatUrl,
                                 {kChatUrl, kCompletionsUrl}) == kChatUrl;
  request.model =
      Settings(*body, line.place, "body").text("model").value_or(last_name_if_absolute(model_.name));

  // Equal requests are a way to ask OpenAI for several samples, so they must not share their random numbers.
  RequestSettings flags = flags_;
  flags.seed = Random(flags.seed).fork(request.custom_id).bits(0);
  flags.source = line.place;
  if (is_chat) {
    read_conversation(checked_body(*body, kChatBodyKeys, line.place), flags, request);
  } else {
    read_prompts(checked_body(*body, kCompletionBodyKeys, line.place), flags, request);
  }
  return request;
}

std::string OpenAiReader::read_custom_id(const Record& line, const Json& record) {
  Settings keys(record, line.place);
  const std::optional<std::string> id = keys.text("custom_id");
  if (!id) keys.refuse("custom_id", "is missing; each line of a batch file needs one of its own");
  if (const auto [first, is_new] = lines_.emplace(*id, line.number); !is_new)
    keys.refuse("custom_id", fmt::format("{} is that of line {} too; change one", shown(*id), first->second));
  return *id;
}

void OpenAiReader::read_conversation(const Json& body, const RequestSettings& flags,
                                     OpenAiRequest& request) const {
  Settings keys(body, flags.source, "body");
  const Json* messages = keys.raw("messages");
  if (messages == nullptr || !messages->is_array() || messages->empty())
    keys.refuse("messages", "must be a list of one or more messages");
  if (const Json& last = messages->back(); last.contains("role") && last["role"] == "assistant")
    keys.refuse("messages", "ends with the assistant's, which is not continued; drop that message");
  ChatRequests& chat = chat_();
  request.chat = chat.read(body, flags.source, flags);
  if (request.chat->tool_use != ToolUse::none) refuse_strict_tools(body, flags.source);
  request.requests.push_back(chat.make_whole(*request.chat));
}

void OpenAiReader::read_prompts(Json body, RequestSettings flags, OpenAiRequest& request) const {
  flags.default_limit = kCompletionTokens;
  Json prompts = body.value("prompt", Json());
  if (!prompts.is_array() || prompts.empty() || prompts.front().is_number()) prompts = Json::array({prompts});
  for (Json& prompt : prompts) {
    body["prompt"] = std::move(prompt);
    request.requests.push_back(read_prompt_line(model_, body, flags.source, flags).request);
  }
}

}  // namespace dew
