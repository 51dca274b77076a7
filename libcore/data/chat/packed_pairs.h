#pragma once

#include <cstdint>
#include <vector>

#include "data/chat/repacked_chat.h"
#include "data/text/text_dataset.h"

namespace dew {

/// Two conversations that start alike and end in different replies.
struct PreferencePair {
  struct Side {
    std::vector<TokenId> ids;
    std::vector<float> weights;  // 1 for each id of the reply

    /// The last id is only a target.
    int64_t rows() const { return std::ssize(ids) - 1; }
  };

  Side chosen, rejected;

  /// How many of their first rows a model can compute once for both: those that are equal, and predict
  /// nothing of a reply. It is 0 where the pair would take more than `max_rows` even then.
  int64_t shared_rows(int64_t max_rows) const;
  int64_t rows(int64_t max_rows) const { return chosen.rows() + rejected.rows() - shared_rows(max_rows); }
};

PreferencePair read_pair(const TextSplit& split, int64_t index);
/// rows() of each pair, in stored order.
std::vector<int64_t> rows_of_pairs(const TextSplit& split, int64_t max_shared_rows);

/// Packs a split's pairs into windows. The split must outlive it.
class PackedPairs {
 public:
  /// `packing.conversations` counts pairs. Refuses a pair that is longer than a window.
  PackedPairs(const TextSplit& split, ChatPacking packing, int64_t max_shared_rows);

  int64_t windows() const { return std::ssize(windows_); }
  std::vector<PreferencePair> read(int64_t window) const;

 private:
  const TextSplit* split_;
  std::vector<std::vector<size_t>> windows_;  // the indices of each one's pairs
};

}  // namespace dew
