#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_layout.h"
#include "io/json/json.h"

namespace dew {

/// The roles that may have a frame.
constexpr std::array<ChatRole, 3> kChatRoles = {ChatRole::system, ChatRole::user, ChatRole::assistant};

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

/// A built-in or JSON template, which puts a fixed frame around each message.
struct FrameTemplate {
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

  static std::optional<FrameTemplate> built_in(std::string_view name);
  /// An error is a UsageError that names the key.
  static FrameTemplate from_json(const Json& json, const std::string& source);
  Json to_json() const;
  /// The template that to_jinja() wrote as `jinja`. Nothing for any other text, or if it was edited since.
  static std::optional<FrameTemplate> from_own_jinja(std::string_view jinja);
  /// A comment holds the JSON form, for what Jinja cannot say, such as the stop tokens.
  std::string to_jinja() const;
  /// Refuses a tokenizer that lacks its special tokens. `source` names that in the error.
  std::shared_ptr<const ChatLayout> bind(const Tokenizer& tokenizer, const std::string& source) const;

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

  bool operator==(const FrameTemplate&) const = default;
};

}  // namespace dew
