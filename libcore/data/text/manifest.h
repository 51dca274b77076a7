#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/store/stored_array.h"
#include "io/file/file.h"
#include "io/json/json.h"
#include "tokenizer/tokenizer.h"

namespace dew {

/// The newest version that dew reads. It writes version 1 unless an old reader would misread the dataset.
constexpr int64_t kDatasetVersion = 2;
constexpr int64_t kBosVersion = 2;
constexpr const char* kManifestFile = "manifest.json";
constexpr const char* kShardKind = "text-shard";
constexpr const char* kPreferencesKind = "preferences";
constexpr const char* kTokenizerFile = "tokenizer.json";

/// A dataset's manifest.json, as docs/formats.md describes it.
struct Manifest {
  struct TokenizerEntry {
    std::string sha256;
    std::string fingerprint;
    int64_t vocab_size = 0;
    MarkerNames markers;
  };

  struct Splitting {
    std::string by;
    std::vector<double> ratios;
    uint64_t seed = 0;
  };

  struct SourceEntry {
    std::string name;  // the basename only
    std::string format;
    std::optional<std::string> split;  // where the user chose it
    int64_t bytes = 0;
    int64_t documents = 0;
  };

  /// What was dropped from a dataset's inputs.
  struct Dropped {
    int64_t cut = 0;      // truncated conversations
    int64_t skipped = 0;  // as too long
    int64_t tokens = 0;   // dropped by both
    int64_t bad_records = 0;
    // Replies that are not learnt.
    int64_t marked_replies = 0;
    int64_t rejected_replies = 0;
    int64_t empty_replies = 0;
    int64_t tied_pairs = 0;

    /// The counts of replies and pairs are left out where they are 0.
    Json to_json() const;
  };

  /// How conversations became windows.
  struct Chat {
    std::string template_json;
    std::string packing;  // "pack" or "pad"
    Dropped lost;
    bool holds_pairs = false;  // each window is a chosen conversation and then a rejected one
  };

  /// The extra arrays and counts of a chat split.
  struct ChatSplit {
    StoredArray weights;      // the loss mask: 1 for each id that is learnt
    StoredArray window_ends;  // for each window, the number of ids up to its end
    int64_t learnt = 0;
    int64_t longest_window = 0;  // in ids
  };

  struct SplitEntry {
    std::string name;
    int64_t stride = 0;
    int64_t windows = 0;
    StoredArray ids;
    StoredArray document_ends;  // for each document, the number of ids up to its end
    std::optional<ChatSplit> chat;

    /// Of all its arrays.
    int64_t bytes() const;
  };

  int64_t context = 0;
  bool has_eos = true;   // EOS follows each document, and starts the next unless BOS does
  bool has_bos = false;  // BOS starts each document
  std::optional<Chat> chat;
  TokenizerEntry tokenizer;
  Splitting splitting;
  std::vector<SourceEntry> sources;
  std::vector<SplitEntry> splits;

  bool holds_pairs() const { return chat && chat->holds_pairs; }
  const char* kind() const { return holds_pairs() ? kPreferencesKind : chat ? "chat" : "text"; }
  /// Sixteen hex digits of a hash of the windows' content and layout.
  std::string fingerprint() const;
};

/// The file's text, which ends with its own checksum.
std::string serialize(const Manifest& manifest);

/// Refuses a folder that is no dataset, a newer version, and a manifest that is damaged or inconsistent.
Manifest read_manifest(const Path& folder);
/// The same, from what open_manifest() gave.
Manifest parse_manifest(const Json& root, const Path& folder);

/// Whether the folder has a manifest that begins as dew's do, even if the rest is damaged.
bool has_manifest(const Path& folder);

}  // namespace dew
