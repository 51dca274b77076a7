#include "chat/frame_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/json/settings.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr size_t kMaxTemplateListLength = 64;  // in one list

constexpr auto kLaterSystemNames =
    std::to_array<std::string_view>({"keep", "replace_default", "drop", "refuse"});

ChatSegment special_segment(std::string name) {
  return {.text = std::move(name), .is_special = true};
}

/// `frame_of` takes a role's name.
FrameTemplate framed_by(std::string_view name, FunctionRef<ChatFrame(const std::string&)> frame_of) {
  FrameTemplate chat{.name = std::string(name),
                     .system = frame_of("system"),
                     .user = frame_of("user"),
                     .assistant = frame_of("assistant")};
  chat.generation_prompt = chat.assistant.prefix;
  if (const ChatSegment& end = chat.assistant.suffix.front(); end.is_special) chat.stop_tokens = {end.text};
  return chat;
}

ChatSegments read_segments(Settings& settings, const std::string& key) {
  ChatSegments segments;
  const Json* given = settings.raw(key);
  if (given == nullptr) return segments;
  for (const Json& element : given->is_array() ? *given : Json::array({*given})) {
    const bool is_keyed = element.is_object() && element.size() == 1 && element.front().is_string();
    if (element.is_string()) {
      append_text(segments, element.get<std::string>());
    } else if (is_keyed && element.contains("text")) {
      append_text(segments, element.front().get<std::string>());
    } else if (is_keyed && element.contains("special") && element.front() != "") {
      segments.push_back(special_segment(element.front().get<std::string>()));
    } else {
      settings.refuse(key,
                      fmt::format(R"(must hold text, {{"text": TEXT}} or {{"special": NAME}}, not {:.60})",
                                  to_line(element)));
    }
  }
  if (segments.size() > kMaxTemplateListLength) {
    settings.refuse(key, fmt::format("may have at most {} segments", kMaxTemplateListLength));
  }
  return segments;
}

std::optional<ChatFrame> read_frame(Settings& roles, const std::string& role) {
  if (!roles.has(role)) return std::nullopt;
  ChatFrame frame;
  roles.section(role, [&](Settings& settings) {
    frame = {read_segments(settings, "prefix"), read_segments(settings, "suffix")};
  });
  return frame;
}

std::vector<std::string> read_stops(Settings& settings, const std::string& key) {
  std::vector<std::string> stops = settings.texts(key);
  if (stops.size() > kMaxTemplateListLength || std::ranges::count(stops, "") > 0) {
    settings.refuse(key,
                    fmt::format("must list at most {} texts, none of them empty", kMaxTemplateListLength));
  }
  return stops;
}

std::optional<std::string> read_optional_text(Settings& settings, const std::string& key) {
  const Json* text = settings.raw(key);
  if (text == nullptr) return std::nullopt;
  if (!text->is_string()) settings.refuse(key, "must be text in quotes, or null");
  return text->get<std::string>();
}

Json segments_json(const ChatSegments& segments) {
  Json list = Json::array();
  for (const auto& [text, is_special] : segments) {
    list.push_back(is_special ? Json{{"special", text}} : Json(text));
  }
  return list;
}

Json frame_json(const ChatFrame& frame) {
  return {{"prefix", segments_json(frame.prefix)}, {"suffix", segments_json(frame.suffix)}};
}

}  // namespace

std::optional<FrameTemplate> FrameTemplate::built_in(std::string_view name) {
  if (name == "plain") {
    FrameTemplate chat = framed_by(name, [](const std::string& role) {
      return ChatFrame{{{static_cast<char>(std::toupper(role.front())) + role.substr(1) + ": "}}, {{"\n"}}};
    });
    chat.generation_prompt = {{"Assistant:"}};
    chat.stop_strings = {"\nUser:", "\nSystem:"};
    chat.output_lstrip = true;
    return chat;
  }
  if (name == "ptf-chat") {
    return framed_by(name, [](const std::string& role) {
      return ChatFrame{{special_segment("<|" + role + "|>"), {"\n"}}, {special_segment("<|end|>"), {"\n"}}};
    });
  }
  if (name == "chatml") {
    return framed_by(name, [](const std::string& role) {
      return ChatFrame{{special_segment("<|im_start|>"), {role + "\n"}},
                       {special_segment("<|im_end|>"), {"\n"}}};
    });
  }
  if (name != "llama3") return std::nullopt;
  FrameTemplate chat = framed_by(name, [](const std::string& role) {
    return ChatFrame{
        {special_segment("<|start_header_id|>"), {role}, special_segment("<|end_header_id|>"), {"\n\n"}},
        {special_segment("<|eot_id|>")}};
  });
  chat.add_bos = true;
  chat.trim_content = true;
  return chat;
}

