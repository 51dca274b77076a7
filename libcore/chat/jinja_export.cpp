#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/frame_template.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// The delimiters of the comment that opens an exported template and holds its JSON form.
constexpr std::string_view kJinjaFormStart = "{#- dew: ";
constexpr std::string_view kJinjaFormEnd = " -#}";

/// With only the escapes that llama.cpp's engine knows too.
std::string jinja_string(std::string_view text) {
  constexpr std::string_view kEscaped = "\\'\n\r\t";
  constexpr std::string_view kLetters = "\\'nrt";
  std::string literal = "'";
  for (const char letter : text) {
    const size_t found = kEscaped.find(letter);
    if (found != std::string_view::npos) literal += '\\';
    literal += found != std::string_view::npos ? kLetters[found] : letter;
  }
  return literal + "'";
}

std::string jinja_comment(const FrameTemplate& chat) {
  std::string json;
  for (const char letter : to_line(chat.to_json())) {
    json += letter == '#' ? "\\u0023" : std::string(1, letter);  // it could end the comment
  }
  return fmt::format("{}{}{}", kJinjaFormStart, json, kJinjaFormEnd);
}

}  // namespace

std::optional<FrameTemplate> FrameTemplate::from_own_jinja(std::string_view jinja) {
  if (!jinja.starts_with(kJinjaFormStart)) return std::nullopt;
  const auto form = jinja.substr(0, jinja.find(kJinjaFormEnd)).substr(kJinjaFormStart.size() - 1);
  try {
    FrameTemplate chat = from_json(parse_json(form, "its comment"), "its comment");
    if (chat.to_jinja() != without_trailing_space(jinja)) return std::nullopt;
    return chat;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string FrameTemplate::to_jinja() const {
  const FrameTemplate& chat = *this;
  std::vector<std::string> lines = {jinja_comment(chat)};
  const auto print = [&](int indent, const std::string& value) {
    lines.push_back(std::string(indent, ' ') + "{{- " + value + " }}");
  };
  const auto tag = [&](int indent, const std::string& statement) {
    lines.push_back(std::string(indent, ' ') + "{%- " + statement + " %}");
  };

  if (chat.add_bos) print(0, "bos_token");
  if (chat.system_separator) {
    const std::string separator = jinja_string(*chat.system_separator);
    tag(0, "set first_user = 1 if messages[0]['role'] == 'system' else 0");
    tag(0,
        fmt::format("set lead = (messages[0]['content'] + {}) if first_user == 1 else {}", separator,
                    jinja_string(chat.default_system ? *chat.default_system + *chat.system_separator : "")));
  } else if (chat.default_system) {
    tag(0, chat.later_system == LaterSystem::replace_default
               ? "if not messages | selectattr('role', 'equalto', 'system') | list"
               : "if messages[0]['role'] != 'system'");
    print(2, jinja_string(chat.text_of({ChatRole::system, *chat.default_system})));
    tag(0, "endif");
  }
  tag(0, "for message in messages");
  const auto print_in = [&](const ChatFrame& frame) {
    const bool has_lead = chat.system_separator && &frame == &chat.user;
    const bool trims = chat.trim_content || (chat.trim_replies && &frame == &chat.assistant);
    print(4, fmt::format("{} + {}message['content']{} + {}", jinja_string(to_text(frame.prefix)),
                         has_lead ? "(lead if loop.index0 == first_user else '') + " : "",
                         trims ? " | trim" : "", jinja_string(to_text(frame.suffix))));
  };
  std::string_view keyword = "if";
  const auto branch = [&](const std::string& condition) {
    tag(2, fmt::format("{} {}", std::exchange(keyword, "elif"), condition));
  };
  if (chat.system_separator) branch("message['role'] == 'system' and loop.first");
  const bool refuses_later = chat.later_system == LaterSystem::refuse;
  if (chat.system && (refuses_later || chat.frame_at(ChatRole::system, false) != &*chat.system)) {
    branch("message['role'] == 'system' and not loop.first");
    if (refuses_later) {
      print(4, "raise_exception('A system message must come first')");
    } else if (const ChatFrame* frame = chat.frame_at(ChatRole::system, false)) {
      print_in(*frame);
    }
  }
  std::vector<std::string_view> roles;
  for (const ChatRole role : kChatRoles) {
    const ChatFrame* frame = chat.frame(role);
    if (frame == nullptr) continue;
    branch(fmt::format("message['role'] == '{}'", name_of(role)));
    print_in(*frame);
    roles.push_back(name_of(role));
  }
  tag(2, "else");
  print(4, fmt::format("raise_exception('This model knows only the roles {}')", fmt::join(roles, ", ")));
  tag(2, "endif");
  tag(0, "endfor");
  tag(0, "if add_generation_prompt");
  print(2, jinja_string(to_text(chat.generation_prompt)));
  tag(0, "endif");
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace dew
