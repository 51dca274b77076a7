#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/huge_pages.h"
#include "io/table/short_text.h"

namespace dew {

/// Interns strings as codes from 1, in the order added. Lookups are thread-safe while nothing is added.
class KeyTable {
 public:
  static constexpr uint32_t kNone = 0;

  /// A key in a slot's form. A short key is inlined, which saves two cache misses; a long one is hashed.
  struct Probe {
    static constexpr size_t kMaxWholeBytes = 11;

    Probe() = default;
    explicit Probe(std::string_view key);
    bool is_whole() const { return text.size() <= kMaxWholeBytes; }

    std::string_view text;
    uint64_t head = 0;
    uint32_t tail = 0;
  };

  [[gnu::always_inline]] uint32_t find(std::string_view key) const { return find(Probe(key)); }
  [[gnu::always_inline]] uint32_t find(const Probe& probe) const { return slots_[slot_of(probe)].code; }
  /// Inlined, since GCC drops the call of a function that only prefetches.
  [[gnu::always_inline]] void prefetch(const Probe& probe) const {
    __builtin_prefetch(&slots_[hash_of(probe.head, probe.tail) & (slots_.size() - 1)]);
  }
  /// Returns its code, old or new.
  uint32_t add(std::string_view key);

  std::string_view key(uint64_t code) const {
    return {text_.data() + ends_[code - 1], ends_[code] - ends_[code - 1]};
  }
  uint32_t size() const { return static_cast<uint32_t>(ends_.size() - 1); }
  /// In the bytewise order of their keys.
  std::vector<uint32_t> sorted_codes() const;

  size_t text_bytes() const { return text_.size(); }
  size_t memory_bytes() const {
    return text_.size() + ends_.size() * sizeof(size_t) + slots_.size() * sizeof(Slot);
  }

 private:
  struct Slot {
    uint64_t head = 0;
    uint32_t tail = 0;
    uint32_t code = kNone;
  };

  /// Where the key is, or else where it would go.
  [[gnu::always_inline]] size_t slot_of(const Probe& wanted) const {
    const size_t mask = slots_.size() - 1;
    for (size_t index = hash_of(wanted.head, wanted.tail) & mask;; index = (index + 1) & mask) {
      const Slot& slot = slots_[index];
      if (slot.code == kNone) return index;
      if (slot.head == wanted.head && slot.tail == wanted.tail &&
          (wanted.is_whole() || key(slot.code) == wanted.text))
        return index;
    }
  }

  static size_t hash_of(uint64_t head, uint32_t tail) {
    const uint64_t mixed = (head ^ (head >> 32) ^ (uint64_t{tail} << 29)) * 0x9e3779b97f4a7c15ULL;
    return ((mixed ^ (mixed >> 29)) * 0xbf58476d1ce4e5b9ULL) >> 32;
  }

  void grow();

  HugeVector<Slot> slots_ = HugeVector<Slot>(16);  // a power of two, and at most half full
  std::string text_;
  std::vector<size_t> ends_{0};
};

[[gnu::always_inline]] inline KeyTable::Probe::Probe(std::string_view key) : text(key) {
  if (!is_whole()) {
    head = std::hash<std::string_view>()(key);
    tail = UINT32_MAX;
    return;
  }
  tail = static_cast<uint32_t>(key.size());
  if (key.size() >= sizeof head) {
    std::memcpy(&head, key.data(), sizeof head);
    for (const unsigned char byte : key.substr(sizeof head)) tail = tail << 8 | byte;
  } else if (!key.empty()) {
    head = table::short_text_word(key);
  }
}

}  // namespace dew
