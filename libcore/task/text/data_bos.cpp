#include "task/text/data_bos.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dew {

const TextDataset* find_text_dataset(const Mixture& data, bool with_bos) {
  for (const Mixture::Part& part : data.parts()) {
    const auto* text = dynamic_cast<const TextDataset*>(part.dataset.get());
    if (text != nullptr && !text->manifest().chat && text->manifest().has_bos == with_bos) return text;
  }
  return nullptr;
}

void inherit_bos_from_data(Json& config, const Mixture& data) {
  if (!config.is_object() || find_text_dataset(data, /*with_bos=*/true) == nullptr) return;
  Json& generation = config["generation"];
  if (generation.is_null() || (generation.is_object() && !generation.contains("add_bos")))
    generation["add_bos"] = true;
}

void require_bos_in_data(const Json& config, const Mixture& data) {
  const TextDataset* without = find_text_dataset(data, /*with_bos=*/false);
  if (without == nullptr || !without->tokenizer().bos() || value_at(config, "/generation/add_bos") != true)
    return;
  throw DataError(
      "{}: its documents have no BOS, but the model is prompted with one; make it again with dew-window text "
      "--bos, or train and prompt without by --set generation.add_bos=false",
      without->folder().string());
}

}  // namespace dew
