#include "checkpoint/checkpoint_info.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "io/json/json.h"

namespace dew {
namespace {

constexpr std::string_view kFormat = "dew-checkpoint";

class MetadataParser {
 public:
  MetadataParser(CheckpointMetadata metadata, const Path& path)
      : metadata_(std::move(metadata)), file_(path.string()) {}

  CheckpointInfo parse() {
    if (!metadata_.contains("format") || text("format") != kFormat) {
      throw DataError("{}: is a safetensors file, but not a dew checkpoint", file_);
    }
    if (const int64_t version = number("version"); version > kCheckpointVersion) {
      throw DataError("{}: has format version {}, but this dew reads up to {}; use a newer dew", file_,
                      version, kCheckpointVersion);
    }
    return {.config = json_object("config"),
            .codec = codec(),
            .step = number("step"),
            .state = metadata_.contains("state") ? json_object("state") : "",
            .base = base(),
            .other_metadata = std::move(metadata_)};
  }

 private:
  [[noreturn]] void refuse(std::string_view key) const {
    throw DataError("{}: is damaged: its {} is missing or wrong; restore it from a copy", file_, key);
  }

  /// Removes the key, so that only unknown keys remain at the end.
  std::string text(const std::string& key) {
    auto entry = metadata_.extract(key);
    if (entry.empty()) refuse(key);
    return std::move(entry.mapped());
  }

  int64_t number(const std::string& key) {
    const std::string digits = text(key);
    int64_t value = -1;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr != end || value < 0) refuse(key);
    return value;
  }

  std::string json_object(const std::string& key) {
    std::string json = text(key);
    if (!parse_json(json, file_ + ": its " + key).is_object()) refuse(key);
    return json;
  }

  std::optional<BaseModel> base() {
    if (!metadata_.contains("base_path") && !metadata_.contains("base_hash")) return std::nullopt;
    BaseModel base{.path = text("base_path"), .hash = text("base_hash")};
    if (base.hash.size() != 64 || base.hash.find_first_not_of("0123456789abcdef") != std::string::npos)
      refuse("base_hash");
    return base;
  }

  Codec codec() {
    if (metadata_.contains("table")) {
      const std::string source = file_ + ": its table";
      return TableSchema::from_json(parse_json(text("table"), source), source);
    }
    if (!metadata_.contains("schema")) return tokenizer();
    return ItemSchema::from_json(parse_json(json_object("schema"), file_),
                                 metadata_.contains("tokenizer") ? std::optional(tokenizer()) : std::nullopt,
                                 file_);
  }

  Tokenizer tokenizer() {
    try {
      return Tokenizer::parse(text("tokenizer"), file_ + ": its tokenizer",
                              {.bos = text("bos_token"), .eos = text("eos_token")});
    } catch (const UsageError&) {  // it blames a flag, but these names came from the file
      refuse("bos_token or eos_token");
    }
  }

  CheckpointMetadata metadata_;
  std::string file_;
};

/// A reader of version 1 would ignore these keys of the objective, and predict otherwise.
int version_for(const CheckpointInfo& info) {
  const Json objective = parse_json(info.config, "the config").value("objective", Json());
  const bool is_new =
      objective.is_object() &&
      (objective.value("joint", Json()) == true || objective.contains("pooler") ||
       !objective.value("log_scales", Json()).empty() || !objective.value("exclude_seen", Json()).empty());
  return is_new ? 2 : 1;
}

}  // namespace

Json CheckpointInfo::parsed_state(std::string_view source) const {
  return state.empty() ? Json::object() : parse_json(state, source);
}

std::optional<int64_t> CheckpointInfo::tokens() const {
  const Json value = parsed_state().value("tokens", Json());
  return value.is_number_integer() && value.get<int64_t>() >= 0 ? std::optional(value.get<int64_t>())
                                                                : std::nullopt;
}

std::optional<double> CheckpointInfo::validation_loss() const {
  const Json value = parsed_state().value("validation_loss", Json());
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

CheckpointMetadata to_metadata(const CheckpointInfo& info) {
  CheckpointMetadata metadata = {{"format", std::string(kFormat)},
                                 {"version", std::to_string(version_for(info))},
                                 {"step", std::to_string(info.step)},
                                 {"config", info.config}};
  metadata.merge(info.codec.metadata());
  if (!info.state.empty()) metadata["state"] = info.state;
  if (info.base) metadata.insert({{"base_path", info.base->path}, {"base_hash", info.base->hash}});
  metadata.insert(info.other_metadata.begin(), info.other_metadata.end());
  return metadata;
}

CheckpointInfo parse_metadata(CheckpointMetadata metadata, const Path& path) {
  return MetadataParser(std::move(metadata), path).parse();
}

}  // namespace dew
