#include "chat/chat_turns.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "chat/record_keys.h"
#include "chat/tool_fields.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr auto kRoleKeys = std::to_array<std::string_view>({"role", "from", "speaker"});
constexpr auto kContentKeys = std::to_array<std::string_view>({"content", "value", "text"});
constexpr auto kSpanKeys = std::to_array<std::string_view>({"train_detail", "training_detail"});
constexpr auto kMaskKeys = std::to_array<std::string_view>({"masked", "mask"});
constexpr auto kThoughtKeys = std::to_array<std::string_view>({"thinking", "reasoning", "text"});

constexpr auto kRoles =
    std::to_array<std::pair<std::string_view, ChatRole>>({{"system", ChatRole::system},
                                                          {"developer", ChatRole::system},
                                                          {"user", ChatRole::user},
                                                          {"human", ChatRole::user},
                                                          {"prompter", ChatRole::user},
                                                          {"assistant", ChatRole::assistant},
                                                          {"gpt", ChatRole::assistant},
                                                          {"chatgpt", ChatRole::assistant},
                                                          {"bard", ChatRole::assistant},
                                                          {"bing", ChatRole::assistant},
                                                          {"model", ChatRole::assistant},
                                                          {"bot", ChatRole::assistant},
                                                          {"chatbot", ChatRole::assistant},
                                                          {"ai", ChatRole::assistant},
                                                          {"function_call", ChatRole::assistant},
                                                          {"tool_call", ChatRole::assistant},
                                                          {"tool", ChatRole::tool},
                                                          {"function", ChatRole::tool},
                                                          {"observation", ChatRole::tool},
                                                          {"ipython", ChatRole::tool},
                                                          {"function_response", ChatRole::tool},
                                                          {"tool_response", ChatRole::tool}});

ChatRole role_named(const std::string& name) {
  for (const auto& [known, known_role] : kRoles) {
    if (same_key(name, known)) return known_role;
  }
  throw DataError("has the role {}, where templates know system, user, assistant and tool", shown(name));
}

/// In ShareGPT, the content of such a message is the JSON text of its calls.
bool is_calling_role(std::string_view name) {
  return same_key(name, "function_call") || same_key(name, "tool_call");
}

/// Parts that hold reasoning go to `turn`, if there is one.
std::string join_parts(const RecordField& content, ChatTurn* turn) {
  if (!content.value->is_array()) return content.text();
  std::string text;
  for (const Json& element : *content.value) {
    if (!element.is_object()) {
      if (!element.is_string()) throw DataError("'{}' has a part that is not text", content.key);
      text += element.get_ref<const std::string&>();
      continue;
    }
    const RecordFields part(element, {});
    const std::string type = part.find("type") ? part.find("type").text() : "text";
    const bool is_thought = type.starts_with("thinking") || type.starts_with("reasoning");
    if (is_thought ? turn == nullptr : !type.ends_with("text")) {
      throw DataError("has a part of the type {}, and only text can be learnt", shown(type));
    }
    if (const RecordField mark = part.find(kMarkKeys); mark && to_bool(*mark.value) != true) {
      throw DataError("a part has '{}', and a reply is learnt whole or not at all; mark the message",
                      mark.key);
    }
    const RecordField words = is_thought ? part.find_or_empty(kThoughtKeys) : part.find_any("text");
    if (!words) throw DataError("has a part with no 'text'");
    (is_thought ? turn->reasoning : text) += words.text();
    if (is_thought) turn->reasoning_key = fmt::format("{}.{}", content.key, type);
  }
  return text;
}

ChatTurn::Use read_use(RecordFields& message, const ConversationOptions& options) {
  ChatTurn::Use use = ChatTurn::Use::learnt;
  const auto apply = [&](const RecordField& mark, bool learns_at) {
    if (!mark || message.is_used(mark)) return;
    const std::optional<bool> truth = to_bool(*message.use(mark).value);
    if (!truth) throw DataError("'{}' must be 0 or 1, or false or true", mark.key);
    if (*truth != learns_at) use = ChatTurn::Use::masked;
  };
  if (options.mark_field) apply(message.find(*options.mark_field), true);
  for (const std::string_view key : kMarkKeys) apply(message.find(key), true);
  if (const RecordField label = message.find("label"); label && label.value->is_boolean()) apply(label, true);
  const RecordField mask = message.find(kMaskKeys);
  if (mask && mask.value->is_number() && same_key(mask.key, "mask") && !message.is_used(mask)) {
    throw DataError(
        "'mask' is a number, which some tools use to learn a reply and others to hide it; give --mark-field "
        "mask if 1 means to learn it, or else write false and true");
  }
  apply(mask, false);
  if (const RecordField spans = message.find(kSpanKeys)) {
    throw DataError(
        "has '{0}', and a reply is learnt whole or not at all; --ignore-field {0} learns all of it",
        spans.key);
  }
  return use;
}

