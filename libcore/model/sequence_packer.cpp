#include "model/sequence_packer.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace dew {

std::optional<SequencePacker::Place> SequencePacker::add(Room example) {
  constexpr int64_t kOpenSlots = 16;  // earlier ones are as good as full
  constexpr int64_t kQueryBlock = 32;
  if (example.rows > room_.rows || example.vectors > room_.vectors)
    throw InternalError("an example of {} rows does not fit in a slot of {}", example.rows, room_.rows);
  const bool is_apart = room_.rows > kSharedSlotRows && 2 * example.rows + kQueryBlock > kSharedSlotRows;
  const int64_t multiple = is_apart ? kQueryBlock : 1;
  for (int64_t slot = std::max<int64_t>(used_slots() - kOpenSlots, 0); slot < slots_; ++slot) {
    if (slot == used_slots()) used_.emplace_back();
    Room& used = used_[slot];
    const Place place{slot, round_up(used.rows, multiple), used.vectors};
    if (place.row + example.rows > room_.rows || place.vector + example.vectors > room_.vectors) continue;
    used = {round_up(place.row + example.rows, multiple), place.vector + example.vectors};
    return place;
  }
  return std::nullopt;
}

void fill_packed_sequence(Inputs& inputs, int64_t slot, int64_t row, std::span<const int32_t> ids) {
  const std::span<int32_t> all_ids = inputs.get<int32_t>("ids");
  const int64_t first = slot * (std::ssize(all_ids) / inputs.batch_size()) + row;
  std::ranges::copy(ids, all_ids.begin() + first);
  const std::span<int32_t> positions = inputs.get<int32_t>("positions").subspan(first);
  const std::span<int32_t> bounds = inputs.get<int32_t>("bounds").subspan(2 * first);
  for (size_t index = 0; index < ids.size(); ++index) {
    positions[index] = static_cast<int32_t>(index);
    bounds[2 * index] = static_cast<int32_t>(row);
    bounds[2 * index + 1] = static_cast<int32_t>(row + std::ssize(ids));
  }
}

}  // namespace dew
