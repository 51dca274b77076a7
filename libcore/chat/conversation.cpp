#include "chat/conversation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "chat/chat_turns.h"
#include "chat/loss_mask.h"
#include "chat/record_fields.h"
#include "chat/record_keys.h"
#include "chat/tool_fields.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr size_t kShownKeys = 8;
/// A shorter text may occur inside another by chance.
constexpr size_t kMinRepeatBytes = 16;

bool repeats(std::string_view whole, std::string_view part) {
  return whole == part || (part.size() >= kMinRepeatBytes && whole.find(part) != std::string_view::npos);
}

void append_paragraph(std::string& text, const std::string& paragraph) {
  if (!paragraph.empty()) text += (text.empty() ? "" : "\n\n") + paragraph;
}

/// Several passages are joined with blank lines.
std::string passage_text(const RecordField& field) {
  const auto is_text = [](const Json& element) { return element.is_string(); };
  if (!field.value->is_structured()) return field.text();
  if (field.value->is_object() || !std::all_of(field.value->begin(), field.value->end(), is_text)) {
    throw DataError("'{0}' must be a string or a list of them; --ignore-field {0} leaves it out", field.key);
  }
  std::string text;
  for (const Json& element : *field.value) append_paragraph(text, element.get<std::string>());
  return text;
}

/// Reads one record, as a training example or as a prompt.
class ConversationParser {
 public:
  ConversationParser(const Json& record, const ConversationOptions& options, bool is_text_row)
      : record_(record),
        options_(options),
        is_text_row_(is_text_row),
        fields_(record, options.ignored_fields) {}

  Conversation for_training() {
    read_context();
    if (reply_) add_reply();
    if (turns_.empty() && !has_messages_) refuse_form("a prompt and a reply");
    if (std::ranges::none_of(turns_, is_reply)) {
      if (has_messages_) throw DataError("has no reply from the assistant to learn");
      refuse_form("a reply");
    }
    add_system();
    refuse_unplaced();
    if (const RecordField reasoning = fields_.find(kReasoningKeys);
        reasoning && reasoning.value->is_string()) {
      ChatTurn& last = *std::find_if(turns_.rbegin(), turns_.rend(), is_reply);
      if (last.reasoning.empty()) {
        last.reasoning = fields_.use(reasoning).text();
        last.reasoning_key = reasoning.key;
      }
    }

    Conversation conversation{.inputs = inputs_};
    const RecordField rejected = fields_.use(find_side(kRejectedKeys));
    if (rejected && rejected.value != reply_.value) ++conversation.unlearnt.rejected;
    conversation.is_learnt = reply_loss_mask(fields_, options_, turns_, conversation.unlearnt);
    for (ChatTurn& turn : turns_) conversation.messages.push_back(message_of(turn));
    std::ranges::move(fields_.unused_keys(), std::back_inserter(ignored_keys_));
    conversation.ignored_keys = distinct_ignored_keys();
    return conversation;
  }

  ConversationPrompt for_sampling() {
    read_context();
    const std::vector<std::string> context_keys = fields_.used_keys();
    // A plain reply field is not parsed: it may hold anything, such as a list of reference answers.
    const bool reads_reply = reply_ && (holds_turns(reply_) || (is_preference_ && turns_.empty()));
    if (reads_reply) add_reply();
    if (turns_.empty() && !has_messages_) refuse_form("a prompt");
    if ((reads_reply || !reply_) && !turns_.empty() && is_reply(turns_.back())) turns_.pop_back();
    ConversationPrompt prompt{.inputs = inputs_, .used_keys = context_keys};
    if (const RecordField system = add_system()) prompt.used_keys.emplace_back(system.key);
    refuse_unplaced();
    for (ChatTurn& turn : turns_) prompt.messages.push_back(message_of(turn));
    prompt.ignored_keys = distinct_ignored_keys();
    return prompt;
  }

 private:
  RecordField named_field(const std::string& name, std::string_view flag) const {
    if (const RecordField field = fields_.find_path(name)) return field;
    throw DataError("has no '{}', which {} names; it {}", name, flag, described_keys());
  }

  /// The chosen or rejected side of a preference record. A boolean under such a key is a flag instead.
  RecordField find_side(RecordFields::Keys keys) const {
    const RecordField side = fields_.find(keys);
    return side && side.value->is_boolean() ? RecordField() : side;
  }

