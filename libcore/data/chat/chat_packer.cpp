#include "data/chat/chat_packer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "base/error.h"

namespace dew {

std::vector<int64_t> StoredConversation::bounds() const {
  std::vector<int64_t> all = {0};
  all.insert(all.end(), breaks.begin(), breaks.end());
  all.push_back(length());
  return all;
}

std::vector<std::vector<size_t>> pack_into_bins(std::span<const int64_t> lengths, int64_t room,
                                                int64_t most) {
  std::multimap<int64_t, size_t, std::greater<>> waiting;  // longest first, and then oldest
  for (size_t index = 0; index < lengths.size(); ++index) {
    if (lengths[index] > room) throw InternalError("{} ids packed into {}", lengths[index], room);
    waiting.emplace(lengths[index], index);
  }
  std::vector<std::vector<size_t>> bins;
  while (!waiting.empty()) {
    std::vector<size_t>& bin = bins.emplace_back();
    int64_t left = room;
    for (auto best = waiting.begin(); best != waiting.end() && std::ssize(bin) < most;
         best = waiting.lower_bound(left)) {
      left -= best->first;
      bin.push_back(best->second);
      waiting.erase(best);
    }
    std::ranges::sort(bin);
  }
  std::ranges::sort(bins);
  return bins;
}

ChatPacker::ChatPacker(const AtomicFolder& folder, const ArrayWriter::Layout& ids, Rules rules)
    : rules_(rules),
      documents_(folder, ids),
      weights_(folder, {.name = ids.name + ".weights", .element_bytes = 1, .shard_bytes = ids.shard_bytes}),
      window_ends_(folder, {.name = ids.name + ".window_ends",
                            .element_bytes = sizeof(int64_t),
                            .shard_bytes = ids.shard_bytes}) {}

void ChatPacker::add(StoredConversation conversation) {
  ++conversations_;
  if (conversation.breaks.empty() || rules_.holds_pairs) return add_example(std::move(conversation));
  const int64_t id_bytes = std::ssize(conversation.ids) / conversation.length();
  const std::vector<int64_t> bounds = conversation.bounds();
  for (size_t index = 0; index + 1 < bounds.size(); ++index) {
    const int64_t length = bounds[index + 1] - bounds[index];
    add_example({.ids = conversation.ids.substr(bounds[index] * id_bytes, length * id_bytes),
                 .weights = conversation.weights.substr(bounds[index], length)});
  }
}

void ChatPacker::add_example(StoredConversation example) {
  counts_.learnt += std::ranges::count(example.weights, 1);
  pooled_ids_ += example.length();
  pool_.push_back(std::move(example));
  if (pooled_ids_ > rules_.pool_ids) write_pool();
}

void ChatPacker::write_pool() {
  std::vector<int64_t> lengths(pool_.size());
  std::ranges::transform(pool_, lengths.begin(), &StoredConversation::length);
  for (const std::vector<size_t>& window : pack_into_bins(lengths, rules_.context + 1)) {
    const int64_t first = documents_.tokens();
    for (const size_t index : window) {
      const StoredConversation& one = pool_[index];
      const int64_t id_bytes = std::ssize(one.ids) / one.length();
      const std::vector<int64_t> bounds = one.bounds();
      for (size_t next = 1; next < bounds.size(); ++next) {
        documents_.append(std::string_view(one.ids).substr(bounds[next - 1] * id_bytes,
                                                           (bounds[next] - bounds[next - 1]) * id_bytes));
        documents_.end_document();
      }
      weights_.append(one.weights);
    }
    const int64_t end = documents_.tokens();
    window_ends_.append(bytes_of(std::span(&end, 1)));
    counts_.longest_window = std::max(counts_.longest_window, end - first);
  }
  pool_.clear();
  pooled_ids_ = 0;
}

Manifest::SplitEntry ChatPacker::finish() {
  write_pool();
  counts_.weights = weights_.finish();
  counts_.window_ends = window_ends_.finish();
  Manifest::SplitEntry entry = documents_.finish(rules_.context, rules_.context);
  entry.windows = counts_.window_ends.elements;
  entry.chat = counts_;
  return entry;
}

}  // namespace dew
