#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace dew {

/// Finds the names of added and special tokens in text.
class SpecialMatcher {
 public:
  struct Match {
    size_t begin;
    size_t end;
    TokenId id;
  };

  struct Special {
    std::string name;
    TokenId id;
  };

  explicit SpecialMatcher(std::vector<Special> specials);

  /// The leftmost name from `from` on, and the longest of those that start there.
  std::optional<Match> find(std::string_view text, size_t from) const;

  /// The start of the first name that has bytes on both sides of `offset`.
  std::optional<size_t> start_across(std::string_view text, size_t offset) const {
    return start_reaching(text, offset, offset + 1);
  }
  /// The same, or of one that ends at `offset`.
  std::optional<size_t> start_touching(std::string_view text, size_t offset) const {
    return start_reaching(text, offset, offset);
  }

  size_t longest_name() const { return longest_name_; }

 private:
  std::optional<size_t> start_reaching(std::string_view text, size_t offset, size_t least_end) const;
  std::optional<Match> match_at(std::string_view text, size_t at) const;

  std::vector<Special> specials_;  // sorted by name
  std::array<bool, kByteTokens> starts_name_{};
  size_t longest_name_ = 0;
};

}  // namespace dew
