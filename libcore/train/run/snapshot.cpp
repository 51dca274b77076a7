#include "train/run/snapshot.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/parallel.h"
#include "train/step/moving_average.h"

namespace dew {
namespace {

constexpr int64_t kCopyBlock = 1 << 19;  // floats in a huge page

/// `open` gives a pool's floats, and is asked once for each.
std::vector<StoredTensor> tensors_at(const std::vector<Snapshot::Place>& places,
                                     FunctionRef<std::span<float>(const Snapshot::Place&)> open) {
  std::map<std::string, std::span<float>> opened;
  std::vector<StoredTensor> tensors;
  for (const Snapshot::Place& place : places) {
    if (!opened.contains(place.pool)) opened[place.pool] = open(place);
    tensors.push_back({place.name, place.parameter->dimensions(),
                       opened[place.pool].subspan(place.offset, place.parameter->shape.size())});
  }
  return tensors;
}

}  // namespace

std::vector<Snapshot::Place> Snapshot::places_of(const ParameterLayout& layout, const TrainConfig& config,
                                                 Contents contents) {
  const bool resumable = contents != Contents::model;
  const auto is_averaged = [&](const Parameter& one) { return config.train.ema > 0 && one.trainable; };
  const int64_t masters = layout.trainable_size();
  std::vector<Place> places;
  for (const Parameter& one : layout.all()) {
    if (!one.trainable) continue;
    places.push_back(is_averaged(one)
                         ? Place{one.name, &one, pools::kAverage, layout.trainable_size(), one.offset}
                         : Place{one.name, &one, pools::kWeights, masters, one.offset});
  }
  if (!resumable) return places;
  for (const OptimizerState& state : optimizer_state(config.optimizer, layout)) {
    for (const Parameter& one : layout.all()) {
      if (!state.covers(one)) continue;
      places.push_back(
          {state.name_for(one), &one, state.pool, state.range.size(), one.offset - state.range.begin});
    }
  }
  for (const Parameter& one : layout.all()) {
    if (!is_averaged(one)) continue;
    places.push_back(
        {std::string(kOptimizerPrefix) + "trained." + one.name, &one, pools::kWeights, masters, one.offset});
  }
  return places;
}

Snapshot::Snapshot(Weights& weights, const TrainConfig& config, Options options) {
  tensors_ = tensors_at(places_of(weights.layout(), config, options.contents), [&](const Place& place) {
    const std::span<float> view = views_.emplace_back(weights.memory(), place.pool, place.pool_size).values();
    if (options.room.empty()) return view;

    const std::span<float> copy = options.room.first(view.size());
    options.room = options.room.subspan(view.size());
    parallel_blocks(std::ssize(view), kCopyBlock, [&](int64_t begin, int64_t end) {
      std::copy(view.begin() + begin, view.begin() + end, copy.begin() + begin);
    });
    return copy;
  });
}

Snapshot::Size Snapshot::size_of(const ParameterLayout& layout, const TrainConfig& config) {
  Size size;
  std::set<std::string> pools;
  for (const Place& place : places_of(layout, config)) {
    ++size.tensors;
    if (pools.insert(place.pool).second) size.room += place.pool_size;
    size.bytes += place.parameter->shape.size() * dew::size_of(DType::f32);
  }
  return size;
}

void Snapshot::restore(Weights& weights, const TrainConfig& config, const Checkpoint& checkpoint) {
  weights.edit([&](std::span<float> masters) {
    std::deque<HostView> views;
    checkpoint.read(tensors_at(places_of(weights.layout(), config), [&](const Place& place) {
      if (place.pool == pools::kWeights) return masters;
      return views.emplace_back(weights.memory(), place.pool, place.pool_size).values();
    }));
    for (HostView& view : views) view.push();
  });
}

}  // namespace dew
