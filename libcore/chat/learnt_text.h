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
  bool departs_from_prompt = false;
};

/// Finds what the assistant writes. That is what the template's generation blocks mark. Without those, a
/// reply is what it adds to its prompt, and replies share a text as long as the template leaves them as they
/// were written. `is_learnt` has a flag for each reply.
std::vector<LearntText> find_learnt_texts(const JinjaRenderer& renderer, const TemplateTexts& texts,
                                          std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                          const std::vector<bool>& is_learnt);

}  // namespace dew
