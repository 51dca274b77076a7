#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "chat/frame_template.h"
#include "chat/jinja_template.h"
#include "io/json/json.h"

namespace dew {

/// How a conversation is laid out, whatever the tokenizer: by frames or by Jinja. A ChatEncoder turns it into
/// ids.
class ChatTemplate {
 public:
  explicit ChatTemplate(FrameTemplate frames) : form_(std::move(frames)) {}
  explicit ChatTemplate(JinjaTemplate jinja) : form_(std::move(jinja)) {}

  /// A built-in's name, or else a file of JSON or Jinja. Errors here and in from_json() are UsageErrors.
  static ChatTemplate load(const std::string& name_or_file);
  static ChatTemplate parse(std::string_view json, const std::string& source);
  static ChatTemplate from_json(const Json& json, const std::string& source);
  /// What dew exported from frames becomes those frames again. An error is a DataError without a file name.
  static ChatTemplate from_jinja(JinjaSources sources);

  Json to_json() const;
  /// On one line.
  std::string serialize() const;
  /// For an export. Jinja is unchanged, after a line that sets each of its defaults.
  JinjaSources to_jinja() const;

  const std::string& name() const;
  bool is_jinja() const { return std::holds_alternative<JinjaTemplate>(form_); }
  /// Whether it reads a variable, or calls a function, of this name.
  bool mentions(std::string_view variable) const;
  /// Its name and settings, as labelled rows of a report.
  std::vector<std::pair<std::string, std::string>> describe() const;

  /// For --system: `text` opens each conversation that does not open with a system message. Empty for none.
  void set_default_system(const std::string& text);
  /// The default system message, if it opens this conversation. One that Jinja makes up itself is not known.
  std::optional<std::string> added_system(std::span<const ChatMessage> messages) const;
  /// Sets the default for every conversation. Returns false, and does nothing, if it reads no such variable.
  /// Null for enable_thinking unsets it.
  bool set_variable(const std::string& variable, const Json& value);
  /// The JSON text of those that are set.
  std::string_view variables() const;
  /// Whether a prompt asks for reasoning by default, if the user or the training data has decided that.
  std::optional<bool> thinks() const;
  /// For what the training data decides. It does nothing where the variable is set, or is not read.
  void set_thinks(bool thinks);
  /// As set_variable(), for the date. Without `day` it keeps the date that it has, or else takes today.
  bool set_date(std::optional<std::chrono::sys_days> day);
  /// For --tools: the JSON text of the tools of conversations that have none. They are not stored.
  void set_default_tools(std::string tools) { default_tools_ = std::move(tools); }
  const std::string& default_tools() const { return default_tools_; }

  /// Refuses a tokenizer that lacks its special tokens. `source` names that in the error.
  std::shared_ptr<const ChatLayout> bind(const Tokenizer& tokenizer, const std::string& source) const;

  /// Whether one model can serve both: they are equal, or the same Jinja with other variables or dates, or
  /// Jinja and frames that give plain conversations the same text.
  bool agrees_with(const ChatTemplate& other, const Tokenizer& tokenizer) const;
  bool operator==(const ChatTemplate&) const = default;

 private:
  std::variant<FrameTemplate, JinjaTemplate> form_;
  std::string default_tools_;
};

/// The top-level key of a checkpoint's config that holds ChatTemplate::to_json().
constexpr const char* kChatTemplateKey = "chat_template";

/// The template in a checkpoint's config, if it has one. An invalid one is a DataError.
std::optional<ChatTemplate> stored_chat_template(std::string_view config, const std::string& source);

}  // namespace dew