/// Whether a result is an object or a list, other than one of text parts.
bool is_json_result(const Json& content) {
  const auto is_part = [](const Json& part) {
    return part.is_object() && part.value("type", Json()) == "text";
  };
  return content.is_object() ||
         (content.is_array() && (content.empty() || !std::all_of(content.begin(), content.end(), is_part)));
}

void read_result(RecordFields& message, const RecordField& content, ChatTurn& turn) {
  turn.is_json = is_json_result(*content.value);
  turn.content = turn.is_json ? to_line(*content.value) : text_of_parts(content);
  if (const RecordField id = message.use(message.find("tool_call_id"))) turn.tool_call_id = id.text();
}

/// Nothing for a call or a result whose role --ignore-field names. `whole` has the hidden keys too.
std::optional<ChatTurn> read_turn(RecordFields& message, const RecordFields& whole,
                                  const ConversationOptions& options) {
  const RecordField role_field = message.use(message.find(kRoleKeys));
  if (!role_field) throw DataError("has no 'role' or 'from'");
  const std::string role = role_field.text();
  ChatTurn turn{.role = role_named(role)};
  const bool is_result = turn.role == ChatRole::tool;
  const TemplateFeatures& features = options.features;
  if (is_result || is_calling_role(role)) {
    if (std::ranges::any_of(options.ignored_fields,
                            [&](const std::string& name) { return same_key(name, role); }))
      return std::nullopt;
    if (!(is_result ? features.tool_results : features.tool_calls)) {
      throw DataError(
          "has the role '{0}', which the chat template cannot render; give a --template that can, or leave "
          "such "
          "messages out with --ignore-field {0}",
          role);
    }
  }
  if (const RecordField calls = find_list(message, kCallKeys); calls && is_reply(turn)) {
    if (!features.tool_calls) refuse_unrendered(calls.key);
    turn.tool_calls = read_tool_calls(message.use(calls));
  }
  refuse_tools_and_media(message);
  if (const RecordField name = message.find("name"); name && (is_result || features.names))
    turn.name = message.use(name).text();

  const RecordField content = message.use(message.find_or_empty(kContentKeys));
  if (!content) {
    if (!find_list(whole, kCallKeys)) throw DataError("has no 'content' or 'value'");
  } else if (is_calling_role(role)) {
    turn.tool_calls = read_tool_calls(content);
  } else if (is_result) {
    read_result(message, content, turn);
  } else {
    turn.content = join_parts(content, is_reply(turn) ? &turn : nullptr);
  }
  if (!is_reply(turn)) {
    // Only replies are trained on, so a flag that masks this message is already honoured.
    const RecordField mark = message.find(kMarkKeys);
    if (mark && to_bool(*mark.value) == false) message.use(mark);
    return turn;
  }
  turn.use = read_use(message, options);
  if (const RecordField reasoning = message.use(message.find(kReasoningKeys))) {
    turn.reasoning += text_of_parts(reasoning);
    turn.reasoning_key = reasoning.key;
  }
  return turn;
}

/// What the template has no place for, although it renders the message's role.
std::optional<std::string_view> unrendered_text(const ChatTurn& turn, bool is_first,
                                                const TemplateFeatures& features) {
  if (without_outer_space(turn.content).empty()) return std::nullopt;
  if (!turn.tool_calls.empty() && !features.text_beside_calls) return "content beside a tool call";
  if (turn.role == ChatRole::system && (is_first ? features.drops_system : features.drops_later_system))
    return is_first ? "content of a system message" : "content of a later system message";
  return std::nullopt;
}

}  // namespace

