#include "tokenizer/formats/normalizer_reader.h"

#include "tokenizer/formats/pipeline_steps.h"
#include "tokenizer/vocabulary.h"

namespace dew {
namespace {

Folding read_folding(const JsonField& step) {
  const std::string_view type = step["type"].string();
  if (type == "Lowercase") return {.lowercases = true};
  if (type == "StripAccents") return {.stripped = Folding::Marks::all};
  if (type == "NFD") return {.decomposition = Folding::Decomposition::canonical};
  if (type == "NFKD" || type == "NFKC") return {.decomposition = Folding::Decomposition::compatibility};
  if (type != "BertNormalizer") step.refuse_feature();
  const bool lowercases = step["lowercase"].boolean(true);
  const bool strips = step["strip_accents"].boolean(lowercases);
  return {.cleans = step["clean_text"].boolean(true),
          .spaces_chinese = step["handle_chinese_chars"].boolean(true),
          .decomposition = strips ? Folding::Decomposition::canonical : Folding::Decomposition::none,
          .stripped = strips ? Folding::Marks::nonspacing : Folding::Marks::none,
          .lowercases = lowercases};
}

}  // namespace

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

Normalizer read_word_piece_normalizer(const JsonField& field) {
  using Kind = Normalizer::Step::Kind;
  Normalizer normalizer;
  for_each_step(field, "normalizers", [&](const JsonField& step) {
    const std::string_view type = step["type"].string();
    if (type != "NFC") normalizer.steps.push_back({.kind = Kind::fold, .folding = read_folding(step)});
    if (type == "NFC" || type == "NFKC") normalizer.steps.push_back({.kind = Kind::nfc});
  });
  return normalizer;
}

}  // namespace dew
