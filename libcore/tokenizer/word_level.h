#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tokenizer/piece_model.h"
#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/unicode/code_set.h"
#include "tokenizer/vocabulary.h"

namespace dew {

class JsonField;

/// PyTensorForge's older tokenizer: BPE over the characters of each whitespace-separated word, plus </w>.
class WordLevel : public Splitter, public PieceModel {
 public:
  /// In the result's tokens, </w> is a space.
  static Vocabulary read(const JsonField& top);

  /// Each piece is a word and a space, which stands for </w>.
  void split(std::string_view text, Preceding preceding, PieceVisitor visit) const override;
  size_t find_safe_split(std::string_view text, size_t from) const override;
  std::string identity() const override { return identity_; }

  void encode(std::span<Job> jobs) const override;

  bool lowercases() const { return lowercase_; }
  size_t merge_count() const { return merges_.size(); }

 private:
  /// Indexes a string that is a token or takes part in a merge. For a token, it is the id.
  using Symbol = TokenId;

  Symbol add_symbol(const std::string& text);
  std::vector<Symbol> to_symbols(std::string_view word) const;
  std::u32string lowered(std::u32string_view word) const;
  void replay_merges(std::vector<Symbol>& symbols) const;

  bool lowercase_ = false;
  TokenId token_count_ = 0;
  TokenId unknown_ = kNoToken;
  std::unordered_map<std::string, Symbol> symbols_;
  std::vector<Merge> merges_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> ranks_;  // by pair, ascending
  std::string identity_;
  CodeSet cased_ = CodeSet::named("Cased");
  CodeSet case_ignorable_ = CodeSet::named("Case_Ignorable");
};

}  // namespace dew
