#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint_info.h"
#include "checkpoint/chunks.h"
#include "checkpoint/tensor_rows.h"
#include "io/array/safetensors.h"
#include "io/compress/zstd.h"
#include "io/file/atomic.h"
#include "io/file/file.h"

namespace dew {

/// The prefix of the optimiser's tensors. All others are weights.
constexpr std::string_view kOptimizerPrefix = "optimizer.";

constexpr bool is_weight(std::string_view tensor_name) {
  return !tensor_name.starts_with(kOptimizerPrefix);
}

struct StoredTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::span<float> values;
};

/// Tensors held by other ranks, which are fetched in parts while the file is written.
struct RemoteTensors {
  std::vector<TensorEntry> entries;
  std::function<void(const TensorChunk::Part&, std::span<float>)> fetch;
};

/// Writes atomically, and the same bytes on any number of threads. Refuses a tensor that is not finite.
void save_checkpoint(const Path& path, const CheckpointInfo& info, std::span<const StoredTensor> tensors,
                     const RemoteTensors& remote = {});

/// Writes a checkpoint chunk by chunk. NAME.safetensors is left uncompressed. Checkpoints get shared, so
/// absolute paths are stripped.
class CheckpointWriter {
 public:
  CheckpointWriter(const Path& path, const CheckpointInfo& info, std::vector<TensorEntry> tensors);

  /// The next values of the concatenated tensors.
  void append(std::span<const float> values);
  void append(std::span<const std::string_view> parts);
  void commit();

 private:
  AtomicFile output_;
  std::optional<ZstdWriter> compressor_;
};

/// A checkpoint file, opened to read. It may have been decompressed or recompressed with zstd.
class Checkpoint {
 public:
  /// Checks the header and the file's length, but reads no tensor.
  explicit Checkpoint(const Path& path);

  /// Presents a model in another format as a checkpoint. `tensors` describe the converted f32 values.
  Checkpoint(Path path, CheckpointInfo info, std::vector<TensorEntry> tensors, int64_t file_bytes,
             std::shared_ptr<const RowSource> rows);

  const Path& path() const { return path_; }
  const CheckpointInfo& info() const { return info_; }
  /// Throws unless this is a text model.
  const Tokenizer& tokenizer() const;
  int64_t file_bytes() const { return file_bytes_; }
  /// False once the file has been decompressed.
  bool has_checksums() const { return reader_ && reader_->has_checksums(); }

  /// In the order stored. All are f32.
  const std::vector<TensorEntry>& tensors() const { return tensors_; }
  std::vector<TensorEntry> weights() const;
  /// Null if there is no such tensor.
  const TensorEntry* find(std::string_view name) const;
  /// Throws, naming the tensor, where it is missing or has another shape.
  const TensorEntry& require(const std::string& name, const std::vector<int64_t>& shape) const;
  /// The parameter count, without optimiser state.
  int64_t parameters() const;
  bool has_optimizer_state() const;

  /// Fills the values of `wanted`, after checking every name and shape. Decompresses only the frames needed.
  void read(std::span<const StoredTensor> wanted) const;

  /// For stream_rows(), on any of tensors().
  const RowSource& rows() const { return *rows_; }

  /// A chunked reader of the tensors named in `like`, in that order. Their shapes must match.
  TensorSource source(std::span<const TensorEntry> like) const;

  /// Reads everything, and throws where a checksum fails or a value is not finite.
  void verify() const;

 private:
  Path path_;
  std::shared_ptr<const ZstdReader> reader_;  // null for a model in another format
  std::shared_ptr<const RowSource> rows_;
  int64_t file_bytes_;
  CheckpointInfo info_;
  std::vector<TensorEntry> tensors_;
};

/// Cuts `tensors` into groups that are small enough to hold in memory, and large enough to read in parallel.
std::vector<std::span<const TensorEntry>> in_groups(std::span<const TensorEntry> tensors);

/// Reads `tensors` into `memory`, which the result points into.
std::vector<StoredTensor> read_group(const Checkpoint& checkpoint, std::span<const TensorEntry> tensors,
                                     std::vector<float>& memory);

}  // namespace dew
