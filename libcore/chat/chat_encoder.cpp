#include "chat/chat_encoder.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/thinking.h"

namespace dew {
namespace {

size_t replies_in(std::span<const ChatMessage> messages) {
  return std::ranges::count(messages, ChatRole::assistant, &ChatMessage::role);
}

/// The index of each reply.
std::vector<size_t> reply_places(std::span<const ChatMessage> messages) {
  std::vector<size_t> places;
  for (size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].role == ChatRole::assistant) places.push_back(index);
  }
  return places;
}

}  // namespace

ChatEncoder::ChatEncoder(ChatTemplate chat, const Tokenizer& tokenizer, const std::string& source)
    : chat_(std::move(chat)),
      layout_(chat_.bind(tokenizer, source)),
      eos_(tokenizer.eos()),
      reads_thinking_(chat_.mentions(kThinkingVariable)),
      encoder_(tokenizer) {
  if (!chat_.default_tools().empty() && !features().tools) {
    throw UsageError("--tools: the chat template '{}' has no place for tools; give a --template that has",
                     chat_.name());
  }
}

std::vector<ChatExample> ChatEncoder::examples(std::span<const ChatMessage> messages,
                                               const TemplateInputs& inputs,
                                               const std::vector<bool>& is_learnt) {
  const std::vector<bool> flags = is_learnt.empty() ? std::vector(replies_in(messages), true) : is_learnt;
  const TemplateInputs all_inputs = with_default_tools(inputs);
  if (reads_thinking_) {
    const Json given = given_thinking(inputs);
    if (given.is_null()) return examples_by_reasoning(messages, all_inputs, flags);
    if (given.is_boolean()) return examples_with(given.get<bool>(), messages, all_inputs, flags);
  }
  return layout_->examples(messages, all_inputs, flags, encoder_);
}

Json ChatEncoder::given_thinking(const TemplateInputs& inputs) const {
  const Json own = thinking_in(inputs.variables);
  return own.is_null() ? thinking_in(chat_.variables()) : own;
}

std::vector<ChatExample> ChatEncoder::examples_with(bool thinks, std::span<const ChatMessage> messages,
                                                    const TemplateInputs& inputs,
                                                    const std::vector<bool>& is_learnt) {
  std::vector<ChatMessage> shown(messages.begin(), messages.end());
  const std::vector<size_t> places = reply_places(messages);
  for (size_t reply = 0; reply < places.size() && !thinks; ++reply) {
    if (!is_learnt[reply]) continue;
    ChatMessage& message = shown[places[reply]];
    if (!reasoning_of(message).empty()) {
      throw DataError("reply {} has reasoning, but enable_thinking is false; {}{}", reply + 1,
                      thinking_in(inputs.variables).is_null()
                          ? "give --template-var enable_thinking=null to let each reply decide"
                          : "take that out of the record's chat_template_kwargs",
                      message.reasoning.empty() ? "" : ", or give --reasoning drop");
    }
    remove_empty_thought(message);  // the prompt has its own
  }
  std::vector<ChatExample> all = layout_->examples(shown, with_thinking(inputs, thinks), is_learnt, encoder_);
  if (thinking_in(chat_.variables()).is_null()) {
    for (ChatExample& example : all) example.thinks = thinks;
  }
  return all;
}

std::vector<ChatExample> ChatEncoder::examples_by_reasoning(std::span<const ChatMessage> messages,
                                                            const TemplateInputs& inputs,
                                                            const std::vector<bool>& is_learnt) {
  const std::vector<size_t> places = reply_places(messages);
  const auto thinks = [&](size_t reply) { return !reasoning_of(messages[places[reply]]).empty(); };
  bool last_thinks = false;
  for (size_t reply = 0; reply < places.size(); ++reply) {
    if (is_learnt[reply]) last_thinks = thinks(reply);
  }
  // The replies that are like the last learnt one need the whole conversation, and the others less.
  std::vector<bool> alike = is_learnt;
  std::vector<bool> others;
  for (size_t reply = 0; reply < places.size(); ++reply) {
    if (!is_learnt[reply] || thinks(reply) == last_thinks) continue;
    alike[reply] = false;
    others.resize(reply);
    others.push_back(true);
  }
  std::vector<ChatExample> all;
  if (!others.empty())
    all = examples_with(!last_thinks, messages.first(places[others.size() - 1] + 1), inputs, others);
  for (ChatExample& example : examples_with(last_thinks, messages, inputs, alike))
    all.push_back(std::move(example));
  return all;
}

std::array<ChatExample, 2> ChatEncoder::pair(std::span<const ChatMessage> prompt,
                                             std::span<const ChatMessage> chosen,
                                             std::span<const ChatMessage> rejected,
                                             const TemplateInputs& inputs) {
  const TemplateInputs shared = reads_thinking_ && given_thinking(inputs).is_null()
                                    ? with_thinking(inputs, has_reasoning(chosen) || has_reasoning(rejected))
                                    : inputs;
  std::array<ChatExample, 2> sides;
  sides[0] = completion(prompt, chosen, shared);
  sides[1] = completion(prompt, rejected, shared);
  return sides;
}

ChatExample ChatEncoder::completion(std::span<const ChatMessage> prompt, std::span<const ChatMessage> side,
                                    const TemplateInputs& inputs) {
  std::vector<ChatMessage> messages(prompt.begin(), prompt.end());
  messages.insert(messages.end(), side.begin(), side.end());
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
