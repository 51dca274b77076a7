#include "checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/progress.h"
#include "checkpoint/stored_paths.h"

namespace dew {
namespace {

constexpr int64_t kGroupBytes = 128 << 20;

}  // namespace

void save_checkpoint(const Path& path, const CheckpointInfo& info, std::span<const StoredTensor> tensors,
                     const RemoteTensors& remote) {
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
  entries.insert(entries.end(), remote.entries.begin(), remote.entries.end());
  CheckpointWriter writer(path, info, std::move(entries));
  writer.append(data);

  std::vector<float> values;
  TensorChunks chunks(remote.entries, kChunkValues / 4);
  for (TensorChunk chunk; chunks.next(chunk);) {
    values.resize(chunk.values);
    for (const TensorChunk::Part& part : chunk.parts) {
      const std::span<float> place = std::span(values).subspan(part.place, part.count);
      remote.fetch(part, place);
      require_finite(remote.entries[part.tensor].name, place);
    }
    writer.append(values);
  }
  writer.commit();
}

CheckpointWriter::CheckpointWriter(const Path& path, const CheckpointInfo& info,
                                   std::vector<TensorEntry> tensors)
    : output_(path) {
  if (path.extension() != ".safetensors") compressor_.emplace(output_.file());
  CheckpointInfo stored = info;
  stored.config = without_absolute_paths(info.config);
  if (stored.base) stored.base->path = path_from(path, stored.base->path);
  const std::string header =
      serialize({.metadata = to_metadata(stored), .tensors = std::move(tensors)}, path);
  // The header gets its own zstd frames, so that opening the file decompresses no tensor.
  append(std::vector<std::string_view>{header});
}

void CheckpointWriter::append(std::span<const float> values) {
  append(std::vector{bytes_of(values)});
}

void CheckpointWriter::append(std::span<const std::string_view> parts) {
  if (compressor_) {
    compressor_->append(parts);
  } else {
    for (const std::string_view part : parts) output_.file().write(part);
  }
}

void CheckpointWriter::commit() {
  if (compressor_) compressor_->finish();
  output_.commit();
}

Checkpoint::Checkpoint(const Path& path)
    : path_(path),
      reader_(std::make_shared<ZstdReader>(path)),
      rows_(stored_rows(reader_)),
      file_bytes_(reader_->stored_size()) {
  SafetensorsHeader header = read_safetensors_header(*reader_);
  info_ = parse_metadata(std::move(header.metadata), path);
  if (info_.base) info_.base->path = path_named_by(path, info_.base->path);
  tensors_ = std::move(header.tensors);
  for (const TensorEntry& tensor : tensors_) {
    if (tensor.dtype == "F32") continue;
    throw DataError("{}: the tensor {} is {}, but a checkpoint holds F32", path.string(), shown(tensor.name),
                    tensor.dtype);
  }
}

Checkpoint::Checkpoint(Path path, CheckpointInfo info, std::vector<TensorEntry> tensors, int64_t file_bytes,
                       std::shared_ptr<const RowSource> rows)
    : path_(std::move(path)),
      rows_(std::move(rows)),
      file_bytes_(file_bytes),
      info_(std::move(info)),
      tensors_(std::move(tensors)) {}

const Tokenizer& Checkpoint::tokenizer() const {
  return info_.codec.language_tokenizer(path_.string());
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
  std::vector<TensorEntry> entries;
  std::vector<ZstdReader::Range> ranges;
  for (const StoredTensor& tensor : wanted) {
    const TensorEntry& entry = entries.emplace_back(require(tensor.name, tensor.shape));
    if (std::ssize(tensor.values) != entry.elements()) {
      throw InternalError("{} has room for {} values of {}", tensor.name, tensor.values.size(),
                          entry.elements());
    }
    ranges.push_back({.offset = entry.offset, .destination = writable_bytes_of(tensor.values)});
  }
  if (reader_) return reader_->read(std::move(ranges));
  stream_rows(*rows_, entries, {}, [&](const RowBlock& block) {
    const int64_t first = block.first_row * row_width(entries[block.tensor]);
    std::ranges::copy(block.values, wanted[block.tensor].values.begin() + first);
  });
}

TensorSource Checkpoint::source(std::span<const TensorEntry> like) const {
  TensorSource source{.path = path_, .reader = reader_, .rows = rows_};
  for (const TensorEntry& tensor : like) source.tensors.push_back(require(tensor.name, tensor.shape));
  return source;
}

void Checkpoint::verify() const {
  Progress progress({.label = "verifying", .unit = "bytes", .total = bytes_in(tensors_)});
  const TensorSource all = source(tensors_);
  std::vector<float> values;
  TensorChunks chunks(tensors_);
  for (TensorChunk chunk; chunks.next(chunk);) {
    all.read_finite(chunk, values);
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