  /// Sets reply_, and reads all that comes before it.
  void read_context() {
    inputs_ = read_template_inputs(fields_, options_.features);
    refuse_tools_and_media(fields_);
    const RecordField chosen = find_side(kChosenKeys);
    const RecordField completion = fields_.find("prompt") ? fields_.find(kCompletionKeys) : RecordField();
    if (options_.response_field) {
      reply_ = fields_.find_path(*options_.response_field);
    } else if (chosen || find_side(kRejectedKeys)) {
      reply_ = fields_.find_or_empty(kChosenKeys);
    }
    is_preference_ = reply_ && (!options_.response_field || reply_.value == chosen.value);
    if (!reply_ && !options_.response_field)
      reply_ = completion ? completion : fields_.find_or_empty(kReplyKeys);

    if (!options_.prompt_fields.empty()) return read_named_prompt();
    if (const RecordField messages = find_messages()) return read_messages(messages);
    RecordField lead = completion ? fields_.find("prompt") : fields_.find(kRequestKeys);
    if (!lead) lead = fields_.find(kPassageKeys);
    if (!lead) lead = fields_.find_or_empty(kRequestKeys);
    if (!lead) lead = fields_.find_or_empty(kPassageKeys);
    if (!lead) lead = fields_.find(kSpeakerKeys);
    if (lead) {
      read_prompt(lead);
    } else {
      has_messages_ = static_cast<bool>(fields_.find_or_empty(kMessagesKeys));
    }
  }

  RecordField find_messages() {
    if (const RecordField messages = fields_.find(kMessagesKeys)) return messages;
    const RecordField input = fields_.find("input");  // as in OpenAI's preference records
    if (!input || !input.value->is_object()) return {};
    RecordFields inner(*input.value, options_.ignored_fields);
    if (inputs_.tools.empty()) inputs_.tools = read_template_inputs(inner, options_.features).tools;
    refuse_tools_and_media(inner);
    return {input.key, inner.find("messages").value};
  }

  void read_messages(const RecordField& messages) {
    has_messages_ = true;
    turns_ = read_turns(fields_.use(messages), options_, ignored_keys_);
    if (!turns_.empty() && is_reply(turns_.back())) {
      if (is_preference_ || (options_.response_field && reply_)) {
        turns_.pop_back();
      } else {
        reply_ = {};
      }
    }
    if (is_preference_) make_context(turns_);
  }

  void read_named_prompt() {
    std::string request;
    for (const std::string& name : options_.prompt_fields) {
      const RecordField field = named_field(name, "--prompt-field");
      if (options_.prompt_fields.size() == 1 && holds_turns(field)) return read_prompt(field);
      append_paragraph(request, passage_text(fields_.use(field)));
    }
    add_request(std::move(request));
  }

  void read_prompt(const RecordField& lead) {
    if (holds_turns(lead) && !reply_) return read_messages(lead);
    fields_.use(lead);
    turns_ = holds_turns(lead) ? read_turns(lead, options_, ignored_keys_) : open_transcript(lead);
    make_context(turns_);
    if (!turns_.empty()) return;

    const std::string lead_text = passage_text(lead);
    std::string request;
    bool has_lead = false;
    for (const std::string_view key : kRequestKeys) {
      const RecordField field = fields_.find(key);
      if (!field || field.value->is_structured() || !options_.prompt_fields.empty()) continue;
      const std::string text = field.text();
      // Many datasets repeat the request in another field, formatted by some template.
      const bool is_lead = field.value == lead.value;
      const bool is_formatted_copy = key == "prompt" && text.find(lead_text) != std::string::npos;
      if (!is_lead && (is_formatted_copy || repeats(lead_text, text))) continue;
      has_lead = has_lead || is_lead;
      append_paragraph(request, text);
      fields_.use(field);
    }
    if (!has_lead) append_paragraph(request, lead_text);
    add_request(std::move(request), same_key(lead.key, "instruction"));
  }

  /// The turns of a preference record's prompt that ends in "Assistant:".
  ChatTurns open_transcript(const RecordField& lead) const {
    if (!is_preference_ || !lead.value->is_string()) return {};
    ChatTurns turns = read_transcript(lead.text());
    if (turns.empty() || !is_reply(turns.back()) || !turns.back().content.empty()) return {};
    turns.pop_back();
    return turns;
  }

  /// Adds the history, then the user's turn with the passages appended. An instruction's input is kept even
  /// if the instruction repeats it.
  void add_request(std::string request, bool is_instruction = false) {
    for (const std::string_view key : kPassageKeys) {
      const RecordField passage = fields_.find(key);
      if (!passage || fields_.is_used(passage) || passage.value == reply_.value) continue;
      const std::string text = passage_text(fields_.use(passage));
      if (std::exchange(is_instruction, false) || !repeats(request, text)) append_paragraph(request, text);
    }
    if (const RecordField history = fields_.use(fields_.find("history"))) read_history(history);
    if (is_preference_) make_context(turns_);
    turns_.push_back({.role = ChatRole::user, .content = std::move(request)});
  }

