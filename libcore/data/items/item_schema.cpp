#include "data/items/item_schema.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/counted.h"
#include "base/error.h"
#include "base/nearest.h"
#include "base/printable.h"
#include "data/text/windows.h"
#include "io/file/sha256.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr Settings::Interval kAnyNumber{std::numeric_limits<double>::lowest(),
                                        std::numeric_limits<double>::max()};

constexpr std::array<const char*, 3> kTextKindNames = {"single", "pairs", "questions"};

ImageShape read_image_shape(Settings& settings) {
  const auto size = [&](const char* key, int64_t most) { return settings.integer(key, 1, 1, most); };
  ImageShape shape{.channels = size("channels", 3)};
  shape.width = size("width", kMaxImageBytes / shape.channels);
  shape.height = size("height", kMaxImageBytes / shape.row_size());
  shape.frames = size("frames", kMaxImageBytes / shape.frame_size());
  if (shape.channels == 2) settings.refuse("channels", "must be 1 or 3");
  return shape;
}

/// The value of `key`, which is one of `names`.
template <class Enum, size_t Count>
Enum read_named(Settings& settings, const char* key, const std::array<const char*, Count>& names) {
  const std::string word = settings.word(key, names.front(), {names.begin(), names.end()});
  return static_cast<Enum>(std::ranges::find(names, word) - names.begin());
}

PixelRange read_pixel_range(Settings& settings) {
  const auto value = [&](const char* key) { return settings.number(key, 0, kAnyNumber); };
  const PixelRange range{.levels = {value("black"), value("white")},
                         .depth = read_named<Depth>(settings, "depth", kDepthNames),
                         .least = value("least"),
                         .most = value("most")};
  if (!std::isnormal(range.levels.white - range.levels.black))
    settings.refuse("white", "must differ from black");
  return range;
}

void read_schema(Settings& settings, ItemSchema& schema) {
  if (settings.has("image"))
    settings.section("image", [&](Settings& part) { schema.image = read_image_shape(part); });
  if (schema.image) schema.fit = read_named<Fit>(settings, "fit", kFitNames);
  if (schema.image && settings.has("filter")) {
    schema.resampling = {read_named<Filter>(settings, "filter", kFilterNames),
                         settings.integer("short_side", 0, 0, kMaxImageBytes)};
  }
  if (schema.image && settings.has("range"))
    settings.section("range", [&](Settings& part) { schema.range = read_pixel_range(part); });
  if (schema.image && settings.has("alpha")) schema.alpha = read_named<Alpha>(settings, "alpha", kAlphaNames);
  if (!schema.image && !schema.tokenizer) settings.refuse("image", "is missing");
  if (schema.tokenizer) schema.text_length = settings.integer("text_length", 1, 1, kMaxContext);
  if (schema.tokenizer) schema.add_bos = settings.boolean("add_bos", false);
  if (!schema.image) schema.texts = read_named<TextKind>(settings, "texts", kTextKindNames);
  if (schema.add_bos && (!schema.tokenizer.value().bos() || schema.text_length < 2))
    settings.refuse("add_bos", "needs a tokenizer with BOS, and room for it");
  if (settings.has("classes")) {
    schema.label = settings.boolean("several", false) ? LabelKind::several : LabelKind::classes;
    schema.classes = settings.texts("classes");
    if (schema.classes.empty()) settings.refuse("classes", "is empty");
  } else if (settings.has("mean")) {
    schema.label = LabelKind::number;
    schema.mean = settings.number("mean", 0, kAnyNumber);
    schema.deviation = settings.number("std", 0, {0, kAnyNumber.most});
  }
  settings.finish();
}

}  // namespace

ItemSchema ItemSchema::from_json(const Json& json, std::optional<Tokenizer> tokenizer,
                                 const std::string& source) {
  ItemSchema schema{.tokenizer = std::move(tokenizer)};
  try {
    Settings settings(json, source, "schema");
    read_schema(settings, schema);
  } catch (const UsageError& error) {
    throw DataError("{}", error.what());
  }
  return schema;
}

