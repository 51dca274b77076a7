#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/pretokenize/splitter.h"

namespace dew {

/// The pre-tokenizer of SentencePiece-style BPE. Hugging Face writes each space as a mark, U+2581. This does
/// the reverse, which spares a copy of most text, and the model reads a space as the mark.
///
/// Unless `splits` is set, Hugging Face merges a whole text as one piece. This cuts it between any two
/// characters that no merge joins, which gives the same ids from pieces that are short enough to cache.
class Metaspace : public Splitter {
 public:
  /// Which texts get a prefix space, if they start with no space: `first` leaves out those after a special
  /// or added token.
  enum class PrependScheme : uint8_t { never, first, always };
  static constexpr std::array<std::string_view, 3> kSchemeNames = {"never", "first", "always"};

  struct Settings {
    PrependScheme scheme = PrependScheme::never;
    bool splits = false;  // before each space
  };

  /// `vocabulary` has its characters, merges, normalizer and added tokens.
  Metaspace(Settings settings, const Vocabulary& vocabulary, Stripping stripping = {});

  void split(std::string_view text, Preceding preceding, PieceVisitor visit) const override;
  size_t find_safe_split(std::string_view text, size_t from) const override;
  /// The pre_tokenizer of a tokenizer.json.
  std::string identity() const override;
  const Stripping& stripping() const override { return stripping_; }

  const Settings& settings() const { return settings_; }

 private:
  /// A flag for each two adjacent bytes.
  class BytePairs {
   public:
    uint8_t& at(char left, char right) { return flags_[index(left, right)]; }
    uint8_t at(char left, char right) const { return flags_[index(left, right)]; }

   private:
    static size_t index(char left, char right) {
      return size_t{static_cast<uint8_t>(left)} * kByteTokens + static_cast<uint8_t>(right);
    }

    std::vector<uint8_t> flags_ = std::vector<uint8_t>(size_t{kByteTokens} * kByteTokens);
  };

  std::string with_spaces(std::string_view text) const;
  void find_cuts(const Vocabulary& vocabulary);
  void find_safe_splits(const Vocabulary& vocabulary);

  Settings settings_;
  std::string mark_;
  Stripping stripping_;
  BytePairs cuts_;         // between pieces
  BytePairs safe_splits_;  // the cuts that no normalized token touches
};

}  // namespace dew
