#include "chat/jinja_probe.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

using ProbeMessages = std::vector<ChatMessage>;

/// The probes look for this in the output.
constexpr const char* kProbeMark = "dew_probe_mark";
constexpr const char* kProbeQuestion = "dew_probe_question";
constexpr const char* kProbeCallId = "abcdefghi";  // Mistral's templates want nine characters
constexpr const char* kProbeTools = R"([{"type": "function", "function": {"name": "dew_probe_tool",
    "description": "Looks up a word.", "parameters": {"type": "object", "required": ["word"],
    "properties": {"word": {"type": "string", "description": "The word."}}}}}])";

bool has_text(const std::optional<std::string>& text, std::string_view part) {
  return text && text->find(part) != std::string::npos;
}

/// Nothing if the template refuses the conversation. Some want a system message first.
std::optional<std::string> try_render(const JinjaRenderer& renderer, ProbeMessages messages,
                                      bool adds_generation_prompt, const TemplateInputs& inputs = {}) {
  std::optional<std::string> text;
  try {
    text = renderer.render(messages, inputs, adds_generation_prompt).text;
  } catch (const DataError&) {
    text.reset();
  }
  const ChatMessage first = messages.front();
  if (first.role == ChatRole::system || has_text(text, first.content)) return text;
  messages.insert(messages.begin(), {ChatRole::system, "Be brief."});
  const std::optional<std::string> instructed =
      try_render(renderer, messages, adds_generation_prompt, inputs);
  return instructed ? instructed : text;
}

std::string text_before(const std::string& text, std::string_view part) {
  const size_t at = text.find(part);
  return at == std::string::npos ? "" : text.substr(0, at);
}

std::string text_after(const std::string& text, std::string_view part) {
  const size_t at = text.find(part);
  return at == std::string::npos ? "" : text.substr(at + part.size());
}

std::string without_start(const std::string& text, std::string_view start) {
  return text.starts_with(start) ? text.substr(start.size()) : "";
}

std::string without_end(const std::string& text, std::string_view end) {
  return text.ends_with(end) ? text.substr(0, text.size() - end.size()) : "";
}

/// Empty if it has fewer special tokens.
std::string from_second_special(const std::string& text, const Tokenizer& tokenizer) {
  std::vector<TokenId> ids = tokenizer.encode(text, /*allow_special=*/true);
  std::erase_if(ids, [&](TokenId id) { return !tokenizer.is_special(id); });
  if (ids.size() < 2) return "";
  const std::string rest = text_after(text, tokenizer.token_bytes(ids[0]));
  return rest.substr(text_before(rest, tokenizer.token_bytes(ids[1])).size());
}

}  // namespace

bool renders_plain_conversation(const JinjaRenderer& renderer) {
  return try_render(renderer, {ChatMessage{ChatRole::user, kProbeQuestion}}, true).has_value();
}

