#include "data/items/item_manifest.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "data/store/dataset_folder.h"
#include "data/store/manifest_file.h"
#include "io/file/sha256.h"

namespace dew {
namespace {

ItemManifest::SplitEntry parse_item_split(const ManifestFields& fields, const std::string& name,
                                          const Json& entry, const ItemSchema& schema) {
  ItemManifest::SplitEntry split{.name = name, .items = fields.number(entry, "items", 1)};
  for (const auto& [array, form] : array_forms(schema)) {
    split.arrays[array] = fields.array(entry.at("arrays").at(array), {form.number_bytes}, form.element);
    fields.require(!form.is_per_item || split.arrays[array].elements == split.items, "items");
  }
  return split;
}

ItemManifest parse_item_manifest(const ManifestFields& fields, const Json& root, const Path& folder) {
  ItemManifest manifest{.splitting = ManifestFields::splitting(root),
                        .sources = fields.sources(root),
                        .skipped = fields.number(root, "skipped"),
                        .texts_cut = fields.number(root, "texts_cut")};
  std::optional<Tokenizer> tokenizer;
  if (root.contains("tokenizer")) {
    manifest.tokenizer = fields.tokenizer(root["tokenizer"]);
    tokenizer = load_stored_tokenizer(folder, *manifest.tokenizer);
  }
  manifest.schema = ItemSchema::from_json(root.at("schema"), tokenizer, fields.file());
  for (const auto& entry : root.at("splits").items())
    manifest.splits.push_back(parse_item_split(fields, entry.key(), entry.value(), manifest.schema));
  fields.require(!manifest.splits.empty(), "splits");
  return manifest;
}

}  // namespace

bool is_item_kind(const Json& kind) {
  return kind == kImagesKind || kind == kLabelledTextKind || kind == kPairsKind || kind == kDecisionsKind;
}

const char* ItemManifest::kind() const {
  constexpr std::array kOfTexts = {kLabelledTextKind, kPairsKind, kDecisionsKind};
  return schema.image ? kImagesKind : kOfTexts.at(static_cast<size_t>(schema.texts));
}

int64_t ItemManifest::SplitEntry::bytes() const {
  int64_t total = 0;
  for (const auto& [array_name, array] : arrays) total += array.bytes();
  return total;
}

std::string ItemManifest::fingerprint() const {
  Sha256 hash;
  hash.add(fmt::format("{} {}\n", kind(), schema.fingerprint()));
  for (const SplitEntry& split : splits) {
    for (const auto& [name, array] : split.arrays)
      hash.add(fmt::format("{} {} {}\n", split.name, name, array.sha256));
  }
  return hash.finish_hex().substr(0, 16);
}

std::map<std::string, ArrayForm> array_forms(const ItemSchema& schema) {
  std::map<std::string, ArrayForm> forms;
  if (schema.image) forms["pixels"] = {1, {.columns = schema.image->size()}};
  const auto ragged = [](int64_t bytes, NpyItem element = {}) { return ArrayForm{bytes, element, false}; };
  const bool has_more_texts = schema.texts != TextKind::single;
  if (schema.tokenizer)
    forms.insert({{"ids", ragged(sizeof(TokenId))}, {"text_ends", {sizeof(int64_t), {}, !has_more_texts}}});
  if (has_more_texts) forms["item_ends"] = {sizeof(int64_t)};
  if (schema.texts == TextKind::questions)
    forms.insert({{"question_types", {1}}, {"targets", ragged(sizeof(float), {.kind = 'f'})}});
  if (schema.label == LabelKind::several)
    forms.insert({{"labels", ragged(sizeof(uint32_t))}, {"label_ends", {sizeof(int64_t)}}});
  if (schema.label == LabelKind::classes) forms["labels"] = {sizeof(uint32_t)};
  if (schema.label == LabelKind::number) forms["labels"] = {sizeof(double), {.kind = 'f'}};
  return forms;
}

std::string serialize(const ItemManifest& manifest) {
  Json root = start_manifest(manifest.kind(), manifest.fingerprint());
  root["schema"] = manifest.schema.to_json();
  if (manifest.tokenizer) root["tokenizer"] = manifest_entry(*manifest.tokenizer);
  root.update({{"splitting", manifest_entry(manifest.splitting)},
               {"skipped", manifest.skipped},
               {"texts_cut", manifest.texts_cut}});
  for (const ItemManifest::SplitEntry& split : manifest.splits) {
    Json& entry = root["splits"][split.name] = {{"items", split.items}};
    for (const auto& [name, array] : split.arrays) entry["arrays"][name] = manifest_entry(array);
  }
  return finish_manifest(root, manifest.sources);
}

ItemManifest read_item_manifest(const Path& folder) {
  const Json root = open_manifest(folder);
  if (const Json kind = root.value("kind", Json()); !is_item_kind(kind))
    throw DataError("{}: holds data of the kind {}, where images or labelled text are needed",
                    folder.string(), to_line(kind));
  const ManifestFields fields(folder / kManifestFile);
  try {
    return parse_item_manifest(fields, root, folder);
  } catch (const Json::exception& error) {
    fields.throw_malformed(error);
  }
}

}  // namespace dew
