#include "data/text/manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "data/store/manifest_file.h"
#include "data/text/windows.h"
#include "io/file/sha256.h"
#include "io/json/json.h"

namespace dew {
namespace {

constexpr std::string_view kManifestPrefix = "{\n  \"format\": \"dew-dataset\"";

Json to_json(const Manifest::SplitEntry& split) {
  Json entry = {
      {"items", split.ids.elements},
      {"documents", split.document_ends.elements},
      {"stride", split.stride},
      {"windows", split.windows},
      {"arrays",
       {{"ids", manifest_entry(split.ids)}, {"document_ends", manifest_entry(split.document_ends)}}}};
  if (!split.chat) return entry;
  entry.erase("stride");
  entry["arrays"]["weights"] = manifest_entry(split.chat->weights);
  entry["arrays"]["window_ends"] = manifest_entry(split.chat->window_ends);
  entry["learnt"] = split.chat->learnt;
  entry["longest_window"] = split.chat->longest_window;
  return entry;
}

class ManifestParser : public ManifestFields {
 public:
  using ManifestFields::ManifestFields;

  Manifest parse(const Json& root) const {
    const Json& window = root.at("window");
    Manifest manifest{.context = number(window, "context", 1, kMaxContext),
                      .has_eos = root.at("eos").get<bool>(),
                      .has_bos = root.value("bos", false),
                      .tokenizer = tokenizer(root.at("tokenizer")),
                      .splitting = splitting(root),
                      .sources = sources(root)};
    number(window, "max_target_offset", 1, 1);
    if (root.at("kind") != "text") {
      manifest.chat = chat(root.at("chat"));
      manifest.chat->holds_pairs = root.at("kind") == kPreferencesKind;
      require(!manifest.has_eos, "eos");
      require(!manifest.has_bos, "bos");
    }
    for (const auto& entry : root.at("splits").items()) {
      manifest.splits.push_back(split(entry.key(), entry.value(), manifest));
    }
    require(!manifest.splits.empty(), "splits");
    return manifest;
  }

 private:
  Manifest::Chat chat(const Json& entry) const {
    require(entry.at("template").at("name").is_string(), "template");
    const Json& lost = entry.at("lost");
    const auto replies = [&](const char* key) { return lost.contains(key) ? number(lost, key) : 0; };
    return {.template_json = to_line(entry.at("template")),
            .packing = entry.at("packing").get<std::string>(),
            .lost = {number(lost, "cut"), number(lost, "skipped"), number(lost, "tokens"),
                     number(lost, "bad_records"), replies("marked_replies"), replies("rejected_replies"),
                     replies("empty_replies"), replies("tied_pairs")}};
  }

  Manifest::ChatSplit chat_split(const Json& entry, const Manifest::SplitEntry& split,
                                 int64_t context) const {
    Manifest::ChatSplit result{.weights = array(entry.at("arrays").at("weights"), {1}),
                               .window_ends = array(entry.at("arrays").at("window_ends"), {8}),
                               .learnt = number(entry, "learnt", 1, split.ids.elements),
                               .longest_window = number(entry, "longest_window", kMinWindowIds, context + 1)};
    require(result.weights.elements == split.ids.elements, "items");
    require(result.window_ends.elements == split.windows, "windows");
    return result;
  }

