#include "data/chat/packed_pairs.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "data/chat/chat_packer.h"
#include "data/text/windows.h"

namespace dew {
namespace {

constexpr int64_t kPairsPerTask = 512;

PreferencePair::Side read_side(const TextSplit& split, int64_t document) {
  const int64_t first = document == 0 ? 0 : split.document_end(document - 1);
  const int64_t length = split.document_end(document) - first;
  if (length < kMinWindowIds || length > split.context())
    throw_damaged(split.folder(), "its conversations are out of order");
  PreferencePair::Side side{std::vector<TokenId>(length), std::vector<float>(length)};
  split.read_conversation(first, side.ids, side.weights);
  return side;
}

}  // namespace

int64_t PreferencePair::shared_rows(int64_t max_rows) const {
  const auto is_shared = [&](int64_t row) {
    return chosen.ids[row] == rejected.ids[row] && chosen.weights[row + 1] == 0 &&
           rejected.weights[row + 1] == 0;
  };
  int64_t shared = 0;
  while (shared < std::min(chosen.rows(), rejected.rows()) && is_shared(shared)) ++shared;
  return chosen.rows() + rejected.rows() - shared <= max_rows ? shared : 0;
}

PreferencePair read_pair(const TextSplit& split, int64_t index) {
  PreferencePair pair;
  pair.chosen = read_side(split, 2 * index);
  pair.rejected = read_side(split, 2 * index + 1);
  return pair;
}

std::vector<int64_t> rows_of_pairs(const TextSplit& split, int64_t max_shared_rows) {
  std::vector<int64_t> rows(split.windows());
  parallel_blocks(split.windows(), kPairsPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      rows[index] = read_pair(split, index).rows(max_shared_rows);
  });
  return rows;
}

PackedPairs::PackedPairs(const TextSplit& split, ChatPacking packing, int64_t max_shared_rows)
    : split_(&split) {
  const std::vector<int64_t> rows = rows_of_pairs(split, max_shared_rows);
  if (const int64_t longest = std::ranges::max(rows); longest > packing.length) {
    throw UsageError(
        "{}: has a pair of {} tokens in {}, and the run's windows hold {}; set train.pack.length to that",
        split.folder().string(), longest, split.name(), packing.length);
  }
  windows_ = pack_into_bins(rows, packing.length, packing.conversations);
}

std::vector<PreferencePair> PackedPairs::read(int64_t window) const {
  std::vector<PreferencePair> pairs;
  for (const size_t index : windows_[window])
    pairs.push_back(read_pair(*split_, static_cast<int64_t>(index)));
  return pairs;
}

}  // namespace dew