  void read_history(const RecordField& history) {
    const Json list = history.value->is_string() ? parse_json(history.text(), "'history'") : *history.value;
    if (list.is_array() && !list.empty() && list.front().is_object()) {
      turns_ = read_turns({history.key, &list}, options_, ignored_keys_);
      return;
    }
    for (const Json& pair : list) {
      if (!pair.is_array() || pair.size() != 2 || !pair[0].is_string() || !pair[1].is_string()) {
        throw DataError("'history' must be a list of [prompt, reply] pairs");
      }
      turns_.push_back({.role = ChatRole::user, .content = pair[0].get<std::string>()});
      turns_.push_back({.role = ChatRole::assistant, .content = pair[1].get<std::string>()});
    }
  }

  /// Whether it is a message or a list of them.
  bool holds_turns(const RecordField& field) const {
    const Json& value = *field.value;
    if (value.is_structured()) {
      const Json& first = value.is_array() && !value.empty() ? value.front() : value;
      return first.is_object() && (first.contains("role") || first.contains("from"));
    }
    if (!is_text_row_ || !value.is_string()) return false;
    // This also matches a Python repr, with single quotes, which is then refused rather than trained on.
    std::string_view text = value.get_ref<const std::string&>();
    if (!text.starts_with("[{") || text.size() < 3) return false;
    text.remove_prefix(3);
    return text.starts_with("role") || text.starts_with("from") ||
           (text.starts_with("content") && text.find("role") != std::string_view::npos);
  }

  ChatTurns read_side(const RecordField& side, std::vector<std::string>& ignored_keys) const {
    if (holds_turns(side)) return read_turns(side, options_, ignored_keys);
    std::string text = side.text();
    if (!is_preference_) return {{.role = ChatRole::assistant, .content = std::move(text)}};
    if (ChatTurns turns = read_transcript(text); !turns.empty()) return turns;
    // After a prompt that ends in "Assistant:", the space belongs to neither.
    const RecordField prompt = fields_.find("prompt");
    if (prompt && !open_transcript(prompt).empty()) text = std::string(without_outer_space(text));
    return {{.role = ChatRole::assistant, .content = std::move(text)}};
  }

  void add_reply() {
    ChatTurns reply = read_side(fields_.use(reply_), ignored_keys_);
    if (is_preference_ && !reply.empty() && !is_reply(reply.front())) merge_whole_conversation(reply);
    if (turns_.empty() && !has_messages_ && std::ranges::none_of(reply, is_request)) return;
    std::ranges::move(reply, std::back_inserter(turns_));
  }

  /// `chosen` starts from the first question. What it shares with the rejected side is only context.
  void merge_whole_conversation(ChatTurns& chosen) {
    auto shared = chosen.end() - 1;
    if (const RecordField side = find_side(kRejectedKeys)) {
      std::vector<std::string> unreported;
      const ChatTurns rejected = read_side(side, unreported);
      const auto differs =
          std::ranges::mismatch(chosen, rejected, {}, &ChatTurn::content, &ChatTurn::content);
      if (differs.in1 != chosen.begin()) shared = std::min(shared, differs.in1);
    }
    make_context({chosen.begin(), shared});

    if (turns_.empty() || !is_request(turns_.back())) return;
    if (!is_in(chosen, turns_.back().content)) {
      throw DataError(
          "its prompt is not in '{}', which holds a whole conversation; --ignore-field leaves a key out",
          reply_.key);
    }
    const bool keeps_system =
        turns_.front().role == ChatRole::system && chosen.front().role != ChatRole::system;
    turns_.resize(keeps_system ? 1 : 0);
  }

  static bool is_in(const ChatTurns& turns, std::string_view text) {
    return std::ranges::any_of(turns, [&](const ChatTurn& turn) {
      return !is_reply(turn) && turn.content.find(without_outer_space(text)) != std::string::npos;
    });
  }

  /// Returns the field, if it is used.
  RecordField add_system() {
    const RecordField system = fields_.find(kSystemKeys);
    if (!system || turns_.empty()) return {};
    std::string text = text_of_parts(system);
    if (turns_.front().role != ChatRole::system) {
      turns_.insert(turns_.begin(), {.role = ChatRole::system, .content = std::move(text)});
    } else if (turns_.front().content != text) {
      return {};
    }
    return fields_.use(system);
  }