  Manifest::SplitEntry split(const std::string& name, const Json& entry, const Manifest& manifest) const {
    const int64_t context = manifest.context;
    Manifest::SplitEntry result{.name = name,
                                .stride = manifest.chat ? context : number(entry, "stride", 1),
                                .windows = number(entry, "windows", 1),
                                .ids = array(entry.at("arrays").at("ids"), {2, 4}),
                                .document_ends = array(entry.at("arrays").at("document_ends"), {8})};
    require(number(entry, "items") == result.ids.elements, "items");
    require(number(entry, "documents", 1) == result.document_ends.elements, "documents");
    if (manifest.chat) {
      result.chat = chat_split(entry, result, context);
      require(!manifest.holds_pairs() || result.document_ends.elements == 2 * result.windows, "documents");
    } else {
      require(result.windows == count_windows(result.ids.elements, context, result.stride), "windows");
    }
    return result;
  }
};

}  // namespace

Json Manifest::Dropped::to_json() const {
  Json lost = {{"cut", cut}, {"skipped", skipped}, {"tokens", tokens}, {"bad_records", bad_records}};
  if (marked_replies > 0) lost["marked_replies"] = marked_replies;
  if (rejected_replies > 0) lost["rejected_replies"] = rejected_replies;
  if (empty_replies > 0) lost["empty_replies"] = empty_replies;
  if (tied_pairs > 0) lost["tied_pairs"] = tied_pairs;
  return lost;
}

int64_t Manifest::SplitEntry::bytes() const {
  return ids.bytes() + document_ends.bytes() + (chat ? chat->weights.bytes() + chat->window_ends.bytes() : 0);
}

std::string Manifest::fingerprint() const {
  std::string identity = fmt::format("{} {} {}\n", kind(), context, tokenizer.fingerprint);
  if (chat) identity += chat->template_json + "\n";
  if (has_bos) identity += "bos\n";
  for (const SplitEntry& split : splits) {
    identity +=
        fmt::format("{} {} {} {}\n", split.name, split.stride, split.ids.sha256, split.document_ends.sha256);
    if (split.chat)
      identity += fmt::format("{} {}\n", split.chat->weights.sha256, split.chat->window_ends.sha256);
  }
  return Sha256().add(identity).finish_hex().substr(0, 16);
}

std::string serialize(const Manifest& manifest) {
  Json root = start_manifest(manifest.kind(), manifest.fingerprint());
  root.update({{"window", {{"context", manifest.context}, {"max_target_offset", 1}}},
               {"columns", Json::array({{{"name", "ids"}, {"type", "token"}}})},
               {"eos", manifest.has_eos},
               {"tokenizer", manifest_entry(manifest.tokenizer)},
               {"splitting", manifest_entry(manifest.splitting)},
               {"splits", Json::object()}});
  if (manifest.has_bos) root.update({{"version", kBosVersion}, {"bos", true}});
  if (const auto& chat = manifest.chat) {
    root["columns"].push_back({{"name", "weights"}, {"type", "weight"}});
    root["chat"] = {{"template", parse_json(chat->template_json, "the chat template")},
                    {"packing", chat->packing},
                    {"lost", chat->lost.to_json()}};
  }
  for (const auto& split : manifest.splits) root["splits"][split.name] = to_json(split);
  return finish_manifest(root, manifest.sources);
}

Manifest read_manifest(const Path& folder) {
  return parse_manifest(open_manifest(folder), folder);
}

Manifest parse_manifest(const Json& root, const Path& folder) {
  const ManifestParser parser(folder / kManifestFile);
  if (root.value("kind", Json()) == Json("table")) {
    throw DataError("{}: holds a table of events, where a text dataset is needed", folder.string());
  }
  if (root.contains("schema"))
    throw DataError("{}: holds images or labelled text, where a text dataset is needed", folder.string());
  if (root.value("kind", Json()) == Json(kShardKind))
    throw DataError("{}: is one shard of a dataset; join them all with dew-window merge", folder.string());
  if (const Json kind = root.value("kind", Json());
      kind != "text" && kind != "chat" && kind != kPreferencesKind) {
    throw DataError("{}: holds data of the kind {}, which this dew cannot read; use a newer dew",
                    parser.file(), to_line(kind));
  }
  try {
    return parser.parse(root);
  } catch (const Json::exception& error) {
    parser.throw_malformed(error);
  }
}

bool has_manifest(const Path& folder) {
  if (!is_regular_file(folder / kManifestFile)) return false;
  std::string prefix(kManifestPrefix.size(), 0);
  File::open_to_read(folder / kManifestFile).read(prefix);
  return prefix == kManifestPrefix;
}

}  // namespace dew
