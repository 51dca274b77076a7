#include "infer/generate/sequence_cache.h"

#include <algorithm>

namespace dew {
namespace {

bool overlaps(const SequenceCache::Extent& extent, int64_t start, int64_t size) {
  return extent.start < start + size && start < extent.start + extent.size;
}

}  // namespace

int64_t shared_length(std::span<const TokenId> left, std::span<const TokenId> right) {
  return std::ranges::mismatch(left, right).in1 - left.begin();
}

int64_t SequenceCache::oldest_in(const Extent& extent) const {
  return decoder_.ring() > 0 ? std::max(extent.oldest, std::ssize(extent.ids) - decoder_.ring()) : 0;
}

/// A shared prefix is of no use once the ring has lost part of the window that follows it.
int64_t SequenceCache::usable_prefix(const Extent& extent, std::span<const TokenId> ids) const {
  const ModelConfig& model = decoder_.config();
  const int64_t shared = shared_length(extent.ids, ids);
  const bool is_whole = op::window_first(shared, model.window) >= oldest_in(extent);
  return is_whole && extent.is_long == model.is_long(std::ssize(ids) + 1) ? shared : 0;
}

bool SequenceCache::is_ring_free(int64_t start, int64_t size, const Extent& owner) const {
  return std::ranges::none_of(extents_, [&](const Extent& other) {
    return &other != &owner && other.ring_start < start + ring_size(size) &&
           start < other.ring_start + ring_size(other.size);
  });
}

int64_t SequenceCache::first_ring_gap(const Extent& owner) const {
  if (is_ring_free(0, owner.size, owner)) return 0;
  int64_t first = INT64_MAX;
  for (const Extent& other : extents_) {
    const int64_t end = other.ring_start + ring_size(other.size);
    if (&other != &owner && end < first && is_ring_free(end, owner.size, owner)) first = end;
  }
  return first;
}

int64_t SequenceCache::known_prefix(std::span<const TokenId> ids) const {
  int64_t longest = 0;
  for (const Extent& extent : extents_) longest = std::max(longest, usable_prefix(extent, ids));
  return longest;
}

bool SequenceCache::is_free(int64_t start, int64_t size) const {
  const auto is_in_the_way = [&](const Extent& other) {
    return other.in_use && overlaps(other, start, size);
  };
  return start + size <= std::max(budget_, size) && std::ranges::none_of(extents_, is_in_the_way);
}

/// The lowest start that overlaps neither `spared` nor an extent in use. It may exceed the budget.
int64_t SequenceCache::first_gap(int64_t size, const Extent* spared) const {
  int64_t start = 0;
  for (const Extent& other : extents_) {
    if ((other.in_use || &other == spared) && overlaps(other, start, size)) start = other.start + other.size;
  }
  return start;
}

void SequenceCache::forget_under(const Extent& extent) {
  std::erase_if(extents_, [&](const Extent& other) {
    return !other.in_use && overlaps(other, extent.start, extent.size);
  });
}

SequenceCache::Extent* SequenceCache::open(std::span<const TokenId> ids, int64_t size) {
  int64_t shared = known_prefix(ids);
  Extent* source = nullptr;
  for (Extent& other : extents_) {
    if (shared < kMinShared || usable_prefix(other, ids) < shared) continue;
    source = &other;
    if (other.in_use || !is_free(other.start, size) || !is_ring_free(other.ring_start, size, other)) continue;
    other.size = size;  // reused in place
    other.in_use = true;
    other.oldest = oldest_in(other);
    other.ids.resize(shared);
    forget_under(other);
    return &other;
  }

  int64_t start = first_gap(size, source);
  if (!is_free(start, size)) {
    source = nullptr;
    start = first_gap(size, nullptr);
    if (!is_free(start, size)) return nullptr;
  }
  const auto next = std::ranges::find_if(extents_, [&](const Extent& other) { return other.start >= start; });
  Extent& extent = *extents_.insert(next, {.start = start, .size = size});
  forget_under(extent);
  extent.ring_start = first_ring_gap(extent);
  extent.is_long = decoder_.config().is_long(std::ssize(ids) + 1);
  if (source != nullptr) {
    reserve();
    decoder_.copy({source->start, source->ring_start}, {start, extent.ring_start}, shared);
    extent.oldest = oldest_in(*source);
    extent.ids.assign(ids.begin(), ids.begin() + shared);
  }
  return &extent;
}

void SequenceCache::close(Extent& extent) {
  extent.in_use = false;
  extent.size = std::ssize(extent.ids);
  if (extent.size >= kMinShared) return;
  extents_.erase(std::ranges::find(extents_, extent.start, &Extent::start));
}

void SequenceCache::reserve() {
  Decoder::Slots ends;
  for (const Extent& extent : extents_) {
    ends.full = std::max(ends.full, extent.start + extent.size);
    ends.ring = std::max(ends.ring, extent.ring_start + ring_size(extent.size));
  }
  const auto grown = [&](int64_t now, int64_t end, int64_t most) {
    return end > now ? std::max(end, std::min(2 * now, most)) : now;
  };
  const Decoder::Slots now = decoder_.slots();
  decoder_.reserve(grown(now.full, ends.full, budget_),
                   grown(now.ring, ends.ring, std::min(budget_, std::ssize(extents_) * decoder_.ring())));
}

}  // namespace dew
