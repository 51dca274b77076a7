#include "tokenizer/normalize/normalizer.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "tokenizer/formats/json_string.h"
#include "tokenizer/normalize/nfc.h"

namespace dew {
namespace {

using NormalizerKind = Normalizer::Step::Kind;

std::string folding_json(const Folding& folding) {
  if (folding.stripped == Folding::Marks::all) return R"({"type": "StripAccents"})";
  if (folding == Folding{.decomposition = Folding::Decomposition::canonical}) return R"({"type": "NFD"})";
  if (folding.decomposition == Folding::Decomposition::compatibility) return R"({"type": "NFKD"})";
  if (folding == Folding{.lowercases = true}) return R"({"type": "Lowercase"})";
  return fmt::format(R"({{"type": "BertNormalizer", "clean_text": {}, "handle_chinese_chars": {}, )"
                     R"("strip_accents": {}, "lowercase": {}}})",
                     folding.cleans, folding.spaces_chinese, folding.stripped == Folding::Marks::nonspacing,
                     folding.lowercases);
}

std::string normalizer_step_json(const Normalizer::Step& step) {
  if (step.kind == NormalizerKind::fold) return folding_json(step.folding);
  if (step.kind == NormalizerKind::nfc) return R"({"type": "NFC"})";
  if (step.kind == NormalizerKind::prepend)
    return fmt::format(R"({{"type": "Prepend", "prepend": {}}})", json_string(step.content));
  return fmt::format(R"({{"type": "Replace", "pattern": {{"String": {}}}, "content": {}}})",
                     json_string(step.pattern), json_string(step.content));
}

}  // namespace

std::string_view Normalizer::apply(std::string_view text, bool continues, std::string& buffer) const {
  for (const Step& step : steps) {
    std::string changed;
    switch (step.kind) {
      case NormalizerKind::nfc:
        if (text.data() != buffer.data()) {
          text = to_nfc(text, buffer);
          continue;
        }
        if (to_nfc(text, changed).data() == text.data()) continue;
        break;
      case NormalizerKind::fold: changed = step.folding.apply(text); break;
      case NormalizerKind::prepend:
        if (continues || text.empty()) continue;
        changed.append(step.content).append(text);
        break;
      case NormalizerKind::replace: append_replaced(changed, text, step.pattern, step.content); break;
    }
    buffer.swap(changed);
    text = buffer;
  }
  return text;
}

bool Normalizer::keeps_neighbours(std::string_view text, size_t offset) const {
  return std::ranges::all_of(steps, [&](const Step& step) {
    if (step.kind == NormalizerKind::nfc) return nfc_keeps_neighbours(text, offset);
    if (step.kind == NormalizerKind::fold) return step.folding.keeps_character(text, offset);
    return text.substr(offset - 1, 2).find_first_of(step.pattern) == std::string_view::npos;
  });
}

std::string Normalizer::json() const {
  if (steps.size() <= 1) return steps.empty() ? "null" : normalizer_step_json(steps.front());
  std::vector<std::string> parts(steps.size());
  std::ranges::transform(steps, parts.begin(), normalizer_step_json);
  return fmt::format(R"({{"type": "Sequence", "normalizers": [{}]}})", fmt::join(parts, ", "));
}

void append_replaced(std::string& out, std::string_view text, std::string_view pattern,
                     std::string_view content) {
  for (size_t at = 0; (at = text.find(pattern)) != std::string_view::npos;) {
    out.append(text.substr(0, at)).append(content);
    text.remove_prefix(at + pattern.size());
  }
  out.append(text);
}

}  // namespace dew
