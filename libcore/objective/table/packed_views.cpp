#include "objective/table/packed_views.h"

#include <algorithm>

#include "data/chat/chat_packer.h"

namespace dew {

PackedViews::PackedViews(const TableSplit& split, const ViewLayout& layout, bool packs)
    : views_(layout, 0, {}) {
  using Pads = std::vector<std::pair<int64_t, int64_t>>;
  const Pads pads = packs || layout.stride > 0 ? split.padded_windows() : Pads();
  views_ = Views(layout, split.windows(), pads);
  if (!packs) return;

  std::vector<size_t> short_views;
  std::vector<int64_t> lengths;
  auto padded = pads.begin();
  for (int64_t index = 0; index < views_.count() && padded != pads.end(); ++index) {
    const Views::Place place = views_[index];
    while (padded != pads.end() && padded->first < place.window) ++padded;
    if (padded == pads.end() || padded->first != place.window || padded->second <= place.start) continue;
    full_before_.push_back(index - std::ssize(full_before_));
    if (const int64_t length = place.start + layout.context - padded->second; length > 0) {
      short_views.push_back(index);
      lengths.push_back(length);
    }
  }
  bins_ = pack_into_bins(lengths, layout.context);
  for (std::vector<size_t>& bin : bins_) {
    for (size_t& view : bin) view = short_views[view];
  }
}

std::vector<Views::Place> PackedViews::operator[](int64_t example) const {
  if (example < full_views())
    return {views_[example + (std::ranges::upper_bound(full_before_, example) - full_before_.begin())]};
  std::vector<Views::Place> places;
  for (const size_t view : bins_[example - full_views()])
    places.push_back(views_[static_cast<int64_t>(view)]);
  return places;
}

}  // namespace dew
