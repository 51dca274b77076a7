#include "data/chat/chat_windowing.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_set>
#include <utility>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/parallel.h"
#include "chat/chat_encoder.h"
#include "chat/conversation.h"
#include "chat/ignored_keys.h"
#include "data/chat/chat_splitter.h"
#include "data/chat/conversation_spool.h"
#include "data/splits/short_hash.h"
#include "data/splits/split_inputs.h"
#include "data/store/dataset_folder.h"
#include "data/store/spool.h"
#include "data/text/windows.h"
#include "io/documents/record_reader.h"
#include "tokenizer/id_stream.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr size_t kBatchBytes = 1 << 22;
constexpr int64_t kRecordsPerTask = 8;
/// The minimum pool size, since each pool may leave one window nearly empty.
constexpr int64_t kMinPoolWindows = 64;
/// An inferred context is rounded up to a multiple of this.
constexpr int64_t kContextStep = 64;

/// By index in kSplitNames. When splitting by ratios, all the input is under train.
using Readers = std::map<size_t, RecordReader>;
using Sink = FunctionRef<void(StoredConversation, const Sha256::Digest&)>;

/// The result of encoding one record.
struct Encoded {
  std::string error;        // the error, with the record's location
  int64_t full_length = 0;  // in ids, before truncation
  int64_t longest = 0;      // of its examples, before truncation
  int64_t min_length = 0;   // the least room in which some of it is kept
  bool departs_from_prompt = false;
  StoredConversation kept;  // empty where it is skipped
  Sha256::Digest digest{};
  UnlearntReplies unlearnt;
  std::vector<std::string> ignored_keys;
  std::string framing_token;  // a special token that a message starts or ends with
};

/// Encoded conversations with their hashes, held until the longest is known.
using Backlog = ConversationSpool<Sha256::Digest>;

/// A count of records, with a description of the first.
struct Occurrences {
  int64_t count = 0;
  std::string first;

  void add(const std::string& description) {
    if (count++ == 0) first = description;
  }
};

/// Opened together, so that a missing file is reported before any work.
Readers open_readers(const ChatDatasetOptions& options) {
  Readers readers;
  for (const auto& [split, input] : inputs_by_split(options.input, options.val_paths, options.test_paths)) {
    readers.try_emplace(split, input, options.table,
                        [&options](std::string_view key) { return options.conversations.reads(key); });
  }
  return readers;
}

std::vector<std::string> special_names_of(const Tokenizer& tokenizer) {
  std::vector<std::string> names;
  for (const TokenId id : tokenizer.vocabulary().specials) names.emplace_back(tokenizer.token_bytes(id));
  return names;
}

std::string framing_token(const Conversation& conversation, const std::vector<std::string>& names) {
  for (const ChatMessage& message : conversation.messages) {
    const std::string_view content = without_outer_space(message.content);
    for (const std::string& name : names) {
      if (content.starts_with(name) || content.ends_with(name)) return name;
    }
  }
  return "";
}

class ChatDatasetWriter {
 public:
  ChatDatasetWriter(const Tokenizer& tokenizer, const ChatEncoder& encoder, const ChatDatasetOptions& options,
                    const Path& folder)
      : options_(options),
        reading_(options.conversations),
        context_(options.context > 0 ? options.context : options.model_context.value_or(kMaxContext)),
        eos_(encoder.closing_eos()),
        id_bytes_(stored_id_bytes(tokenizer.vocab_size())),
        special_names_(options.literal_special ? std::vector<std::string>() : special_names_of(tokenizer)),
        encoders_(thread_count(), ThreadEncoder{encoder}),
        readers_(open_readers(options)),
        folder_(folder),
        manifest_{.has_eos = false, .tokenizer = folder_.store(tokenizer)} {
    reading_.features = encoder.features();
  }

  Manifest write() {
    if (options_.context == 0) fit_context();
    manifest_.context = context_;
    readers_.size() > 1 ? write_given_splits() : write_by_ratios();
    warn_of_dropped();
    for (auto& [split, packer] : packers_) manifest_.splits.push_back(packer.finish());
    manifest_.chat = {.template_json = encoders_.front().encoder.chat_template().serialize(),
                      .packing = options_.pack ? "pack" : "pad",
                      .lost = {cut_.count, skipped_.count, lost_tokens_, bad_records_, unlearnt_.marked,
                               unlearnt_.rejected, unlearnt_.empty}};
    folder_.commit(manifest_);
    return manifest_;
  }

 private:
  /// Aligned against false sharing: each thread writes to its encoder constantly.
  struct alignas(64) ThreadEncoder {
    ChatEncoder encoder;
  };

