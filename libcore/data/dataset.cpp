#include "data/dataset.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "data/items/item_dataset.h"
#include "data/store/manifest_file.h"
#include "data/table/table_dataset.h"
#include "data/text/text_dataset.h"

namespace dew {

std::unique_ptr<Dataset> Dataset::open(const Path& folder) {
  const Json root = open_manifest(folder);
  const Json kind = root.value("kind", Json());
  if (kind == kTableKind) return std::make_unique<TableDataset>(folder, parse_table_manifest(root, folder));
  if (is_item_kind(kind)) return std::make_unique<ItemDataset>(folder);
  return std::make_unique<TextDataset>(folder, parse_manifest(root, folder));
}

bool Dataset::has_split(std::string_view name) const {
  return std::ranges::any_of(splits_, [&](const auto& split) { return split->name() == name; });
}

const Split& Dataset::split(std::string_view name) const {
  std::string names;
  for (const auto& split : splits_) {
    if (split->name() == name) return *split;
    names += (names.empty() ? "" : ", ") + split->name();
  }
  throw UsageError("{}: has no split '{}'; it has {}", folder_.string(), name, names);
}

void require_codec(const Dataset& dataset, const Codec& wanted, const std::string& owner) {
  const Codec& found = dataset.codec();
  if (found.describe() == wanted.describe()) return;
  const Codec::Terms terms = found.terms();
  const std::string remedy =
      std::string_view(terms.subject) == wanted.terms().subject
          ? fmt::format(fmt::runtime(terms.remedy), owner)
          : fmt::format("{} and {} do not go together", terms.subject, wanted.terms().subject);
  throw DataError("{} has {}, and {} has {}; {}", dataset.folder().string(), found.describe(), owner,
                  wanted.describe(), remedy);
}

}  // namespace dew
