#include "data/table/table_manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "data/store/manifest_file.h"
#include "data/text/windows.h"
#include "io/array/safetensors.h"
#include "io/file/sha256.h"

namespace dew {
namespace {

Json split_entry(const TableManifest::SplitEntry& split) {
  Json arrays = Json::object();
  for (const auto& [name, array] : split.arrays()) arrays[name] = manifest_entry(*array);
  return {{"items", split.events},      {"sequences", split.pieces.elements},
          {"stride", split.stride},     {"windows", split.windows.elements},
          {"missing", split.missing},   {"unseen", split.unseen},
          {"arrays", std::move(arrays)}};
}

class TableManifestParser : public ManifestFields {
 public:
  using ManifestFields::ManifestFields;

  TableManifest parse(const Json& root) const {
    const Json& window = root.at("window");
    const bool is_exact = window.at("placement").get<std::string>() == name_of(Placement::exact);
    TableManifest manifest{.context = number(window, "context", 1, kMaxContext),
                           .max_target_offset = number(window, "max_target_offset", 0, kMaxContext),
                           .placement = is_exact ? Placement::exact : Placement::distribute,
                           .schema = TableSchema::from_json(root, file()),
                           .splitting = splitting(root),
                           .sources = sources(root)};
    manifest.cuts.hold_out_last = root.at("splitting").value("hold_out_last", std::vector<int64_t>());
    manifest.cuts.split_at = root.at("splitting").value("split_at", std::vector<std::string>());
    for (const auto& entry : root.at("splits").items()) {
      manifest.splits.push_back(split(entry.key(), entry.value(), manifest.schema));
    }
    require(!manifest.splits.empty(), "splits");
    return manifest;
  }

 private:
  std::vector<int64_t> counts(const Json& entry, const char* key, const TableSchema& schema) const {
    auto result = entry.at(key).get<std::vector<int64_t>>();
    require(result.size() == schema.columns.size(), key);
    return result;
  }

  TableManifest::SplitEntry split(const std::string& name, const Json& entry,
                                  const TableSchema& schema) const {
    const Json& arrays = entry.at("arrays");
    TableManifest::SplitEntry result{.name = name,
                                     .stride = number(entry, "stride", 1),
                                     .events = number(entry, "items", 1),
                                     .missing = counts(entry, "missing", schema),
                                     .unseen = counts(entry, "unseen", schema),
                                     .windows = array(arrays.at("windows"), {8}, kIndexRow),
                                     .pieces = array(arrays.at("pieces"), {8}, kIndexRow),
                                     .names = array(arrays.at("names"), {1})};
    const int64_t reals = std::ranges::count_if(schema.columns, &Column::is_real);
    const int64_t ids = std::ssize(schema.columns) - reals;
    if (ids > 0) result.ids = array(arrays.at("ids"), {2, 4}, {'u', ids});
    if (reals > 0) result.reals = array(arrays.at("reals"), {4}, {'f', reals});
    if (arrays.contains("holes")) result.holes = array(arrays.at("holes"), {8}, kIndexRow);
    require(!result.ids || result.ids->elements == result.events, "items");
    require(!result.reals || result.reals->elements == result.events, "items");
    require(number(entry, "windows", 1) == result.windows.elements, "windows");
    require(number(entry, "sequences", 1) == result.pieces.elements, "sequences");
    return result;
  }
};

/// Version 1 has no hashed, calendar or end columns, and at most a million labels in a column.
int64_t version_for(const TableSchema& schema) {
  const auto is_new = [&](const Column& column) {
    return column.is_hashed() || schema.is_appended(column) || column.labels.size() > 1'000'000;
  };
  return std::ranges::any_of(schema.columns, is_new) ? 2 : 1;
}

/// A checkpoint's header holds the schema as a string within JSON, beside the config and the tensors' names.
bool fits_checkpoint(const TableSchema& schema, int64_t manifest_bytes) {
  constexpr int64_t kRoom = kMaxSafetensorsHeaderBytes / 100 * 95;
  return 2 * manifest_bytes <= kRoom || std::ssize(to_line(to_line(schema.to_json()))) <= kRoom;
}

bool names_table(const Json& root) {
  return root.value("kind", Json()) == Json(kTableKind);
}

}  // namespace

std::vector<std::pair<std::string, const StoredArray*>> TableManifest::SplitEntry::arrays() const {
  std::vector<std::pair<std::string, const StoredArray*>> result;
  if (ids) result.emplace_back("ids", &*ids);
  if (reals) result.emplace_back("reals", &*reals);
  result.insert(result.end(), {{"windows", &windows}, {"pieces", &pieces}, {"names", &names}});
  if (holes) result.emplace_back("holes", &*holes);
  return result;
}

int64_t TableManifest::SplitEntry::bytes() const {
  int64_t total = 0;
  for (const auto& [array_name, array] : arrays()) total += array->bytes();
  return total;
}

std::string TableManifest::fingerprint() const {
  Sha256 hash;
  hash.add(fmt::format("{} {} {} {}\n", kTableKind, context, max_target_offset, schema.fingerprint()));
  for (const SplitEntry& split : splits) {
    for (const auto& [name, array] : split.arrays())
      hash.add(fmt::format("{} {} {}\n", split.name, name, array->sha256));
  }
  return hash.finish_hex().substr(0, 16);
}

Json to_json_keys(const SequenceCuts& cuts) {
  Json keys = Json::object();
  if (!cuts.hold_out_last.empty()) keys["hold_out_last"] = cuts.hold_out_last;
  if (!cuts.split_at.empty()) keys["split_at"] = cuts.split_at;
  return keys;
}

std::string serialize(const TableManifest& manifest) {
  Json root = start_manifest(kTableKind, manifest.fingerprint());
  root["version"] = version_for(manifest.schema);
  root["window"] = {{"context", manifest.context},
                    {"max_target_offset", manifest.max_target_offset},
                    {"placement", name_of(manifest.placement)}};
  root.update(manifest.schema.to_json());
  root["splitting"] = manifest_entry(manifest.splitting);
  root["splitting"].update(to_json_keys(manifest.cuts));
  for (const auto& split : manifest.splits) root["splits"][split.name] = split_entry(split);
  // The indentation of millions of labels would take more room than they do.
  constexpr size_t kMostIndentedLabels = 100'000;
  size_t labels = 0;
  for (const Column& column : manifest.schema.columns) labels += column.labels.size();
  std::string text = finish_manifest(root, manifest.sources, /*indent=*/labels > kMostIndentedLabels ? 0 : 2);
  if (std::ssize(text) <= kMaxJsonFileBytes && fits_checkpoint(manifest.schema, std::ssize(text)))
    return text;
  throw DataError(
      "the labels take more than the {} that a manifest or a checkpoint can hold; keep fewer with "
      "--max-labels, hash them with --hash, or leave a column out with --columns",
      format_bytes(kMaxJsonFileBytes));
}

TableManifest read_table_manifest(const Path& folder) {
  return parse_table_manifest(open_manifest(folder), folder);
}

TableManifest parse_table_manifest(const Json& root, const Path& folder) {
  if (!names_table(root)) {
    throw DataError("{}: holds data of the kind {}, where a table is needed; make one with dew-window table",
                    folder.string(), to_line(root.value("kind", Json())));
  }
  const TableManifestParser parser(folder / kManifestFile);
  try {
    return parser.parse(root);
  } catch (const Json::exception& error) {
    parser.throw_malformed(error);
  }
}

}  // namespace dew
