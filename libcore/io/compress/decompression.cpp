#include "io/compress/decompression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/console.h"
#include "base/error.h"
#include "io/file/file.h"

namespace dew {
namespace {

constexpr size_t kBlockBytes = 1 << 17;
constexpr std::string_view kGzipMagic = "\x1f\x8b\x08";
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";

/// A series of frames, which gzip calls members.
class CompressedStream : public ByteStream {
 public:
  CompressedStream(std::unique_ptr<ByteStream> stored, std::string_view kind, std::string name)
      : stored_(std::move(stored)), kind_(kind), name_(std::move(name)) {}

  size_t read(std::span<char> buffer) final {
    size_t filled = 0;
    while (filled < buffer.size()) {
      const bool has_input = !unread_.empty() || read_block();
      if (!has_input && between_frames_) break;
      // Called without input too, as a decoder may hold output back.
      const Step step =
          decode(unread_, buffer.subspan(filled, std::min(buffer.size() - filled, kBlockBytes)));
      unread_.remove_prefix(step.consumed);
      filled += step.produced;
      between_frames_ = step.ends_frame;
      if (!has_input && step.produced == 0 && !between_frames_) refuse("is cut short");
    }
    return filled;
  }

 protected:
  struct Step {
    size_t consumed = 0;
    size_t produced = 0;
    bool ends_frame = false;
  };

  virtual Step decode(std::string_view input, std::span<char> output) = 0;

  bool is_between_frames() const { return between_frames_; }

  [[noreturn]] void refuse(std::string_view fault, std::string_view remedy = "get a whole copy") const {
    throw DataError("{}: the {} data {}; {}", name_, kind_, fault, remedy);
  }

 private:
  bool read_block() {
    block_.clear();
    stored_->append_to(block_, kBlockBytes);
    unread_ = block_;
    return !block_.empty();
  }

  std::unique_ptr<ByteStream> stored_;
  std::string_view kind_;
  std::string name_;
  std::string block_;
  std::string_view unread_;  // of block_
  bool between_frames_ = false;
};

class GzipStream final : public CompressedStream {
 public:
  GzipStream(std::unique_ptr<ByteStream> stored, std::string name)
      : CompressedStream(std::move(stored), "gzip", std::move(name)) {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&state_, MAX_WBITS + kExpectGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~GzipStream() override { inflateEnd(&state_); }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;

 private:
  Step decode(std::string_view input, std::span<char> output) override {
    if (is_between_frames()) {
      // gzip too passes over the zeros that fill a tape's or a disk's last block.
      const size_t zeros = std::min(input.find_first_not_of('\0'), input.size());
      if (zeros > 0) return {.consumed = zeros, .ends_frame = true};
      inflateReset(&state_);
    }
    state_.next_in = reinterpret_cast<const Bytef*>(input.data());
    state_.avail_in = static_cast<uInt>(input.size());
    state_.next_out = reinterpret_cast<Bytef*>(output.data());
    state_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&state_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      refuse(fmt::format("is damaged ({})", state_.msg != nullptr ? state_.msg : zError(status)));
    }
    return {.consumed = input.size() - state_.avail_in,
            .produced = output.size() - state_.avail_out,
            .ends_frame = status == Z_STREAM_END};
  }

  z_stream state_{};
};

class ZstdStream final : public CompressedStream {
 public:
  ZstdStream(std::unique_ptr<ByteStream> stored, std::string name)
      : CompressedStream(std::move(stored), "zstd", std::move(name)) {
    if (!context_) throw std::bad_alloc();
    // Large corpora are published with zstd --long=31, which the default limit refuses.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

 private:
  Step decode(std::string_view input, std::span<char> output) override {
    ZSTD_inBuffer source{.src = input.data(), .size = input.size(), .pos = 0};
    ZSTD_outBuffer target{.dst = output.data(), .size = output.size(), .pos = 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &target, &source);
    switch (ZSTD_getErrorCode(result)) {
      case ZSTD_error_no_error: break;
      case ZSTD_error_memory_allocation: throw std::bad_alloc();
      case ZSTD_error_dictionary_wrong: refuse("needs a dictionary", "pipe it through zstdcat -D DICTIONARY");
      default: refuse(fmt::format("is damaged ({})", ZSTD_getErrorName(result)));
    }
    return {.consumed = source.pos, .produced = target.pos, .ends_frame = result == 0};
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

/// pzstd starts a file with one.
bool is_skippable_frame(std::string_view head) {
  return head.ends_with("\x2a\x4d\x18") && (head.front() & 0xf0) == 0x50;
}

std::string lower_extension(const Path& path) {
  return ascii_lower_case(path.extension().string());
}

bool is_named_compressed(const Path& path) {
  const std::string extension = lower_extension(path);
  return extension == ".gz" || extension == ".zst" || extension == ".zstd";
}

}  // namespace

std::string inner_extension(const std::string& path) {
  return lower_extension(is_named_compressed(path) ? Path(path).stem() : Path(path));
}

std::unique_ptr<ByteStream> decompress(std::unique_ptr<ByteStream> stored, const std::string& name,
                                       bool quietly) {
  std::string head;
  stored->append_to(head, kZstdMagic.size());
  std::unique_ptr<ByteStream> whole = resume(head, std::move(stored));
  if (head.starts_with(kGzipMagic)) return std::make_unique<GzipStream>(std::move(whole), name);
  if (head == kZstdMagic || is_skippable_frame(head)) {
    return std::make_unique<ZstdStream>(std::move(whole), name);
  }
  if (!is_named_compressed(name)) return whole;
  if (kGzipMagic.starts_with(head) || kZstdMagic.starts_with(head)) {
    throw DataError("{}: the compressed data is cut short; get a whole copy", name);
  }
  // A browser may unpack a download and keep its name.
  if (!quietly) console::warn("{}: is neither gzip nor zstd data, so it is read as it is", name);
  return whole;
}

}  // namespace dew
