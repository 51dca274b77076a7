#pragma once

#include <string>
#include <vector>

#include "io/documents.h"

// How several processes share one corpus.
namespace dew {

/// A shard's run of the files, of which there must be one at least for each shard.
std::vector<std::string> files_of_shard(const std::vector<std::string>& paths, Seat shard);

std::string identity_of_files(const std::vector<std::string>& paths);

/// Keeps, of the chunks of a corpus, the documents whose number leaves the shard's rank as its remainder.
class DocumentDealer {
 public:
  explicit DocumentDealer(Seat shard) : shard_(shard) {}
  void thin_out(DocumentChunk& chunk);

 private:
  Seat shard_;
  int64_t document_ = 0;
};

}  // namespace dew
