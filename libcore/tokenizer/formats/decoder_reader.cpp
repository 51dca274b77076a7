#include "tokenizer/formats/decoder_reader.h"

#include "tokenizer/formats/metaspace_reader.h"
#include "tokenizer/formats/pipeline_steps.h"

namespace dew {

TokenDecoder read_decoder(const JsonField& field, const std::optional<CharacterAlphabet>& characters) {
  using Kind = TokenDecoder::Step::Kind;
  if (!characters) {
    if (!field.is_null() && field["type"].string() != "ByteLevel") field["type"].refuse_feature();
    return {};
  }
  if (field.is_null()) return TokenDecoder::sentencepiece(characters->space_mark, /*strips_prefix=*/false);

  TokenDecoder decoder{.steps = {}};
  bool is_fused = false;  // from Fuse on, a step sees the whole text as one token
  for_each_step(field, "decoders", [&](const JsonField& step) {
    const std::string_view type = step["type"].string();
    if (type == "Fuse") {
      is_fused = true;
    } else if (is_fused) {
      if (type != "Strip" || step["content"].string() != " " || step["stop"].text() != "0")
        step.refuse_feature();
      decoder.stripped_spaces += static_cast<int>(step["start"].integer(0, kMaxSpecialBytes));
    } else if (type == "ByteFallback") {
      decoder.steps.push_back({.kind = Kind::byte_fallback});
    } else if (type == "Replace") {
      decoder.steps.push_back({Kind::replace, read_string_pattern(step), read_character(step["content"])});
    } else if (type == "Metaspace") {
      const bool prepends = read_metaspace_settings(step).scheme != Metaspace::PrependScheme::never;
      decoder.steps.push_back({Kind::replace, read_character(step["replacement"]), " ", prepends});
    } else {
      step.refuse_feature();
    }
  });
  return decoder;
}

TokenDecoder read_word_piece_decoder(const JsonField& field, const std::string& prefix) {
  TokenDecoder::Step step{.kind = TokenDecoder::Step::Kind::word_piece, .pattern = prefix};
  if (!field.is_null()) {
    if (field["type"].string() != "WordPiece") field["type"].refuse_feature();
    step.pattern = field["prefix"].string();
    step.cleans_up = field["cleanup"].boolean(true);
  }
  return {.steps = {step}};
}

}  // namespace dew
