#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/tensor_rows.h"
#include "io/array/safetensors.h"
#include "io/compress/zstd.h"

// Reading f32 tensors of any size in bounded memory.
namespace dew {

/// 64 MiB: small enough to hold a few, and large enough to read in parallel.
constexpr int64_t kChunkValues = 1 << 24;

/// A contiguous range of the values of concatenated tensors.
struct TensorChunk {
  struct Part {
    size_t tensor = 0;  // index in the list
    int64_t first = 0;  // offset in the tensor
    int64_t place = 0;  // offset in the chunk
    int64_t count = 0;
  };

  std::vector<Part> parts;
  int64_t values = 0;
};

/// Iterates over `tensors`, which must outlive it. Every chunk but the last is full.
class TensorChunks {
 public:
  explicit TensorChunks(std::span<const TensorEntry> tensors, int64_t chunk_values = kChunkValues)
      : tensors_(tensors), chunk_values_(chunk_values) {}

  /// Returns false once nothing is left.
  bool next(TensorChunk& chunk);

 private:
  std::span<const TensorEntry> tensors_;
  int64_t chunk_values_;
  size_t tensor_ = 0;
  int64_t first_ = 0;
};

/// Tensors of one file. The file stays open, so replacing it on disk does not affect the reads.
struct TensorSource {
  Path path;
  std::vector<TensorEntry> tensors;
  std::shared_ptr<const ZstdReader> reader;
  std::shared_ptr<const RowSource> rows;  // used where there is no `reader`: for a model in another format

  /// Resizes `values` to the chunk, and fills it.
  void read(const TensorChunk& chunk, std::vector<float>& values) const;
  /// Fills `values` with one part of a chunk.
  void read(const TensorChunk::Part& part, std::span<float> values) const;
  /// Also refuses NaN and infinity, naming the tensor.
  void read_finite(const TensorChunk& chunk, std::vector<float>& values) const;
};

int64_t bytes_in(std::span<const TensorEntry> tensors);

bool is_finite(std::span<const float> values);

}  // namespace dew
