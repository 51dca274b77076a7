#include "chat/prompt_edge.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "chat/jinja_renderer.h"
#include "chat/thinking.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// The template's own text from `from` to the next of users' text.
std::string_view own_text_from(const jinja::Rendered& rendered, size_t from) {
  const auto next = std::ranges::upper_bound(rendered.data, from, {}, &jinja::Span::end);
  const size_t end = next == rendered.data.end() ? rendered.text.size() : std::max(from, next->begin);
  return std::string_view(rendered.text).substr(from, end - from);
}

/// Whether the template closed a thought just before `at`, or just before a <think> there.
bool follows_closed_thought(const jinja::Rendered& rendered, size_t at) {
  std::string_view text = without_trailing_space(std::string_view(rendered.text).substr(0, at));
  if (text.ends_with(kThinkTag))
    text = without_trailing_space(text.substr(0, text.size() - kThinkTag.size()));
  return text.ends_with(kThinkEndTag) && !touches_data(rendered, text.size() - 1, text.size());
}

std::string remedy_for_reasoning(const ChatMessage& reply) {
  return fmt::format("give a --template or --template-var that lets the model think{}",
                     reply.reasoning.empty() ? "" : ", or --reasoning drop");
}

}  // namespace

size_t shared_start(const jinja::Rendered& prompt, const jinja::Rendered& finished) {
  const size_t shared = std::ranges::mismatch(prompt.text, finished.text).in1 - prompt.text.begin();
  if (shared == 0 || shared == prompt.text.size()) return shared;
  const size_t tag = prompt.text.find_last_of("<> \n", shared - 1);
  return tag != std::string::npos && prompt.text[tag] == '<' && !touches_data(prompt, tag, shared) ? tag
                                                                                                   : shared;
}

jinja::Rendered spliced(jinja::Rendered prompt, const jinja::Rendered& rest, size_t from) {
  const size_t start = prompt.text.size();
  prompt.text += std::string_view(rest.text).substr(from);
  for (const jinja::Span& span : rest.data) {
    if (span.end > from)
      prompt.data.push_back({std::max(span.begin, from) - from + start, span.end - from + start});
  }
  return prompt;
}

bool follows_cue(const jinja::Rendered& rendered, jinja::Span gap, std::string_view cue) {
  if (cue.empty()) return true;
  const size_t at = rendered.text.rfind(cue, gap.end);
  if (at == std::string::npos || at < gap.begin || touches_data(rendered, at, at + 1)) return false;
  const size_t end = at + cue.size();
  if (end >= gap.end) return cue.find(kThinkEndTag, gap.end - at) == std::string_view::npos;
  return rendered.text.find_first_not_of('\n', end) < gap.end;
}

void require_continuation(const jinja::Rendered& prompt, const jinja::Rendered& finished, size_t shared,
                          const ChatMessage& reply, const TemplateInputs& inputs) {
  // What each has that the other lacks.
  const std::string_view asked = without_outer_space(std::string_view(prompt.text).substr(shared));
  const std::string_view written = without_outer_space(own_text_from(finished, shared));
  const std::string_view ending = without_trailing_space(prompt.text);
  const bool has_thought = !reasoning_of(reply).empty();
  if (has_thought && ending.ends_with(kThinkEndTag))
    throw DataError("it has reasoning, but its prompt ends the thought; {}", remedy_for_reasoning(reply));

  if (!has_thought && ending.ends_with(kThinkTag)) {
    if (written.starts_with(kThinkEndTag)) return;
    throw DataError(
        "it has no reasoning, but its prompt opens a thought that the chat template never closes; add the "
        "reasoning, or give a --template or --template-var that turns thinking off");
  }
  if (asked.empty()) return;
  // The prompt adds an empty thought, which a finished reply does not keep.
  const bool is_off = ending.ends_with(kThinkEndTag) || thinking_in(inputs.variables) == false;
  const bool opens_call = !reply.tool_calls.empty() && written.find(kThinkEndTag) == std::string_view::npos;
  if (!has_thought && is_off && (written.empty() || opens_call)) return;
  throw DataError(
      "its prompt ends in {}, which the chat template does not write before the reply; give a --template "
      "whose "
      "replies continue its generation prompt",
      to_line(replace_invalid_utf8(prompt.text.substr(shared))));
}

void require_learnt_reasoning(const jinja::Rendered& rendered, jinja::Span turn, size_t start,
                              const ChatMessage& reply, size_t number) {
  const std::string_view reasoning = reasoning_of(reply);
  if (reasoning.empty()) return;
  const std::string_view text = std::string_view(rendered.text).substr(0, turn.end);
  if (text.find(reasoning, turn.begin) == std::string_view::npos) {
    throw DataError(
        "the chat template leaves out the reasoning of reply {}; give a --template that keeps it{}", number,
        reply.reasoning.empty() ? "" : ", or --reasoning drop");
  }
  const size_t at = text.find(reasoning, start);
  if (at == std::string_view::npos || follows_closed_thought(rendered, at)) {
    throw DataError("reply {} has reasoning, but the chat template starts the reply after its thought; {}",
                    number, remedy_for_reasoning(reply));
  }
}

}  // namespace dew
