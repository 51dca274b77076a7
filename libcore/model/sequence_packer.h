#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/executor.h"

// Short sequences share the rows of a batch's slot, so that little is computed for padding. Each attends only
// to itself, and counts its positions from 0.
namespace dew {

/// Up to this many rows, the CPU adds a query's keys in one run, so no sequence's bits depend on its
/// neighbours. In a longer slot, the packer keeps long sequences apart to the same end.
constexpr int64_t kSharedSlotRows = 512;

/// Gives examples their rows, each in the first slot that has room.
class SequencePacker {
 public:
  /// What a slot holds, or an example takes.
  struct Room {
    int64_t rows = 0;
    int64_t vectors = 0;  // pooled from those rows
  };
  struct Place {
    int64_t slot = 0;
    int64_t row = 0;  // within the slot
    int64_t vector = 0;
  };

  SequencePacker(int64_t slots, Room room) : slots_(slots), room_(room) {}

  /// Nothing if no slot has room. An empty one must have.
  std::optional<Place> add(Room example);
  int64_t used_slots() const { return std::ssize(used_); }

 private:
  int64_t slots_;
  Room room_;
  std::vector<Room> used_;
};

/// Fills the inputs "ids", "positions" and "bounds", whose other rows may stay at zero.
void fill_packed_sequence(Inputs& inputs, int64_t slot, int64_t row, std::span<const int32_t> ids);

}  // namespace dew
