#include "tokenizer/formats/normalizer_reader.h"

#include "tokenizer/formats/pipeline_steps.h"
#include "tokenizer/vocabulary.h"

namespace dew {

Normalizer read_normalizer(const JsonField& field) {
  using Kind = Normalizer::Step::Kind;
  Normalizer normalizer;
  for_each_step(field, "normalizers", [&](const JsonField& step) {
    const std::string_view type = step["type"].string();
    if (type == "NFC" && (normalizer.empty() || normalizer.is_nfc())) {
      normalizer = Normalizer::nfc();
    } else if (type == "Prepend" && step["prepend"].string().size() <= kMaxSpecialBytes) {
      const std::string content(step["prepend"].string());
      if (!content.empty()) normalizer.steps.push_back({.kind = Kind::prepend, .content = content});
    } else if (type == "Replace") {
      normalizer.steps.push_back({Kind::replace, read_string_pattern(step), read_character(step["content"])});
    } else {
      step.refuse_feature();
    }
  });
  return normalizer;
}

}  // namespace dew
