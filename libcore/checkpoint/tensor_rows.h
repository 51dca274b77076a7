#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/function_ref.h"
#include "io/array/safetensors.h"

// Reading tensors as f32 a block of rows at a time, whatever their format. A vector's rows are its entries.
namespace dew {

struct ParameterSpec;

/// Serves one thread.
class RowReader {
 public:
  virtual ~RowReader() = default;

  /// Fills `values` with whole rows, from `first_row` on.
  virtual void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) = 0;
  /// Tests the checksum that covers the last rows read.
  virtual void finish() {}
};

/// The kind of number in a file, from the least exact. q8 stands for 5 to 8 bits.
enum class StoredAs : uint8_t { q4, q8, bf16, f16, f32 };

/// How a file holds a tensor.
struct TensorStorage {
  StoredAs numbers = StoredAs::f32;  // of its most exact part
  /// A reader that takes tensors in the order of this never goes back.
  int64_t position = 0;
  /// The most that a new reader decompresses in vain.
  int64_t seek_bytes = 0;
  /// Reading fewer rows at once is slow.
  int64_t min_rows = 1;
};

/// The tensors of one model. It owns its files, and must outlive its readers.
class RowSource {
 public:
  virtual ~RowSource() = default;

  virtual TensorStorage storage(const TensorEntry& tensor) const = 0;
  virtual std::unique_ptr<RowReader> open() const = 0;
};

/// The tensors of a checkpoint file, which are f32 at their offsets.
std::shared_ptr<const RowSource> stored_rows(std::shared_ptr<const ZstdReader> file);

/// Fills `values` with whole rows, from `first_row` on, on all threads.
void read_rows(const RowSource& source, const TensorEntry& tensor, int64_t first_row,
               std::span<float> values);

struct RowBlock {
  size_t tensor = 0;  // index in the list
  int64_t first_row = 0;
  std::span<float> values;
};

struct StreamOptions {
  /// Every block starts at a multiple of this.
  int64_t row_multiple = 1;
  /// Whether each tensor's blocks must come in order, on one thread.
  bool in_order = false;
};

/// Passes every row of `tensors` to `take` once, on all threads, each of which holds one small block. A
/// checksum may fail after its rows were passed.
void stream_rows(const RowSource& source, std::span<const TensorEntry> tensors, const StreamOptions& options,
                 FunctionRef<void(const RowBlock&)> take);

/// The values in one row.
inline int64_t row_width(const TensorEntry& tensor) {
  return tensor.elements() / tensor.shape.front();
}

/// The entry of a parameter that is read as f32. It has no place in a file.
TensorEntry f32_entry(const ParameterSpec& spec);

}  // namespace dew
