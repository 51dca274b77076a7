#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "tokenizer/vocabulary.h"

namespace dew {

/// A set of tokens, as one bit for each id.
class TokenMask {
 public:
  TokenMask() = default;
  explicit TokenMask(int64_t vocab_size) : words_(divide_up(vocab_size, kWordBits)) {}

  bool contains(TokenId id) const { return (words_[id / kWordBits] & bit_of(id)) != 0; }
  bool is_empty() const {
    return std::ranges::all_of(words_, [](uint64_t word) { return word == 0; });
  }
  size_t bytes() const { return words_.size() * sizeof(uint64_t); }
  /// Of `values`, which are by id, those of its tokens. The result lies in `memory`.
  std::span<const float> select(std::span<const float> values, std::vector<float>& memory) const;
  /// The token at this place in that order.
  TokenId nth(int64_t place) const;

  void add(TokenId id) { words_[id / kWordBits] |= bit_of(id); }
  void add(std::span<const TokenId> ids) {
    for (const TokenId id : ids) add(id);
  }
  void remove(std::span<const TokenId> ids) {
    for (const TokenId id : ids) words_[id / kWordBits] &= ~bit_of(id);
  }
  void add(const TokenMask& other) {
    for (size_t index = 0; index < words_.size(); ++index) words_[index] |= other.words_[index];
  }

 private:
  static constexpr int kWordBits = 64;

  static uint64_t bit_of(TokenId id) { return uint64_t{1} << (id % kWordBits); }

  std::vector<uint64_t> words_;
};

}  // namespace dew
