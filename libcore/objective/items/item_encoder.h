#pragma once

#include "model/encoders.h"
#include "model/packed_encoder.h"
#include "objective/items/item_objective.h"

// From items to their vectors: an image in each slot of a batch, or texts packed into the slots.
namespace dew {

/// Gives the item at an index. For images, several threads call it at once.
using ItemAt = FunctionRef<const Item&(int64_t)>;

/// As many of `count` as the batch has slots.
FilledItems fill_images(const PatchEncoder& encoder, Inputs& inputs, int64_t count, ItemAt item_at);

/// A packed encoder whose slots are as long as the data's longest example.
class ItemTextEncoder {
 public:
  using Room = PackedEncoder::Room;

  /// Reads the key `causal`. Until fit() is called, an example may take `any`.
  ItemTextEncoder(Settings& settings, const ParameterScope& scope, const ModelConfig& model,
                  const ItemSchema& schema, Room any);

  const PackedEncoder& packed() const { return encoder_; }
  /// Makes room for a split's examples in the graphs that score, and perhaps in those that train.
  void fit(Room largest, bool is_trained);
  int64_t inference_batch() const { return scoring_batch(slot(false).rows); }

  Tensor operator()(Builder& graph) const { return encoder_(graph, slot(graph.options().training)); }
  static FilledItems fill(Inputs& inputs, int64_t count, FunctionRef<PooledSequences(int64_t)> example_at);

 private:
  Room slot(bool is_training) const;

  PackedEncoder encoder_;
  Room any_;
  std::optional<Room> trained_, scored_;
};

/// One vector for each image or text.
class ItemEncoder {
 public:
  ItemEncoder(Settings& settings, const ParameterScope& scope, const ModelConfig& model,
              const ItemSchema& schema, ItemPooling pooling);

  /// One of these is set.
  const std::optional<PatchEncoder>& patches() const { return patches_; }
  const std::optional<ItemTextEncoder>& text() const { return text_; }
  ItemPooling pooling() const { return pooling_; }

  /// The most tokens of an item.
  int64_t length() const { return length_; }
  int64_t inference_batch() const { return text_ ? text_->inference_batch() : scoring_batch(length_); }
  void fit(const ItemSplit& split, bool is_trained);

  Tensor operator()(Builder& graph) const;
  FilledItems fill(Inputs& inputs, int64_t count, ItemAt item_at) const;

 private:
  ItemPooling pooling_;
  int64_t length_;
  std::optional<PatchEncoder> patches_;
  std::optional<ItemTextEncoder> text_;
};

}  // namespace dew
