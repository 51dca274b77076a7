#pragma once

#include <array>
#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "tokenizer/preceding.h"
#include "tokenizer/vocabulary.h"

namespace dew {

/// The special and added tokens that strip the white space on their left (lstrip) and right (rstrip).
struct Stripping {
  std::set<TokenId> left;
  std::set<TokenId> right;

  bool any() const { return !left.empty() || !right.empty(); }
  bool operator==(const Stripping&) const = default;
};

constexpr size_t kPiecesPerBatch = 2048;

/// Takes a batch of pieces: those of a text that lie between each two of some offsets. None is empty.
using PieceVisitor = FunctionRef<void(std::string_view, std::span<const size_t>)>;

/// Copies pieces that come one at a time into batches.
class PieceBatcher {
 public:
  /// What `visit` refers to must outlive this.
  explicit PieceBatcher(PieceVisitor visit) : visit_(visit) { bounds_[0] = 0; }

  /// Adds one piece, made of the two.
  void add(std::string_view piece, std::string_view suffix = {});
  /// Call it after the last piece.
  void flush();

 private:
  PieceVisitor visit_;
  std::string text_;
  std::array<size_t, kPiecesPerBatch + 1> bounds_;
  size_t count_ = 0;
};

/// The second stage of encoding, the pre-tokenizer, where no Pattern stands for it. Safe to share between
/// threads.
class Splitter {
 public:
  virtual ~Splitter() = default;

  /// Calls `visit` with the pieces in order.
  virtual void split(std::string_view text, Preceding preceding, PieceVisitor visit) const = 0;

  /// As find_safe_split() in pattern.h.
  virtual size_t find_safe_split(std::string_view text, size_t from) const = 0;

  /// Equal for two splitters only if they split alike.
  virtual std::string identity() const = 0;

  /// Kept here because it affects the safe split points.
  virtual const Stripping& stripping() const;

 protected:
  /// The first offset after `from` between two characters that `is_safe_split` accepts, or npos.
  static size_t find_safe_split_between(std::string_view text, size_t from,
                                        FunctionRef<bool(char32_t, char32_t)> is_safe_split);
};

const Stripping& stripping_of(const Vocabulary& vocabulary);

}  // namespace dew
