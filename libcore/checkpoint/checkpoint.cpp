#include "checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "io/json.h"
#include "text/json_string.h"

namespace dew {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr std::string_view kFormat = "dew-checkpoint";
constexpr int64_t kGroupBytes = 128 << 20;

Metadata to_metadata(const CheckpointInfo& info) {
  Metadata metadata = {{"format", std::string(kFormat)},
                       {"version", std::to_string(kCheckpointVersion)},
                       {"step", std::to_string(info.step)},
                       {"config", info.config}};
  if (info.codec.has_tokenizer()) {
    const Tokenizer& tokenizer = info.codec.tokenizer();
    const MarkerNames markers = tokenizer.marker_names();
    metadata.insert({{"tokenizer", tokenizer.serialize()},
                     {"bos_token", markers.bos.value_or("")},
                     {"eos_token", markers.eos.value_or("")}});
  }
  if (info.codec.is_table()) metadata["table"] = to_line(info.codec.schema().to_json());
  if (info.codec.is_items()) metadata["schema"] = to_line(info.codec.items().to_json());
  if (!info.state.empty()) metadata["state"] = info.state;
  if (info.base) metadata.insert({{"base_path", info.base->path}, {"base_hash", info.base->hash}});
  metadata.insert(info.other_metadata.begin(), info.other_metadata.end());
  return metadata;
}

class MetadataParser {
 public:
  MetadataParser(Metadata metadata, const Path& path)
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

  /// Takes the key out, so that only unknown ones are left in the end.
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

  Metadata metadata_;
  std::string file_;
};

Json state_value(const std::string& state, const std::string& key) {
  return state.empty() ? Json() : parse_json(state, "the training state").value(key, Json());
}

}  // namespace

std::optional<int64_t> CheckpointInfo::tokens() const {
  const Json value = state_value(state, "tokens");
  return value.is_number_integer() && value.get<int64_t>() >= 0 ? std::optional(value.get<int64_t>())
                                                                : std::nullopt;
}