FrameTemplate FrameTemplate::from_json(const Json& json, const std::string& source) {
  Settings settings(json, source);
  FrameTemplate chat;
  chat.name = settings.text("name").value_or("custom");
  chat.add_bos = settings.boolean("add_bos", false);
  std::optional<ChatFrame> user;
  std::optional<ChatFrame> assistant;
  settings.section("roles", [&](Settings& roles) {
    chat.system = read_frame(roles, "system");
    chat.later_system_frame = read_frame(roles, "later_system");
    user = read_frame(roles, "user");
    assistant = read_frame(roles, "assistant");
  });
  chat.generation_prompt = read_segments(settings, "generation_prompt");
  chat.stop_tokens = read_stops(settings, "stop_tokens");
  chat.stop_strings = read_stops(settings, "stop_strings");
  chat.output_lstrip = settings.boolean("output_lstrip", false);
  chat.trim_content = settings.boolean("trim_content", false);
  chat.trim_replies = settings.boolean("trim_replies", false);
  chat.system_separator = read_optional_text(settings, "system_separator");
  chat.default_system = read_optional_text(settings, "default_system");
  const std::string later =
      settings.word("later_system", "keep", {kLaterSystemNames.begin(), kLaterSystemNames.end()});
  chat.later_system =
      static_cast<LaterSystem>(std::ranges::find(kLaterSystemNames, later) - kLaterSystemNames.begin());
  settings.finish();

  if (!user || !assistant) settings.refuse("roles", "must have a prefix and suffix for user and assistant");
  chat.user = *std::move(user);
  chat.assistant = *std::move(assistant);
  if (!settings.has("generation_prompt")) chat.generation_prompt = chat.assistant.prefix;
  if (!chat.reply_opening()) settings.refuse("generation_prompt", "must start roles.assistant.prefix");
  if (chat.system_separator && chat.system) settings.refuse("system_separator", "excludes roles.system");
  if (chat.default_system && !chat.takes_system()) settings.refuse("default_system", "needs roles.system");
  if (chat.later_system_frame && !chat.system) settings.refuse("roles.later_system", "needs roles.system");
  return chat;
}

Json FrameTemplate::to_json() const {
  Json roles = Json::object();
  for (const ChatRole role : kChatRoles) {
    if (const ChatFrame* around = frame(role)) roles[std::string(name_of(role))] = frame_json(*around);
  }
  if (later_system_frame) roles["later_system"] = frame_json(*later_system_frame);
  Json json = {{"name", name},
               {"add_bos", add_bos},
               {"roles", roles},
               {"generation_prompt", segments_json(generation_prompt)},
               {"stop_tokens", stop_tokens},
               {"stop_strings", stop_strings},
               {"output_lstrip", output_lstrip},
               {"default_system", default_system ? Json(*default_system) : Json()}};
  // PyTensorForge's form has no such keys.
  if (trim_content) json["trim_content"] = true;
  if (trim_replies) json["trim_replies"] = true;
  if (system_separator) json["system_separator"] = *system_separator;
  if (later_system != LaterSystem::keep)
    json["later_system"] = kLaterSystemNames[static_cast<size_t>(later_system)];
  return json;
}

const ChatFrame* FrameTemplate::frame(ChatRole role) const {
  if (role == ChatRole::system) return system ? &*system : nullptr;
  return role == ChatRole::user ? &user : &assistant;
}

const ChatFrame* FrameTemplate::frame_at(ChatRole role, bool is_first) const {
  if (role == ChatRole::tool) throw DataError("the chat template '{}' has no tool role", name);
  if (role != ChatRole::system) return frame(role);
  if (!takes_system())
    throw DataError("the chat template '{}' has no system role; leave the system message out", name);
  if (is_first) return frame(role);
  if (!system || later_system == LaterSystem::refuse)
    throw DataError("the chat template '{}' takes a system message only as the first; move it there", name);
  if (later_system == LaterSystem::drop) return nullptr;
  return later_system_frame ? &*later_system_frame : &*system;
}

bool FrameTemplate::opens_with_default_system(std::span<const ChatMessage> messages) const {
  if (later_system != LaterSystem::replace_default && !messages.empty()) messages = messages.first(1);
  return system && default_system && std::ranges::count(messages, ChatRole::system, &ChatMessage::role) == 0;
}

std::string FrameTemplate::joined_system(std::span<const ChatMessage> messages) const {
  if (!system_separator || messages.empty()) return "";
  const bool has_own = messages.front().role == ChatRole::system;
  const std::optional<std::string> text = has_own ? messages.front().content : default_system;
  if (!text) return "";
  messages = messages.subspan(has_own ? 1 : 0);
  if (messages.empty() || messages.front().role != ChatRole::user) {
    throw DataError(
        "the chat template '{}' joins the system message to the user's, so one of those must follow it",
        name);
  }
  return *text + *system_separator;
}

std::string_view FrameTemplate::content_of(const ChatMessage& message) const {
  const bool trims = trim_content || (trim_replies && message.role == ChatRole::assistant);
  return trims ? without_outer_space(message.content) : std::string_view(message.content);
}

std::string FrameTemplate::text_of(const ChatMessage& message, bool is_first, std::string_view lead) const {
  const ChatFrame* around = frame_at(message.role, is_first);
  if (around == nullptr) return "";
  return fmt::format("{}{}{}{}", to_text(around->prefix), lead, content_of(message), to_text(around->suffix));
}

std::optional<ChatSegments> FrameTemplate::reply_opening() const {
  const auto [asked, given] = std::ranges::mismatch(generation_prompt, assistant.prefix);
  ChatSegments rest(given, assistant.prefix.end());
  if (asked == generation_prompt.end()) return rest;
  const bool ends_inside_text = asked + 1 == generation_prompt.end() && !rest.empty() && !asked->is_special &&
                                !given->is_special && given->text.starts_with(asked->text);
  if (!ends_inside_text) return std::nullopt;
  rest.front().text.erase(0, asked->text.size());
  return rest;
}

std::vector<std::string> FrameTemplate::special_names() const {
  std::vector<std::string> names;
  const auto add = [&](const std::string& token) {
    if (std::ranges::count(names, token) == 0) names.push_back(token);
  };
  for (const ChatFrame* around :
       {frame(ChatRole::system), &user, &assistant, later_system_frame ? &*later_system_frame : nullptr}) {
    if (around == nullptr) continue;
    for (const ChatSegments* part : {&around->prefix, &around->suffix}) {
      for (const ChatSegment& segment : *part) {
        if (segment.is_special) add(segment.text);
      }
    }
  }
  std::ranges::for_each(stop_tokens, add);
  return names;
}

}  // namespace dew
