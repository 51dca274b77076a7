#include "tokenizer/formats/metaspace_reader.h"

#include <algorithm>

#include "tokenizer/formats/pipeline_steps.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"

namespace dew {
namespace {

/// What the normalizer's last step writes for a space, or nothing.
std::string mark_written_by(const Normalizer& normalizer) {
  if (normalizer.empty()) return "";
  const Normalizer::Step& last = normalizer.steps.back();
  return last.pattern == " " && last.content != " " ? last.content : "";
}

}  // namespace

std::optional<SpaceMarking> read_space_marking(const JsonField& pre_tokenizer, const Normalizer& normalizer) {
  if (has_step(pre_tokenizer, "ByteLevel")) return std::nullopt;
  SpaceMarking marking{.mark = mark_written_by(normalizer)};
  if (marking.mark.empty() && !has_step(pre_tokenizer, "Metaspace")) return std::nullopt;
  bool has_metaspace = false;
  for_each_step(pre_tokenizer, "pretokenizers", [&](const JsonField& step) {
    const std::string_view type = step["type"].string();
    // Gemma splits at spaces once there are none left.
    if (type == "Split" && !marking.mark.empty() && !step["invert"].boolean(false) &&
        read_string_pattern(step) == " ") {
      return;
    }
    if (type != "Metaspace" || std::exchange(has_metaspace, true)) step.refuse_feature();
    marking = {read_character(step["replacement"]), read_metaspace_settings(step)};
    if (marking.mark == " ") step["replacement"].refuse_feature();
  });
  return marking;
}

Metaspace::Settings read_metaspace_settings(const JsonField& step) {
  Metaspace::Settings settings{.splits = step["split"].boolean(true)};
  if (!step["add_prefix_space"].boolean(true)) return settings;
  const JsonField given = step["prepend_scheme"];
  const auto* name = std::ranges::find(Metaspace::kSchemeNames, given.is_null() ? "always" : given.string());
  if (name == Metaspace::kSchemeNames.end()) given.refuse_feature();
  settings.scheme = static_cast<Metaspace::PrependScheme>(name - Metaspace::kSchemeNames.begin());
  return settings;
}

void drop_space_marking(Normalizer& normalizer, const std::string& mark) {
  if (mark_written_by(normalizer) == mark) normalizer.steps.pop_back();
}

}  // namespace dew
