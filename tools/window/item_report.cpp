#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/printable.h"
#include "base/units.h"
#include "common/image_options.h"
#include "io/file/output.h"
#include "window/items.h"
#include "window/summary.h"

namespace dew {
namespace {

/// A common mistake is to give the parent of train/ and test/ as the folder of classes.
void warn_if_classes_are_splits(const ItemSchema& schema) {
  const auto has = [&](const char* name) { return std::ranges::count(schema.classes, name) > 0; };
  if (has("train") && (has("val") || has("valid") || has("validation") || has("test")))
    console::warn(
        "the classes are {:.100}, which look like splits; give train as the input, and the others with --val "
        "and --test",
        to_line(schema.classes));
}

void note_if_classes_are_amounts(const ItemSchema& schema) {
  const auto is_number = [](const std::string& name) {
    return name.find_first_not_of("-0123456789") == std::string::npos;
  };
  if (std::ssize(schema.classes) > kMaxUsualClasses && std::ranges::all_of(schema.classes, is_number))
    console::note("the labels are taken as classes; if they are amounts, give --label-type number");
}

std::string label_of(const ItemSchema& schema, const Item& item) {
  return schema.label == LabelKind::several ? schema.spell(item.labels) : schema.spell(item.label);
}

/// What follows a pair's anchor or a question's state.
Json more_texts_of(const ItemSchema& schema, const Item& item) {
  std::vector<std::string> texts;
  for (const std::vector<TokenId>& ids : item.more_texts)
    texts.push_back(schema.tokenizer.value().decode(ids));
  if (schema.texts == TextKind::questions) {
    return {{"type", kQuestionTypeNames.at(static_cast<size_t>(item.question))},
            {"instructions", texts.front()},
            {"options", std::vector(texts.begin() + 1, texts.end())},
            {"targets", item.targets}};
  }
  Json more = Json::object();
  for (size_t index = 0; index < texts.size(); ++index)
    more[index == 0 ? "positive" : "negative"] = texts[index];
  return more;
}

Json item_json(const ItemSchema& schema, const Item& item, int64_t index) {
  Json line = {{"index", index}};
  if (schema.label != LabelKind::none)
    line["label"] = schema.label == LabelKind::number ? Json(item.label) : Json(label_of(schema, item));
  if (schema.tokenizer) line.update({{"text", schema.tokenizer->decode(item.ids)}, {"ids", item.ids}});
  line.update(more_texts_of(schema, item));
  return line;
}

const char* noun_of(const ItemSchema& schema) {
  constexpr std::array kOfTexts = {"text", "pair", "question"};
  return schema.image ? "image" : kOfTexts.at(static_cast<size_t>(schema.texts));
}

}  // namespace

void report_items(const ItemManifest& manifest, const ItemDatasetOptions& options, bool as_json) {
  if (manifest.texts_cut > 0)
    console::warn("{} cut to {} tokens; --context sets that", counted(manifest.texts_cut, "text"),
                  manifest.schema.text_length);
  warn_if_classes_are_splits(manifest.schema);
  if (!options.like) note_if_classes_are_amounts(manifest.schema);
  console::note("{}", manifest.schema.describe());
  for (const auto& split : manifest.splits)
    console::note("{}: {}", split.name, counted(split.items, noun_of(manifest.schema)));
  if (as_json) print_item_summary(manifest, std::nullopt, as_json);
}

void print_item_summary(const ItemManifest& manifest, const std::optional<std::string>& split, bool as_json) {
  const ItemSchema& schema = manifest.schema;
  Json summary = {{"kind", manifest.kind()},
                  {"fingerprint", manifest.fingerprint()},
                  {"schema", Codec(schema).identity()},
                  {"skipped", manifest.skipped},
                  {"texts_cut", manifest.texts_cut},
                  {"split_by", manifest.splitting.by}};
  std::vector<std::vector<std::string>> counts = {{"split", "items", "size"}};
  for (const auto& entry : manifest.splits) {
    if (split && entry.name != *split) continue;
    summary["splits"][entry.name] = {{"items", entry.items}};
    counts.push_back({entry.name, std::to_string(entry.items), format_bytes(entry.bytes())});
  }
  if (as_json) return output::line("{}", to_line(summary));

  std::vector<std::vector<std::string>> facts = {{"kind", manifest.kind()},
                                                 {"fingerprint", manifest.fingerprint()},
                                                 {"schema", schema.fingerprint() + ": " + schema.describe()}};
  if (!schema.classes.empty())
    facts.push_back({"classes", printable(fmt::format("{:.400}", to_line(schema.classes)))});
  facts.push_back(
      {"left out", fmt::format("{} skipped, {} cut", manifest.skipped, counted(manifest.texts_cut, "text"))});
  facts.push_back({"split", describe(manifest.splitting)});
  output::table(facts);
  output::line("");
  output::table(counts);
  output::line("");
  print_sources(manifest.sources, "items");
}

void show_items(const ItemSchema& schema, const ItemSplit& split, std::pair<int64_t, int64_t> range,
                bool as_json, const std::optional<std::string>& sheet) {
  const int64_t columns = sheet ? sheet_columns(range.second - range.first, schema.image.value()) : 0;
  std::vector<Image> images;
  for (int64_t index = range.first; sheet && index < range.second; ++index)
    images.push_back(split.read(index).image);
  if (sheet) write_picture(*sheet, contact_sheet(images, columns));
  if (sheet == "-") return;

  for (int64_t index = range.first; index < range.second; ++index) {
    const Item item = split.read(index);
    std::string words = std::to_string(index);
    if (schema.label != LabelKind::none) words += "\t" + printable(label_of(schema, item));
    if (schema.tokenizer) words += "\t" + to_line(schema.tokenizer->decode(item.ids));
    for (const Json& more : more_texts_of(schema, item)) words += "\t" + to_line(more);
    output::line("{}", as_json ? to_line(item_json(schema, item, index)) : words);
  }
  if (schema.image && !sheet && !as_json) console::note("-o sheet.png draws the images.");
}

}  // namespace dew