  /// Whether the messages already hold every string in `value`.
  bool is_in_messages(const Json& value) const {
    if (value.is_string()) return value == "[]" || is_in(turns_, value.get_ref<const std::string&>());
    if (!value.is_structured()) return true;
    return std::all_of(value.begin(), value.end(),
                       [&](const Json& element) { return is_in_messages(element); });
  }

  void refuse_unplaced() const {
    for (const RecordFields::Keys keys :
         std::array<RecordFields::Keys, 3>{kPassageKeys, kUnplacedKeys, kHistoryKeys}) {
      for (const std::string_view key : keys) {
        const RecordField field = fields_.find(key);
        if (!field || fields_.is_used(field) || field.value == reply_.value || is_in_messages(*field.value))
          continue;
        throw DataError(
            "has '{0}', which its prompt lacks; put it there{1}, or leave it out with --ignore-field {0}",
            field.key, has_messages_ ? "" : " with a --prompt-field for each part");
      }
    }
  }

  ChatMessage message_of(ChatTurn& turn) {
    ChatMessage message{.role = turn.role,
                        .content = std::move(turn.content),
                        .tool_calls = std::move(turn.tool_calls),
                        .name = std::move(turn.name),
                        .tool_call_id = std::move(turn.tool_call_id),
                        .is_json = turn.is_json};
    const std::string_view reasoning = without_outer_space(turn.reasoning);
    if (reasoning.empty()) return message;
    if (options_.features.reasoning && options_.reasoning != Reasoning::drop) {
      message.reasoning = std::move(turn.reasoning);
    } else if (options_.reasoning == Reasoning::think) {
      message.content =
          fmt::format("<think>\n{}\n</think>\n\n{}", reasoning, without_leading_space(message.content));
    } else {
      ignored_keys_.push_back(turn.reasoning_key);
    }
    return message;
  }

  std::vector<std::string> distinct_ignored_keys() {
    std::ranges::sort(ignored_keys_);
    ignored_keys_.erase(std::unique(ignored_keys_.begin(), ignored_keys_.end()), ignored_keys_.end());
    return std::move(ignored_keys_);
  }

  std::string described_keys() const {
    std::vector<std::string> keys;
    for (const auto& member : record_.items()) {
      if (keys.size() < kShownKeys && !member.value().is_null()) keys.push_back(shown(member.key()));
    }
    return keys.empty() ? "is empty" : fmt::format("has {}", fmt::join(keys, ", "));
  }

  [[noreturn]] void refuse_form(std::string_view lacking) const {
    if (options_.response_field && lacking != "a prompt")
      named_field(*options_.response_field, "--response-field");
    throw DataError(
        "is not a conversation: it needs 'messages', or {} as in 'prompt' and 'response', but {}; "
        "--prompt-field and --response-field name other keys{}",
        lacking, described_keys(), record_.contains("text") ? ", and plain text is for dew-window text" : "");
  }

  const Json& record_;
  const ConversationOptions& options_;
  bool is_text_row_;
  RecordFields fields_;
  RecordField reply_;           // unless the messages end with it
  bool is_preference_ = false;  // reply_ is the chosen one
  bool has_messages_ = false;
  ChatTurns turns_;
  TemplateInputs inputs_;
  std::vector<std::string> ignored_keys_;
};

}  // namespace

bool ConversationOptions::reads(std::string_view key) const {
  const auto is_it = [&](std::string_view name) {
    return same_key(name, key) || same_key(name.substr(0, name.find('.')), key);
  };
  const auto is_among = [&](const auto&... lists) { return (std::ranges::any_of(lists, is_it) || ...); };
  if (is_among(ignored_fields)) return false;
  return (response_field && is_it(*response_field)) || (mark_field && is_it(*mark_field)) ||
         is_among(prompt_fields, kMessagesKeys, kSystemKeys, kRequestKeys, kPassageKeys, kSpeakerKeys,
                  kReplyKeys, kChosenKeys, kRejectedKeys, kFeedbackKeys, kUnplacedKeys, kHistoryKeys,
                  kReasoningKeys, kToolKeys, kCallKeys, kVariablesKeys, kMediaKeys, kMarkKeys);
}

Conversation read_conversation(const Json& record, const ConversationOptions& options, bool is_text_row) {
  return ConversationParser(record, options, is_text_row).for_training();
}

ConversationPrompt read_conversation_prompt(const Json& record, const ConversationOptions& options,
                                            bool is_text_row) {
  return ConversationParser(record, options, is_text_row).for_sampling();
}

}  // namespace dew
