#include "checkpoint/chunks.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/printable.h"

namespace dew {

bool TensorChunks::next(TensorChunk& chunk) {
  chunk = {};
  while (tensor_ < tensors_.size() && chunk.values < chunk_values_) {
    const int64_t left = tensors_[tensor_].elements() - first_;
    const int64_t count = std::min(left, chunk_values_ - chunk.values);
    chunk.parts.push_back({.tensor = tensor_, .first = first_, .place = chunk.values, .count = count});
    chunk.values += count;
    first_ += count;
    if (count < left) break;
    ++tensor_;
    first_ = 0;
  }
  return chunk.values > 0;
}

void TensorSource::read(const TensorChunk::Part& part, std::span<float> values) const {
  if (part.count == 0) return;
  const int64_t width = row_width(tensors[part.tensor]);
  const int64_t before = part.first % width;
  std::vector<float> whole_rows(round_up(before + part.count, width));
  read_rows(*rows, tensors[part.tensor], part.first / width, whole_rows);
  std::copy_n(whole_rows.begin() + before, part.count, values.begin());
}

void TensorSource::read(const TensorChunk& chunk, std::vector<float>& values) const {
  values.resize(chunk.values);
  if (!reader) {
    for (const TensorChunk::Part& part : chunk.parts)
      read(part, std::span(values).subspan(part.place, part.count));
    return;
  }
  std::vector<ZstdReader::Range> ranges;
  ranges.reserve(chunk.parts.size());
  for (const TensorChunk::Part& part : chunk.parts) {
    ranges.push_back({.offset = tensors[part.tensor].offset + part.first * int64_t{sizeof(float)},
                      .destination = writable_bytes_of(std::span(values).subspan(part.place, part.count))});
  }
  reader->read(std::move(ranges));
}

void TensorSource::read_finite(const TensorChunk& chunk, std::vector<float>& values) const {
  read(chunk, values);
  for (const TensorChunk::Part& part : chunk.parts) {
    if (is_finite(std::span(values).subspan(part.place, part.count))) continue;
    throw DataError("{}: the tensor {} holds NaN or infinity; restore the file from a copy", path.string(),
                    shown(tensors[part.tensor].name));
  }
}

int64_t bytes_in(std::span<const TensorEntry> tensors) {
  int64_t bytes = 0;
  for (const TensorEntry& tensor : tensors) bytes += tensor.bytes;
  return bytes;
}

bool is_finite(std::span<const float> values) {
  constexpr int64_t kBlock = 1 << 18;
  std::atomic<bool> finite = true;
  parallel_blocks(std::ssize(values), kBlock, [&](int64_t begin, int64_t end) {
    // Adding one to an exponent of all ones carries into the sign bit.
    uint32_t carries = 0;
    for (const float value : values.subspan(begin, end - begin)) {
      carries |= (std::bit_cast<uint32_t>(value) & 0x7f800000U) + 0x00800000U;
    }
    if (carries >> 31 != 0) finite = false;
  });
  return finite;
}

}  // namespace dew
