#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <string>

#include "base/error.h"
#include "base/parallel.h"
#include "io/compress/zstd.h"

namespace dew {
namespace {

using Frame = ZstdReader::Frame;

constexpr int64_t kUnknownSize = -1;
constexpr int64_t kPlainBlockBytes = 4 << 20;
constexpr int kLargestWindowLog = 31;  // as `zstd --long=31` writes
constexpr int64_t kMaxFrames = 1 << 20;
constexpr int kWindowDescriptorAt = 5;

[[noreturn]] void throw_cut_short(const File& file) {
  throw DataError("{}: is truncated or damaged: it ends inside its data; restore it from a copy",
                  file.name().string());
}

[[noreturn]] void throw_damaged(const File& file, int64_t offset, std::string_view cause) {
  throw DataError("{}: is damaged in the zstd frame at byte {} ({}); restore it from a copy",
                  file.name().string(), offset, cause);
}

uint32_t number_at(const File& file, int64_t offset, size_t bytes) {
  uint32_t number = 0;
  if (file.read_at(offset, {reinterpret_cast<char*>(&number), bytes}) != bytes) throw_cut_short(file);
  return number;
}

bool is_skippable(uint32_t magic) {
  return (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/// The descriptor of a window that holds `bytes`, and at least a whole block.
uint8_t window_for(uint64_t bytes) {
  const auto log = std::bit_width(std::max<uint64_t>(bytes, ZSTD_BLOCKSIZE_MAX));
  return static_cast<uint8_t>(std::min<uint64_t>((log - 10) << 3, UINT8_MAX));
}

/// Steps over the block headers of RFC 8878. ZSTD_findFrameCompressedSize() needs the whole frame in memory.
Frame measure_frame(const File& file, int64_t start) {
  if (number_at(file, start, 4) != ZSTD_MAGICNUMBER) throw_damaged(file, start, "no frame starts there");
  const uint32_t flags = number_at(file, start + 4, 1);
  const bool has_window = (flags & 0x20U) == 0;
  const std::array dictionary_bytes = {0, 1, 2, 4};
  const std::array size_bytes = {has_window ? 0 : 1, 2, 4, 8};
  std::string header(5 + (has_window ? 1 : 0) + dictionary_bytes[flags & 3U] + size_bytes[flags >> 6], 0);
  if (file.read_at(start, header) != header.size()) throw_cut_short(file);

  Frame frame{.stored_offset = start, .stored_bytes = std::ssize(header), .has_checksum = (flags & 4U) != 0};
  uint64_t capacity = 0;
  for (bool is_last = false; !is_last;) {
    const uint32_t block = number_at(file, start + frame.stored_bytes, 3);
    const bool is_run = (block >> 1 & 3U) == 1;
    const bool is_compressed = (block >> 1 & 3U) == 2;
    is_last = (block & 1U) != 0;
    // No encoder writes an empty block in mid-frame, and a zeroed file would be walked three bytes a step.
    if (block == 0) throw_damaged(file, start, "it holds a run of zeros");
    frame.stored_bytes += 3 + (is_run ? 1 : block >> 3);
    capacity += is_compressed ? ZSTD_BLOCKSIZE_MAX : block >> 3;
  }
  frame.stored_bytes += frame.has_checksum ? 4 : 0;

  const uint64_t claimed = ZSTD_getFrameContentSize(header.data(), header.size());
  if (claimed == ZSTD_CONTENTSIZE_UNKNOWN) {
    frame.bytes = kUnknownSize;
    // With no size to go by, the library allocates the whole window, which may be 2 GiB for a few bytes.
    const uint8_t enough = window_for(capacity);
    if (static_cast<uint8_t>(header[kWindowDescriptorAt]) > enough) frame.smaller_window = enough;
  } else {
    if (claimed > capacity) throw_damaged(file, start, "its size is impossible");
    frame.bytes = static_cast<int64_t>(claimed);
  }
  return frame;
}

}  // namespace

/// The content of one frame, from front to back.
class ZstdFrameStream {
 public:
  ZstdFrameStream(const File& file, const Frame& frame) : file_(file), frame_(frame) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  }

  void read(std::span<char> destination) {
    if (read_some(destination) < std::ssize(destination)) fail("it is shorter than it claims");
  }

  /// Returns how many bytes there were to skip. By default goes to the end, where the checksum is tested.
  int64_t skip(int64_t bytes = std::numeric_limits<int64_t>::max()) {
    int64_t skipped = 0;
    while (skipped < bytes && !ended_) {
      skipped_.resize(ZSTD_DStreamOutSize());
      skipped += read_some(std::span(skipped_).first(std::min(std::ssize(skipped_), bytes - skipped)));
    }
    return skipped;
  }

 private:
  int64_t read_some(std::span<char> destination) {
    ZSTD_outBuffer out{destination.data(), destination.size(), 0};
    while (out.pos < out.size && !ended_) {
      if (in_.pos == in_.size) refill();
      const size_t before = out.pos;
      const size_t code = ZSTD_decompressStream(context_.get(), &out, &in_);
      if (ZSTD_isError(code) != 0) fail(ZSTD_getErrorName(code));
      ended_ = code == 0;
      if (!ended_ && in_.size == 0 && out.pos == before) fail("it has no end");
    }
    return static_cast<int64_t>(out.pos);
  }

  void refill() {
    stored_.resize(std::min<size_t>(ZSTD_DStreamInSize(), frame_.stored_bytes - taken_));
    if (file_.read_at(frame_.stored_offset + taken_, stored_) != stored_.size()) throw_cut_short(file_);
    if (taken_ == 0 && frame_.smaller_window != 0) {
      stored_[kWindowDescriptorAt] = static_cast<char>(frame_.smaller_window);
    }
    taken_ += std::ssize(stored_);
    in_ = {stored_.data(), stored_.size(), 0};
  }

  [[noreturn]] void fail(std::string_view cause) const { throw_damaged(file_, frame_.stored_offset, cause); }

  const File& file_;
  Frame frame_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string stored_;
  std::string skipped_;
  ZSTD_inBuffer in_{};
  int64_t taken_ = 0;  // of the frame's stored bytes
  bool ended_ = false;
};

namespace {

bool holds_at(const File& file, int64_t offset, std::string_view wanted) {
  std::string found(wanted.size(), 0);
  return offset >= 0 && file.read_at(offset, found) == found.size() && found == wanted;
}

void check_order(const File& file, std::string_view checksums) {
  const std::string last_frame = order_frame(checksums);
  if (holds_at(file, file.size() - std::ssize(last_frame), last_frame)) return;
  throw DataError(
      "{}: is truncated or damaged: its zstd frames are not those that were written, in their order; restore "
      "it "
      "from a copy",
      file.name().string());
}

std::vector<Frame> find_frames(const File& file) {
  std::vector<Frame> frames;
  std::string checksums;
  bool is_ordered = false;  // a file that zstd has recompressed is not
  const int64_t file_bytes = file.size();
  int64_t position = 0;
  int64_t content = 0;
  for (int64_t count = 0; position < file_bytes; ++count) {
    if (count == kMaxFrames) {
      throw DataError("{}: has more than the limit of {} zstd frames; recompress it with zstd",
                      file.name().string(), kMaxFrames);
    }
    if (is_skippable(number_at(file, position, 4))) {
      if (holds_at(file, position, kOrderNotice)) {
        is_ordered = true;
        checksums += kOrderNotice;
      }
      position += 8 + int64_t{number_at(file, position + 4, 4)};
      continue;
    }
    Frame frame = measure_frame(file, position);
    position += frame.stored_bytes;
    if (position > file_bytes) break;
    const uint32_t checksum = number_at(file, position - 4, 4);
    checksums += bytes_of(std::span(&checksum, 1));
    // Compressed from a pipe: only decompressing it tells its size.
    if (frame.bytes == kUnknownSize) frame.bytes = ZstdFrameStream(file, frame).skip();
    frame.offset = content;
    content += frame.bytes;
    if (frame.bytes > 0) frames.push_back(frame);
  }
  if (position > file_bytes) throw_cut_short(file);
  if (is_ordered) check_order(file, checksums);
  return frames;
}

int64_t end_of(const ZstdReader::Range& range) {
  return range.offset + std::ssize(range.destination);
}

/// Fills the parts of the sorted `ranges` that lie in `frame`.
void read_frame(const File& file, const Frame& frame, std::span<const ZstdReader::Range> ranges) {
  const int64_t frame_end = frame.offset + frame.bytes;
  auto range = std::ranges::upper_bound(ranges, frame.offset, {}, end_of);
  if (range == ranges.end() || range->offset >= frame_end) return;
  ZstdFrameStream stream(file, frame);
  for (int64_t position = frame.offset; range != ranges.end() && range->offset < frame_end; ++range) {
    const int64_t begin = std::max(range->offset, position);
    stream.skip(begin - position);
    position = std::min(end_of(*range), frame_end);
    stream.read(range->destination.subspan(begin - range->offset, position - begin));
  }
  stream.skip();
}

}  // namespace

bool is_zstd(std::string_view head) {
  uint32_t magic = 0;
  if (head.size() < sizeof magic) return false;
  std::memcpy(&magic, head.data(), sizeof magic);
  return magic == ZSTD_MAGICNUMBER || is_skippable(magic);
}

ZstdReader::ZstdReader(const Path& path) : file_(File::open_to_read(path)) {
  if (!file_.is_regular()) {
    throw DataError("{}: is a pipe or device, where a file is needed; save it first", path.string());
  }
  std::string head(4, 0);
  head.resize(file_.read_at(0, head));
  compressed_ = is_zstd(head);
  if (compressed_) frames_ = find_frames(file_);
  for (const Frame& frame : frames_) size_ += frame.bytes;
  if (!compressed_) size_ = file_.size();
}

bool ZstdReader::has_checksums() const {
  return compressed_ && std::ranges::all_of(frames_, &Frame::has_checksum);
}

int64_t ZstdReader::largest_frame() const {
  return frames_.empty() ? 0 : std::ranges::max(frames_, {}, &Frame::bytes).bytes;
}

void ZstdReader::read(std::vector<Range> ranges) const {
  std::erase_if(ranges, [](const Range& range) { return range.destination.empty(); });
  std::ranges::sort(ranges, {}, &Range::offset);
  int64_t end = 0;
  for (const Range& range : ranges) {
    if (range.offset < end || end_of(range) > size_) {
      throw InternalError("{}: the range at {} overlaps another or the end", path().string(), range.offset);
    }
    end = end_of(range);
    if (!compressed_) read_plain(range);
  }
  parallel_for(std::ssize(frames_), [&](int64_t index) { read_frame(file_, frames_[index], ranges); });
}

void ZstdReader::peek(std::span<char> destination) const {
  if (!compressed_) read_plain({.destination = destination});
  for (auto frame = frames_.begin(); frame != frames_.end() && !destination.empty(); ++frame) {
    const int64_t bytes = std::min(frame->bytes, std::ssize(destination));
    ZstdFrameStream(file_, *frame).read(destination.first(bytes));
    destination = destination.subspan(bytes);
  }
}

void ZstdReader::read_plain(const Range& range) const {
  parallel_blocks(std::ssize(range.destination), kPlainBlockBytes, [&](int64_t begin, int64_t end) {
    const std::span<char> part = range.destination.subspan(begin, end - begin);
    if (file_.read_at(range.offset + begin, part) != part.size()) throw_cut_short(file_);
  });
}

ZstdCursor::ZstdCursor(const ZstdReader& reader) : reader_(reader) {}

ZstdCursor::~ZstdCursor() = default;

void ZstdCursor::read(ZstdReader::Range range) {
  if (range.offset < 0 || end_of(range) > reader_.size())
    throw InternalError("{}: the range at {} is outside it", reader_.path().string(), range.offset);
  if (!reader_.compressed_) return reader_.read_plain(range);
  while (!range.destination.empty()) {
    if (range.offset < position_ || range.offset >= frame_end_) finish();
    if (!stream_) {
      const Frame& frame = *(std::ranges::upper_bound(reader_.frames_, range.offset, {}, &Frame::offset) - 1);
      stream_ = std::make_unique<ZstdFrameStream>(reader_.file_, frame);
      position_ = frame.offset;
      frame_end_ = frame.offset + frame.bytes;
    }
    stream_->skip(range.offset - position_);
    position_ = std::min(end_of(range), frame_end_);
    stream_->read(range.destination.first(position_ - range.offset));
    range = {position_, range.destination.subspan(position_ - range.offset)};
  }
}

void ZstdCursor::finish() {
  if (stream_) stream_->skip();
  stream_.reset();
}

}  // namespace dew
