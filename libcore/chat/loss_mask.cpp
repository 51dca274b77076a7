#include "chat/loss_mask.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/record_keys.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Whether the record says that its reply is a bad one.
bool is_rejected(RecordFields& fields) {
  bool rejected = false;
  if (const RecordField flag = fields.find("rejected"); flag && flag.value->is_boolean())
    rejected = fields.use(flag).value->get<bool>();
  for (const std::string_view key : kFeedbackKeys) {
    const RecordField mark = fields.find(key);
    if (!mark || fields.is_used(mark) || mark.value->is_structured()) continue;
    const std::string word = mark.value->is_string() ? mark.text() : to_line(*mark.value);
    const std::optional<bool> truth = to_bool(*mark.value);
    if (key == "label" && !same_key(word, "false") && !same_key(word, "true")) {
      if (truth != false && word != "-1" && !same_key(word, "rejected") && !same_key(word, "bad")) continue;
      throw DataError(
          "'{0}' is {1}, which may reject the reply or name a class; give --mark-field {0} to learn only "
          "where it is 1, or else --ignore-field {0}",
          mark.key, word);
    }
    if (!truth) continue;
    fields.use(mark);
    rejected = rejected || !*truth;
  }
  return rejected;
}

/// Whether the record masks all of its replies.
bool is_masked(RecordFields& fields, const ConversationOptions& options) {
  bool masks_all = false;
  if (const RecordField mark = options.mark_field ? fields.find(*options.mark_field) : RecordField())
    masks_all = to_bool(*fields.use(mark).value) != true;
  for (const std::string_view key : kMarkKeys) {
    const RecordField mark = fields.find(key);
    const std::optional<bool> truth = mark ? to_bool(*mark.value) : std::nullopt;
    if (!truth) continue;
    fields.use(mark);
    masks_all = masks_all || !*truth;
  }
  return masks_all;
}

/// Adds a masked or empty reply to `unlearnt`.
bool counts_in_loss(const ChatTurn& reply, const ConversationOptions& options, UnlearntReplies& unlearnt) {
  if (reply.use == ChatTurn::Use::masked) ++unlearnt.marked;
  if (reply.use != ChatTurn::Use::learnt) return false;
  if (options.reasoning == Reasoning::refuse && !options.features.reasoning &&
      !without_outer_space(reply.reasoning).empty()) {
    throw DataError(
        "has reasoning in '{}', which the chat template cannot render; --reasoning think teaches it before "
        "the reply, in <think> tags, and "
        "--reasoning drop leaves it out",
        reply.reasoning_key);
  }
  if (options.learns_empty || !reply.tool_calls.empty() || !without_outer_space(reply.content).empty())
    return true;
  ++unlearnt.empty;
  return false;
}

}  // namespace

std::vector<bool> reply_loss_mask(RecordFields& fields, const ConversationOptions& options, ChatTurns& turns,
                                  UnlearntReplies& unlearnt) {
  const bool masks_all = is_masked(fields, options);
  if (is_rejected(fields)) {
    ++unlearnt.rejected;
    make_context(turns);
  }
  std::vector<bool> mask;
  for (ChatTurn& turn : turns) {
    if (masks_all && turn.use != ChatTurn::Use::context) turn.use = ChatTurn::Use::masked;
    if (is_reply(turn)) mask.push_back(counts_in_loss(turn, options, unlearnt));
  }
  return mask;
}

}  // namespace dew
