#pragma once

#include <span>
#include <string>
#include <string_view>

#include "infer/batch/openai_request.h"
#include "infer/generate/sequence.h"

// The lines of OpenAI's batch output. Their ids follow from the input's line, and their time is 0, so that a
// job gives the same bytes on every run.
namespace dew {

/// `completions` are all the samples of `request`, in order. `replies` are the same as messages, for a
/// conversation.
std::string openai_response(const Record& line, const OpenAiRequest& request, const Tokenizer& tokenizer,
                            std::span<const Completion> completions, std::span<const ChatMessage> replies);

/// `custom_id` is JSON, which is null for a line without one.
std::string openai_error(const Record& line, const Json& custom_id, std::string_view message);

}  // namespace dew
