#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace dew {

/// What a normalizer does to each character, in this order. BertNormalizer may do it all; NFD, NFKD,
/// StripAccents and Lowercase each do one part. A byte that is not UTF-8 is read as U+FFFD.
struct Folding {
  enum class Decomposition : uint8_t { none, canonical, compatibility };
  enum class Marks : uint8_t { none, nonspacing, all };

  std::string apply(std::string_view text) const;

  /// Whether the character at `offset` keeps its kind, and whatever precedes it changes nothing after it.
  bool keeps_character(std::string_view text, size_t offset) const;

  bool operator==(const Folding&) const = default;

  bool cleans = false;          // removes controls, and writes all white space as spaces
  bool spaces_chinese = false;  // puts a space on each side of an ideograph
  Decomposition decomposition = Decomposition::none;
  Marks stripped = Marks::none;
  bool lowercases = false;
};

}  // namespace dew
