#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/store/array_writer.h"
#include "data/text/manifest.h"
#include "data/text/split_writer.h"

namespace dew {

/// A conversation as the bytes that are stored.
struct StoredConversation {
  std::string ids;
  std::string weights;  // a byte for each id
  /// If it takes several examples: where each but the first starts, in ids.
  std::vector<int64_t> breaks;

  int64_t length() const { return std::ssize(weights); }
  /// Where each example starts, and then the end.
  std::vector<int64_t> bounds() const;
};

/// Greedy bin packing of `lengths`, none of which exceeds the capacity `room`. Each bin takes the longest
/// that still fits, up to `most` entries. Returns indices, sorted within each bin and across bins.
std::vector<std::vector<size_t>> pack_into_bins(std::span<const int64_t> lengths, int64_t room,
                                                int64_t most = INT64_MAX);

/// Packs the conversations of one split into windows, a buffered pool at a time.
class ChatPacker {
 public:
  struct Rules {
    int64_t context = 0;
    int64_t pool_ids = 0;      // 0 gives each conversation its own window
    bool holds_pairs = false;  // a record's examples then share a window
  };

  /// `ids.name` is the split's name.
  ChatPacker(const AtomicFolder& folder, const ArrayWriter::Layout& ids, Rules rules);

  /// Each of its examples has at most context + 1 ids.
  void add(StoredConversation conversation);
  int64_t conversations() const { return conversations_; }
  Manifest::SplitEntry finish();

 private:
  void add_example(StoredConversation example);
  void write_pool();

  Rules rules_;
  SplitWriter documents_;
  ArrayWriter weights_;
  ArrayWriter window_ends_;
  Manifest::ChatSplit counts_;
  int64_t conversations_ = 0;
  std::vector<StoredConversation> pool_;
  int64_t pooled_ids_ = 0;
};

}  // namespace dew
