#include "tokenizer/corpus_encoder.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "tokenizer/batch_reader.h"
#include "tokenizer/encoder.h"

namespace dew {
namespace {

/// Shared between the threads' caches.
constexpr size_t kTotalCacheBytes = 120'000'000;
constexpr size_t kMinCacheBytes = 2'000'000;
/// With more threads than this, one thread that parsed JSONL alone would be the bottleneck, so all share the
/// reading.
constexpr int kMaxThreadsForOneReader = 4;

// Both are aligned to avoid false sharing: each is written for every piece or part.
struct alignas(64) ThreadEncoder {
  Encoder encoder;
};

struct alignas(64) EncodedBlock {
  std::vector<TokenId> ids;
  std::vector<size_t> part_ends;  // in `ids`
};

struct EncodedBatch {
  TextBatch source;
  std::vector<EncodedBlock> blocks;  // at least as many as the source's; spare ones keep their memory

  void encode_block(size_t index, Encoder& encoder, bool allow_special) {
    EncodedBlock& block = blocks[index];
    block.ids.clear();
    block.part_ends.clear();
    for (const TextPart& part : source.blocks[index]) {
      encoder.encode(part.text, allow_special, block.ids, part.preceding);
      block.part_ends.push_back(block.ids.size());
    }
  }

  void deliver(FunctionRef<void(const EncodedPart&)> sink) const {
    for (size_t index = 0; index < source.blocks.size(); ++index) {
      const std::span<const TokenId> ids = blocks[index].ids;
      auto end = blocks[index].part_ends.begin();
      size_t begin = 0;
      for (const TextPart& part : source.blocks[index]) {
        sink({.text = part.text,
              .ids = ids.subspan(begin, *end - begin),
              .ends_document = part.ends_document});
        begin = *end++;
      }
    }
  }
};

}  // namespace

void encode_corpus(const Tokenizer& tokenizer, DocumentReader& documents, const CorpusEncoding& options,
                   FunctionRef<void(const EncodedPart&)> sink) {
  BatchReader reader(documents,
                     BatchReader::Options::to_encode(tokenizer, options.allow_special, options.block_bytes));
  const size_t cache_bytes =
      std::clamp(kTotalCacheBytes / thread_count(), kMinCacheBytes, Encoder::kDefaultCacheBytes);
  std::vector<ThreadEncoder> encoders(thread_count(), ThreadEncoder{Encoder(tokenizer, cache_bytes)});

  // One batch is read, one encoded and one delivered at a time, so that no thread waits for a serial stage.
  std::array<EncodedBatch, 3> batches;
  EncodedBatch* next = &batches.at(0);
  EncodedBatch* current = &batches.at(1);
  EncodedBatch* previous = &batches.at(2);
  const bool overlaps_reading = thread_count() <= kMaxThreadsForOneReader;
  for (bool has_more = reader.read(current->source); has_more;) {
    const size_t blocks = current->source.blocks.size();
    current->blocks.resize(std::max(blocks, current->blocks.size()));
    parallel_for(static_cast<int64_t>(blocks) + 2, [&](int64_t task) {
      if (task == 0) return previous->deliver(sink);
      if (task > 1)
        return current->encode_block(task - 2, encoders[thread_index()].encoder, options.allow_special);
      if (overlaps_reading) has_more = reader.read(next->source);
    });
    if (!overlaps_reading) has_more = reader.read(next->source);
    next = std::exchange(previous, std::exchange(current, next));
  }
  previous->deliver(sink);
}

}  // namespace dew
