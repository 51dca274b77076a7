#pragma once

#include <span>
#include <vector>

#include "chat/jinja_probe.h"
#include "chat/jinja_renderer.h"

namespace dew {

/// The text of one training example.
struct LearntText {
  jinja::Rendered rendered;        // its `generated` spans are learnt
  std::vector<size_t> reply_ends;  // of the learnt replies, before any closing
};

/// Finds what the assistant writes. That is what the template's generation blocks mark, if they follow the
/// generation prompt. Otherwise a reply is what it adds to its prompt, and replies share a text as long as
/// the template leaves them as they were written. `is_learnt` has a flag for each reply. One that the model
/// could not write after its prompt is a DataError.
std::vector<LearntText> find_learnt_texts(const JinjaRenderer& renderer, const TemplateTexts& texts,
                                          std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                          const std::vector<bool>& is_learnt);

}  // namespace dew
