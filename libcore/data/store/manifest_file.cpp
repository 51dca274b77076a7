#include "data/store/manifest_file.h"

#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/file/sha256.h"

namespace dew {
namespace {

constexpr std::string_view kFormat = "dew-dataset";
constexpr std::string_view kChecksumKey = "  \"checksum\": \"";
constexpr std::string_view kNotInNames("/\0", 2);

/// Ends a JSON object with a key that holds the SHA-256 of every byte before that key's line.
std::string with_checksum(std::string_view body) {
  return fmt::format("{}{}{}\"\n}}\n", body, kChecksumKey, Sha256().add(body).finish_hex());
}

Json source_entry(const Manifest::SourceEntry& source) {
  Json entry = {{"name", source.name},
                {"format", source.format},
                {"bytes", source.bytes},
                {"documents", source.documents}};
  if (source.split) entry["split"] = *source.split;
  return entry;
}

/// One entry for each format and split, named "N files".
std::vector<Manifest::SourceEntry> summed_up(const std::vector<Manifest::SourceEntry>& sources) {
  std::map<std::pair<std::string, std::optional<std::string>>, std::pair<Manifest::SourceEntry, int64_t>>
      sums;
  for (const Manifest::SourceEntry& source : sources) {
    auto& [sum, files] = sums[{source.format, source.split}];
    sum = {.name = fmt::format("{} files", ++files),
           .format = source.format,
           .split = source.split,
           .bytes = sum.bytes + source.bytes,
           .documents = sum.documents + source.documents};
  }
  std::vector<Manifest::SourceEntry> entries;
  entries.reserve(sums.size());
  for (const auto& [kind, sum] : sums) entries.push_back(sum.first);
  return entries;
}

std::string to_text(Json& root, const std::vector<Manifest::SourceEntry>& sources, int indent) {
  Json& list = root["sources"] = Json::array();
  for (const auto& source : sources) list.push_back(source_entry(source));
  std::string text = root.dump(indent, ' ', false, Json::error_handler_t::replace);
  text.replace(0, text.find('"'), "{\n  ");  // has_manifest() knows a manifest by its first bytes
  return with_checksum(text.substr(0, text.rfind("\n}")) + ",\n");
}

void check_is_dataset(const Path& folder) {
  const std::filesystem::file_status status = std::filesystem::status(folder);
  if (!exists(status)) throw DataError("{}: no such dataset; make it with dew-window", folder.string());
  if (!is_directory(status)) {
    throw DataError("{}: is a file, where a dataset folder is needed; make one with dew-window",
                    folder.string());
  }
  if (!exists(folder / kManifestFile)) {
    throw DataError("{}: is not a dataset: it has no {}; make one with dew-window", folder.string(),
                    kManifestFile);
  }
}

void check_identity(const Json& root, const std::string& file) {
  if (!root.is_object() || root.value("format", Json()) != Json(kFormat)) {
    throw DataError("{}: is not the manifest of a dew dataset; make one with dew-window", file);
  }
  const Json version = root.value("version", Json());
  if (!version.is_number_unsigned() || version == 0) throw_damaged(file, "it names no version");
  if (version > kDatasetVersion) {
    throw DataError("{}: has format version {}, but this dew reads up to {}; use a newer dew", file,
                    to_line(version), kDatasetVersion);
  }
}

std::string dtype_name(char kind, int64_t number_bytes) {
  const char* other = kind == 'i' ? "int" : "uint";
  return fmt::format("{}{}", kind == 'f' ? "float" : other, 8 * number_bytes);
}

Json shape_entry(const StoredArray& array) {
  return array.element.columns == 0 ? Json::array({array.elements})
                                    : Json::array({array.elements, array.element.columns});
}

}  // namespace

Json start_manifest(std::string_view kind, const std::string& fingerprint) {
  return {{"format", kFormat}, {"version", 1}, {"kind", kind}, {"fingerprint", fingerprint}};
}

Json manifest_entry(const StoredArray& array) {
  Json shards = Json::array();
  for (const auto& shard : array.shards) shards.push_back({{"file", shard.file}, {"items", shard.elements}});
  return {{"dtype", dtype_name(array.element.kind, array.element.number_bytes(array.element_bytes))},
          {"shape", shape_entry(array)},
          {"sha256", array.sha256},
          {"crc32", {{"file", array.crc_file}, {"block_bytes", array.block_bytes}}},
          {"shards", shards}};
}

Json manifest_entry(const Manifest::Splitting& splitting) {
  return {{"by", splitting.by}, {"ratios", splitting.ratios}, {"seed", splitting.seed}};
}

Json manifest_entry(const Manifest::TokenizerEntry& tokenizer) {
  return {{"sha256", tokenizer.sha256},
          {"fingerprint", tokenizer.fingerprint},
          {"vocab_size", tokenizer.vocab_size},
          {"bos_token", tokenizer.markers.bos.value_or("")},
          {"eos_token", tokenizer.markers.eos.value_or("")}};
}

std::string finish_manifest(Json& root, const std::vector<Manifest::SourceEntry>& sources, int indent) {
  std::string text = to_text(root, sources, indent);
  // A list of a million files would make a manifest that no reader accepts.
  return std::ssize(text) <= kMaxJsonFileBytes ? text : to_text(root, summed_up(sources), indent);
}

Json open_manifest(const Path& folder) {
  check_is_dataset(folder);
  const std::string file = folder / kManifestFile;
  const std::string text = read_file(file, kMaxJsonFileBytes);
  Json root = parse_json(text, file);
  check_identity(root, file);
  if (text != with_checksum(std::string_view(text).substr(0, text.rfind(kChecksumKey)))) {
    throw_damaged(file, "it does not match its own checksum");
  }
  return root;
}

void ManifestFields::require(bool holds, std::string_view key) const {
  if (!holds) throw_damaged(file_, fmt::format("'{}' has an impossible value", key));
}

int64_t ManifestFields::number(const Json& object, const char* key, int64_t least, int64_t most) const {
  const Json& value = object.at(key);
  require(value.is_number_integer() && value.get<int64_t>() >= least && value.get<int64_t>() <= most, key);
  return value.get<int64_t>();
}

std::string ManifestFields::file_name(const Json& object) const {
  auto name = object.at("file").get<std::string>();
  require(name.ends_with(".npy") && name.find_first_of(kNotInNames) == std::string::npos, "file");
  return name;
}

StoredArray ManifestFields::array(const Json& entry, std::initializer_list<int64_t> number_bytes,
                                  NpyItem element) const {
  const auto dtype = entry.at("dtype").get<std::string>();
  StoredArray result{.sha256 = entry.at("sha256").get<std::string>(),
                     .crc_file = file_name(entry.at("crc32")),
                     .block_bytes = number(entry.at("crc32"), "block_bytes", 1, kMaxBlockBytes),
                     .element = element};
  const int64_t numbers = std::max<int64_t>(element.columns, 1);  // in an element
  for (const int64_t bytes : number_bytes) {
    if (dtype == dtype_name(element.kind, bytes)) result.element_bytes = bytes * numbers;
  }
  require(result.element_bytes != 0, "dtype");
  for (const Json& shard : entry.at("shards")) {
    result.shards.push_back(
        {.file = file_name(shard),
         .elements = number(shard, "items", 0, kMaxStoredElements / numbers - result.elements)});
    result.elements += result.shards.back().elements;
  }
  require(entry.at("shape") == shape_entry(result), "shape");
  return result;
}

Manifest::TokenizerEntry ManifestFields::tokenizer(const Json& entry) const {
  return {.sha256 = entry.at("sha256").get<std::string>(),
          .fingerprint = entry.at("fingerprint").get<std::string>(),
          .vocab_size = number(entry, "vocab_size", 1),
          .markers = {.bos = entry.at("bos_token").get<std::string>(),
                      .eos = entry.at("eos_token").get<std::string>()}};
}

Manifest::Splitting ManifestFields::splitting(const Json& root) {
  const Json& entry = root.at("splitting");
  return {.by = entry.at("by").get<std::string>(),
          .ratios = entry.at("ratios").get<std::vector<double>>(),
          .seed = entry.at("seed").get<uint64_t>()};
}

std::vector<Manifest::SourceEntry> ManifestFields::sources(const Json& root) const {
  std::vector<Manifest::SourceEntry> result;
  for (const Json& entry : root.at("sources")) {
    result.push_back({.name = entry.at("name").get<std::string>(),
                      .format = entry.at("format").get<std::string>(),
                      .bytes = number(entry, "bytes"),
                      .documents = number(entry, "documents")});
    if (entry.contains("split")) result.back().split = entry.at("split").get<std::string>();
  }
  return result;
}

void ManifestFields::throw_malformed(const std::exception& json_error) const {
  const std::string_view cause = json_error.what();  // "[json.exception.ID] CAUSE"
  throw_damaged(file_, cause.substr(cause.find("] ") + 2));
}

}  // namespace dew
