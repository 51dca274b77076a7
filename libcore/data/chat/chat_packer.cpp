#include "data/chat/chat_packer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/function_ref.h"

namespace dew {
namespace {

/// Calls `visit(ids, weights)` with the bytes of each of its examples.
void for_each_example(const StoredConversation& conversation,
                      FunctionRef<void(std::string_view, std::string_view)> visit) {
  const int64_t id_bytes = std::ssize(conversation.ids) / conversation.length();
  const std::vector<int64_t> bounds = conversation.bounds();
  for (size_t index = 0; index + 1 < bounds.size(); ++index) {
    const int64_t length = bounds[index + 1] - bounds[index];
    visit(std::string_view(conversation.ids).substr(bounds[index] * id_bytes, length * id_bytes),
          std::string_view(conversation.weights).substr(bounds[index], length));
  }
}

}  // namespace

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
  for_each_example(conversation, [&](std::string_view ids, std::string_view weights) {
    add_example({.ids = std::string(ids), .weights = std::string(weights)});
  });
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
      for_each_example(pool_[index], [&](std::string_view ids, std::string_view weights) {
        documents_.append(ids);
        documents_.end_document();
        weights_.append(weights);
      });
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