void make_context(std::span<ChatTurn> turns) {
  for (ChatTurn& turn : turns) {
    if (turn.use != ChatTurn::Use::masked) turn.use = ChatTurn::Use::context;
  }
}

std::optional<bool> to_bool(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) {
    const auto number = value.get<double>();
    return number == 0 || number == 1 ? std::optional(number == 1) : std::nullopt;
  }
  if (!value.is_string()) return std::nullopt;
  const auto& word = value.get_ref<const std::string&>();
  if (same_key(word, "true") || same_key(word, "yes") || word == "1" || word == "1.0") return true;
  if (same_key(word, "false") || same_key(word, "no") || word == "0" || word == "0.0") return false;
  return std::nullopt;
}

std::string text_of_parts(const RecordField& content) {
  return join_parts(content, nullptr);
}

void refuse_tools_and_media(const RecordFields& fields) {
  for (const RecordFields::Keys keys : std::array<RecordFields::Keys, 3>{kToolKeys, kCallKeys, kMediaKeys}) {
    for (const std::string_view key : keys) {
      const RecordField field = find_list(fields, {&key, 1});
      if (!field || fields.is_used(field)) continue;
      throw DataError("has '{0}', which templates cannot render{1}; --ignore-field {0} leaves it out",
                      field.key, keys.data() == kMediaKeys.data() ? "" : " in that place");
    }
  }
}

ChatTurns read_turns(const RecordField& messages, const ConversationOptions& options,
                     std::vector<std::string>& ignored_keys) {
  if (messages.value->is_string()) {
    Json parsed;
    try {
      parsed = parse_json(messages.text(), messages.key);
    } catch (const DataError&) {
      parsed = nullptr;
    }
    if (parsed.is_structured()) return read_turns({messages.key, &parsed}, options, ignored_keys);
    throw DataError("'{}' must be a list of messages, or the JSON text of one{}", messages.key,
                    messages.text().starts_with("[{'")
                        ? "; this has Python's single quotes, so write it with json.dumps"
                        : "");
  }
  if (!messages.value->is_structured()) {
    throw DataError("'{}' must be a list, not a JSON {}", messages.key, messages.value->type_name());
  }
  ChatTurns turns;
  int64_t number = 0;
  const auto add = [&](const Json& element) {
    ++number;
    try {
      if (!element.is_object()) throw DataError("is not an object with a role and content");
      RecordFields message(element, options.ignored_fields);
      std::optional<ChatTurn> turn = read_turn(message, RecordFields(element, {}), options);
      if (!turn) return;
      if (!turn->reasoning.empty())
        turn->reasoning_key = fmt::format("{}.{}", messages.key, turn->reasoning_key);
      for (const std::string& key : message.unused_keys())
        ignored_keys.push_back(fmt::format("{}.{}", messages.key, key));
      if (const auto lost = unrendered_text(*turn, turns.empty(), options.features))
        ignored_keys.push_back(fmt::format("{}.{}", messages.key, *lost));
      turns.push_back(*std::move(turn));
    } catch (const DataError& error) {
      throw DataError("message {} of '{}': {}", number, messages.key, error.what());
    }
  };
  if (messages.value->is_object()) {
    add(*messages.value);
  } else {
    for (const Json& element : *messages.value) add(element);
  }
  return turns;
}

ChatTurns read_transcript(std::string_view text) {
  constexpr std::string_view kHuman = "Human:";
  constexpr std::string_view kAssistant = "Assistant:";
  const auto opens_turn = [&](std::string_view rest) {
    return rest.starts_with(kHuman) || rest.starts_with(kAssistant);
  };
  ChatTurns turns;
  text = without_leading_space(text);
  if (!text.starts_with(kHuman) || text.find("\n\nAssistant:") == std::string_view::npos) return turns;
  while (!text.empty()) {
    const ChatRole role = text.starts_with(kHuman) ? ChatRole::user : ChatRole::assistant;
    text.remove_prefix(text.find(':') + 1);
    size_t end = text.find("\n\n");
    while (end != std::string_view::npos && !opens_turn(text.substr(end + 2)))
      end = text.find("\n\n", end + 1);
    turns.push_back({.role = role, .content = std::string(without_outer_space(text.substr(0, end)))});
    text = end == std::string_view::npos ? std::string_view() : text.substr(end + 2);
  }
  return turns;
}

}  // namespace dew
