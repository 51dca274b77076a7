#include "chat/jinja_renderer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace dew {

JinjaRenderer::JinjaRenderer(const JinjaTemplate& chat, const Tokenizer& tokenizer)
    : name_(chat.name), default_(chat.sources.at("default")), today_(chat.date.value_or(local_today())) {
  if (chat.sources.contains("tool_use")) tool_use_.emplace(chat.sources.at("tool_use"));
  Json tokens = Json::object();
  if (const auto bos = tokenizer.bos()) tokens["bos_token"] = tokenizer.token_bytes(*bos);
  if (const auto eos = tokenizer.eos()) tokens["eos_token"] = tokenizer.token_bytes(*eos);
  Json variables = {{"tools", nullptr}, {"documents", nullptr}};
  const Json defaults = chat.defaults();
  for (const auto& entry : defaults.items())
    (entry.key().ends_with("_token") ? tokens : variables)[entry.key()] = entry.value();
  tokens_ = std::make_shared<Json>(std::move(tokens));
  variables_ = std::make_shared<Json>(std::move(variables));
}

jinja::Rendered JinjaRenderer::render(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                      bool adds_generation_prompt) const {
  Json data = *variables_;
  if (!inputs.variables.empty()) data.update(parse_json(inputs.variables, "'chat_template_kwargs'"));
  if (!inputs.tools.empty()) data["tools"] = parse_json(inputs.tools, "'tools'");
  Json& list = data["messages"] = Json::array();
  for (const ChatMessage& message : messages) list.push_back(in_dialect(message));
  Json trusted = *tokens_;
  trusted["add_generation_prompt"] = adds_generation_prompt;
  try {
    jinja::Rendered rendered = program_for(inputs).render(data, trusted, today_);
    if (!adds_generation_prompt && rendered.generated.empty() && rendered.text.ends_with(unasked_prompt_))
      rendered.text.resize(rendered.text.size() - unasked_prompt_.size());
    return rendered;
  } catch (const DataError& error) {
    if (broken_source_) {
      throw UsageError(
          "{}: the chat template '{}' fails even on a plain conversation: {}; give another --template",
          *broken_source_, name_, error.what());
    }
    throw DataError("the chat template '{}' fails: {}", name_, error.what());
  }
}

const jinja::Program& JinjaRenderer::program_for(const TemplateInputs& inputs) const {
  return tool_use_ && !inputs.tools.empty() ? *tool_use_ : default_;
}

Json JinjaRenderer::in_dialect(const ChatMessage& message) const {
  Json json = message_json(message, dialect_.arguments);
  if (json.erase("reasoning_content") > 0) json[dialect_.reasoning_key] = message.reasoning;
  if (dialect_.has_content_parts)
    json["content"] = Json::array({Json{{"type", "text"}, {"text", message.content}}});
  if (dialect_.calls_have_null_content && !message.tool_calls.empty() && message.content.empty())
    json["content"] = nullptr;
  if (dialect_.takes_json_results && message.is_json)
    json["content"] = parse_json(message.content, "'content'");
  return json;
}

bool touches_data(const jinja::Rendered& rendered, size_t begin, size_t end) {
  const auto next = std::ranges::upper_bound(rendered.data, begin, {}, &jinja::Span::end);
  return next != rendered.data.end() && next->begin < end;
}

size_t find_last_own_text(const jinja::Rendered& rendered, std::string_view text) {
  size_t at = rendered.text.rfind(text);
  while (at != std::string::npos && touches_data(rendered, at, at + text.size()))
    at = at == 0 ? std::string::npos : rendered.text.rfind(text, at - 1);
  return at;
}

}  // namespace dew
