#include "infer/generate/chat_requests.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/record_fields.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

ChatTemplate with_system(ChatTemplate chat, const std::optional<std::string>& system) {
  if (system) chat.set_default_system(*system);
  return chat;
}

Json without_keys(const Json& record, std::span<const std::string> keys) {
  Json kept = Json::object();
  for (const auto& member : record.items()) {
    const auto is_this = [&](const std::string& name) { return same_key(name, member.key()); };
    if (std::ranges::none_of(keys, is_this)) kept[member.key()] = member.value();
  }
  return kept;
}

/// What a template writes between its prompt and the content of a reply with no reasoning, such as Qwen3's
/// empty thought. Nothing where that is only white space, which the content's first token may hold.
std::string before_content(ChatEncoder& encoder, const TemplateInputs& inputs) try {
  const std::vector<ChatMessage> turn = {{ChatRole::user, "?"}, {ChatRole::assistant, "CONTENT"}};
  const std::string prompt = encoder.text(std::span(turn).first(1), inputs, /*adds_generation_prompt=*/true);
  const std::string whole = encoder.text(turn, inputs, /*adds_generation_prompt=*/false);
  const size_t content = whole.find(turn.back().content, prompt.size());
  if (!whole.starts_with(prompt) || content == std::string::npos) return "";
  std::string lead = whole.substr(prompt.size(), content - prompt.size());
  lead.resize(lead.find_last_not_of(' ') + 1);
  return without_leading_space(lead).empty() ? "" : lead;
} catch (const DataError&) {
  return "";  // it needs more than such a turn
}

/// A constraint holds for all that is generated, so the prompt goes on to where the content starts in
/// training. A <think> block that it opens is closed, empty.
void advance_to_content(ChatEncoder& encoder, const TemplateInputs& inputs, const Tokenizer& tokenizer,
                        std::vector<TokenId>& ids) {
  constexpr size_t kTailTokens = 16;
  const std::string tail =
      tokenizer.decode(std::span(ids).last(std::min(ids.size(), kTailTokens)), /*keep_special=*/true);
  const bool is_thinking = without_trailing_space(tail).ends_with("<think>");
  while (is_thinking && without_leading_space(tokenizer.token_bytes(ids.back())).empty()) ids.pop_back();
  const std::string lead = is_thinking ? "\n\n</think>\n\n" : before_content(encoder, inputs);
  std::ranges::copy(tokenizer.encode(lead, /*allow_special=*/true), std::back_inserter(ids));
}

}  // namespace

ChatRequests::ChatRequests(const LanguageModel& model, ChatTemplate chat,
                           const std::optional<std::string>& system)
    : model_(model),
      encoder_(with_system(std::move(chat), system), model.tokenizer, model.name),
      parser_(encoder_, model.tokenizer) {}

ChatLine ChatRequests::read(const Json& record, const std::string& place, const RequestSettings& flags,
                            ConversationOptions options, bool is_text_row) {
  constexpr auto kExpectedKeys = std::to_array<std::string_view>({"messages", "system", "system_prompt"});
  const Json kept = without_keys(record, options.ignored_fields);
  // The prompt and the reply are no settings, whatever their keys.
  std::vector<std::string> data_keys = options.prompt_fields;
  if (options.response_field) data_keys.push_back(*options.response_field);
  Json settings = without_keys(kept, data_keys);
  if (is_text_row) settings = with_typed_settings(settings);

  ChatLine line{.tool_use = read_tool_use(settings, place)};
  options.features = encoder_.features();
  if (line.tool_use == ToolUse::none)
    options.ignored_fields.insert(options.ignored_fields.end(), {"tools", "functions"});
  try {
    line.prompt = read_conversation_prompt(record, options, is_text_row);
  } catch (const DataError& error) {
    throw DataError("{}: {}", place, error.what());
  }
  if (const std::string& tools = encoder_.chat_template().default_tools();
      !tools.empty() && line.prompt.inputs.tools.empty())
    line.prompt.inputs.tools = line.tool_use == ToolUse::none ? "[]" : tools;
  line.copied = copied_members(kept, place, line.prompt.used_keys, kExpectedKeys);
  line.settings = read_line_settings(settings, place, flags);
  ignored_keys_.add(line.prompt.ignored_keys);
  return line;
}