std::optional<double> CheckpointInfo::validation_loss() const {
  const Json value = state_value(state, "validation_loss");
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

void save_checkpoint(const Path& path, const CheckpointInfo& info, std::span<const StoredTensor> tensors,
                     const DistantTensors& distant) {
  const auto require_finite = [&](const std::string& name, std::span<const float> values) {
    if (is_finite(values)) return;
    throw DataError("{}: not written: at step {}, {} holds NaN or infinity; lower the learning rate",
                    path.string(), info.step, name);
  };
  std::vector<TensorEntry> entries;
  std::vector<std::string_view> data;
  for (const StoredTensor& tensor : tensors) {
    require_finite(tensor.name, tensor.values);
    data.push_back(bytes_of(tensor.values));
    entries.push_back(
        {.name = tensor.name, .dtype = "F32", .shape = tensor.shape, .bytes = std::ssize(data.back())});
  }
  entries.insert(entries.end(), distant.entries.begin(), distant.entries.end());
  CheckpointWriter writer(path, info, std::move(entries));
  writer.append(data);

  std::vector<float> values;
  Stretches stretches(distant.entries, kStretchValues / 4);
  for (Stretch stretch; stretches.next(stretch);) {
    values.resize(stretch.values);
    for (const Stretch::Part& part : stretch.parts) {
      const std::span<float> place = std::span(values).subspan(part.place, part.count);
      distant.fetch(part, place);
      require_finite(distant.entries[part.tensor].name, place);
    }
    writer.append(values);
  }
  writer.commit();
}

CheckpointWriter::CheckpointWriter(const Path& path, const CheckpointInfo& info,
                                   std::vector<TensorEntry> tensors)
    : output_(path), compressed_(path.extension() != ".safetensors") {
  const std::string opening = serialize({.metadata = to_metadata(info), .tensors = std::move(tensors)}, path);
  // In frames of its own, so that opening the file decompresses no tensor.
  append(std::vector<std::string_view>{opening});
}

void CheckpointWriter::append(std::span<const float> values) {
  append(std::vector{bytes_of(values)});
}

void CheckpointWriter::append(std::span<const std::string_view> parts) {
  if (compressed_) {
    write_zstd_frames(output_.file(), parts);
  } else {
    for (const std::string_view part : parts) output_.file().write(part);
  }
}

Checkpoint::Checkpoint(const Path& path)
    : path_(path), reader_(std::make_shared<ZstdReader>(path)), file_bytes_(reader_->stored_size()) {
  SafetensorsHeader header = read_safetensors_header(*reader_);
  info_ = MetadataParser(std::move(header.metadata), path).parse();
  tensors_ = std::move(header.tensors);
  for (const TensorEntry& tensor : tensors_) {
    if (tensor.dtype == "F32") continue;
    throw DataError("{}: the tensor {} is {}, but a checkpoint holds F32", path.string(), shown(tensor.name),
                    tensor.dtype);
  }
}

Checkpoint::Checkpoint(Path path, CheckpointInfo info, std::vector<TensorEntry> tensors, int64_t file_bytes,
                       Converter converter)
    : path_(std::move(path)),
      converter_(std::move(converter)),
      file_bytes_(file_bytes),
      info_(std::move(info)),
      tensors_(std::move(tensors)) {}

const Tokenizer& Checkpoint::tokenizer() const {
  if (info_.codec.is_text()) return info_.codec.tokenizer();
  throw DataError(
      "{}: is a model of {}, where one of text is needed; dew-sample {}predict, embed and score --data take "
      "it",
      path_.string(), info_.codec.subject(),
      info_.codec.has_tokenizer() || info_.codec.is_table() ? "" : "generate, ");
}

std::vector<TensorEntry> Checkpoint::weights() const {
  std::vector<TensorEntry> weights;
  std::ranges::copy_if(tensors_, std::back_inserter(weights), is_weight, &TensorEntry::name);
  return weights;
}

const TensorEntry* Checkpoint::find(std::string_view name) const {
  const auto found = std::ranges::find(tensors_, name, &TensorEntry::name);
  return found == tensors_.end() ? nullptr : &*found;
}

const TensorEntry& Checkpoint::require(const std::string& name, const std::vector<int64_t>& shape) const {
  const TensorEntry* entry = find(name);
  if (entry == nullptr) {
    const bool weights_only = !is_weight(name) && !has_optimizer_state();
    throw DataError("{}: has no tensor {}; it holds {}", path().string(), name,
                    weights_only ? "weights only" : "another kind of model or optimiser");
  }
  if (entry->shape != shape) {
    throw DataError("{}: {} has the shape {}, but the model needs {}", path().string(), name, entry->shape,
                    shape);
  }
  return *entry;
}

int64_t Checkpoint::parameters() const {
  int64_t count = 0;
  for (const TensorEntry& tensor : tensors_) count += is_weight(tensor.name) ? tensor.elements() : 0;
  return count;
}

bool Checkpoint::has_optimizer_state() const {
  return !std::ranges::all_of(tensors_, is_weight, &TensorEntry::name);
}

void Checkpoint::read(std::span<const StoredTensor> wanted) const {
  std::vector<ZstdReader::Range> ranges;
  for (const StoredTensor& tensor : wanted) {
    const TensorEntry& entry = require(tensor.name, tensor.shape);
    if (std::ssize(tensor.values) != entry.elements()) {
      throw InternalError("{} has room for {} values of {}", tensor.name, tensor.values.size(),
                          entry.elements());
    }
    ranges.push_back({.offset = entry.offset, .destination = writable_bytes_of(tensor.values)});
  }
  if (reader_) {
    reader_->read(std::move(ranges));
  } else {
    converter_(wanted);
  }
}

TensorSource Checkpoint::source(std::span<const TensorEntry> like) const {
  TensorSource source{.path = path_, .reader = reader_};
  source.read_whole = [converter = converter_](const TensorEntry& tensor, std::span<float> values) {
    converter(std::vector{StoredTensor{tensor.name, tensor.shape, values}});
  };
  for (const TensorEntry& tensor : like) source.tensors.push_back(require(tensor.name, tensor.shape));
  return source;
}

void Checkpoint::verify() const {
  Progress progress({.label = "verifying", .unit = "bytes", .total = bytes_in(tensors_)});
  const TensorSource all = source(tensors_);
  std::vector<float> values;
  Stretches stretches(tensors_);
  for (Stretch stretch; stretches.next(stretch);) {
    all.read_finite(stretch, values);
    progress.advance(std::ssize(bytes_of(std::span(values))));
  }
}

std::vector<std::span<const TensorEntry>> in_groups(std::span<const TensorEntry> tensors) {
  std::vector<std::span<const TensorEntry>> groups;
  while (!tensors.empty()) {
    size_t count = 0;
    for (int64_t bytes = 0; count < tensors.size() && bytes < kGroupBytes; ++count) {
      bytes += tensors[count].bytes;
    }
    groups.push_back(tensors.first(count));
    tensors = tensors.subspan(count);
  }
  return groups;
}

std::vector<StoredTensor> read_group(const Checkpoint& checkpoint, std::span<const TensorEntry> tensors,
                                     std::vector<float>& memory) {
  int64_t elements = 0;
  for (const TensorEntry& tensor : tensors) elements += tensor.elements();
  memory.clear();
  memory.resize(elements);
  std::vector<StoredTensor> group;
  std::span<float> rest = memory;
  for (const TensorEntry& tensor : tensors) {
    group.push_back({.name = tensor.name, .shape = tensor.shape, .values = rest.first(tensor.elements())});
    rest = rest.subspan(tensor.elements());
  }
  checkpoint.read(group);
  return group;
}

}  // namespace dew
