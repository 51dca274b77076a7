#pragma once

#include <string>

#include "chat/jinja_renderer.h"

// What a template does in general, found by running it on a few short conversations.
namespace dew {

/// The template's own text around plain messages. What it does not show is empty.
struct TemplateTexts {
  std::string generation_prompt;
  std::string closing;         // ends a finished conversation, and belongs to no message: Phi-3's EOS
  std::string default_system;  // the whole message that it makes up where there is none
  std::string before_reply;    // between the generation prompt and a reply's content
  std::string after_reply;     // between that content and the closing
  std::string between_turns;   // from that content to the next question's
  bool starts_with_bos = false;
};

bool renders_plain_conversation(const JinjaRenderer& renderer);

/// Also sets the dialect in which the template renders the most.
TemplateFeatures probe_features(JinjaRenderer& renderer);

/// After probe_features(). Also sets any prompt that the template gives unasked.
TemplateTexts probe_texts(JinjaRenderer& renderer, const Tokenizer& tokenizer);

/// TemplateTexts::generation_prompt, as the variables of `inputs` make it.
std::string probe_generation_prompt(const JinjaRenderer& renderer, const TemplateTexts& texts,
                                    const TemplateInputs& inputs);

}  // namespace dew
