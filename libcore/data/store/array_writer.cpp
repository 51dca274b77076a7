#include "data/store/array_writer.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "io/array/npy.h"

namespace dew {
namespace {

constexpr int64_t kBlockBytes = 4096;
constexpr size_t kBufferBytes = 64 * kBlockBytes;
constexpr int64_t kWritebackBytes = 16 * kBufferBytes;

}  // namespace

ArrayWriter::ArrayWriter(const AtomicFolder& folder, Layout layout)
    : folder_(folder),
      layout_(std::move(layout)),
      array_{.element_bytes = layout_.element_bytes,
             .crc_file = layout_.name + ".crc32.npy",
             .block_bytes = kBlockBytes,
             .element = layout_.element},
      crcs_(folder.create(array_.crc_file)) {
  crcs_.write(npy_header(sizeof(uint32_t), 0));
  open_shard();
}

void ArrayWriter::append(std::string_view elements) {
  while (!elements.empty()) {
    const std::string_view part = elements.substr(0, kBufferBytes - pending_.size());
    pending_ += part;
    elements.remove_prefix(part.size());
    if (pending_.size() == kBufferBytes) flush();
  }
}

StoredArray ArrayWriter::finish() {
  flush();
  close_shard();
  crcs_.write_at(0, npy_header(sizeof(uint32_t), divide_up(written_bytes_, kBlockBytes)));
  array_.elements = elements();
  array_.sha256 = hash_.finish_hex();
  return array_;
}

void ArrayWriter::flush() {
  std::vector<uint32_t> crcs;
  for (size_t start = 0; start < pending_.size(); start += kBlockBytes) {
    crcs.push_back(block_crc(std::string_view(pending_).substr(start, kBlockBytes)));
  }
  crcs_.write(bytes_of(std::span(crcs)));
  hash_.add(pending_);
  write_to_shards(pending_);
  written_bytes_ += std::ssize(pending_);
  pending_.clear();
  // Only a hint. The disk then works meanwhile, and leaves little for the commit to wait for.
  if (written_bytes_ % kWritebackBytes == 0)
    sync_file_range(shard_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void ArrayWriter::write_to_shards(std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t room = layout_.shard_bytes - shard_filled_;
    if (room == 0) {
      close_shard();
      open_shard();
      continue;
    }
    const std::string_view part = bytes.substr(0, room);
    shard_.write(part);
    shard_filled_ += std::ssize(part);
    bytes.remove_prefix(part.size());
  }
}

void ArrayWriter::open_shard() {
  array_.shards.push_back({.file = fmt::format("{}.{:05}.npy", layout_.name, array_.shards.size())});
  shard_ = folder_.create(array_.shards.back().file);
  shard_.write(npy_header(layout_.element_bytes, 0, layout_.element));
}

void ArrayWriter::close_shard() {
  array_.shards.back().elements = std::exchange(shard_filled_, 0) / layout_.element_bytes;
  shard_.write_at(0, npy_header(layout_.element_bytes, array_.shards.back().elements, layout_.element));
}

}  // namespace dew
