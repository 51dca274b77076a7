#include "chat/preference.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/chat_turns.h"
#include "chat/record_fields.h"
#include "chat/record_keys.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

struct Sides {
  RecordField chosen, rejected;

  bool are_text() const { return chosen.value->is_string() && rejected.value->is_string(); }
};

Sides find_sides(const RecordFields& fields, const PreferenceOptions& options) {
  const auto find = [&](const std::optional<std::string>& name, RecordFields::Keys keys) {
    const RecordField side = name ? fields.find_any(*name) : fields.find_or_empty(keys);
    if (side && side.value->is_boolean())
      throw DataError("'{}' is {}, where a pair needs a reply; put one that is meant as text in quotes",
                      side.key, side.text());
    if (side) return side;
    throw DataError(
        "has no reply under '{}'; a pair needs a chosen and a rejected one, and --chosen-field and "
        "--rejected-field name other keys",
        name.value_or(std::string(keys.front())));
  };
  const Sides sides{find(options.chosen_field, kChosenKeys), find(options.rejected_field, kRejectedKeys)};
  if (!sides.are_text()) return sides;
  // A vote between two columns, as in "chosen": "response_a".
  const Sides named{fields.find_any(sides.chosen.text()), fields.find_any(sides.rejected.text())};
  return named.chosen && named.rejected ? named : sides;
}

bool has_prompt(const RecordFields& fields, const ConversationOptions& options) {
  return !options.prompt_fields.empty() || fields.find(kMessagesKeys) || fields.find(kRequestKeys) ||
         fields.find(kPassageKeys) || fields.find(kSpeakerKeys);
}

/// The record with `chosen` and `rejected` under their usual keys.
Json with_sides(Json record, const RecordField& chosen, const RecordField& rejected) {
  record.erase(std::string(chosen.key));
  record.erase(std::string(rejected.key));
  record["chosen"] = *chosen.value;
  record["rejected"] = *rejected.value;
  return record;
}

/// The bytes of the whole words that both begin with.
size_t shared_words(const std::string& first, const std::string& second) {
  const auto same = static_cast<size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
  const size_t space = first.find_last_of(" \n", same);
  if (space != std::string::npos && space > 0) return space;
  size_t whole = same;  // a script without spaces is cut between characters
  while (whole > 0 && is_continuation_byte(first[whole])) --whole;
  return whole;
}

Preference read_plain_text(RecordFields& fields, const Sides& sides, const ConversationOptions& options) {
  const RecordField named = options.prompt_fields.size() == 1
                                ? fields.find_path(options.prompt_fields.front())
                                : fields.find(kRequestKeys);
  if (!sides.are_text() || (has_prompt(fields, options) && !(named && named.value->is_string())))
    throw DataError(
        "--template none takes one prompt and two replies, all as strings; messages need a template");
  std::string chosen = fields.use(sides.chosen).text();
  std::string rejected = fields.use(sides.rejected).text();
  const size_t shared = named ? 0 : shared_words(chosen, rejected);
  std::string prompt = named ? fields.use(named).text() : chosen.substr(0, shared);
  if (prompt.empty()) throw DataError("has no prompt, and its two texts do not begin alike");
  Preference pair{.ignored_keys = fields.unused_keys()};
  pair.prompt.push_back({.role = ChatRole::user, .content = std::move(prompt)});
  pair.chosen.push_back({.role = ChatRole::assistant, .content = chosen.erase(0, shared)});
  pair.rejected.push_back({.role = ChatRole::assistant, .content = rejected.erase(0, shared)});
  return pair;
}

/// Each side is read as the chosen one in turn, so that both take every form that a conversation can.
Preference read_messages(const Json& record, const Sides& sides, ConversationOptions options,
                         bool is_text_row) {
  Conversation chosen =
      read_conversation(with_sides(record, sides.chosen, sides.rejected), options, is_text_row);
  options.learns_empty = true;  // saying nothing is a fault worth rejecting
  Conversation rejected;
  try {
    rejected = read_conversation(with_sides(record, sides.rejected, sides.chosen), options, is_text_row);
  } catch (const DataError& error) {
    throw DataError("with '{}' as the reply, {}", sides.rejected.key, error.what());
  }

  const int64_t same =
      std::ranges::mismatch(chosen.messages, rejected.messages).in1 - chosen.messages.begin();
  const int64_t shared = std::min({same, std::ssize(chosen.messages) - 1, std::ssize(rejected.messages) - 1});
  const auto is_reply_at = [&](const Conversation& side) {
    return side.messages[shared].role == ChatRole::assistant;
  };
  if (!is_reply_at(chosen) || !is_reply_at(rejected)) {
    throw DataError(
        "'{}' and '{}' first differ in message {}, which is not a reply; both must answer one prompt",
        sides.chosen.key, sides.rejected.key, shared + 1);
  }
  Preference pair{.inputs = std::move(chosen.inputs), .ignored_keys = std::move(chosen.ignored_keys)};
  if (!chosen.is_learnt.back())
    pair.unlearnt = {.marked = chosen.unlearnt.empty > 0 ? 0 : 1, .empty = chosen.unlearnt.empty};
  pair.prompt.assign(chosen.messages.begin(), chosen.messages.begin() + shared);
  pair.chosen.assign(chosen.messages.begin() + shared, chosen.messages.end());
  pair.rejected.assign(rejected.messages.begin() + shared, rejected.messages.end());
  return pair;
}

}  // namespace

bool PreferenceOptions::reads(std::string_view key) const {
  return (chosen_field && same_key(*chosen_field, key)) || (rejected_field && same_key(*rejected_field, key));
}

Preference read_preference(const Json& record, const ConversationOptions& conversations,
                           const PreferenceOptions& options, bool is_text_row) {
  RecordFields fields(record, conversations.ignored_fields);
  const Sides sides = find_sides(fields, options);
  if (options.is_plain_text) return read_plain_text(fields, sides, conversations);
  if (sides.are_text() && !has_prompt(fields, conversations) && !sides.chosen.text().starts_with("[{") &&
      read_transcript(sides.chosen.text()).empty()) {
    throw DataError(
        "has two texts, and no prompt or an empty one; name its key with --prompt-field, or give --template "
        "none to compare the texts from where they differ");
  }
  return read_messages(record, sides, conversations, is_text_row);
}

}  // namespace dew
