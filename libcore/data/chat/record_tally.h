#pragma once

#include <optional>
#include <string>

#include "chat/ignored_keys.h"
#include "data/chat/record_encoder.h"

namespace dew {

/// A count of records, with a description of the first.
struct Occurrences {
  int64_t count = 0;
  std::string first;

  void add(const std::string& description) {
    if (count++ == 0) first = description;
  }
};

/// Counts what a dataset's records lost on their way into it, and tells the user.
class RecordTally {
 public:
  /// `options` must outlive it.
  explicit RecordTally(const ChatDatasetOptions& options) : options_(options) {}

  void add(const EncodedRecord& result, const std::string& place);
  void add_bad_records(int64_t count) { bad_records_ += count; }

  void start_split();
  /// Says why none of the records since start_split() was kept.
  [[noreturn]] void refuse_empty_split(const std::string& inputs) const;

  /// Whether thinking is on in at least half of the examples. Nothing if the records had no say in it.
  std::optional<bool> thinks() const;
  void report() const;
  Manifest::Dropped dropped() const;

 private:
  const ChatDatasetOptions& options_;
  IgnoredKeys ignored_keys_;
  UnlearntReplies unlearnt_;
  ThinkingCounts thinking_;
  Occurrences with_empty_, unlearnt_records_, ties_, split_up_, cut_, skipped_;
  int64_t lost_tokens_ = 0;
  int64_t bad_records_ = 0;
  int64_t longest_ = 0;  // of those cut or skipped, in ids
  // Since start_split().
  int64_t shortest_skipped_ = 0;
  bool has_unlearnt_ = false;
};

}  // namespace dew
