#include "data/table/sort/key_table.h"

#include <algorithm>
#include <utility>

namespace dew {

uint32_t KeyTable::add(std::string_view key) {
  const Probe probe(key);
  Slot& slot = slots_[slot_of(probe)];
  if (slot.code != kNone) return slot.code;
  text_ += key;
  ends_.push_back(text_.size());
  slot = {probe.head, probe.tail, size()};
  // A small table can afford to be sparse, and each collision costs a mispredicted branch.
  constexpr size_t kMostSparseSlots = 4096;
  if (size() > slots_.size() / (slots_.size() < kMostSparseSlots ? 8 : 2)) grow();
  return size();
}

void KeyTable::grow() {
  HugeVector<Slot> larger(2 * slots_.size());
  const size_t mask = larger.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.code == kNone) continue;
    size_t index = hash_of(slot.head, slot.tail) & mask;
    while (larger[index].code != kNone) index = (index + 1) & mask;
    larger[index] = slot;
  }
  slots_.swap(larger);
}

std::vector<uint32_t> KeyTable::sorted_codes() const {
  std::string_view shared = size() > 0 ? key(1) : "";
  for (uint32_t code = 2; code <= size(); ++code)
    shared = shared.substr(0, std::ranges::mismatch(shared, key(code)).in1 - shared.begin());
  // Eight bytes after what all keys share nearly always decide, without a cache miss.
  std::vector<std::pair<uint64_t, uint32_t>> heads(size());
  for (uint32_t code = 1; code <= size(); ++code) {
    uint64_t head = 0;
    key(code).copy(reinterpret_cast<char*>(&head), sizeof head, shared.size());
    heads[code - 1] = {__builtin_bswap64(head), code};
  }
  std::ranges::sort(heads, [&](const auto& first, const auto& second) {
    return first.first != second.first ? first.first < second.first : key(first.second) < key(second.second);
  });
  std::vector<uint32_t> codes;
  codes.reserve(size());
  for (const auto& [head, code] : heads) codes.push_back(code);
  return codes;
}

}  // namespace dew
