#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/bpe/character_ids.h"
#include "tokenizer/bpe/merge_table.h"
#include "tokenizer/bpe/piece_map.h"
#include "tokenizer/piece_model.h"
#include "tokenizer/vocabulary.h"

namespace dew {

/// The longest text with no safe split point, and so the longest piece.
constexpr int64_t kMaxUnbrokenBytes = 250'000'000;

/// Applies BPE to one piece: the lowest-ranked merge first, and among equals the leftmost.
class Merger : public PieceModel {
 public:
  explicit Merger(const Vocabulary& vocabulary);

  /// Writes at most one id for each byte, and returns their end. A long piece takes about linear time.
  TokenId* merge(std::string_view piece, TokenId* out) const;
  /// Appends to `ids`.
  void merge(std::string_view piece, std::vector<TokenId>& ids) const;

  /// Faster than merging them one by one.
  void encode(std::span<Job> jobs) const override;

 private:
  template <size_t kMaxBytes>
  class Batch;

  bool is_missing(char byte) const { return byte_ids_[static_cast<uint8_t>(byte)] == kNoToken; }
  bool starts_from_bytes(std::string_view piece) const;
  TokenId* write_first_tokens(std::string_view piece, TokenId* out) const;
  /// These merge in place, and return the new end.
  template <size_t kMaxBytes>
  TokenId* merge_short(std::span<TokenId> tokens) const;
  TokenId* merge_long(std::span<TokenId> tokens) const;

  std::array<TokenId, kByteTokens> byte_ids_;
  MergeTable table_;
  PieceMap<TokenId> whole_pieces_;  // empty without ignore_merges
  std::optional<CharacterIds> characters_;
  bool lacks_bytes_;
  mutable std::once_flag warned_of_loss_;
};

}  // namespace dew
