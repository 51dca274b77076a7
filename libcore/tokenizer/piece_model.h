#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "tokenizer/vocabulary.h"

namespace dew {

/// The third stage of encoding, which Hugging Face calls the model: it turns each piece into ids. Safe to
/// share between threads.
class PieceModel {
 public:
  /// A piece that is not empty, and its ids.
  struct Job {
    std::string_view piece;
    TokenId* ids;  // room for one for each byte
    size_t count;
  };

  virtual ~PieceModel() = default;

  /// Fills in each job's ids and their count.
  virtual void encode(std::span<Job> jobs) const = 0;
};

}  // namespace dew
