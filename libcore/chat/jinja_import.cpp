#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/units.h"
#include "chat/chat_encoder.h"
#include "chat/jinja/program.h"
#include "chat/jinja_template.h"
#include "tokenizer/unicode/strip.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

using Messages = std::vector<ChatMessage>;

/// Renders a model's Jinja with placeholder contents, and infers a ChatTemplate from the text between them.
class JinjaProbe {
 public:
  JinjaProbe(std::string_view jinja, const Tokenizer& tokenizer)
      : program_(jinja), tokenizer_(tokenizer), bos_(tokenizer.marker_names().bos.value()) {
    render({question_});  // so that a broken template reports its own error
  }

  /// The frames of the user and the assistant, and what goes with them.
  ChatTemplate read_turns() const {
    const std::vector<std::string> between = gaps({question_, reply_, question_});
    const std::string user_suffix = suffix_of_last({question_}, between[1]);
    const std::string assistant_suffix = suffix_of_last({question_, reply_}, between[2]);
    ChatTemplate chat{
        .name = "imported",
        .user = ChatFrame{segments_of(after(assistant_suffix, between[2])), segments_of(user_suffix)},
        .assistant = ChatFrame{segments_of(after(user_suffix, between[1])), segments_of(assistant_suffix)},
        .generation_prompt = segments_of(after(user_suffix, between[3]))};
    chat.output_lstrip = chat.generation_prompt != chat.assistant.prefix;
    const auto end = std::ranges::find_if(chat.assistant.suffix, &ChatSegment::is_special);
    if (end != chat.assistant.suffix.end()) {
      chat.stop_tokens = {end->text};
    } else if (!without_outer_space(between[2]).empty()) {
      chat.stop_strings.emplace_back(without_trailing_space(between[2]));
    }
    return chat;
  }

  /// Completes it with what comes before the first turn: BOS, the system's frame and its default message.
  ChatTemplate with_opening(ChatTemplate chat) const {
    const std::string user_prefix = to_text(chat.user.prefix);
    std::string opening = before(user_prefix, gaps({question_}).front());
    // SmolLM2's BOS is also what starts each message.
    const std::string added = user_prefix.starts_with(bos_) ? bos_ + bos_ : bos_;
    chat.add_bos = !bos_.empty() && (opening + user_prefix).starts_with(added);
    const std::string bos = chat.add_bos ? bos_ : "";
    opening = after(bos, opening);
    const std::string padded = " " + question_.content;
    chat.trim_content = render({{ChatRole::user, padded}}) == render({question_});
    const ChatMessage padded_reply{ChatRole::assistant, " " + reply_.content};
    chat.trim_replies = !chat.trim_content && render({question_, padded_reply, question_}) ==
                                                  render({question_, reply_, question_});
    try {
      const std::vector<std::string> around = gaps({instruction_, question_});
      chat.system = {segments_of(after(bos, around[0])), segments_of(before(user_prefix, around[1]))};
    } catch (const DataError&) {
      chat.system.reset();  // it refuses such a message, or joins it to the user's
      chat.system_separator = read_system_separator(chat);
    }
    if (chat.system && !opening.empty()) {
      chat.default_system =
          before(to_text(chat.system->suffix), after(to_text(chat.system->prefix), opening));
    }
    return chat;
  }

  /// Completes it with the rule for a system message after the first. One that the Jinja refuses or moves is
  /// refused.
  ChatTemplate with_later_system(ChatTemplate chat) const {
    if (!chat.system || follows_later_systems(chat)) return chat;
    for (const std::optional<ChatFrame>& frame :
         {std::optional<ChatFrame>(), read_later_system_frame(chat)}) {
      chat.later_system_frame = frame;
      for (const LaterSystem rule : {LaterSystem::keep, LaterSystem::replace_default, LaterSystem::drop}) {
        chat.later_system = rule;
        if (follows_later_systems(chat)) return chat;
      }
    }
    chat.later_system_frame.reset();
    chat.later_system = LaterSystem::refuse;
    return chat;
  }

  /// Throws unless `chat` lays conversations out as the Jinja does, and suits the tokenizer.
  ChatTemplate confirmed(const ChatTemplate& chat) const {
    const ChatMessage loose_question{ChatRole::user, " And\n\nthen? \n"};
    const ChatMessage loose_reply{ChatRole::assistant, "\n Then, nothing. "};
    for (Messages messages : {Messages{question_}, Messages{question_, reply_, loose_question},
                              Messages{loose_question, loose_reply, question_, reply_, question_}}) {
      compare(chat, messages);
      messages.insert(messages.begin(), {ChatRole::system, " Be brief.\n"});
      if (chat.takes_system()) compare(chat, messages);
    }
    const ChatEncoder encoder(chat, tokenizer_, "the tokenizer");
    return ChatTemplate::parse(chat.serialize(), "what it amounts to");
  }

 private:
  [[noreturn]] static void refuse() {
    throw DataError("it does more than put a fixed prefix and suffix around each message");
  }

  static std::string after(const std::string& start, const std::string& text) {
    if (!text.starts_with(start)) refuse();
    return text.substr(start.size());
  }

  static std::string before(const std::string& end, const std::string& text) {
    if (!text.ends_with(end)) refuse();
    return text.substr(0, text.size() - end.size());
  }

