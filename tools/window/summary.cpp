#include "window/summary.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/counted.h"
#include "base/units.h"
#include "data/splits/splitting.h"
#include "io/file/output.h"
#include "io/json/json.h"

namespace dew {
namespace {

constexpr size_t kShownSources = 10;

void print_splits(const Manifest& manifest, std::span<const Manifest::SplitEntry> splits) {
  using Row = std::vector<std::string>;
  const char* windows = manifest.holds_pairs() ? "pairs" : "windows";
  std::vector<Row> rows = {manifest.chat
                               ? Row{"split", "conversations", "tokens", windows, "full", "learnt", "size"}
                               : Row{"split", "documents", "tokens", "windows", "stride", "size"}};
  for (const auto& split : splits) {
    Row row = {split.name, std::to_string(split.document_ends.elements), std::to_string(split.ids.elements),
               std::to_string(split.windows)};
    if (split.chat) row.push_back(fullness(split, manifest.context));
    row.push_back(std::to_string(split.chat ? split.chat->learnt : split.stride));
    row.push_back(format_bytes(split.bytes()));
    rows.push_back(row);
  }
  output::table(rows);
}

Json template_of(const Manifest::Chat& chat) {
  return parse_json(chat.template_json, kManifestFile);
}

std::string describe(const Manifest::Dropped& lost) {
  return fmt::format("{} cut and {} skipped, with {} lost; {}; replies: {} marked, {} rejected, {} empty{}",
                     counted(lost.cut, "conversation"), lost.skipped, counted(lost.tokens, "token"),
                     counted(lost.bad_records, "bad record"), lost.marked_replies, lost.rejected_replies,
                     lost.empty_replies,
                     lost.tied_pairs > 0 ? "; " + counted(lost.tied_pairs, "tied pair") : "");
}

}  // namespace

std::string fullness(const Manifest::SplitEntry& split, int64_t context) {
  const double room = static_cast<double>(split.windows) * static_cast<double>(context + 1);
  return fmt::format("{:.1f}%", 100 * static_cast<double>(split.ids.elements) / room);
}

std::string summary_line(const Manifest& manifest, std::span<const Manifest::SplitEntry> splits) {
  Json counts = Json::object();
  for (const auto& split : splits) {
    counts[split.name] = {{"documents", split.document_ends.elements},
                          {"tokens", split.ids.elements},
                          {"windows", split.windows}};
    counts[split.name][split.chat ? "learnt" : "stride"] = split.chat ? split.chat->learnt : split.stride;
  }
  Json line = {
      {"kind", manifest.kind()},
      {"fingerprint", manifest.fingerprint()},
      {"context", manifest.context},
      {"eos", manifest.has_eos},
      {"tokenizer",
       {{"fingerprint", manifest.tokenizer.fingerprint}, {"vocab_size", manifest.tokenizer.vocab_size}}},
      {"split_by", manifest.splitting.by},
      {"splits", counts}};
  if (manifest.has_bos) line["bos"] = true;
  if (const auto& chat = manifest.chat) {
    line.erase("eos");
    line["template"] = template_of(*chat);
    line["packing"] = chat->packing;
    line["lost"] = chat->lost.to_json();
  }
  return to_line(line);
}

void print_summary(const Manifest& manifest, std::span<const Manifest::SplitEntry> splits) {
  const Manifest::TokenizerEntry& tokenizer = manifest.tokenizer;
  std::vector<std::vector<std::string>> rows = {
      {"kind", manifest.kind()},
      {"fingerprint", manifest.fingerprint()},
      {"context", std::to_string(manifest.context)},
      {"tokenizer", fmt::format("{}, {} ids", tokenizer.fingerprint, tokenizer.vocab_size)}};
  if (const auto& chat = manifest.chat) {
    const Json stored = template_of(*chat);
    rows.push_back({"template", stored.at("name").get<std::string>()});
    if (stored.contains("variables")) rows.push_back({"variables", to_line(stored["variables"])});
    if (const Json date = stored.value("date", Json()); date.is_string())
      rows.push_back({"date", date.get<std::string>()});
    rows.push_back({"packing", chat->packing});
    rows.push_back({"left out", describe(chat->lost)});
  } else {
    if (manifest.has_bos) rows.push_back({"bos", tokenizer.markers.bos.value_or("")});
    rows.push_back({"eos", manifest.has_eos ? tokenizer.markers.eos.value_or("") : "none"});
  }
  rows.push_back({"split", describe(manifest.splitting)});
  output::table(rows);
  output::line("");
  print_splits(manifest, splits);
  output::line("");
  print_sources(manifest.sources, "documents");
}

std::string describe(const Manifest::Splitting& splitting) {
  if (splitting.ratios.empty()) return "as the inputs were given";
  const std::string text = fmt::format("by {}, ratios {}", splitting.by, fmt::join(splitting.ratios, ","));
  return splitting.by == name_of(SplitBy::document) ? fmt::format("{}, seed {}", text, splitting.seed) : text;
}

void print_sources(const std::vector<Manifest::SourceEntry>& sources, const std::string& unit) {
  std::vector<std::vector<std::string>> rows = {{"source", "format", unit, "size"}};
  for (const auto& source : std::span(sources).first(std::min(sources.size(), kShownSources))) {
    rows.push_back(
        {source.name, source.format, std::to_string(source.documents), format_bytes(source.bytes)});
  }
  output::table(rows);
  if (sources.size() > kShownSources)
    output::line("and {} more in {}", sources.size() - kShownSources, kManifestFile);
}

}  // namespace dew