Json ItemSchema::to_json() const {
  Json json = Json::object();
  if (image)
    json["image"] = {{"frames", image->frames},
                     {"height", image->height},
                     {"width", image->width},
                     {"channels", image->channels}};
  if (fit != Fit::crop) json["fit"] = kFitNames.at(static_cast<size_t>(fit));
  if (resampling)
    json.update({{"filter", kFilterNames.at(static_cast<size_t>(resampling->filter))},
                 {"short_side", resampling->short_side}});
  if (range) {
    json["range"] = {{"black", range->levels.black},
                     {"white", range->levels.white},
                     {"depth", kDepthNames.at(static_cast<size_t>(range->depth))},
                     {"least", std::min({range->least, range->levels.black, range->levels.white})},
                     {"most", std::max({range->most, range->levels.black, range->levels.white})}};
  }
  if (alpha) json["alpha"] = kAlphaNames.at(static_cast<size_t>(*alpha));
  if (tokenizer) json["text_length"] = text_length;
  if (add_bos) json["add_bos"] = true;
  if (texts != TextKind::single) json["texts"] = kTextKindNames.at(static_cast<size_t>(texts));
  if (label == LabelKind::classes || label == LabelKind::several) json["classes"] = classes;
  if (label == LabelKind::several) json["several"] = true;
  if (label == LabelKind::number) json.update({{"mean", mean}, {"std", deviation}});
  return json;
}

std::string ItemSchema::fingerprint() const {
  Json json = to_json();
  for (const char* key : {"fit", "filter", "short_side", "range", "alpha"}) json.erase(key);
  return Sha256()
      .add(to_line(json))
      .add(tokenizer ? tokenizer->fingerprint() : "")
      .finish_hex()
      .substr(0, 16);
}

std::string ItemSchema::describe() const {
  std::vector<std::string> parts;
  if (image)
    parts.push_back(image->frames > 1 ? "clips of " + image->describe() : image->describe() + " images");
  constexpr std::array kNouns = {"texts", "pairs of texts", "questions"};
  if (tokenizer)
    parts.push_back(fmt::format("{} of up to {}{}",
                                image ? "captions" : kNouns.at(static_cast<size_t>(texts)),
                                counted(text_length, "token"), add_bos ? " with BOS" : ""));
  if (label == LabelKind::classes)
    parts.push_back(fmt::format("{} class{}", classes.size(), classes.size() == 1 ? "" : "es"));
  if (label == LabelKind::several) parts.push_back("any of " + counted(std::ssize(classes), "label"));
  if (label == LabelKind::number)
    parts.push_back(fmt::format("a number of mean {:g} and std {:g}", mean, deviation));
  if (label == LabelKind::none && !tokenizer) parts.emplace_back("no labels");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string ItemSchema::spell(double value) const {
  return label == LabelKind::classes ? classes.at(static_cast<size_t>(value)) : fmt::format("{}", value);
}

std::string ItemSchema::spell(std::span<const uint32_t> labels) const {
  std::string text;
  for (const uint32_t index : labels) text += (text.empty() ? "" : "|") + classes.at(index);
  return text;
}

int64_t ItemSchema::class_named(const std::string& name, const std::string& place) const {
  constexpr size_t kMaxListed = 20;
  const auto found = std::ranges::find(classes, name);
  if (found != classes.end()) return found - classes.begin();
  if (classes.size() <= kMaxListed)
    throw UsageError("{}: there is no class {}; the classes are {}", place, shown(name), to_line(classes));
  const std::string nearest = nearest_word(name, classes);
  throw UsageError("{}: there is no class {}; {}", place, shown(name),
                   nearest.empty()
                       ? fmt::format("the first of {} is {}", classes.size(), shown(classes.front()))
                       : "the nearest is " + shown(nearest));
}

std::pair<std::vector<TokenId>, bool> ItemSchema::encode(std::string_view text) const {
  std::vector<TokenId> ids = tokenizer.value().encode(text);
  const bool is_framed = texts != TextKind::questions;
  if (add_bos && is_framed) ids.insert(ids.begin(), tokenizer.value().bos().value());
  const std::optional<TokenId> eos = is_framed ? tokenizer.value().eos() : std::nullopt;
  const int64_t room = text_length - (eos ? 1 : 0);
  const bool is_cut = std::ssize(ids) > room;
  if (is_cut) ids.resize(room);
  if (eos) ids.push_back(*eos);
  return {std::move(ids), is_cut};
}

}  // namespace dew