  /// Reads every input into a backlog, as a pipe cannot be read twice.
  void fit_context() {
    int64_t longest = 0;
    for (auto& [split, reader] : readers_) {
      Backlog& backlog = backlogs_.try_emplace(split, folder_.files(), options_.spool_bytes).first->second;
      read(reader, split, [&](const StoredConversation& kept, const Sha256::Digest& digest) {
        const std::vector<int64_t> bounds = kept.bounds();
        for (size_t end = 1; end < bounds.size(); ++end)
          longest = std::max(longest, bounds[end] - bounds[end - 1]);
        backlog.push(kept, digest);
      });
    }
    context_ = std::min(context_, divide_up(longest - 1, kContextStep) * kContextStep);
  }

  /// Returns how many conversations `sink` got.
  int64_t feed(size_t split, Sink sink) {
    if (backlogs_.empty()) return read(readers_.at(split), split, sink);
    int64_t count = 0;
    for (Backlog& backlog = backlogs_.at(split); !backlog.empty(); ++count) {
      auto [conversation, digest] = backlog.pop();
      sink(std::move(conversation), digest);
    }
    return count;
  }

  void write_given_splits() {
    std::unordered_set<uint64_t> held_out;
    int64_t copies = 0;
    for (auto entry = readers_.rbegin(); entry != readers_.rend(); ++entry) {
      const size_t split = entry->first;
      ChatPacker& packer = add_packer(split);
      feed(split, [&](StoredConversation kept, const Sha256::Digest& digest) {
        if (split != kTrainSplit) held_out.insert(short_hash(digest));
        const bool is_copy = split == kTrainSplit && held_out.contains(short_hash(digest));
        is_copy ? void(++copies) : packer.add(std::move(kept));
      });
    }
    if (packers_.at(kTrainSplit).conversations() == 0)
      throw DataError("{}: all its conversations are held out, so nothing is left to train on",
                      readers_.at(kTrainSplit).name());
    if (copies > 0)
      console::note("Left out of train: {} that val or test has too.", counted(copies, "conversation"));
    std::ranges::stable_sort(manifest_.sources, {}, [](const Manifest::SourceEntry& source) {
      return std::ranges::find(kSplitNames, source.split.value_or(""));
    });
    manifest_.splitting = {.by = std::string(name_of(SplitBy::input))};
  }

  void write_by_ratios() {
    const Ratios& ratios = options_.ratios;
    for (const size_t split : ratios.splits()) add_packer(split);
    ChatSplitter splitter(folder_.files(), {ratios, options_.split_by, options_.spool_bytes}, packers_);
    const int64_t count = feed(kTrainSplit, [&](StoredConversation kept, const Sha256::Digest& digest) {
      splitter.add(std::move(kept), digest);
    });
    if (!splitter.has_enough()) {
      warn_of_dropped();
      throw DataError(
          "{}: {} cannot fill {} splits; give more, or keep all for training with --ratios 1",
          readers_.at(kTrainSplit).name(),
          counted(count, "conversation") + (count < std::ssize(packers_) ? "" : " that repeat each other"),
          packers_.size());
    }
    manifest_.splitting = {
        .by = std::string(name_of(splitter.finish())), .ratios = ratios.shares(), .seed = options_.seed};
  }

  ChatPacker& add_packer(size_t split) {
    const ArrayWriter::Layout layout{.name = std::string(kSplitNames[split]),
                                     .element_bytes = id_bytes_,
                                     .shard_bytes = options_.shard_bytes};
    const int64_t pool_ids = std::max(options_.pool_ids, kMinPoolWindows * context_);
    const ChatPacker::Rules rules{.context = context_, .pool_ids = options_.pack ? pool_ids : 0};
    return packers_.try_emplace(split, folder_.files(), layout, rules).first->second;
  }

  /// Returns how many conversations `sink` got, and refuses inputs that yield none.
  int64_t read(RecordReader& reader, size_t split, Sink sink) {
    const auto given = readers_.size() > 1 ? std::optional<std::string>(kSplitNames[split]) : std::nullopt;
    const int64_t unlearnt_before = unlearnt_records_.count;
    int64_t count = 0;
    shortest_skipped_ = 0;
    while (reader.open_next()) {
      const int64_t kept = read_input(reader, sink);
      const RecordReader::Input& input = reader.input();
      if (input.bytes == 0) console::warn("{}: is empty", input.name);
      manifest_.sources.push_back({Path(input.path).filename(), input.format, given, input.bytes, kept});
      count += kept;
    }
    if (count > 0) return count;
    if (shortest_skipped_ == 0 && unlearnt_records_.count > unlearnt_before) {
      throw DataError("{}: has no reply to learn, as each is marked, rejected or empty", reader.name());
    }
    if (shortest_skipped_ == 0) throw DataError("{}: has no conversations", reader.name());
    throw DataError("{}: no conversation fits a context of {}; the shortest needs --context {}",
                    reader.name(), context_, shortest_skipped_ - 1);
  }

