#pragma once

#include <string_view>

#include "chat/chat_message.h"
#include "chat/jinja/program.h"

// Where a prompt ends and its reply begins. A template may write that place in one way when it asks for the
// reply, and in another once the reply is there.
namespace dew {

/// How many bytes both start with. Where they part inside one of the template's tags, as <think> and </think>
/// do, they share none of it.
size_t shared_start(const jinja::Rendered& prompt, const jinja::Rendered& finished);

/// `prompt`, and then `rest` from `from` on.
jinja::Rendered spliced(jinja::Rendered prompt, const jinja::Rendered& rest, size_t from);

/// Whether the generation prompt `cue` starts in `gap`, which runs from the reply before to the first learnt
/// byte, and that byte is neither before the end of the prompt's empty thought, nor after a line break of
/// the reply's.
bool follows_cue(const jinja::Rendered& rendered, jinja::Span gap, std::string_view cue);

/// The two texts part at `shared`, within the generation prompt. Refuses the reply unless the rest of
/// `finished` is what the model should write after the whole prompt.
void require_continuation(const jinja::Rendered& prompt, const jinja::Rendered& finished, size_t shared,
                          const ChatMessage& reply, const TemplateInputs& inputs);

/// Refuses a reply whose reasoning is not in the part of `turn` from `start` on, or follows a closed thought.
void require_learnt_reasoning(const jinja::Rendered& rendered, jinja::Span turn, size_t start,
                              const ChatMessage& reply, size_t number);

}  // namespace dew
