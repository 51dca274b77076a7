#include "chat/jinja_template.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/jinja/program.h"
#include "chat/thinking.h"
#include "io/json/settings.h"
#include "tokenizer/formats/tokenizer_reader.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

std::chrono::sys_days day_of(const std::tm& time) {
  return std::chrono::year(time.tm_year + 1900) / (time.tm_mon + 1) / time.tm_mday;
}

std::string day_text(std::chrono::year_month_day day) {
  return fmt::format("{:04}-{:02}-{:02}", int{day.year()}, unsigned{day.month()}, unsigned{day.day()});
}

JinjaSources read_jinja_sources(Settings& settings) {
  const Json* given = settings.raw("jinja");
  const Json named = given != nullptr && given->is_string() ? Json{{"default", *given}}
                     : given != nullptr                     ? *given
                                                            : Json();
  const auto is_text = [](const Json& source) { return source.is_string(); };
  if (!named.is_object() || !std::all_of(named.begin(), named.end(), is_text))
    settings.refuse("jinja", "must be a template's text, or an object of them by name");
  return named.get<JinjaSources>();
}

}  // namespace

JinjaTemplate JinjaTemplate::from_sources(JinjaSources sources) {
  if (!sources.contains("default")) throw DataError("none of its templates is named default");
  // The others, such as "rag", are never run.
  std::erase_if(sources,
                [](const auto& entry) { return entry.first != "default" && entry.first != "tool_use"; });
  for (auto& [name, source] : sources) {
    if (source.empty()) throw DataError("it is empty");
    if (!is_utf8(source)) throw DataError("it is not UTF-8");
    source = std::string(without_byte_order_mark(source));
    const jinja::Program parsed(source);
  }
  return {.sources = std::move(sources)};
}

JinjaTemplate JinjaTemplate::from_json(const Json& json, const std::string& source) {
  Settings settings(json, source);
  JinjaTemplate chat;
  try {
    chat = from_sources(read_jinja_sources(settings));
  } catch (const DataError& error) {
    settings.refuse("jinja", fmt::format("cannot be run: {}", error.what()));
  }
  chat.name = settings.text("name").value_or("custom");
  if (const Json* variables = settings.raw("variables")) {
    if (!variables->is_object()) settings.refuse("variables", "must be an object");
    chat.variables = to_line(*variables);
  }
  if (const std::optional<std::string> date = settings.text("date")) {
    chat.date = parse_day(*date);
    if (!chat.date) settings.refuse("date", "must be a day such as 2025-01-31");
  }
  if (const Json* system = settings.raw("default_system")) {
    if (!system->is_string()) settings.refuse("default_system", "must be text in quotes, or null");
    chat.default_system = system->get<std::string>();
  }
  if (const Json* thinks = settings.raw("thinks")) {
    if (!thinks->is_boolean()) settings.refuse("thinks", "must be true or false");
    chat.thinks = thinks->get<bool>();
  }
  settings.finish();
  return chat;
}

Json JinjaTemplate::to_json() const {
  Json json = {{"name", name}, {"jinja", sources.size() == 1 ? Json(sources.at("default")) : Json(sources)}};
  if (variables != "{}") json["variables"] = parse_json(variables, name);
  if (date) json["date"] = day_text(*date);
  if (default_system) json["default_system"] = *default_system;
  if (thinks) json["thinks"] = *thinks;
  return json;
}

Json JinjaTemplate::defaults() const {
  Json all = parse_json(variables, name);
  if (thinks && !all.contains(kThinkingVariable)) all[kThinkingVariable] = *thinks;
  return all;
}

bool JinjaTemplate::mentions(std::string_view variable) const {
  return std::ranges::any_of(sources, [&](const auto& entry) {
    return entry.second.find(variable) != std::string::npos &&
           jinja::Program(entry.second).mentions(variable);
  });
}

bool is_reserved_variable(std::string_view name) {
  return name == "messages" || name == "add_generation_prompt";
}

std::optional<std::chrono::sys_days> parse_day(const std::string& text) {
  std::tm time{};
  if (strptime(text.c_str(), "%Y-%m-%d", &time) == nullptr) return std::nullopt;
  return day_text(day_of(time)) == text ? std::optional(day_of(time)) : std::nullopt;
}

std::chrono::sys_days local_today() {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  localtime_r(&now, &time);
  return day_of(time);
}

}  // namespace dew