TemplateFeatures probe_features(JinjaRenderer& renderer) {
  const TemplateInputs with_tools{.tools = kProbeTools};
  const ChatMessage question{ChatRole::user, kProbeQuestion};
  const ChatMessage reply{ChatRole::assistant, "Yes."};
  const ChatMessage system{ChatRole::system, kProbeMark};
  const auto call = [](const std::string& text, const std::string& word) {
    ChatMessage message{ChatRole::assistant, text};
    message.tool_calls.push_back({kProbeCallId, "dew_probe_tool", fmt::format(R"({{"word": "{}"}})", word)});
    return message;
  };
  const auto result = [](const std::string& content, bool is_json) {
    return ChatMessage{.role = ChatRole::tool,
                       .content = content,
                       .name = "dew_probe_tool",
                       .tool_call_id = kProbeCallId,
                       .is_json = is_json};
  };
  MessageDialect dialect;
  const auto shows_mark = [&](const ProbeMessages& messages, const TemplateInputs& inputs) {
    renderer.set_dialect(dialect);
    return has_text(try_render(renderer, messages, messages.back().role != ChatRole::assistant, inputs),
                    kProbeMark);
  };
  /// Keeps the first of `choices` with which the mark shows, or else the setting's default.
  const auto choose = [&]<class Value>(Value& setting, const std::vector<Value>& choices, const auto& works) {
    const Value before = setting;
    for (const Value& choice : choices) {
      setting = choice;
      if (works()) return true;
    }
    setting = before;
    return false;
  };

  choose(dialect.has_content_parts, {false, true}, [&] {
    return shows_mark({ChatMessage{ChatRole::user, kProbeMark}}, {});
  });
  renderer.set_dialect(dialect);
  TemplateFeatures features{.variables = true};
  if (!renders_plain_conversation(renderer)) {
    // So that a record gets the template's own error, and none about what it has no place for.
    return {.tools = true,
            .tool_calls = true,
            .text_beside_calls = true,
            .tool_results = true,
            .reasoning = true,
            .variables = true};
  }
  features.tools = has_text(try_render(renderer, {question}, true, with_tools), "dew_probe_tool") ||
                   has_text(try_render(renderer, {system, question}, true, with_tools), "dew_probe_tool");
  features.tool_calls = choose(dialect.calls_have_null_content, {false, true}, [&] {
    return choose(dialect.arguments, {ToolArguments::object, ToolArguments::text}, [&] {
      return shows_mark({question, call("", kProbeMark)}, with_tools);
    });
  });
  features.text_beside_calls = shows_mark({question, call(kProbeMark, "dew")}, with_tools);
  features.tool_results = shows_mark({question, call("", "dew"), result(kProbeMark, false)}, with_tools);
  choose(dialect.takes_json_results, {true}, [&] {
    return shows_mark({question, call("", "dew"), result(fmt::format(R"({{"a": "{}"}})", kProbeMark), true)},
                      with_tools);
  });
  features.reasoning = choose(dialect.reasoning_key, {"reasoning_content", "thinking", "reasoning"}, [&] {
    const ProbeMessages messages = {question, ChatMessage{ChatRole::assistant, "Yes.", kProbeMark}};
    return shows_mark(messages, {}) || shows_mark(messages, {.variables = R"({"enable_thinking": true})"});
  });
  features.names =
      shows_mark({ChatMessage{.role = ChatRole::user, .content = "Why?", .name = kProbeMark}}, {});
  const auto drops = [&](const ProbeMessages& messages) {
    const std::optional<std::string> text = try_render(renderer, messages, true);
    return text && !has_text(text, kProbeMark);
  };
  features.drops_system = drops({system, question});
  features.drops_later_system = drops({question, reply, system, question});
  return features;
}

TemplateTexts probe_texts(JinjaRenderer& renderer, const Tokenizer& tokenizer) {
  const ChatMessage question{ChatRole::user, kProbeQuestion};
  const ChatMessage reply{ChatRole::assistant, kProbeMark};
  const auto render = [&](const ProbeMessages& messages, bool adds_generation_prompt) {
    return try_render(renderer, messages, adds_generation_prompt).value_or("");
  };
  const std::string bos = tokenizer.marker_names().bos.value();
  const std::string eos = tokenizer.marker_names().eos.value();
  const std::string asked = render({question}, true);
  if (asked.empty()) return {};

  const std::string between_turns =
      text_before(text_after(render({question, reply, question}, true), kProbeMark), kProbeQuestion);
  if (const std::string ending = text_after(render({question, reply}, false), kProbeMark);
      asked == render({question}, false) && asked.ends_with(ending) && !between_turns.starts_with(ending))
    renderer.set_unasked_prompt(from_second_special(ending, tokenizer));

  TemplateTexts texts{.between_turns = between_turns};
  const std::string unasked = render({question}, false);
  if (!asked.starts_with(unasked)) {
    const std::string rest(std::ranges::mismatch(unasked, asked).in1, unasked.end());
    // Blank lines at the end of a template's file end every text.
    if (without_outer_space(rest).empty()) texts.closing = rest;
    if (unasked.ends_with(eos) && !eos.empty()) texts.closing = eos;
  }
  texts.generation_prompt = probe_generation_prompt(renderer, texts, {});
  const std::string answered = render({question, reply}, false);
  texts.before_reply = without_start(text_before(answered, kProbeMark), asked);
  texts.after_reply = without_end(text_after(answered, kProbeMark), texts.closing);

  // SmolLM2's BOS is also what starts each message.
  const std::string user_prefix = without_start(texts.between_turns, texts.after_reply);
  texts.starts_with_bos = !bos.empty() && asked.starts_with(bos) &&
                          (renderer.program_for({}).mentions("bos_token") || !user_prefix.starts_with(bos));
  if (!user_prefix.empty()) {
    texts.default_system = without_start(without_end(text_before(asked, kProbeQuestion), user_prefix),
                                         texts.starts_with_bos ? bos : "");
  }
  return texts;
}

std::string probe_generation_prompt(const JinjaRenderer& renderer, const TemplateTexts& texts,
                                    const TemplateInputs& inputs) {
  const auto render = [&](bool adds_generation_prompt) {
    return try_render(renderer, {ChatMessage{ChatRole::user, kProbeQuestion}}, adds_generation_prompt, inputs)
        .value_or("");
  };
  return without_start(render(true), without_end(render(false), texts.closing));
}

}  // namespace dew
