#include "objective/items/item_encoder.h"

#include <fmt/format.h>

#include <numeric>

#include "base/parallel.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr auto kClassPoolingInput = "class_pooling";

/// The class token's last hidden state, and beside it perhaps the mean of the patches'.
Tensor pool_class_token(Builder& graph, const PatchEncoder& encoder, bool with_mean) {
  const Tensor hidden = encoder(graph, encoder.all_patches());
  const Tensor rows =
      graph.batch_input(kClassPoolingInput, DType::i32, {with_mean ? encoder.length() : 1, 1});
  if (!with_mean) return layers::take_rows(graph, "pooled", hidden, rows);
  const Tensor sums = layers::segment_sum(graph, "pooled.sums", hidden, rows, 2);
  const Tensor means =
      layers::pool(graph, "pooled", sums, graph.batch_input("pooling", DType::f32, {2, 1}), 1);
  return layers::reshape(graph, means, 2 * hidden.cols);
}

void fill_class_pooling(Inputs& inputs, int64_t slot, int64_t length, bool with_mean) {
  const std::span<int32_t> rows = inputs.cleared<int32_t>(kClassPoolingInput, slot);
  std::ranges::fill(rows, static_cast<int32_t>(2 * slot + 1));
  rows.front() = static_cast<int32_t>(slot * (with_mean ? 2 : length));
  if (with_mean)
    std::ranges::copy(std::array{1.F, 1 / static_cast<float>(length - 1)},
                      inputs.cleared<float>("pooling", slot).begin());
}

}  // namespace

FilledItems fill_images(const PatchEncoder& encoder, Inputs& inputs, int64_t count, ItemAt item_at) {
  count = std::min(count, inputs.batch_size());
  parallel_for(count, [&](int64_t slot) {
    encoder.fill(inputs, slot, encoder.all_patches(), encoder.grid().cut(item_at(slot).image));
  });
  FilledItems filled{.rows = std::vector<int64_t>(count), .slots = count, .tokens = count * encoder.length()};
  std::iota(filled.rows.begin(), filled.rows.end(), 0);
  return filled;
}

ItemTextEncoder::ItemTextEncoder(Settings& settings, const ParameterScope& scope, const ModelConfig& model,
                                 const ItemSchema& schema, Room any)
    : encoder_(scope, model, settings.boolean("causal", false)), any_(any) {
  if (model.context >= schema.text_length) return;
  settings.refuse("kind", fmt::format("is for texts of up to {} tokens, and model.context is {}; raise that, "
                                      "or make the dataset with a shorter --context",
                                      schema.text_length, model.context));
}

void ItemTextEncoder::fit(Room largest, bool is_trained) {
  const auto grow = [&](std::optional<Room>& room) {
    const Room before = room.value_or(largest);
    room = {std::max(before.rows, largest.rows), std::max(before.vectors, largest.vectors)};
  };
  if (is_trained) grow(trained_);
  grow(scored_);
}

ItemTextEncoder::Room ItemTextEncoder::slot(bool is_training) const {
  constexpr int64_t kMinRows = 64;  // in fewer, short texts would leave much room unused
  const Room largest = (is_training ? trained_ : scored_).value_or(any_);
  return {std::max(round_up(largest.rows, 16), kMinRows), largest.vectors};
}

FilledItems ItemTextEncoder::fill(Inputs& inputs, int64_t count,
                                  FunctionRef<PooledSequences(int64_t)> example_at) {
  PackedEncoder::Batch batch(inputs);
  FilledItems filled;
  while (batch.examples() < count) {
    const std::optional<int64_t> row = batch.add(example_at(batch.examples()));
    if (!row) break;
    filled.rows.push_back(*row);
  }
  filled.slots = batch.slots();
  filled.tokens = batch.tokens();
  return filled;
}

ItemEncoder::ItemEncoder(Settings& settings, const ParameterScope& scope, const ModelConfig& model,
                         const ItemSchema& schema, ItemPooling pooling)
    : pooling_(pooling), length_(schema.image ? model.context : schema.text_length) {
  if (schema.image) {
    patches_.emplace(scope, model);
  } else {
    text_.emplace(settings, scope, model, schema, ItemTextEncoder::Room{length_, 1});
  }
}

void ItemEncoder::fit(const ItemSplit& split, bool is_trained) {
  if (text_) text_->fit({split.largest().tokens, 1}, is_trained);
}

Tensor ItemEncoder::operator()(Builder& graph) const {
  if (!patches_) return text_.value()(graph);
  if (pooling_ == ItemPooling::mean) return patches_->pooled(graph);
  return pool_class_token(graph, *patches_, pooling_ == ItemPooling::first_and_mean);
}

FilledItems ItemEncoder::fill(Inputs& inputs, int64_t count, ItemAt item_at) const {
  if (!patches_) {
    return ItemTextEncoder::fill(inputs, count, [&](int64_t index) {
      PooledSequences example;
      example.add(item_at(index).ids, pooling_);
      return example;
    });
  }
  FilledItems filled = fill_images(*patches_, inputs, count, item_at);
  for (int64_t slot = 0; pooling_ != ItemPooling::mean && slot < filled.slots; ++slot)
    fill_class_pooling(inputs, slot, length_, pooling_ == ItemPooling::first_and_mean);
  return filled;
}

}  // namespace dew
