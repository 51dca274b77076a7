#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/splits/splitting.h"

namespace dew {

/// An item's metadata, held in memory until all items have been read.
struct PendingItem {
  static constexpr uint8_t kLeftOut = 255;

  uint64_t key = 0;  // a hash of its pixels, or else its text
  double number = 0;
  uint32_t class_index = 0;  // 0 where there are no classes
  uint32_t text_bytes = 0;
  uint32_t extra_bytes = 0;  // of what only some kinds of item have
  uint8_t split = 0;         // in kSplitNames, or kLeftOut
  uint8_t channels = 0;
  bool is_in_array = false;
};

/// Adjusts the splits that the hashes gave, so that none is empty and train has every class. Duplicates stay
/// together.
void repair_hashed_splits(std::span<PendingItem> items, const Ratios& ratios);

/// Splits the items in order. If they are grouped by class, each class is split separately.
void split_by_position(std::span<PendingItem> items, const Ratios& ratios);

/// Drops the training items that a held-out split duplicates. `noun` is for messages.
void leave_out_held_out_copies(std::span<PendingItem> items, const char* noun);

/// Throws if a held-out split names its classes differently from train, unless `is_intended`.
void check_held_out_classes(std::span<const PendingItem> items, const std::vector<std::string>& classes,
                            bool is_intended);

}  // namespace dew
