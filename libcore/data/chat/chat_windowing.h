#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "chat/conversation.h"
#include "chat/preference.h"
#include "data/splits/splitting.h"
#include "data/store/array_writer.h"
#include "data/text/manifest.h"
#include "data/text/windows.h"
#include "io/documents/documents.h"
#include "io/table/options.h"
#include "tokenizer/tokenizer.h"

namespace dew {

struct ChatDatasetOptions {
  InputOptions input;
  /// Where either is given, `input` is the whole training split and no ratios apply.
  std::vector<std::string> val_paths;
  std::vector<std::string> test_paths;

  TableOptions table;  // for CSV and TSV
  ConversationOptions conversations;
  /// Set for a dataset of preference pairs. `context` then bounds each side, and nothing is packed or cut.
  std::optional<PreferenceOptions> pairs;
  bool literal_special = false;  // if false, already templated messages are an error

  /// 0 means the longest conversation, rounded up and capped at `model_context`.
  int64_t context = 0;
  std::optional<int64_t> model_context;
  bool pack = true;  // if false, one conversation per window
  bool cut = true;   // truncate a long one after the last reply that fits; if false, skip it

  Ratios ratios{"0.9,0.1"};
  SplitBy split_by = SplitBy::document;
  uint64_t seed = 0;

  int64_t shard_bytes = kShardBytes;  // a multiple of 8
  int64_t spool_bytes = 1 << 22;      // the memory for conversations whose split is undecided
  int64_t pool_ids = 1 << 20;         // the ids packed at once; more for a long context

  int64_t max_context() const { return context > 0 ? context : model_context.value_or(kMaxContext); }
  /// What messages call a record.
  const char* noun() const { return pairs ? "pair" : "conversation"; }
};

/// Encodes conversations into a dataset at `folder`, in one pass and in bounded memory, and warns of what it
/// drops. The folder is written atomically. `tokenizer_name` is for errors.
Manifest write_chat_dataset(const Tokenizer& tokenizer, const std::string& tokenizer_name,
                            const ChatTemplate& chat, const ChatDatasetOptions& options, const Path& folder);

}  // namespace dew
