#include "checkpoint/tensor_rows.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/parallel.h"
#include "checkpoint/chunks.h"
#include "graph/parameters.h"

namespace dew {
namespace {

/// 256 KB, which stays in the second-level cache from being read to being used.
constexpr int64_t kRowBlockValues = 1 << 16;
/// More segments balance the threads better.
constexpr int64_t kMaxSegmentsPerThread = 16;
/// A segment should be this many times what it costs to seek to it.
constexpr int64_t kSeeksPerSegment = 32;

class StoredRowReader final : public RowReader {
 public:
  explicit StoredRowReader(const ZstdReader& file) : cursor_(file) {}

  void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) override {
    cursor_.read({.offset = tensor.offset + first_row * row_width(tensor) * int64_t{sizeof(float)},
                  .destination = writable_bytes_of(values)});
  }
  void finish() override { cursor_.finish(); }

 private:
  ZstdCursor cursor_;
};

class StoredRows final : public RowSource {
 public:
  explicit StoredRows(std::shared_ptr<const ZstdReader> file)
      : file_(std::move(file)), seek_bytes_(file_->largest_frame()) {}

  TensorStorage storage(const TensorEntry& tensor) const override {
    return {.position = tensor.offset, .seek_bytes = seek_bytes_};
  }
  std::unique_ptr<RowReader> open() const override { return std::make_unique<StoredRowReader>(*file_); }

 private:
  std::shared_ptr<const ZstdReader> file_;
  int64_t seek_bytes_;
};

struct RowRange {
  size_t tensor;
  int64_t first_row;
  int64_t values;
};

/// Consecutive blocks, which one reader takes in turn.
using RowSegment = std::vector<RowRange>;

int64_t segment_count(int64_t bytes, int64_t seek_bytes) {
  const int64_t seeks = std::max<int64_t>(bytes / std::max<int64_t>(seek_bytes, 1), 1);
  const int64_t threads = thread_count();
  return std::min(
      seeks, threads * std::clamp<int64_t>(seeks / (threads * kSeeksPerSegment), 1, kMaxSegmentsPerThread));
}

/// Cuts the tensors, in the order of their file, into segments of about equal size.
std::vector<RowSegment> plan_segments(const RowSource& source, std::span<const TensorEntry> tensors,
                                      const StreamOptions& options) {
  std::vector<std::pair<TensorStorage, size_t>> order;
  int64_t seek_bytes = 0;
  for (size_t index = 0; index < tensors.size(); ++index) {
    order.emplace_back(source.storage(tensors[index]), index);
    seek_bytes = std::max(seek_bytes, order.back().first.seek_bytes);
  }
  std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first.position; });

  const int64_t bytes = bytes_in(tensors);
  std::vector<RowSegment> segments(segment_count(bytes, seek_bytes));
  const int64_t segment_values = bytes / int64_t{sizeof(float)} / std::ssize(segments) + 1;
  int64_t done = 0;
  size_t segment = 0;
  for (const auto& [storage, index] : order) {
    if (tensors[index].elements() == 0) continue;
    const int64_t rows = tensors[index].shape.front();
    const int64_t width = row_width(tensors[index]);
    const int64_t step = round_up(std::max(kRowBlockValues / width, storage.min_rows), options.row_multiple);
    for (int64_t row = 0; row < rows; row += step) {
      if (row == 0 || !options.in_order) segment = done / segment_values;
      segments[segment].push_back({index, row, std::min(step, rows - row) * width});
      done += segments[segment].back().values;
    }
  }
  return segments;
}

}  // namespace

std::shared_ptr<const RowSource> stored_rows(std::shared_ptr<const ZstdReader> file) {
  return std::make_shared<StoredRows>(std::move(file));
}

void read_rows(const RowSource& source, const TensorEntry& tensor, int64_t first_row,
               std::span<float> values) {
  const int64_t width = row_width(tensor);
  const int64_t rows = std::ssize(values) / width;
  const int64_t step = std::max({kRowBlockValues / width, source.storage(tensor).min_rows, int64_t{1}});
  parallel_blocks(rows, round_up(divide_up(rows, thread_count()), step), [&](int64_t begin, int64_t end) {
    const std::unique_ptr<RowReader> reader = source.open();
    for (int64_t row = begin; row < end; row += step)
      reader->read(tensor, first_row + row, values.subspan(row * width, std::min(step, end - row) * width));
    reader->finish();
  });
}

void stream_rows(const RowSource& source, std::span<const TensorEntry> tensors, const StreamOptions& options,
                 FunctionRef<void(const RowBlock&)> take) {
  const std::vector<RowSegment> segments = plan_segments(source, tensors, options);
  parallel_for(std::ssize(segments), [&](int64_t index) {
    const RowSegment& segment = segments[index];
    if (segment.empty()) return;
    std::vector<float> buffer(std::ranges::max(segment, {}, &RowRange::values).values);
    const std::unique_ptr<RowReader> reader = source.open();
    for (const RowRange& range : segment) {
      const RowBlock block{range.tensor, range.first_row, std::span(buffer).first(range.values)};
      reader->read(tensors[block.tensor], block.first_row, block.values);
      take(block);
    }
    reader->finish();
  });
}

TensorEntry f32_entry(const ParameterSpec& spec) {
  return {.name = spec.name,
          .dtype = "F32",
          .shape = spec.dimensions(),
          .bytes = spec.shape.size() * size_of(DType::f32)};
}

}  // namespace dew
