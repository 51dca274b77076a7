#include "data/chat/chat_windowing.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/parallel.h"
#include "chat/chat_encoder.h"
#include "data/chat/chat_splitter.h"
#include "data/chat/conversation_spool.h"
#include "data/chat/record_encoder.h"
#include "data/chat/record_tally.h"
#include "data/splits/short_hash.h"
#include "data/splits/split_inputs.h"
#include "data/store/dataset_folder.h"
#include "data/store/spool.h"
#include "io/documents/record_reader.h"
#include "tokenizer/id_stream.h"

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

/// Encoded conversations with their hashes, held until the longest is known.
using Backlog = ConversationSpool<Sha256::Digest>;

/// Opened together, so that a missing file is reported before any work.
Readers open_readers(const ChatDatasetOptions& options) {
  Readers readers;
  for (const auto& [split, input] : inputs_by_split(options.input, options.val_paths, options.test_paths)) {
    readers.try_emplace(split, input, options.table, [&options](std::string_view key) {
      return options.conversations.reads(key) || (options.pairs && options.pairs->reads(key));
    });
  }
  return readers;
}

class ChatDatasetWriter {
 public:
  ChatDatasetWriter(const Tokenizer& tokenizer, const ChatEncoder& encoder, const ChatDatasetOptions& options,
                    const Path& folder)
      : options_(options),
        context_(options.max_context()),
        id_bytes_(stored_id_bytes(tokenizer.vocab_size())),
        encoders_(thread_count(), RecordEncoder(tokenizer, encoder, options)),
        readers_(open_readers(options)),
        folder_(folder),
        manifest_{.has_eos = false, .tokenizer = folder_.store(tokenizer)},
        tally_(options) {}

  Manifest write(ChatTemplate chat) {
    if (options_.context == 0 || options_.pairs) fit_context();
    manifest_.context = context_;
    readers_.size() > 1 ? write_given_splits() : write_by_ratios();
    tally_.report();
    for (auto& [split, packer] : packers_) manifest_.splits.push_back(packer.finish());
    if (const std::optional<bool> thinks = tally_.thinks()) chat.set_thinks(*thinks);
    manifest_.chat = {.template_json = chat.serialize(),
                      .packing = options_.pack ? "pack" : "pad",
                      .lost = tally_.dropped(),
                      .holds_pairs = options_.pairs.has_value()};
    folder_.commit(manifest_);
    return manifest_;
  }

 private:
  /// Reads every input into a backlog, as a pipe cannot be read twice.
  void fit_context() {
    int64_t longest = 0;
    for (auto& [split, reader] : readers_) {
      Backlog& backlog = backlogs_.try_emplace(split, folder_.files(), options_.spool_bytes).first->second;
      read(reader, split, [&](const StoredConversation& kept, const Sha256::Digest& digest) {
        const std::vector<int64_t> bounds =
            options_.pairs ? std::vector{int64_t{0}, kept.length()} : kept.bounds();
        for (size_t end = 1; end < bounds.size(); ++end)
          longest = std::max(longest, bounds[end] - bounds[end - 1]);
        backlog.push(kept, digest);
      });
    }
    // A window holds both sides of a pair.
    context_ = options_.pairs ? longest - 1 : std::min(context_, round_up(longest - 1, kContextStep));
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
      throw DataError("{}: all its {}s are held out, so nothing is left to train on",
                      readers_.at(kTrainSplit).name(), options_.noun());
    if (copies > 0) {
      console::note("Left out of train: {} {} val or test has too.", counted(copies, options_.noun()),
                    options_.pairs ? "whose prompt" : "that");
    }
    std::ranges::stable_sort(manifest_.sources, {}, [](const Manifest::SourceEntry& source) {
      return std::ranges::find(kSplitNames, source.split.value_or(""));
    });
    manifest_.splitting = {.by = std::string(name_of(SplitBy::input))};
  }

  void write_by_ratios() {
    const Ratios& ratios = options_.ratios;
    for (const size_t split : ratios.splits()) add_packer(split);
    ChatSplitter splitter(folder_.files(),
                          {ratios, options_.split_by, options_.spool_bytes, options_.pairs.has_value()},
                          packers_);
    const int64_t count = feed(kTrainSplit, [&](StoredConversation kept, const Sha256::Digest& digest) {
      splitter.add(std::move(kept), digest);
    });
    if (!splitter.has_enough()) {
      tally_.report();
      const char* repeats = options_.pairs ? " with so few prompts" : " that repeat each other";
      throw DataError("{}: {} cannot fill {} splits; give more, or keep all for training with --ratios 1",
                      readers_.at(kTrainSplit).name(),
                      counted(count, options_.noun()) + (count < std::ssize(packers_) ? "" : repeats),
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
    const ChatPacker::Rules rules{.context = context_,
                                  .pool_ids = options_.pack ? pool_ids : 0,
                                  .holds_pairs = options_.pairs.has_value()};
    return packers_.try_emplace(split, folder_.files(), layout, rules).first->second;
  }

  /// Returns how many conversations `sink` got, and refuses inputs that yield none.
  int64_t read(RecordReader& reader, size_t split, Sink sink) {
    const auto given = readers_.size() > 1 ? std::optional<std::string>(kSplitNames[split]) : std::nullopt;
    int64_t count = 0;
    tally_.start_split();
    while (reader.open_next()) {
      const int64_t kept = read_input(reader, sink);
      const RecordReader::Input& input = reader.input();
      if (input.bytes == 0) console::warn("{}: is empty", input.name);
      manifest_.sources.push_back({Path(input.path).filename(), input.format, given, input.bytes, kept});
      count += kept;
    }
    if (count == 0) tally_.refuse_empty_split(reader.name());
    return count;
  }

  int64_t read_input(RecordReader& reader, Sink sink) {
    int64_t count = 0;
    Occurrences bad;
    Occurrences framed;
    std::vector<Record> records;
    while (reader.read(records, kBatchBytes)) {
      std::vector<EncodedRecord> results(records.size());
      parallel_blocks(std::ssize(records), kRecordsPerTask, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index)
          results[index] = encoders_[thread_index()].encode(records[index]);
      });
      for (size_t index = 0; index < records.size(); ++index) {
        EncodedRecord& result = results[index];
        if (!result.error.empty()) {
          if (!options_.input.skip_bad) throw DataError("{}; --skip-bad skips such records", result.error);
          bad.add(result.error);
          continue;
        }
        tally_.add(result, records[index].place);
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
          "{}, as in {} of {}, so a template has been applied already and would be applied twice; "
          "give the bare messages, or add --literal-special to learn such names as text",
          framed.first, framed.count, counted(count, options_.noun()));
    }
    if (bad.count > 0)
      console::warn("skipped {}, starting with {}", counted(bad.count, "bad record"), bad.first);
    tally_.add_bad_records(bad.count);
    return count;
  }

  const ChatDatasetOptions& options_;
  int64_t context_;  // an upper bound until fit_context()
  int64_t id_bytes_;
  std::vector<RecordEncoder> encoders_;  // one for each thread
  Readers readers_;
  DatasetFolder folder_;
  Manifest manifest_;
  std::map<size_t, Backlog> backlogs_;  // by split; only if the context is inferred
  ChatPackers packers_;
  RecordTally tally_;
};

}  // namespace

Manifest write_chat_dataset(const Tokenizer& tokenizer, const std::string& tokenizer_name,
                            const ChatTemplate& chat, const ChatDatasetOptions& options, const Path& folder) {
  return ChatDatasetWriter(tokenizer, ChatEncoder(chat, tokenizer, tokenizer_name), options, folder)
      .write(chat);
}

}  // namespace dew
