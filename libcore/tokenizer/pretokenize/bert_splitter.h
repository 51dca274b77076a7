#pragma once

#include <set>
#include <string>
#include <string_view>

#include "tokenizer/pretokenize/splitter.h"

namespace dew {

/// Hugging Face's BertPreTokenizer: it drops white space, and makes each punctuation mark a piece.
class BertSplitter : public Splitter {
 public:
  /// `vocabulary` has its normalizer and added tokens.
  BertSplitter(const Vocabulary& vocabulary, Stripping stripping);

  void split(std::string_view text, Preceding preceding, PieceVisitor visit) const override;
  size_t find_safe_split(std::string_view text, size_t from) const override;
  /// The pre_tokenizer of a tokenizer.json.
  std::string identity() const override { return R"({"type": "BertPreTokenizer"})"; }
  const Stripping& stripping() const override { return stripping_; }

 private:
  Stripping stripping_;
  std::set<char32_t> in_names_;  // of normalized tokens; a space stands for all white space
};

}  // namespace dew