int64_t ChatRequests::budget(const RequestSettings& settings) const {
  const int64_t context = model_.config.context;
  // The last token is sampled but never fed back.
  return context - std::min(make_request(model_, {0}, settings).max_new_tokens - 1, context / 2);
}

Request ChatRequests::make(std::span<const ChatMessage> messages, const RequestSettings& settings,
                           const TemplateInputs& inputs) {
  return make_within(budget(settings), messages, settings, inputs);
}

Request ChatRequests::make_whole(const ChatLine& line) {
  RequestSettings settings = line.settings;
  settings.default_limit = model_.generation.max_new_tokens.value_or(kLongReply);
  Request request = make_within(model_.config.context, line.prompt.messages, settings, line.prompt.inputs);
  if (request.dropped_messages == 0) return request;
  throw DataError("{}: the conversation has {} tokens, but the context of {} is {}; shorten it",
                  settings.source, encoder_.prompt(line.prompt.messages, line.prompt.inputs).ids.size(),
                  model_.name, model_.config.context);
}

Request ChatRequests::make_within(int64_t budget, std::span<const ChatMessage> messages,
                                  const RequestSettings& settings, const TemplateInputs& inputs) {
  ChatPrompt prompt;
  try {
    // Messages that cannot be dropped may take room from the reply.
    prompt = encoder_.prompt_near(messages, inputs, budget, model_.config.context);
  } catch (const DataError& error) {
    if (settings.source.empty()) throw;
    throw DataError("{}: {}", settings.source, error.what());
  }
  if (settings.constraint) advance_to_content(encoder_, inputs, model_.tokenizer, prompt.ids);
  Request request = make_request(model_, std::move(prompt.ids), settings);
  request.dropped_messages = prompt.dropped;
  // A sliding window would cut the template apart.
  request.max_new_tokens =
      std::min(request.max_new_tokens, model_.config.context - std::ssize(request.prompt) + 1);
  request.is_reply = true;
  request.strips_start = encoder_.strips_reply_start();
  if (settings.ignore_eos) return request;
  std::ranges::copy(encoder_.stop_ids(), std::back_inserter(request.stop_ids));
  std::ranges::copy(encoder_.stop_strings(), std::back_inserter(request.stops));
  return request;
}

ChatMessage ChatRequests::reply_of(const Request& request, const Completion& completion,
                                   TemplateInputs inputs, ToolUse tool_use) const {
  if (request.constraint) return {ChatRole::assistant, completion.text};  // all of it is what was asked for
  if (inputs.tools.empty()) inputs.tools = encoder_.chat_template().default_tools();
  // A model also generates the text that starts the template's suffix.
  const std::string_view text = encoder_.without_suffix(completion.text);
  if (tool_use == ToolUse::none) return parser_.without_calls().parse(request.prompt, completion.ids, text);
  ChatMessage reply = parser_.parse(request.prompt, completion.ids, text, inputs);
  if (tool_use == ToolUse::one && reply.tool_calls.size() > 1) reply.tool_calls.resize(1);
  return reply;
}

ChatMessage ChatRequests::for_template(ChatMessage reply, const Completion& completion) const {
  if (encoder_.features().reasoning || (!reply.tool_calls.empty() && reply.reasoning.empty())) return reply;
  return {ChatRole::assistant, std::string(encoder_.without_suffix(completion.text))};
}

ChatMessage ChatRequests::split(const ChatMessage& reply, const TemplateInputs& inputs) const {
  ChatMessage parts = parser_.parse(reply.content, inputs);
  parts.reasoning.insert(0, reply.reasoning);
  std::ranges::copy(reply.tool_calls, std::back_inserter(parts.tool_calls));
  return parts;
}

}  // namespace dew
