#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "chat/chat_layout.h"
#include "io/json/json.h"

namespace dew {

/// Jinja by name, as transformers keeps it. A lone template is "default", and "tool_use" serves conversations
/// that have tools.
using JinjaSources = std::map<std::string, std::string>;

/// A model's own template, which is run as it is.
struct JinjaTemplate {
  /// The name of one that came with a model. A file's has the name of the file.
  static constexpr std::string_view kModelsOwn = "jinja";

  std::string name{kModelsOwn};
  JinjaSources sources;
  std::string variables = "{}";               // the JSON text of an object: defaults for every conversation
  std::optional<std::chrono::sys_days> date;  // for strftime_now; if unset, today
  std::optional<std::string> default_system;  // in place of the template's own; empty for none
  /// enable_thinking as most of the training data had it. Unlike one of `variables`, it binds no later data.
  std::optional<bool> thinks;

  /// Checks the syntax. An error is a DataError without a file name.
  static JinjaTemplate from_sources(JinjaSources sources);
  /// An error is a UsageError that names the key.
  static JinjaTemplate from_json(const Json& json, const std::string& source);
  Json to_json() const;
  /// `variables`, with `thinks` unless they overrule it.
  Json defaults() const;

  /// Whether it reads a variable, or calls a function, of this name.
  bool mentions(std::string_view variable) const;
  /// `source` names the tokenizer in errors.
  std::shared_ptr<const ChatLayout> bind(const Tokenizer& tokenizer, const std::string& source) const;

  bool operator==(const JinjaTemplate&) const = default;
};

/// Whether dew itself sets this variable for each conversation.
bool is_reserved_variable(std::string_view name);

/// From YYYY-MM-DD.
std::optional<std::chrono::sys_days> parse_day(const std::string& text);
std::chrono::sys_days local_today();

}  // namespace dew
