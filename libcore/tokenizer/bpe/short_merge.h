#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "tokenizer/bpe/merge_table.h"

namespace dew {

/// The BPE state of a piece of 1 to kMaxBytes bytes. Each merge has three stages, so that many pieces can be
/// interleaved: choose(), merge() and rank_neighbours(). The stages are branchless, and each prefetches for
/// the next. A token stays at the position of its first byte, counted from 1, with kSentinelToken at both
/// ends.
template <size_t kMaxBytes>
class ShortMerge {
 public:
  void start(const MergeTable& table, const std::array<TokenId, kByteTokens>& byte_ids,
             std::string_view piece) {
    const size_t last = last_ = piece.size();
    keys_.fill(key_of(kNoRank, 0));
    links_ = kFirstLinks;
    auto left = static_cast<uint8_t>(piece[0]);
    tokens_[1] = byte_ids[left];
    for (size_t at = 1; at < last; ++at) {
      const auto right = static_cast<uint8_t>(piece[at]);
      tokens_[at + 1] = byte_ids[right];
      keys_[at] = key_of(table.rank_of_bytes(std::exchange(left, right), right), at);
    }
    tokens_[0] = tokens_[last + 1] = kSentinelToken;
  }

  /// The same from 1 to kMaxBytes tokens.
  void start(const MergeTable& table, std::span<const TokenId> tokens) {
    const size_t last = last_ = tokens.size();
    keys_.fill(key_of(kNoRank, 0));
    links_ = kFirstLinks;
    tokens_[1] = tokens[0];
    for (size_t at = 1; at < last; ++at) {
      tokens_[at + 1] = tokens[at];
      keys_[at] = key_of(table.rank_of({tokens[at - 1], tokens[at]}), at);
    }
    tokens_[0] = tokens_[last + 1] = kSentinelToken;
  }

  /// Finds the best merge, or returns false if none is left.
  bool choose(const MergeTable& table) {
    Keys least = min_of<kPositions>(keys_.data());
    least = lane_min(least, __builtin_shufflevector(least, least, 2, 3, 0, 1));
    least = lane_min(least, __builtin_shufflevector(least, least, 1, 0, 3, 2));
    const uint32_t best = std::bit_cast<uint32_t>(least[0]) - kMinNormal;
    at_ = best % kPositions;
    result_ = table.result_of(best / kPositions);
    return best < kNoRank * kPositions;
  }

  void merge(const MergeTable& table) {
    const size_t at = at_;
    const size_t before = before_ = links_[at].previous;
    const size_t absorbed = links_[at].next;
    const size_t after = links_[absorbed].next;
    left_ = table.begin_lookup({tokens_[before], result_});
    right_ = table.begin_lookup({result_, tokens_[after]});
    tokens_[at] = result_;
    keys_[absorbed] = key_of(kNoRank, 0);
    links_[at].next = after;
    links_[after].previous = at;
  }

  void rank_neighbours() {
    keys_[before_] = key_of(left_.finish(), before_);
    keys_[at_] = key_of(right_.finish(), at_);
  }

  /// Returns the end of the ids.
  TokenId* write(TokenId* out) const {
    for (size_t at = 1; at <= last_; at = links_[at].next) *out++ = tokens_[at];
    return out;
  }

 private:
  static constexpr uint32_t kPositions = kMaxBytes + 1;
  static constexpr uint32_t kMinNormal = 0x00800000;
  static constexpr uint32_t kInfinity = 0x7F800000;
  static_assert(std::has_single_bit(kPositions) &&
                (kNoRank + 1) * uint64_t{kPositions} < kInfinity - kMinNormal);

  using Keys [[gnu::vector_size(16)]] = float;

  struct Link {
    uint8_t previous;
    uint8_t next;
  };

  static constexpr auto kFirstLinks = [] {
    std::array<Link, kMaxBytes + 2> links{};
    for (size_t at = 1; at < links.size(); ++at) links[at] = {uint8_t(at - 1), uint8_t(at + 1)};
    return links;
  }();

  /// A sort key: a rank and a position, as the bits of a float. Normal floats sort as their bits do, and
  /// every processor has a vector minimum for them.
  static float key_of(uint32_t rank, uint32_t at) {
    return std::bit_cast<float>(rank * kPositions + at + kMinNormal);
  }

  static Keys lane_min(Keys one, Keys other) { return one < other ? one : other; }

  template <size_t kCount>
  [[gnu::always_inline]] static Keys min_of(const float* keys) {
    if constexpr (kCount * sizeof(float) == sizeof(Keys)) {
      Keys loaded;
      std::memcpy(&loaded, keys, sizeof loaded);
      return loaded;
    } else {
      return lane_min(min_of<kCount / 2>(keys), min_of<kCount / 2>(keys + kCount / 2));
    }
  }

  alignas(Keys) std::array<float, kPositions> keys_;  // of each token, to merge with the next
  std::array<TokenId, kMaxBytes + 2> tokens_;
  std::array<Link, kMaxBytes + 2> links_;
  uint32_t last_;
  uint32_t at_;      // of the chosen merge
  uint32_t before_;  // of the token on its left
  TokenId result_;
  MergeTable::Lookup left_;
  MergeTable::Lookup right_;
};

}  // namespace dew
