#include <nlohmann/json.hpp>

#include "io/image/stretch_weights.h"
#include "model/encoders.h"
#include "task/items/onnx/onnx_item_model.h"

namespace dew {
namespace {

OnnxValue doubles_constant(OnnxBuilder& onnx, std::vector<int64_t> shape, const std::vector<double>& values) {
  return onnx.constant(std::move(shape), OnnxType::f64, std::as_bytes(std::span(values)));
}

OnnxValue pad_axes(const OnnxValue& value, const std::vector<int64_t>& before_then_after) {
  if (std::ranges::max(before_then_after) == 0) return value;
  return value.apply("Pad", {value.builder->integers(before_then_after)});
}

/// From and to levels [batch, channels, height, width]. Doubles hold Pillow's sums exactly.
OnnxValue write_stretch(OnnxValue levels, const ImageShape& stored, const ImageShape& wanted) {
  OnnxBuilder& onnx = *levels.builder;
  const auto to_byte = [](const OnnxValue& sum) { return (sum + 0.5).apply("Floor").clip(0, 255); };
  const auto weights = [&](int64_t size, int64_t count) {
    return doubles_constant(onnx, {count, size}, stretch_weights(size, count));
  };
  levels = levels.cast(OnnxType::f64);
  if (stored.width != wanted.width)
    levels = to_byte(levels.apply("MatMul", {weights(stored.width, wanted.width).transpose({1, 0})}));
  if (stored.height != wanted.height)
    levels = to_byte(weights(stored.height, wanted.height).apply("MatMul", {levels}));
  if (stored.channels <= wanted.channels) return levels;
  const OnnxValue luma = doubles_constant(onnx, {3, 1, 1}, {19595 / 0x1p16, 38470 / 0x1p16, 7471 / 0x1p16});
  return to_byte((levels * luma).apply("ReduceSum", {onnx.integers({1})}));
}

/// As PatchGrid::cut() does it, from the file's input to [batch, patches, values].
OnnxValue write_patches(const OnnxValue& pixels, const ImageShape& stored, const PatchGrid& grid) {
  const auto [across, down, deep] = grid.extent();
  const int64_t side = grid.side;
  const int64_t channels = grid.image.channels;
  OnnxValue levels = pixels.cast(OnnxType::f32);
  if (!grid.is_published()) {
    levels = (levels / 127.5 - 1.0).reshape({0, stored.frames, stored.height, stored.width, channels});
    return pad_axes(levels, {0, 0, 0, 0, 0, 0, deep * grid.frames - stored.frames,
                             down * side - stored.height, across * side - stored.width, 0})
        .reshape({0, deep, grid.frames, down, side, across, side * channels})
        .transpose({0, 1, 3, 5, 2, 4, 6})
        .reshape({0, grid.count(), grid.values()});
  }
  levels = levels.transpose({0, 3, 1, 2});
  if (stored != grid.image) levels = write_stretch(levels, stored, grid.image).cast(OnnxType::f32);
  const auto per_channel = [&](const std::vector<double>& values) {
    const std::vector<float> floats(values.begin(), values.end());
    return pixels.builder->constant({channels, 1, 1}, OnnxType::f32, std::as_bytes(std::span(floats)));
  };
  // Grey is broadcast to colour here.
  return ((levels / 255.0 - per_channel(grid.mean)) / per_channel(grid.deviation))
      .reshape({0, channels, down, side, across, side})
      .transpose({0, 2, 4, 1, 3, 5})
      .reshape({0, grid.count(), grid.values()});
}

}  // namespace

OnnxValue write_image_vectors(OnnxItemModel& items, ItemPooling pooling, Json& about) {
  const ModelConfig& config = items.model.config;
  const ItemSchema& schema = items.model.schema();
  const ImageShape& stored = schema.image.value();
  OnnxPort port{"pixels", OnnxType::u8, {"batch", stored.height, stored.width, stored.channels}, "0 to 255"};
  if (stored.frames > 1) port.shape.insert(port.shape.begin() + 1, stored.frames);
  const OnnxValue pixels = items.onnx.input(port);

  const PatchEncoder encoder({}, config);
  const auto graph = items.build([&](Builder& builder) { return encoder(builder, encoder.all_patches()); });
  const int64_t features = std::ranges::find(graph.first.values, "patches", &Value::name)->shape.cols;
  const int64_t first = config.class_token ? 1 : 0;
  const OnnxValue patches = pad_axes(write_patches(pixels, stored, encoder.grid()),
                                     {0, first, 0, 0, 0, features - encoder.grid().values()});
  const OnnxValue batch = pixels.size(0);
  const OnnxValue length = batch.like(static_cast<double>(encoder.length()));
  const OnnxValue places = items.onnx.range(length).expand({batch, length}).reshape({-1, 1});
  const OnnxValue hidden = items
                               .write(graph, batch,
                                      {{"patches", patches.reshape({-1, features})},
                                       {"patches.positions", places},
                                       {"class_token", places * 0.0},
                                       {"is_class_token", (places < 1.0).cast(OnnxType::f32)},
                                       {"is_patch", (places >= 1.0).cast(OnnxType::f32)}})
                               .reshape({-1, encoder.length(), config.width});

  const auto mean_of = [&](int64_t begin, int64_t end) {
    return hidden.slice(1, begin, end)
        .apply("ReduceMean", {}, {{"axes", std::vector<int64_t>{1}}, {"keepdims", int64_t{0}}});
  };
  std::vector parts = {mean_of(0, pooling == ItemPooling::mean ? encoder.length() : 1)};
  if (pooling == ItemPooling::first_and_mean) parts.push_back(mean_of(1, encoder.length()));

  const Resampling resampling = schema.resampling.value_or(Resampling{});
  about.update({{"dimensions", std::ssize(parts) * config.width},
                {"image", schema.to_json().at("image")},
                {"fit", kFitNames.at(static_cast<size_t>(schema.fit))},
                {"filter", kFilterNames.at(static_cast<size_t>(resampling.filter))},
                {"short_side", resampling.short_side}});
  return concat(parts, 1);
}

}  // namespace dew
