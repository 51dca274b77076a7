#include "chat/chat_template.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "chat/thinking.h"

namespace dew {
namespace {

/// JSON, but for Jinja's name of null.
std::string jinja_literal(const Json& value) {
  if (!value.is_structured()) return value.is_null() ? "none" : to_line(value);
  std::string members;
  for (const auto& entry : value.items()) {
    members += (members.empty() ? "" : ", ") + (value.is_object() ? to_line(entry.key()) + ": " : "") +
               jinja_literal(entry.value());
  }
  return value.is_object() ? "{" + members + "}" : "[" + members + "]";
}

constexpr int64_t kMaxTemplateBytes = 1'000'000;

/// A JSON template may have such text too, but never outside a string.
bool looks_like_jinja(std::string_view text) {
  const size_t tag = std::min(text.find("{%"), text.find("{{"));
  const bool opens_object =
      text.substr(std::min(text.find_first_not_of("{ \t\r\n"), text.size())).starts_with('"');
  return tag != std::string_view::npos && !(opens_object && text.find('"') < tag) &&
         !Json::accept(text, /*ignore_comments=*/true);
}

bool give_same_text(const ChatLayout& one, const ChatLayout& other) {
  const std::array<ChatMessage, 4> messages = {
      ChatMessage{ChatRole::system, "Be brief."}, ChatMessage{ChatRole::user, "Why?"},
      ChatMessage{ChatRole::assistant, "Because."}, ChatMessage{ChatRole::user, "And then?"}};
  const auto text_from = [&](const ChatLayout& layout, size_t first) -> std::optional<std::string> {
    try {
      return layout.text(std::span(messages).subspan(first), {}, /*adds_generation_prompt=*/true);
    } catch (const DataError&) {
      return std::nullopt;
    }
  };
  const std::optional<std::string> with_system = text_from(one, 0);
  const std::optional<std::string> also_with_system = text_from(other, 0);
  // Frames may refuse a system message that the Jinja moves or drops.
  return text_from(one, 1) == text_from(other, 1) &&
         (!with_system || !also_with_system || with_system == also_with_system);
}

}  // namespace

ChatTemplate ChatTemplate::load(const std::string& name_or_file) {
  if (std::optional<FrameTemplate> chat = FrameTemplate::built_in(name_or_file))
    return ChatTemplate(*std::move(chat));
  if (std::error_code ignored; !std::filesystem::exists(name_or_file, ignored)) {
    throw UsageError("the chat template '{}' is no file, and none of {}", name_or_file,
                     fmt::join(FrameTemplate::kBuiltIn, ", "));
  }
  const std::string text = read_file(name_or_file, kMaxTemplateBytes);
  if (!name_or_file.ends_with(".jinja") && !looks_like_jinja(text)) return parse(text, name_or_file);
  try {
    ChatTemplate chat = from_jinja({{"default", text}});
    if (auto* jinja = std::get_if<JinjaTemplate>(&chat.form_))
      jinja->name = replace_invalid_utf8(Path(name_or_file).filename());
    return chat;
  } catch (const DataError& error) {
    throw UsageError("{}: {}", name_or_file, error.what());
  }
}

ChatTemplate ChatTemplate::parse(std::string_view json, const std::string& source) {
  return from_json(parse_json(json, source), source);
}

ChatTemplate ChatTemplate::from_json(const Json& json, const std::string& source) {
  return json.contains("jinja") ? ChatTemplate(JinjaTemplate::from_json(json, source))
                                : ChatTemplate(FrameTemplate::from_json(json, source));
}

ChatTemplate ChatTemplate::from_jinja(JinjaSources sources) {
  JinjaTemplate jinja = JinjaTemplate::from_sources(std::move(sources));
  std::optional<FrameTemplate> frames = FrameTemplate::from_own_jinja(jinja.sources.at("default"));
  return frames && jinja.sources.size() == 1 ? ChatTemplate(*std::move(frames))
                                             : ChatTemplate(std::move(jinja));
}

Json ChatTemplate::to_json() const {
  return std::visit([](const auto& form) { return form.to_json(); }, form_);
}

std::string ChatTemplate::serialize() const {
  return to_line(to_json());
}

JinjaSources ChatTemplate::to_jinja() const {
  const auto* jinja = std::get_if<JinjaTemplate>(&form_);
  if (jinja == nullptr) return {{"default", std::get<FrameTemplate>(form_).to_jinja()}};
  const Json variables = jinja->defaults();
  std::string defaults;
  for (const auto& entry : variables.items()) {
    defaults += fmt::format("{{%- if {0} is not defined %}}{{%- set {0} = {1} %}}{{%- endif %}}\n",
                            entry.key(), jinja_literal(entry.value()));
  }
  JinjaSources sources = jinja->sources;
  for (auto& entry : sources) entry.second.insert(0, defaults);
  return sources;
}

const std::string& ChatTemplate::name() const {
  return std::visit([](const auto& form) -> const std::string& { return form.name; }, form_);
}

bool ChatTemplate::mentions(std::string_view variable) const {
  return is_jinja() && std::get<JinjaTemplate>(form_).mentions(variable);
}

std::vector<std::pair<std::string, std::string>> ChatTemplate::describe() const {
  std::vector<std::pair<std::string, std::string>> rows = {{"chat template", printable(name())}};
  const Json json = to_json();
  if (json.contains("variables")) rows.emplace_back("template variables", to_line(json["variables"]));
  if (json.contains("thinks")) rows.emplace_back("thinks by default", json["thinks"] == true ? "yes" : "no");
  if (json.contains("date")) rows.emplace_back("template date", json["date"].get<std::string>());
  if (const Json system = json.value("default_system", Json()); !system.is_null())
    rows.emplace_back("default system message", to_line(system));
  return rows;
}

void ChatTemplate::set_default_system(const std::string& text) {
  if (auto* jinja = std::get_if<JinjaTemplate>(&form_)) {
    jinja->default_system = text;
    return;
  }
  auto& frames = std::get<FrameTemplate>(form_);
  if (!text.empty() && !frames.takes_system())
    throw UsageError("--system: the chat template '{}' has no system role; leave it out", frames.name);
  frames.default_system = text.empty() ? std::nullopt : std::optional(text);
}

std::optional<std::string> ChatTemplate::added_system(std::span<const ChatMessage> messages) const {
  if (!messages.empty() && messages.front().role == ChatRole::system) return std::nullopt;
  if (const auto* jinja = std::get_if<JinjaTemplate>(&form_))
    return jinja->default_system == "" ? std::nullopt : jinja->default_system;
  const auto& frames = std::get<FrameTemplate>(form_);
  return frames.system_separator || frames.opens_with_default_system(messages) ? frames.default_system
                                                                               : std::nullopt;
}

bool ChatTemplate::set_variable(const std::string& variable, const Json& value) {
  if (!mentions(variable)) return false;
  auto& jinja = std::get<JinjaTemplate>(form_);
  Json all = parse_json(jinja.variables, name());
  all[variable] = value;
  if (variable == kThinkingVariable) {
    jinja.thinks.reset();
    if (value.is_null()) all.erase(variable);
  }
  jinja.variables = to_line(all);
  return true;
}

std::optional<bool> ChatTemplate::thinks() const {
  if (!is_jinja()) return std::nullopt;
  const Json setting = std::get<JinjaTemplate>(form_).defaults().value(kThinkingVariable, Json());
  return setting.is_boolean() ? std::optional(setting.get<bool>()) : std::nullopt;
}

void ChatTemplate::set_thinks(bool thinks) {
  if (mentions(kThinkingVariable) && thinking_in(variables()).is_null())
    std::get<JinjaTemplate>(form_).thinks = thinks;
}

std::string_view ChatTemplate::variables() const {
  return is_jinja() ? std::string_view(std::get<JinjaTemplate>(form_).variables) : "{}";
}

bool ChatTemplate::set_date(std::optional<std::chrono::sys_days> day) {
  if (!mentions("strftime_now")) return false;
  std::optional<std::chrono::sys_days>& date = std::get<JinjaTemplate>(form_).date;
  date = day.value_or(date.value_or(local_today()));
  return true;
}

std::shared_ptr<const ChatLayout> ChatTemplate::bind(const Tokenizer& tokenizer,
                                                     const std::string& source) const {
  return std::visit([&](const auto& form) { return form.bind(tokenizer, source); }, form_);
}

bool ChatTemplate::agrees_with(const ChatTemplate& other, const Tokenizer& tokenizer) const {
  if (is_jinja() && other.is_jinja())
    return std::get<JinjaTemplate>(form_).sources == std::get<JinjaTemplate>(other.form_).sources;
  if (!is_jinja() && !other.is_jinja()) return to_jinja() == other.to_jinja();
  try {
    return give_same_text(*bind(tokenizer, name()), *other.bind(tokenizer, name()));
  } catch (const UsageError&) {
    return false;  // the tokenizer does not suit one of them
  }
}

std::optional<ChatTemplate> stored_chat_template(std::string_view config, const std::string& source) {
  const Json whole = parse_json(config, source);
  const auto stored = whole.find(kChatTemplateKey);
  if (stored == whole.end() || stored->is_null()) return std::nullopt;
  try {
    return ChatTemplate::from_json(*stored, source + ": " + kChatTemplateKey);
  } catch (const UsageError& error) {
    throw DataError("{}", error.what());
  }
}

}  // namespace dew