  int64_t read_input(RecordReader& reader, Sink sink) {
    int64_t count = 0;
    Occurrences bad;
    Occurrences framed;
    std::vector<Record> records;
    while (reader.read(records, kBatchBytes)) {
      std::vector<Encoded> results(records.size());
      parallel_blocks(std::ssize(records), kRecordsPerTask, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) results[index] = encode(records[index]);
      });
      for (size_t index = 0; index < records.size(); ++index) {
        Encoded& result = results[index];
        if (!result.error.empty()) {
          if (!options_.input.skip_bad) throw DataError("{}; --skip-bad skips such records", result.error);
          bad.add(result.error);
          continue;
        }
        count_dropped(result, records[index].place);
        if (result.kept.length() == 0) continue;
        if (!result.framing_token.empty())
          framed.add(fmt::format("{}: a message starts or ends with {}", records[index].place,
                                 result.framing_token));
        sink(std::move(result.kept), result.digest);
        ++count;
      }
    }
    if (framed.count > 1 && 2 * framed.count > count) {
      throw DataError(
          "{}, as in {} of {} conversations, so a template has been applied already and would be applied "
          "twice; "
          "give the bare messages, or add --literal-special to learn such names as text",
          framed.first, framed.count, count);
    }
    if (bad.count > 0)
      console::warn("skipped {}, starting with {}", counted(bad.count, "bad record"), bad.first);
    bad_records_ += bad.count;
    return count;
  }

  Encoded encode(const Record& record) {
    Json object;
    try {
      object = record.object();
    } catch (const DataError& error) {
      return {.error = error.what()};
    }
    try {
      Conversation conversation = read_conversation(object, reading_, record.is_text_row);
      Encoded result = std::count(conversation.is_learnt.begin(), conversation.is_learnt.end(), true) > 0
                           ? encode(conversation)
                           : Encoded();
      result.unlearnt = conversation.unlearnt;
      result.framing_token = framing_token(conversation, special_names_);
      result.ignored_keys = std::move(conversation.ignored_keys);
      return result;
    } catch (const DataError& error) {
      return {.error = fmt::format("{}: {}", record.place, error.what())};
    }
  }

  Encoded encode(const Conversation& conversation) {
    std::vector<ChatExample> examples = encoders_[thread_index()].encoder.examples(
        conversation.messages, conversation.inputs, conversation.is_learnt);
    Encoded result{.min_length = INT64_MAX, .digest = digest_of(conversation)};
    for (ChatExample& example : examples) {
      result.full_length += std::ssize(example.ids);
      result.longest = std::max(result.longest, std::ssize(example.ids));
      result.departs_from_prompt |= example.departs_from_prompt;
      const int64_t needed = cut_to_fit(example);
      result.min_length = std::min(result.min_length, needed);
      if (needed > context_ + 1) continue;
      if (result.kept.length() > 0) result.kept.breaks.push_back(result.kept.length());
      result.kept.ids += stored(example.ids);
      result.kept.weights += bytes_of(std::span(example.weights));
    }
    if (!options_.cut) result.min_length = result.longest;
    if (result.min_length > context_ + 1) result.kept = {};
    return result;
  }

  /// Returns the length of its shortest truncation. If that is too long, nothing is cut.
  int64_t cut_to_fit(ChatExample& example) const {
    std::vector<TokenId>& ids = example.ids;
    std::vector<uint8_t>& weights = example.weights;
    if (!weights.empty()) weights.front() = 0;  // the first token is never a target
    const int64_t first_learnt = std::ranges::find(weights, 1) - weights.begin();
    if (first_learnt == std::ssize(ids))
      throw DataError("its replies are empty, so there is nothing to learn");

    // Truncate after a whole reply and append EOS, so that every learnt reply has its end.
    const int64_t closing = eos_ ? 1 : 0;
    const int64_t room = context_ + 1;
    std::vector<int64_t>& ends = example.reply_ends;
    std::erase_if(ends, [&](int64_t end) { return !options_.cut || end + closing <= first_learnt; });
    const int64_t needed = std::min(std::ssize(ids), ends.empty() ? INT64_MAX : ends.front() + closing);
    if (std::ssize(ids) <= room || needed > room) return needed;
    ids.resize(*(std::ranges::upper_bound(ends, room - closing) - 1));
    weights.resize(ids.size());
    if (eos_) ids.push_back(*eos_);
    weights.resize(ids.size(), 1);
    return needed;
  }

  std::string stored(std::span<const TokenId> ids) const {
    if (id_bytes_ == sizeof(TokenId)) return std::string(bytes_of(ids));
    std::string narrow(ids.size() * sizeof(uint16_t), '\0');
    write_narrowed(ids, narrow.data());
    return narrow;
  }

  Sha256::Digest digest_of(const Conversation& conversation) const {
    Sha256 hash;
    hash.add(std::to_string(options_.seed)).add(":");
    for (const ChatMessage& message : conversation.messages) {
      hash.add(name_of(message.role)).add(":").add(message.content).add("\n");
      for (const ToolCall& call : message.tool_calls) hash.add(call.name).add(call.arguments).add("\n");
    }
    return hash.finish();
  }

  void count_dropped(const Encoded& result, const std::string& place) {
    unlearnt_.marked += result.unlearnt.marked;
    unlearnt_.rejected += result.unlearnt.rejected;
    unlearnt_.empty += result.unlearnt.empty;
    if (result.unlearnt.empty > 0) with_empty_.add(place);
    if (result.full_length == 0) unlearnt_records_.add(place);
    ignored_keys_.add(result.ignored_keys);
    if (result.departs_from_prompt) departing_.add(place);
    if (!result.kept.breaks.empty()) split_up_.add(place);
    const int64_t kept = result.kept.length();
    if (kept == result.full_length) return;
    lost_tokens_ += result.full_length - kept;
    longest_ = std::max(longest_, result.longest);
    (kept > 0 ? cut_ : skipped_).add(place);
    if (kept == 0 && (shortest_skipped_ == 0 || result.min_length < shortest_skipped_)) {
      shortest_skipped_ = result.min_length;
    }
  }

  void warn_of_dropped() const {
    ignored_keys_.report();
    if (unlearnt_.marked + unlearnt_.rejected + unlearnt_.empty > 0) {
      console::note("Replies that are not learnt: {} marked, {} rejected and {} empty.", unlearnt_.marked,
                    unlearnt_.rejected, unlearnt_.empty);
    }
    if (with_empty_.count > 0) {
      console::warn("{} with an empty reply, starting with {}; --learn-empty learns such replies",
                    counted(with_empty_.count, "record"), with_empty_.first);
    }
    if (unlearnt_records_.count > 0) {
      console::note("Left out {} with no other reply, starting with {}.",
                    counted(unlearnt_records_.count, "record"), unlearnt_records_.first);
    }
    if (split_up_.count > 0) {
      console::note("The template rewrites earlier turns, so {} became several, starting with {}.",
                    counted(split_up_.count, "conversation"), split_up_.first);
    }
    if (departing_.count > 0) {
      console::warn(
          "{} with a reply that does not continue the template's prompt, starting with {}; replies with "
          "reasoning "
          "usually need --template-var enable_thinking=true, and those without it false",
          counted(departing_.count, "record"), departing_.first);
    }
    if (cut_.count > 0) {
      console::warn("cut {} after the last reply that fits the context, starting with {}",
                    counted(cut_.count, "conversation"), cut_.first);
    }
    if (skipped_.count > 0) {
      console::warn("skipped {} as too long for the context, starting with {}",
                    counted(skipped_.count, "conversation"), skipped_.first);
    }
    if (lost_tokens_ > 0 && options_.model_context && longest_ - 1 > *options_.model_context) {
      console::note(
          "That leaves out {}; the longest conversation needs a context of {}, and the model's is {}.",
          counted(lost_tokens_, "token"), longest_ - 1, *options_.model_context);
    } else if (lost_tokens_ > 0) {
      console::note("That leaves out {}; --context {} would hold every conversation.",
                    counted(lost_tokens_, "token"), longest_ - 1);
    }
  }

  const ChatDatasetOptions& options_;
  ConversationOptions reading_;
  int64_t context_;  // an upper bound until fit_context()
  std::optional<TokenId> eos_;
  int64_t id_bytes_;
  std::vector<std::string> special_names_;
  std::vector<ThreadEncoder> encoders_;  // one for each thread
  Readers readers_;
  DatasetFolder folder_;
  Manifest manifest_;
  std::map<size_t, Backlog> backlogs_;  // by split; only if the context is inferred
  ChatPackers packers_;
  IgnoredKeys ignored_keys_;
  UnlearntReplies unlearnt_;
  Occurrences with_empty_;
  Occurrences unlearnt_records_;
  Occurrences departing_;
  Occurrences split_up_;
  Occurrences cut_;
  Occurrences skipped_;
  int64_t lost_tokens_ = 0;
  int64_t bad_records_ = 0;
  int64_t longest_ = 0;           // of those cut or skipped, in ids
  int64_t shortest_skipped_ = 0;  // the shortest skipped conversation of this reader, in ids
};

}  // namespace

Manifest write_chat_dataset(const Tokenizer& tokenizer, const std::string& tokenizer_name,
                            const ChatTemplate& chat, const ChatDatasetOptions& options, const Path& folder) {
  return ChatDatasetWriter(tokenizer, ChatEncoder(chat, tokenizer, tokenizer_name), options, folder).write();
}

}  // namespace dew
