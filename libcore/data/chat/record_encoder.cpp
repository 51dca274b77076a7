#include "data/chat/record_encoder.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "tokenizer/id_stream.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

std::string stored_ids(std::span<const TokenId> ids, int64_t id_bytes) {
  if (id_bytes == sizeof(TokenId)) return std::string(bytes_of(ids));
  std::string narrow(ids.size() * sizeof(uint16_t), '\0');
  write_narrowed(ids, narrow.data());
  return narrow;
}

}  // namespace

RecordEncoder::RecordEncoder(const Tokenizer& tokenizer, ChatEncoder encoder,
                             const ChatDatasetOptions& options)
    : options_(options),
      encoder_(std::move(encoder)),
      reading_(options.conversations),
      room_(options.max_context() + 1),
      id_bytes_(stored_id_bytes(tokenizer.vocab_size())) {
  reading_.features = encoder_.features();
  if (options.literal_special) return;
  for (const TokenId id : tokenizer.vocabulary().specials)
    special_names_.emplace_back(tokenizer.token_bytes(id));
}

EncodedRecord RecordEncoder::encode(const Record& record) {
  Json object;
  try {
    object = record.object();
  } catch (const DataError& error) {
    return {.error = error.what()};
  }
  try {
    EncodedRecord result =
        options_.pairs ? encode(read_preference(object, reading_, *options_.pairs, record.is_text_row))
                       : encode(read_conversation(object, reading_, record.is_text_row));
    if (!options_.cut) result.min_length = result.longest;
    if (result.min_length > room_) result.kept = {};
    return result;
  } catch (const DataError& error) {
    return {.error = fmt::format("{}: {}", record.place, error.what())};
  }
}

EncodedRecord RecordEncoder::encode(Conversation conversation) {
  EncodedRecord result;
  result.unlearnt = conversation.unlearnt;
  result.ignored_keys = std::move(conversation.ignored_keys);
  if (std::count(conversation.is_learnt.begin(), conversation.is_learnt.end(), true) == 0) return result;
  result.digest = digest_of(conversation.messages);
  result.framing_token = framing_token(conversation.messages);
  for (ChatExample& example :
       encoder_.examples(conversation.messages, conversation.inputs, conversation.is_learnt))
    add(std::move(example), result);
  return result;
}

EncodedRecord RecordEncoder::encode(Preference pair) {
  EncodedRecord result;
  result.unlearnt = pair.unlearnt;
  result.ignored_keys = std::move(pair.ignored_keys);
  if (pair.unlearnt.marked + pair.unlearnt.empty > 0) return result;
  auto [chosen, rejected] = encoder_.pair(pair.prompt, pair.chosen, pair.rejected, pair.inputs);
  result.is_tie = chosen.ids == rejected.ids;
  if (result.is_tie) return result;
  result.digest = digest_of(pair.prompt);
  result.framing_token = framing_token(pair.prompt);
  if (result.framing_token.empty()) result.framing_token = framing_token(pair.chosen);
  add(std::move(chosen), result);
  add(std::move(rejected), result);
  return result;
}

void RecordEncoder::add(ChatExample example, EncodedRecord& result) const {
  const bool is_first = result.full_length == 0;
  result.full_length += std::ssize(example.ids);
  result.longest = std::max(result.longest, std::ssize(example.ids));
  const int64_t needed = cut_to_fit(example);
  result.min_length = is_first ? needed : std::min(result.min_length, needed);
  if (needed > room_) return;
  if (example.thinks) ++(*example.thinks ? result.thinking.on : result.thinking.off);
  if (result.kept.length() > 0) result.kept.breaks.push_back(result.kept.length());
  result.kept.ids += stored_ids(example.ids, id_bytes_);
  result.kept.weights += bytes_of(std::span(example.weights));
}

/// Returns the length of its shortest truncation. If that is too long, nothing is cut.
int64_t RecordEncoder::cut_to_fit(ChatExample& example) const {
  std::vector<TokenId>& ids = example.ids;
  std::vector<uint8_t>& weights = example.weights;
  if (!weights.empty()) weights.front() = 0;  // the first token is never a target
  const int64_t first_learnt = std::ranges::find(weights, 1) - weights.begin();
  if (first_learnt == std::ssize(ids)) throw DataError("its replies are empty, so there is nothing to learn");

  // Truncate after a whole reply and append EOS, so that every learnt reply has its end.
  const std::optional<TokenId> eos = encoder_.closing_eos();
  const int64_t closing = eos ? 1 : 0;
  std::vector<int64_t>& ends = example.reply_ends;
  std::erase_if(ends, [&](int64_t end) { return !options_.cut || end + closing <= first_learnt; });
  const int64_t needed = std::min(std::ssize(ids), ends.empty() ? INT64_MAX : ends.front() + closing);
  if (std::ssize(ids) <= room_ || needed > room_) return needed;
  ids.resize(*(std::ranges::upper_bound(ends, room_ - closing) - 1));
  weights.resize(ids.size());
  if (eos) ids.push_back(*eos);
  weights.resize(ids.size(), 1);
  return needed;
}

Sha256::Digest RecordEncoder::digest_of(std::span<const ChatMessage> messages) const {
  Sha256 hash;
  hash.add(std::to_string(options_.seed)).add(":");
  for (const ChatMessage& message : messages) {
    hash.add(name_of(message.role)).add(":").add(message.content).add("\n");
    for (const ToolCall& call : message.tool_calls) hash.add(call.name).add(call.arguments).add("\n");
  }
  return hash.finish();
}

std::string RecordEncoder::framing_token(std::span<const ChatMessage> messages) const {
  for (const ChatMessage& message : messages) {
    const std::string_view content = without_outer_space(message.content);
    for (const std::string& name : special_names_) {
      if (content.starts_with(name) || content.ends_with(name)) return name;
    }
  }
  return "";
}

}  // namespace dew
