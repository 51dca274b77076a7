#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/huge_pages.h"
#include "tokenizer/bpe/piece_key.h"
#include "tokenizer/piece_model.h"

namespace dew {

/// A per-thread cache from pieces to ids, which asks the model only for its misses. It is two-way
/// set-associative with LRU eviction, and a set is one CPU cache line.
class PieceCache {
 public:
  /// Starts small, and grows with use up to about `max_bytes`.
  explicit PieceCache(size_t max_bytes);

  /// Appends the ids of the pieces of `text` between each two `bounds`. `model` is the same at every call.
  void encode(const PieceModel& model, std::string_view text, std::span<const size_t> bounds,
              std::vector<TokenId>& ids);

 private:
  /// A piece's ids, or where to find them.
  struct alignas(16) Ids {
    static constexpr uint8_t kMaxInline = 7;
    static constexpr uint8_t kSpilled = 8;    // count() of them in spilled_, from index() on
    static constexpr uint8_t kPending = 9;    // as those of miss index(), until the batch ends
    static constexpr uint8_t kUncached = 10;  // the piece is too long to cache

    std::array<uint16_t, kMaxInline> words;  // the low 16 bits of each inline id
    uint8_t top_of_first;                    // only the first id may have more bits
    uint8_t tag;                             // the number of inline ids, or one of the above

    static Ids indirect(uint8_t tag, uint32_t index, uint16_t count = 0);
    uint32_t index() const { return words[0] | uint32_t{words[1]} << 16; }
    size_t count() const { return words[2]; }
  };

  /// A long piece's key is a hash. Its ids are never inline, and its bytes follow them in spilled_.
  struct Slot {
    PieceKey key{.low = 1};  // matches no piece
    Ids ids{};
  };

  struct alignas(64) Line {
    Slot recent;
    Slot older;
  };

  /// A piece that was not found. A batch's misses are merged together.
  struct Miss {
    PieceKey key;
    size_t piece;  // where it came first in the batch
  };

  Line& line_of(PieceKey key) { return lines_[key.hash() >> hash_shift_]; }
  void make_room();
  void look_up(std::string_view text, std::span<const size_t> bounds);
  Ids look_up_slow(PieceKey key, std::string_view piece, size_t index);
  bool belongs_to(const Ids& ids, std::string_view long_piece) const;
  void encode_misses(const PieceModel& model);
  Ids store(std::span<const TokenId> ids, std::string_view piece);
  TokenId* write(const Ids& ids, TokenId* out) const;
  static TokenId* write_inline(const Ids& ids, TokenId* out);

  size_t max_lines_;
  size_t max_spilled_;
  HugeVector<Line> lines_;  // a power of two of them
  int hash_shift_ = 0;
  size_t miss_count_ = 0;
  HugeVector<TokenId> spilled_;  // padded at the end, so that ids can be copied in blocks

  // Of one batch.
  std::vector<Ids> found_;  // by piece
  std::vector<Miss> misses_;
  std::vector<PieceModel::Job> jobs_;  // by miss
  std::vector<TokenId> scratch_;       // the jobs' ids, and then the batch's
};

}  // namespace dew
