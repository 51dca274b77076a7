#pragma once

#include <array>
#include <string_view>

// The keys under which public datasets keep each part of a conversation. In each list, an earlier key wins.
namespace dew {

template <class... Words>
constexpr auto key_list(Words... words) {
  return std::array<std::string_view, sizeof...(words)>{words...};
}

constexpr auto kMessagesKeys = key_list("messages", "conversations", "conversation");
constexpr auto kSystemKeys = key_list("system", "system_prompt", "system_message");
constexpr auto kRequestKeys = key_list("instruction", "prompt", "question", "query", "problem");
constexpr auto kPassageKeys =
    key_list("input", "inputs", "context", "contexts", "passage", "passages", "article", "paragraph");
constexpr auto kSpeakerKeys = key_list("user", "human");
constexpr auto kHistoryKeys = key_list("history");
/// Content that the prompt needs, but that has no standard position in it.
constexpr auto kUnplacedKeys = key_list("documents", "choices", "options", "B", "option_b", "instruction");

constexpr auto kCompletionKeys = key_list("completion", "response");
constexpr auto kReplyKeys =
    key_list("output", "response", "completion", "solution", "answer", "target", "targets", "assistant");
constexpr auto kReasoningKeys = key_list("reasoning_content", "reasoning", "thinking");
constexpr auto kChosenKeys = key_list("chosen", "chosen_response", "preferred_output");
constexpr auto kRejectedKeys = key_list("rejected", "rejected_response", "non_preferred_output");

/// Binary feedback, as in KTO datasets: false means that the reply is a bad one.
constexpr auto kFeedbackKeys = key_list("kto_tag", "desirable", "accepted", "is_correct", "chosen", "label");
/// False or 0 under one of these masks a reply out of the loss.
constexpr auto kMarkKeys = key_list("weight", "train", "training", "trainable", "train_on_turn", "loss",
                                    "loss_weight", "loss_mask", "step_loss_mask");

constexpr auto kToolKeys = key_list("tools", "functions");
constexpr auto kCallKeys = key_list("tool_calls", "function_call", "function_calls");
constexpr auto kVariablesKeys = key_list("chat_template_kwargs");
/// No template renders these.
constexpr auto kMediaKeys = key_list("image", "images", "audio", "audios", "video", "videos");

}  // namespace dew
