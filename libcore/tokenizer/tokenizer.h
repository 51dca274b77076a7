#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file/file.h"
#include "tokenizer/vocabulary.h"

namespace dew {

class Merger;
class PieceModel;
class SpecialMatcher;

/// The BOS and EOS tokens ("markers"), by name. One that is unset is looked up under its usual names; an
/// empty one means that there is none.
struct MarkerNames {
  std::optional<std::string> bos;
  std::optional<std::string> eos;
};

/// Turns bytes into ids and back. Immutable, cheap to copy and safe to share between threads.
class Tokenizer {
 public:
  /// Markers that `markers` leaves unset come from a tokenizer_config.json beside the file, if there is one.
  /// A tokenizer.json, vocab.json or vocab.txt also gets the tokens that the files beside it add.
  static Tokenizer load(const Path& file, const MarkerNames& markers = {});

  /// From what serialize() and marker_names() gave. `source` names it in errors.
  static Tokenizer parse(std::string_view json, std::string_view source, const MarkerNames& markers = {});

  /// As datasets and checkpoints store it: a Hugging Face tokenizer.json, unless it is word-level.
  std::string serialize() const;
  /// Both are set.
  MarkerNames marker_names() const;

  /// One more than the largest id.
  int64_t vocab_size() const;
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;
  /// The special token [MASK] or <mask>.
  std::optional<TokenId> mask() const;
  bool is_special(TokenId id) const;

  /// Sixteen hex digits of a hash of what decides the ids, special tokens included.
  std::string fingerprint() const;
  /// Whether this is `base`, or `base` with special tokens appended.
  bool extends(const Tokenizer& base) const;

  /// A special token's name in `text` stays ordinary text unless `allow_special` is set.
  std::vector<TokenId> encode(std::string_view text, bool allow_special = false) const;
  std::string decode(std::span<const TokenId> ids, bool keep_special = false) const;
  /// What one id stands for, which may be part of a character. For a special token, its name.
  /// Here and in decode(), an id outside the vocabulary is a DataError.
  std::string_view token_bytes(TokenId id) const;
  /// How many bytes of a document `id` stands for after `previous`, which is kNoToken where that is unknown.
  /// Neither a special token nor the prefix space after BOS or EOS is part of the document.
  int64_t text_bytes(TokenId previous, TokenId id) const;

  const Vocabulary& vocabulary() const;
  const Merger& merger() const;
  /// The merger, unless the vocabulary has another model.
  const PieceModel& model() const;
  /// Finds the added tokens, and the special ones too if they are allowed.
  const SpecialMatcher& special_matcher(bool allow_special) const;
  /// The same for the tokens in Vocabulary::normalized, which special_matcher() leaves out.
  const SpecialMatcher& normalized_matcher(bool allow_special) const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
  std::optional<TokenId> bos_;
  std::optional<TokenId> eos_;
};

}  // namespace dew
