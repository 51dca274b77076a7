#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/pretokenize/regex_alphabet.h"
#include "tokenizer/pretokenize/split_step.h"
#include "tokenizer/pretokenize/splitter.h"

namespace dew {

/// Runs any sequence of steps, with PCRE2.
class PreTokenizer : public Splitter {
 public:
  /// No safe split point falls inside one of `names`. Throws a RegexError for what dew would not match
  /// exactly.
  explicit PreTokenizer(std::vector<SplitStep> steps, std::span<const std::string> names = {},
                        Stripping stripping = {});
  ~PreTokenizer() override;

  void split(std::string_view text, Preceding preceding, PieceVisitor visit) const override;
  size_t find_safe_split(std::string_view text, size_t from) const override;
  /// The pre_tokenizer of a tokenizer.json.
  std::string identity() const override;
  const Stripping& stripping() const override { return stripping_; }

  /// The Split step, if the only other step is a ByteLevel without a regex. Otherwise null.
  const SplitStep* single_split() const;

 private:
  struct Matcher;
  class Search;

  void for_each_piece(std::string_view text, FunctionRef<void(std::string_view)> visit) const;
  SymbolPairs pairs_in_names(std::span<const std::string> names) const;
  void find_safe_splits(SymbolPairs joined);
  void split_characters(Search& search, std::span<const Matcher> matchers, std::string_view text,
                        FunctionRef<void(std::string_view)> visit) const;

  std::vector<SplitStep> steps_;
  Stripping stripping_;
  RegexAlphabet alphabet_;
  bool adds_space_ = false;
  std::vector<Matcher> on_characters_;
  std::vector<Matcher> on_spaced_;  // after the space is added
  std::vector<Matcher> on_bytes_;
  std::string symbol_of_byte_;
  SymbolPairs safe_splits_{};
};

}  // namespace dew
