#include "chat/chat_encoder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace dew {
namespace {

size_t replies_in(std::span<const ChatMessage> messages) {
  return std::ranges::count(messages, ChatRole::assistant, &ChatMessage::role);
}

}  // namespace

ChatEncoder::ChatEncoder(ChatTemplate chat, const Tokenizer& tokenizer, const std::string& source)
    : chat_(std::move(chat)),
      layout_(chat_.bind(tokenizer, source)),
      eos_(tokenizer.eos()),
      encoder_(tokenizer) {
  if (!chat_.default_tools().empty() && !features().tools) {
    throw UsageError("--tools: the chat template '{}' has no place for tools; give a --template that has",
                     chat_.name());
  }
}

std::vector<ChatExample> ChatEncoder::examples(std::span<const ChatMessage> messages,
                                               const TemplateInputs& inputs,
                                               const std::vector<bool>& is_learnt) {
  return layout_->examples(messages, with_default_tools(inputs),
                           is_learnt.empty() ? std::vector(replies_in(messages), true) : is_learnt, encoder_);
}

ChatExample ChatEncoder::completion(std::span<const ChatMessage> prompt,
                                    std::span<const ChatMessage> completion, const TemplateInputs& inputs) {
  std::vector<ChatMessage> messages(prompt.begin(), prompt.end());
  messages.insert(messages.end(), completion.begin(), completion.end());
  std::vector<bool> is_learnt(replies_in(prompt), false);
  is_learnt.resize(replies_in(messages), true);
  std::vector<ChatExample> all = examples(messages, inputs, is_learnt);
  if (all.size() > 1) {
    throw DataError(
        "the chat template '{}' rewrites a reply once another follows it, so the replies after the prompt "
        "are "
        "not one sequence; move all but the last into the prompt",
        chat_.name());
  }
  return std::move(all.front());
}

ChatPrompt ChatEncoder::prompt(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                               int64_t budget) {
  if (messages.empty()) throw DataError("the conversation has no messages");
  return prompt_near(messages, inputs, budget, budget);
}

ChatPrompt ChatEncoder::prompt_near(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                    int64_t budget, int64_t limit) {
  if (messages.empty()) throw DataError("has no message to answer");
  ChatPrompt prompt = layout_->prompt(messages, with_default_tools(inputs), budget, encoder_);
  if (std::ssize(prompt.ids) > limit) {
    throw DataError("the prompt needs {} tokens even without earlier turns, but the budget is {}; shorten it",
                    prompt.ids.size(), limit);
  }
  return prompt;
}

std::string ChatEncoder::text(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                              bool adds_generation_prompt) const {
  return layout_->text(messages, with_default_tools(inputs), adds_generation_prompt);
}

std::optional<TokenId> ChatEncoder::end_of_turn() const {
  return stop_ids().empty() ? eos_ : stop_ids().front();
}

std::string_view ChatEncoder::without_suffix(std::string_view reply) const {
  if (const std::string& suffix = layout_->traits().reply_suffix; reply.ends_with(suffix))
    reply.remove_suffix(suffix.size());
  return reply;
}

TemplateInputs ChatEncoder::with_default_tools(TemplateInputs inputs) const {
  if (inputs.tools.empty()) inputs.tools = chat_.default_tools();
  if (inputs.tools == "[]") inputs.tools.clear();
  return inputs;
}

}  // namespace dew
