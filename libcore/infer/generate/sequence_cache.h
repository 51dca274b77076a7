#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "infer/generate/decoder.h"

namespace dew {

/// Allocates a decoder's KV cache among sequences, and grows it up to a budget. It is also a prefix cache: it
/// remembers each extent's ids after its sequence has ended, so that a prompt with several samples, a system
/// prompt or the earlier turns of a conversation are computed once.
class SequenceCache {
 public:
  /// A shorter prefix is recomputed about as quickly as it is copied.
  static constexpr int64_t kMinShared = 16;

  struct Extent {
    int64_t start = 0;
    int64_t size = 0;
    std::vector<TokenId> ids;  // what its first slots hold. Its user adds the ids that it feeds
    bool in_use = true;
    int64_t ring_start = 0;
    int64_t oldest = 0;    // its ring had lost the positions before this when `ids` was last cut back
    bool is_long = false;  // its keys have LongRoPE's long factors
  };

  /// The decoder must outlive it. The budget is exceeded only by a single extent that is larger than it.
  SequenceCache(Decoder& decoder, int64_t budget) : decoder_(decoder), budget_(budget) {}

  /// The length of the longest prefix of `ids` that an extent holds. Here and in open(), `ids` is a prompt
  /// without its last id.
  int64_t known_prefix(std::span<const TokenId> ids) const;

  /// An extent of `size` slots that holds the longest prefix of `ids` worth sharing, or null while there is
  /// no room. It lasts until it is closed.
  Extent* open(std::span<const TokenId> ids, int64_t size);
  void close(Extent& extent);

  /// Grows the decoder's cache to hold every extent.
  void reserve();

 private:
  int64_t ring_size(int64_t size) const { return decoder_.slots_for(size).ring; }
  int64_t oldest_in(const Extent& extent) const;
  int64_t usable_prefix(const Extent& extent, std::span<const TokenId> ids) const;
  bool is_ring_free(int64_t start, int64_t size, const Extent& owner) const;
  int64_t first_ring_gap(const Extent& owner) const;
  bool is_free(int64_t start, int64_t size) const;
  int64_t first_gap(int64_t size, const Extent* spared) const;
  void forget_under(const Extent& extent);

  Decoder& decoder_;
  int64_t budget_;
  std::list<Extent> extents_;  // by start; they do not overlap
};

/// The length of their common prefix.
int64_t shared_length(std::span<const TokenId> left, std::span<const TokenId> right);

}  // namespace dew