  std::string render(const Messages& messages, bool adds_generation_prompt = true) const {
    Json variables = {
        {"add_generation_prompt", adds_generation_prompt}, {"tools", nullptr}, {"documents", nullptr}};
    if (!bos_.empty()) variables["bos_token"] = bos_;
    if (const auto eos = tokenizer_.eos()) variables["eos_token"] = tokenizer_.token_bytes(*eos);
    for (const ChatMessage& message : messages) {
      variables["messages"].push_back({{"role", name_of(message.role)}, {"content", message.content}});
    }
    return program_.render(variables, Json::object(), {}).text;
  }

  /// The text before, between and after the contents.
  std::vector<std::string> gaps(const Messages& messages, bool adds_generation_prompt = true) const {
    std::string rest = render(messages, adds_generation_prompt);
    std::vector<std::string> found;
    for (const ChatMessage& message : messages) {
      const size_t start = rest.find(message.content);
      if (start == std::string::npos) refuse();
      found.push_back(rest.substr(0, start));
      rest.erase(0, start + message.content.size());
    }
    found.push_back(rest);
    return found;
  }

  /// The suffix of the last message, given the text between it and the next in a longer conversation. Phi's
  /// templates end a conversation with an EOS that belongs to no message.
  std::string suffix_of_last(const Messages& messages, const std::string& gap) const {
    const std::string ending = gaps(messages, false).back();
    return gap.starts_with(ending) ? ending : before(tokenizer_.marker_names().eos.value(), ending);
  }

  ChatSegments segments_of(std::string_view text) const {
    ChatSegments segments;
    for (const TokenId id : tokenizer_.encode(text, /*allow_special=*/true)) {
      if (!tokenizer_.is_special(id)) continue;
      const std::string_view name = tokenizer_.token_bytes(id);
      const size_t start = text.find(name);
      if (start == std::string_view::npos) refuse();
      append_text(segments, text.substr(0, start));
      segments.push_back({.text = std::string(name), .is_special = true});
      text.remove_prefix(start + name.size());
    }
    append_text(segments, text);
    return segments;
  }

  void compare(const ChatTemplate& chat, const Messages& messages) const {
    std::string text = chat.add_bos ? bos_ : "";
    if (chat.opens_with_default_system(messages))
      text += chat.text_of({ChatRole::system, chat.default_system.value()});
    std::string lead = chat.joined_system(messages);
    for (const ChatMessage& message : messages) {
      text += chat.text_of(message, &message == messages.data(),
                           message.role == ChatRole::user ? std::exchange(lead, "") : "");
    }
    if (text + to_text(chat.generation_prompt) != render(messages)) refuse();
  }

  /// Nothing unless the system message goes, as it is, at the start of the user's first message.
  std::optional<std::string> read_system_separator(ChatTemplate chat) const {
    try {
      chat.system_separator = gaps({instruction_, question_})[1];
      compare(chat, {{ChatRole::system, " Be brief.\n"}, {ChatRole::user, " Well? "}, reply_, question_});
      return chat.system_separator;
    } catch (const DataError&) {
      return std::nullopt;
    }
  }

  std::optional<ChatFrame> read_later_system_frame(const ChatTemplate& chat) const {
    try {
      const std::vector<std::string> around = gaps({question_, reply_, instruction_, question_});
      return ChatFrame{segments_of(after(to_text(chat.assistant.suffix), around[2])),
                       segments_of(before(to_text(chat.user.prefix), around[3]))};
    } catch (const DataError&) {
      return std::nullopt;
    }
  }

  bool follows_later_systems(const ChatTemplate& chat) const {
    const ChatMessage later{ChatRole::system, " Be briefer.\n"};
    try {
      compare(chat, {question_, reply_, later, question_});
      compare(chat, {instruction_, later, question_, reply_, later, question_});
      return true;
    } catch (const DataError&) {
      return false;
    }
  }

  const ChatMessage instruction_{ChatRole::system, "dew's instruction"};
  const ChatMessage question_{ChatRole::user, "dew's question"};
  const ChatMessage reply_{ChatRole::assistant, "dew's reply"};
  jinja::Program program_;
  const Tokenizer& tokenizer_;
  std::string bos_;  // empty for none
};

}  // namespace

ChatTemplate from_jinja(std::string_view jinja, const Tokenizer& tokenizer) {
  if (std::ssize(jinja) > kMaxJinjaBytes) throw DataError("it is over {}", format_bytes(kMaxJinjaBytes));
  if (!is_utf8(jinja)) throw DataError("it is not UTF-8");
  const JinjaProbe probe(jinja, tokenizer);
  std::string last_error;
  const auto attempt = [&](FunctionRef<ChatTemplate()> guess) -> std::optional<ChatTemplate> {
    try {
      return probe.confirmed(probe.with_later_system(guess()));
    } catch (const Error& error) {
      last_error = error.what();
      return std::nullopt;
    }
  };
  if (jinja.starts_with(kJinjaFormStart)) {  // someone may have edited the Jinja under it
    const auto form = jinja.substr(0, jinja.find(kJinjaFormEnd)).substr(kJinjaFormStart.size() - 1);
    if (auto chat = attempt([&] { return ChatTemplate::parse(form, "its comment"); }))
      return *std::move(chat);
  }
  for (const std::string_view name : ChatTemplate::kBuiltIn) {
    auto chat = attempt([&] { return probe.with_opening(ChatTemplate::load(std::string(name))); });
    if (chat) return *std::move(chat);
  }
  if (auto chat = attempt([&] { return probe.with_opening(probe.read_turns()); })) return *std::move(chat);
  throw DataError("{}", last_error);
}

}  // namespace dew
