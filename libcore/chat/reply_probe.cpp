#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/reply_format.h"
#include "chat/reply_pattern.h"
#include "chat/reply_values.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Learns a ReplyFormat. What a template refuses renders as nothing, and so teaches nothing.
class ReplyProbe {
 public:
  explicit ReplyProbe(RenderText render) : render_(render) {}

  ReplyFormat learn() {
    learn_reasoning();
    const std::string plain = body({ChatRole::assistant, kContent}, "");
    ending_ = without_outer_space(after(plain, kContent));
    add_content_opening(plain);
    learn_calls();
    return std::move(format_);
  }

 private:
  using Target = CallTransition::Target;

  static constexpr size_t kMaxReplyBytes = 2000;  // real templates write a few hundred
  static constexpr const char* kContent = "dew_content";
  static constexpr const char* kReasoning = "dew_reasoning";
  static constexpr const char* kTool = "dew_tool";
  static constexpr const char* kCallId = "dewcallid";  // Mistral's templates want nine characters
  static constexpr std::array kKeys = {"dew_key_a", "dew_key_b"};
  static constexpr const char* kNumber = "7654321";
  static constexpr const char* kString = "dew_string";
  static constexpr const char* kTools =
      R"([{"type": "function", "function": {"name": "dew_tool", "description": "A tool.",
      "parameters": {"type": "object", "required": [], "properties": {
        "dew_key_a": {"type": "integer", "description": "One."}, "dew_key_b": {"type": "integer", "description": "Two."}}}}}])";

  static bool has(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  }

  /// These are empty where `text` lacks `part`.
  static std::string before(std::string_view text, std::string_view part) {
    return std::string(has(text, part) ? text.substr(0, text.find(part)) : "");
  }
  static std::string after(std::string_view text, std::string_view part) {
    return std::string(has(text, part) ? text.substr(text.find(part) + part.size()) : "");
  }

  static std::string_view last_tag(std::string_view text) {
    return without_outer_space(text.substr(std::min(text.find_last_of("<["), text.size())));
  }

  static std::string_view without_end(std::string_view text, std::string_view end) {
    text = without_trailing_space(text);
    return text.ends_with(end) ? without_trailing_space(text.substr(0, text.size() - end.size())) : text;
  }

  static std::string pattern_of(std::string text) {
    const std::array<std::pair<std::string_view, char>, 4> placeholders = {
        {{kTool, kToolPlaceholder},
         {kCallId, kCallIdPlaceholder},
         {kKeys[0], kParameterPlaceholder},
         {kKeys[1], kParameterPlaceholder}}};
    for (const auto& [name, placeholder] : placeholders) {
      for (size_t at = 0; (at = text.find(name, at)) != std::string::npos;)
        text.replace(at, name.size(), 1, placeholder);
    }
    return text;
  }

  /// A reply with a call for each of `arguments`.
  static ChatMessage calling(const std::vector<std::string>& arguments, const std::string& content = "") {
    ChatMessage reply{ChatRole::assistant, content};
    for (const std::string& one : arguments) reply.tool_calls.push_back({kCallId, kTool, one});
    return reply;
  }

  /// The prompt for a reply, or else the conversation with that reply.
  std::string render(const TemplateInputs& inputs,
                     const std::optional<ChatMessage>& reply = std::nullopt) const {
    std::vector<ChatMessage> messages = {ChatMessage{ChatRole::user, "dew_question"}};
    if (reply) messages.push_back(*reply);
    try {
      return render_(messages, inputs, !reply);
    } catch (const DataError&) {
      return "";
    }
  }

  /// What the template writes for `reply`, after any empty reasoning.
  std::string body(const ChatMessage& reply, const std::string& tools) const {
    const std::string prompt = render({.tools = tools}), whole = render({.tools = tools}, reply);
    std::string_view cue =
        without_end(without_end(prompt, format_.reasoning_closing), format_.reasoning_opening);
    // The prompt may end in a tag or two that no reply on record has.
    for (int tags = 0; tags < 2 && !whole.starts_with(cue); ++tags)
      cue = cue.substr(0, cue.find_last_of("<["));
    if (cue.empty() || !whole.starts_with(cue) || whole.size() > cue.size() + kMaxReplyBytes) return "";
    std::string_view rest = std::string_view(whole).substr(cue.size());
    take_pattern(rest, format_.reasoning_opening);
    take_pattern(rest, format_.reasoning_closing);
    return std::string(without_outer_space(rest));
  }

  void learn_reasoning() {
    ChatMessage call = calling({one_number_});
    call.reasoning = kReasoning;
    // Some templates show reasoning only when asked to, or only before a call.
    for (const char* variables : {"", R"({"enable_thinking": true, "thinking": true})"}) {
      if (learn_reasoning_from({ChatRole::assistant, kContent, kReasoning}, {.variables = variables})) return;
    }
    learn_reasoning_from(call, {.tools = kTools});
  }

  bool learn_reasoning_from(const ChatMessage& reply, const TemplateInputs& inputs) {
    const std::string prompt = render(inputs), whole = render(inputs, reply);
    const std::string head = before(whole, kReasoning), tail = after(whole, kReasoning);
    std::string_view opening = head.starts_with(prompt) && !prompt.empty()
                                   ? without_outer_space(std::string_view(head).substr(prompt.size()))
                                   : "";
    if (opening.empty()) opening = last_tag(head);  // the prompt has opened it
    // What opens content may follow the closing, but is no part of it.
    const std::string gap = before(tail, kContent);
    const std::string lead =
        after(before(render(inputs, ChatMessage{ChatRole::assistant, kContent}), kContent), prompt);
    std::string_view closing = without_outer_space(without_end(gap, without_outer_space(lead)));
    if (closing.empty()) closing = first_marker(tail);
    if (opening.empty() || closing.empty() || has(closing, kContent) ||
        opening.size() + closing.size() > kMaxReplyBytes)
      return false;
    format_.reasoning_opening = opening;
    format_.reasoning_closing = closing;
    return true;
  }

  void add_content_opening(const std::string& text) {
    const std::string opening(without_outer_space(before(text, kContent)));
    if (!opening.empty() && !has(opening, kTool)) format_.content_openings.push_back(opening);
  }

  /// The calls of a reply, without what ends the turn.
  std::string calls_text(const std::vector<std::string>& arguments) const {
    const std::string text = body(calling(arguments), kTools);
    std::string_view rest = text;
    format_.skip_content_opening(rest);
    return std::string(without_end(without_end(rest, ending_), calls_.terminator));
  }

  void learn_calls() {
    const std::string whole = body(calling({one_number_}), kTools);
    if (!has(whole, kTool) || !has(whole, kNumber)) return;
    if (!whole.ends_with(ending_)) calls_.terminator = last_tag(after(whole, kNumber));
    const std::string one = calls_text({one_number_});
    const std::vector<std::string> gaps = around_json(one);
    if (gaps.size() == 2) {
      learn_json(gaps);
    } else if (!learn_parameters(one)) {
      return;
    }
    const std::string beside = body(calling({one_number_}, kContent), kTools);
    const std::string opening = opening_of(after(beside, kContent));
    calls_.opening_after_text = opening.empty() ? calls_.opening : opening;
    add_content_opening(beside);
    format_.calls = calls_;
  }

  std::string opening_of(const std::string& text) {
    if (calls_.kind <= CallFormat::Kind::arguments) {
      const std::vector<std::string> gaps = around_json(text);
      return gaps.size() == 2 ? pattern_of(gaps[0]) : "";
    }
    const size_t name = before(text, kKeys[0]).rfind(kTool);
    return name == std::string::npos ? "" : pattern_of(text.substr(0, name) + kTool);
  }

  /// The texts around the JSON of each call, if that is how calls are written. It notes the keys that it
  /// meets.
  std::vector<std::string> around_json(std::string_view text) {
    const Json arguments = parse_json(one_number_, "");
    std::vector<std::string> gaps;
    for (size_t at = 0; (at = text.find('{', at)) != std::string_view::npos;) {
      std::string_view rest = text.substr(at);
      const std::optional<Json> json = take_json(rest);
      if (json && (*json == arguments || learn_keys(*json, arguments))) {
        calls_.kind = *json == arguments ? CallFormat::Kind::arguments : CallFormat::Kind::object;
        gaps.emplace_back(text.substr(0, std::exchange(at, 0)));
        text = rest;
      } else {
        ++at;
      }
    }
    gaps.emplace_back(text);
    return gaps;
  }

  bool learn_keys(const Json& object, const Json& arguments) {
    std::string name_key, arguments_key, id_key;
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
      if (value == kTool) name_key = key;
      if (value == kCallId) id_key = key;
      if (value == arguments || value == one_number_) arguments_key = key;
    }
    if (name_key.empty() || arguments_key.empty()) return false;
    calls_.name_key = name_key;
    calls_.arguments_key = arguments_key;
    calls_.id_key = id_key;
    return true;
  }

  void learn_json(const std::vector<std::string>& gaps) {
    calls_.opening = pattern_of(gaps[0]);
    const std::vector<std::string> two = around_json(calls_text({one_number_, one_number_}));
    if (two.size() == 3)
      calls_.after_value = {{pattern_of(two[1]), Target::call}, {pattern_of(two[2]), Target::end}};
    calls_.after_value.push_back({pattern_of(gaps[1]), Target::end});
  }

  bool learn_parameters(const std::string& one) {
    calls_.kind = CallFormat::Kind::tagged;
    calls_.opening = opening_of(one);
    const auto after_name = [&](const std::string& text) {
      const std::string pattern = pattern_of(text);
      return pattern.starts_with(calls_.opening) ? pattern.substr(calls_.opening.size()) : "";
    };
    const std::string number_lead = before(after(one, kKeys[0]), kNumber);
    const auto with_string = [&](std::string_view end) {
      return after(calls_text({fmt::format(R"({{"{}": "{}{}"}})", kKeys[0], kString, end)}), kKeys[0]);
    };
    const std::string string_lead = before(with_string(""), kString), awkward = with_string(R"(\\<)");
    const std::string two_numbers =
        calls_text({fmt::format(R"({{"{0}": {2}, "{1}": {2}}})", kKeys[0], kKeys[1], kNumber)});
    const std::string first_key =
        before(after_name(one), {&kParameterPlaceholder, 1}) + kParameterPlaceholder;
    const std::string next_key = pattern_of(before(after(two_numbers, kNumber), kKeys[1]) + kKeys[1]);
    if (calls_.opening.empty() || number_lead.empty()) return false;
    if (string_lead.starts_with(number_lead) && string_lead != number_lead) {
      calls_.kind = CallFormat::Kind::literals;
      if (!has(awkward, R"(\\<)")) calls_.quote = string_lead.substr(number_lead.size());
    }
    calls_.has_cdata = has(awkward, "<![CDATA[");
    calls_.marks_strings = !string_lead.empty() && !string_lead.starts_with(number_lead);

    /// `to_call` runs to the end of a second call, and `to_end` to the end of a single one.
    const auto transitions = [&](const std::string& key, const std::string& to_call,
                                 const std::string& to_end) {
      std::vector<CallTransition> all = {{key + number_lead, Target::value}};
      if (calls_.marks_strings) all.push_back({key + string_lead, Target::string});
      if (const size_t name = to_call.substr(0, to_call.find(kParameterPlaceholder)).rfind(kToolPlaceholder);
          name != std::string::npos)
        all.push_back({to_call.substr(0, name + 1), Target::call});
      all.push_back({to_end, Target::end});
      return all;
    };
    calls_.after_name =
        transitions(first_key, after_name(calls_text({"{}", one_number_})), after_name(calls_text({"{}"})));
    calls_.after_value =
        transitions(next_key, pattern_of(after(calls_text({one_number_, one_number_}), kNumber)),
                    pattern_of(after(one, kNumber)));
    return true;
  }

  RenderText render_;
  const std::string one_number_ = fmt::format(R"({{"{}": {}}})", kKeys[0], kNumber);
  ReplyFormat format_;
  CallFormat calls_;
  std::string ending_;  // of a plain reply's turn
};

}  // namespace

ReplyFormat learn_reply_format(RenderText render) {
  return ReplyProbe(render).learn();
}

}  // namespace dew
