#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file/file.h"

namespace dew {

/// Writes checksummed zstd frames, which are compressed in parallel. The bytes do not depend on the number of
/// threads, and memory grows with that number alone.
class ZstdWriter {
 public:
  explicit ZstdWriter(File& file) : file_(file) {}

  /// Appends `parts`, joined, starting in a new frame.
  void append(std::span<const std::string_view> parts);
  /// Ends the file with its order_frame(). The first append() has announced that with kOrderNotice.
  void finish();

 private:
  File& file_;
  std::string checksums_;
};

/// A skippable frame which says that the file ends with an order_frame(), so that truncation there is
/// detected too.
constexpr std::string_view kOrderNotice{"\x50\x2a\x4d\x18\x09\0\0\0dew-order", 17};

/// A frame's checksum does not cover its position. This skippable frame holds a hash of all their
/// `checksums`, joined in order with that notice in its place, so that frames which were swapped or repeated
/// are noticed.
std::string order_frame(std::string_view checksums);

/// Whether a file that starts with `head` is zstd data.
bool is_zstd(std::string_view head);

/// Reads any part of the content of a zstd file, or of a file that is not compressed at all.
class ZstdReader {
 public:
  struct Range {
    int64_t offset = 0;  // in the content
    std::span<char> destination;
  };

  /// A part of the file that decompresses independently.
  struct Frame {
    int64_t stored_offset = 0;
    int64_t stored_bytes = 0;
    int64_t offset = 0;  // in the content
    int64_t bytes = 0;
    bool has_checksum = false;
    /// Unless 0, replaces the header's window descriptor, which asks for more than the frame can fill.
    uint8_t smaller_window = 0;
  };

  /// Finds the frames, and refuses a file that ends inside one, or whose order_frame() does not match.
  explicit ZstdReader(const Path& path);

  const Path& path() const { return file_.name(); }
  /// Of the content.
  int64_t size() const { return size_; }
  int64_t stored_size() const { return file_.size(); }
  /// Whether a checksum covers all the content.
  bool has_checksums() const;
  /// The content of the largest frame, in bytes; 0 where the file is not compressed.
  int64_t largest_frame() const;

  /// Fills `ranges`, which lie in the content and do not overlap. The frames that they touch are
  /// decompressed in parallel, each to its end, so that its checksum is tested.
  void read(std::vector<Range> ranges) const;

  /// Fills `destination` with the start of the content, and tests no checksum.
  void peek(std::span<char> destination) const;

 private:
  friend class ZstdCursor;

  void read_plain(const Range& range) const;

  File file_;
  bool compressed_ = false;
  std::vector<Frame> frames_;
  int64_t size_ = 0;
};

class ZstdFrameStream;

/// Reads ranges on one thread, and keeps its frame open, so that ascending ranges decompress it only once.
class ZstdCursor {
 public:
  /// The reader must outlive it.
  explicit ZstdCursor(const ZstdReader& reader);
  ~ZstdCursor();
  ZstdCursor(const ZstdCursor&) = delete;
  ZstdCursor& operator=(const ZstdCursor&) = delete;

  /// Tests the checksum of each frame that it leaves.
  void read(ZstdReader::Range range);
  /// Leaves the open frame.
  void finish();

 private:
  const ZstdReader& reader_;
  std::unique_ptr<ZstdFrameStream> stream_;
  int64_t position_ = 0;  // of `stream_`, in the content
  int64_t frame_end_ = 0;
};

}  // namespace dew
