#include "data/table/sort/key_table.h"

#include <algorithm>
#include <numeric>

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
  std::vector<uint32_t> codes(size());
  std::iota(codes.begin(), codes.end(), 1);
  std::ranges::sort(codes, {}, [&](uint32_t code) { return key(code); });
  return codes;
}

}  // namespace dew
