#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_message.h"
#include "io/json/json.h"

namespace dew {

constexpr std::array<ChatRole, 3> kChatRoles = {ChatRole::system, ChatRole::user, ChatRole::assistant};

/// Text, or the name of a special token.
struct ChatSegment {
  std::string text;
  bool is_special = false;
  bool operator==(const ChatSegment&) const = default;
};
/// No text is empty, or follows another text.
using ChatSegments = std::vector<ChatSegment>;

/// Appends to the last segment if that is text.
void append_text(ChatSegments& segments, std::string_view text);

/// Joins the segments, with special tokens by their names.
std::string to_text(const ChatSegments& segments);

/// The text and tokens before and after a message's content.
struct ChatFrame {
  ChatSegments prefix;
  ChatSegments suffix;
  bool operator==(const ChatFrame&) const = default;
};

/// What to do with a system message that is not the first of its conversation.
enum class LaterSystem : uint8_t {
  keep,
  replace_default,  // it is kept, and the default one is left out
  drop,
  refuse,
};

/// How a conversation is laid out, whatever the tokenizer. A ChatEncoder turns it into ids.
struct ChatTemplate {
  static constexpr std::array<std::string_view, 4> kBuiltIn = {"plain", "ptf-chat", "chatml", "llama3"};

  std::string name;
  bool add_bos = false;
  std::optional<ChatFrame> system;
  ChatFrame user;
  ChatFrame assistant;
  ChatSegments generation_prompt;  // starts the assistant's prefix
  std::vector<std::string> stop_tokens;
  std::vector<std::string> stop_strings;
  bool output_lstrip = false;
  bool trim_content = false;  // white space is taken from both ends of every message
  bool trim_replies = false;  // the same for the assistant's messages alone
  /// In place of `system`: the system message and this text open the content of the user's first message.
  std::optional<std::string> system_separator;
  std::optional<std::string> default_system;
  LaterSystem later_system = LaterSystem::keep;
  std::optional<ChatFrame> later_system_frame;  // where it differs from `system`

  /// A built-in's name, or else a file. Errors here and in parse() are UsageErrors that name the key.
  static ChatTemplate load(const std::string& name_or_file);
  static ChatTemplate parse(std::string_view json, const std::string& source);
  static ChatTemplate from_json(const Json& json, const std::string& source);
  Json to_json() const;
  /// On one line.
  std::string serialize() const;

  /// For --system: `text` opens each conversation that does not open with a system message. Empty for none.
  void set_default_system(const std::string& text);

  /// Null for a role that this template lacks.
  const ChatFrame* frame(ChatRole role) const;
  /// Null for a message that is dropped. One that the template refuses is a DataError without a location.
  const ChatFrame* frame_at(ChatRole role, bool is_first) const;
  bool takes_system() const { return system || system_separator; }
  /// Whether the default system message comes first, in a frame of its own.
  bool opens_with_default_system(std::span<const ChatMessage> messages) const;
  /// With a `system_separator`, what opens the first message that is not the system's. Otherwise empty.
  std::string joined_system(std::span<const ChatMessage> messages) const;
  std::string_view content_of(const ChatMessage& message) const;
  /// The message in its frame, with special tokens by their names. The template must have its role.
  /// `lead` goes before the content.
  std::string text_of(const ChatMessage& message, bool is_first = true, std::string_view lead = {}) const;
  /// What the assistant's prefix has after the generation prompt, or nothing if it does not start with that.
  std::optional<ChatSegments> reply_opening() const;
  /// Each special token that it names, once.
  std::vector<std::string> special_names() const;

  bool operator==(const ChatTemplate&) const = default;
};

/// The top-level key of a checkpoint's config that holds ChatTemplate::to_json().
constexpr const char* kChatTemplateKey = "chat_template";

/// The template in a checkpoint's config, if it has one. An invalid one is a DataError.
std::optional<ChatTemplate> stored_chat_template(std::string_view config, const std::string& source);

}  // namespace dew
