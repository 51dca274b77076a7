#include <limits>
#include <nlohmann/json.hpp>

#include "interop/exporters.h"
#include "interop/hf/sentence_settings.h"
#include "model/text_transformer.h"
#include "task/items/onnx/onnx_item_model.h"
#include "tokenizer/formats/json_field.h"

namespace dew {
namespace {

/// Where each row's text lies, whichever side is padded.
struct OnnxTextSpans {
  explicit OnnxTextSpans(const OnnxValue& given)
      : mask(given),
        first(mask.cast(OnnxType::f32).argmax()),
        count(mask.sum()),
        places(mask.builder->range(mask.size(1)) - first) {}

  OnnxValue mask;          // [batch, length]
  OnnxValue first, count;  // [batch, 1]
  OnnxValue places;        // [batch, length], from 0 at the text's first token
};

/// [batch, length, width]
OnnxValue write_hidden_states(OnnxItemModel& items, const ModelSource& trunk, const OnnxValue& ids,
                              const OnnxTextSpans& spans) {
  const ModelConfig& config = trunk.model_config();
  const auto graph = items.build([&](Builder& builder) {
    const AttentionInputs attention = sequence_inputs(builder, config.context, trunk.is_causal());
    return TextTransformer({}, config, /*has_head=*/false)(
        builder, builder.batch_input("ids", DType::i32, {config.context, 1}), attention);
  });
  const OnnxValue batch = ids.size(0);
  const OnnxValue length = ids.size(1);
  const auto column = [&](const OnnxValue& value) { return value.expand({batch, length}).reshape({-1, 1}); };
  const OnnxValue hidden =
      items.write(graph, batch,
                  {{"ids", column(ids * spans.mask)},
                   {"token_types", column(ids.like(0))},
                   {"positions", column(spans.places * spans.mask)},
                   {"bounds", concat({column(spans.first), column(spans.first + spans.count)}, 1)}});
  return hidden.apply(
      "Reshape", {concat({batch.unsqueeze(0), length.unsqueeze(0), items.onnx.integers({config.width})}, 0)});
}

/// [batch, width]. The first `skipped` tokens are left out, unless a text has no others.
OnnxValue write_text_pooling(Pooling pooling, const OnnxValue& hidden, const OnnxTextSpans& spans,
                             int64_t skipped) {
  const OnnxValue last = spans.count - 1.0;
  OnnxValue begin = last.apply("Min", {last.like(static_cast<double>(skipped))});
  if (pooling == Pooling::first || pooling == Pooling::last)
    begin = pooling == Pooling::last ? last : last.like(0);
  const OnnxValue is_pooled =
      (spans.places >= begin) & (spans.places < (pooling == Pooling::first ? last.like(1) : spans.count));
  if (pooling == Pooling::max) {
    return where(is_pooled.unsqueeze(2), hidden, std::numeric_limits<float>::lowest())
        .apply("ReduceMax", {}, {{"axes", std::vector<int64_t>{1}}, {"keepdims", int64_t{0}}});
  }
  OnnxValue weights = is_pooled.cast(OnnxType::f32);
  if (pooling == Pooling::weighted_mean) weights = weights * (spans.places + 1.0).cast(OnnxType::f32);
  const OnnxValue total = weights.sum().apply("Max", {weights.like(1)});
  weights = weights / (pooling == Pooling::mean_sqrt_length ? total.apply("Sqrt") : total);
  return weights.unsqueeze(1).apply("MatMul", {hidden}).reshape({0, -1});
}

/// A tokenizer.json that also cuts and pads a batch, so that its ids are the file's inputs.
std::string batch_tokenizer(const ModelSource& trunk, const SentenceSettings& settings) {
  const Json truncation = {{"direction", settings.keeps_end ? "Left" : "Right"},
                           {"max_length", settings.max_tokens.value()},
                           {"strategy", "LongestFirst"},
                           {"stride", 0}};
  const Json padding = {
      {"strategy", "BatchLongest"}, {"direction", "Right"}, {"pad_to_multiple_of", nullptr}, {"pad_id", 0},
      {"pad_type_id", 0},           {"pad_token", "[PAD]"}};
  return with_members(hf_tokenizer_files(trunk).at("tokenizer.json"), trunk.name(),
                      {{"truncation", to_line(truncation)}, {"padding", to_line(padding)}});
}

SentenceSettings settings_of_classifier(ItemPooling pooling, const ItemSchema& schema) {
  return {.poolings = {pooling == ItemPooling::first  ? Pooling::first
                       : pooling == ItemPooling::last ? Pooling::last
                                                      : Pooling::mean},
          .max_tokens = schema.text_length};
}

}  // namespace

OnnxValue write_text_vectors(OnnxItemModel& items, const ModelSource& trunk,
                             std::optional<ItemPooling> classifier_pooling, Json& about) {
  const ItemSchema& schema = items.model.schema();
  const ModelConfig& config = trunk.model_config();
  const SentenceSettings settings = classifier_pooling
                                        ? settings_of_classifier(*classifier_pooling, schema)
                                        : exported_sentence_settings(parse_json(trunk.config(), trunk.name()),
                                                                     trunk.name(), config.context);
  const OnnxValue ids = items.onnx.input(
      {"input_ids", OnnxType::i64, {"batch", "length"}, "With the special tokens around a text"});
  const OnnxTextSpans spans(items.onnx.input(
      {"attention_mask", OnnxType::i64, {"batch", "length"}, "1 for a text's tokens, and 0 for padding"}));
  const OnnxValue hidden = write_hidden_states(items, trunk, ids, spans);

  const bool skips_prompt = !settings.pools_prompt && !settings.prompt.empty();
  const int64_t skipped =
      skips_prompt ? (schema.add_bos ? 1 : 0) + std::ssize(trunk.tokenizer().encode(settings.prompt)) : 0;
  std::vector<OnnxValue> parts;
  parts.reserve(settings.poolings.size());
  for (const Pooling pooling : settings.poolings)
    parts.push_back(write_text_pooling(pooling, hidden, spans, skipped));
  OnnxValue vectors = concat(parts, 1);
  if (settings.normalize) vectors = vectors / vectors.reduce("ReduceL2").apply("Max", {vectors.like(1e-30)});
  const int64_t whole = std::ssize(parts) * config.width;
  const int64_t width = std::min(whole, settings.dimensions.value_or(whole));

  about.update({{"dimensions", width},
                {"max_length", settings.max_tokens.value()},
                {"prompt", settings.prompt},
                {"prompts", settings.prompts}});
  if (!trunk.tokenizer().vocabulary().word_level) about["tokenizer"] = batch_tokenizer(trunk, settings);
  return width < whole ? vectors.slice(1, 0, width) : vectors;
}

}  // namespace dew
