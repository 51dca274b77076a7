#include "objective/items/item_kinds.h"

#include <fmt/format.h>

#include "io/json/settings.h"
#include "objective/items/contrastive.h"
#include "objective/items/decision.h"
#include "objective/items/diffusion.h"
#include "objective/items/jepa.h"
#include "objective/items/supervised.h"

namespace dew {
namespace {

template <class Kind>
std::unique_ptr<ItemObjective> read_kind(Settings& settings, const ModelConfig& model,
                                         const ItemSchema& schema) {
  return std::make_unique<Kind>(settings, model, schema);
}

/// Empty if an objective of this kind can learn from it.
std::string what_data_lacks(const std::string& kind, const ItemSchema& schema) {
  if (kind == "diffusion" || kind == "jepa") return schema.image ? "" : "a dataset from dew-window images";
  if (kind == "decision")
    return schema.texts == TextKind::questions ? "" : "a dataset from dew-window decisions";
  if (kind == "contrastive") {
    const bool has_pairs =
        schema.texts == TextKind::pairs || (!schema.image && schema.label == LabelKind::classes);
    return has_pairs ? "" : "a dataset from dew-window pairs";
  }
  return schema.texts == TextKind::single ? ""
                                          : "a dataset from dew-window text --label-column, or of images";
}

}  // namespace

const char* usual_objective(const ItemSchema& schema) {
  if (schema.texts != TextKind::single) return schema.texts == TextKind::pairs ? "contrastive" : "decision";
  return schema.image && schema.label == LabelKind::none ? "diffusion" : "supervised";
}

DataShape data_shape(const ItemSchema& schema, int64_t context) {
  if (schema.image) return {.image = schema.image};
  return {.vocab_size = schema.tokenizer.value().vocab_size(), .context = context};
}

std::unique_ptr<ItemObjective> read_item_objective(Settings& settings, const ModelConfig& model,
                                                   const ItemSchema& schema) {
  using Reader = decltype(&read_kind<SupervisedObjective>);
  const std::string kind =
      settings.word("kind", usual_objective(schema),
                    {"supervised", "diffusion", "jepa", "contrastive", "decision", "features"});
  if (const std::string lack = what_data_lacks(kind, schema); !lack.empty())
    settings.refuse("kind", fmt::format("is {}, which needs {}", kind, lack));
  if ((kind == "diffusion" || kind == "jepa") && model.grid.value().is_published())
    settings.refuse(
        "kind",
        fmt::format("is {}, which cannot start from a published model; use the config classify", kind));
  const std::map<std::string, Reader> readers = {{"supervised", read_kind<SupervisedObjective>},
                                                 {"diffusion", read_kind<DiffusionObjective>},
                                                 {"jepa", read_kind<JepaObjective>},
                                                 {"contrastive", read_kind<ContrastiveObjective>},
                                                 {"decision", read_kind<DecisionObjective>},
                                                 {"features", read_kind<FeatureObjective>}};
  return readers.at(kind)(settings, model, schema);
}

}  // namespace dew
