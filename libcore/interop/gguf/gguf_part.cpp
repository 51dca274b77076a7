#include "interop/gguf/gguf_part.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/units.h"
#include "interop/gguf/ggml_types.h"

namespace dew {
namespace {

// Far above what any model needs. They keep a damaged length in a large file from being believed.
constexpr size_t kMaxGgufHeaderBytes = size_t{1} << 27;
constexpr uint64_t kMaxGgufEntries = 1 << 16;  // keys, tensors, or bytes of a name
constexpr uint64_t kMaxGgufElements = 1 << 22;
constexpr int64_t kMaxGgufTensorValues = int64_t{1} << 48;
constexpr int64_t kMaxGgufAlignment = 1 << 30;
constexpr uint32_t kMaxGgufDimensions = 4;
constexpr int kMaxGgufNesting = 8;

/// Walks a header, and knows what it is reading for the sake of errors.
class GgufCursor {
 public:
  GgufCursor(const Path& path, std::string_view file) : path_(path), file_(file) {}

  int64_t position() const { return static_cast<int64_t>(position_); }
  std::string_view since(int64_t start) const { return file_.substr(start, position_ - start); }
  void enter(std::string subject) { subject_ = std::move(subject); }

  [[noreturn]] void refuse(std::string_view fault) const {
    throw DataError("{}: is damaged: {} {}; fetch the file again", path_.string(), subject_, fault);
  }

  std::string_view take_bytes(uint64_t count) {
    if (count > kMaxGgufHeaderBytes - position_) refuse("has an impossible length");
    if (count > file_.size() - position_) {
      throw DataError("{}: is cut short or damaged: it ends in {}; fetch the file again", path_.string(),
                      subject_);
    }
    position_ += count;
    return file_.substr(position_ - count, count);
  }

  template <class Number>
  Number take() {
    Number number{};
    std::memcpy(&number, take_bytes(sizeof number).data(), sizeof number);
    return number;
  }

  uint64_t take_count(uint64_t most, std::string_view things) {
    const auto count = take<uint64_t>();
    if (count > most) refuse(fmt::format("claims {} {}", count, things));
    return count;
  }

  std::string take_name() {
    const uint64_t length = take_count(kMaxGgufEntries, "bytes for its name");
    if (length == 0) refuse("has no name");
    return std::string(take_bytes(length));
  }

  GgufType take_type() {
    const auto type = take<uint32_t>();
    if (type > static_cast<uint32_t>(GgufType::f64)) refuse(fmt::format("has the unknown type {}", type));
    return static_cast<GgufType>(type);
  }

  void skip_values(GgufType type, uint64_t count, int depth) {
    if (type != GgufType::text && type != GgufType::array) {
      take_bytes(count * size_of(type));
      return;
    }
    if (depth > kMaxGgufNesting) refuse("nests arrays too deeply");
    for (uint64_t index = 0; index < count; ++index) {
      if (type == GgufType::text) {
        take_bytes(take<uint64_t>());
      } else {
        const GgufType inner = take_type();
        skip_values(inner, take_count(kMaxGgufElements, "elements"), depth + 1);
      }
    }
  }

 private:
  const Path& path_;
  std::string_view file_;
  size_t position_ = 0;
  std::string subject_ = "the header";
};

void check_gguf_magic(const Path& path, std::string_view file) {
  if (file.starts_with(kGgufMagic)) return;
  refuse_git_lfs_pointer(file, path.string());
  if (kGgufMagic.starts_with(file))
    throw DataError("{}: is empty or cut short; fetch the file again", path.string());
  for (const std::string_view magic : {"lmgg", "fmgg", "tjgg"}) {
    if (file.starts_with(magic))
      throw DataError("{}: is in GGML's format from before GGUF; fetch a GGUF file", path.string());
  }
  throw DataError("{}: is not a GGUF file: it starts with {}", path.string(), shown(file.substr(0, 16)));
}

void check_gguf_version(const Path& path, uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version == 2U << 24 || version == 3U << 24) {
    throw DataError("{}: is big-endian; convert it with llama.cpp's gguf-convert-endian", path.string());
  }
  throw DataError("{}: has GGUF version {}, and dew reads versions 2 and 3", path.string(), version);
}

GgufKeys::Values read_gguf_keys(GgufCursor& cursor, uint64_t count) {
  GgufKeys::Values values;
  for (uint64_t index = 0; index < count; ++index) {
    cursor.enter(fmt::format("key {} of {}", index + 1, count));
    std::string name = cursor.take_name();
    cursor.enter("the key " + shown(name));
    GgufKeys::Value value;
    value.type = cursor.take_type();
    value.is_array = value.type == GgufType::array;
    if (value.is_array) {
      value.type = cursor.take_type();
      value.count = cursor.take_count(kMaxGgufElements, "elements");
    }
    const int64_t start = cursor.position();
    cursor.skip_values(value.type, value.count, 0);
    value.bytes = cursor.since(start);
    if (!values.emplace(std::move(name), std::move(value)).second) cursor.refuse("appears twice");
  }
  return values;
}

/// Its offset counts from the end of the header. It has no bytes if dew does not know its type's size.
ForeignTensor read_gguf_tensor(GgufCursor& cursor) {
  ForeignTensor tensor;
  const auto dimensions = cursor.take<uint32_t>();
  if (dimensions > kMaxGgufDimensions) cursor.refuse(fmt::format("claims {} dimensions", dimensions));
  int64_t values = 1;
  for (uint32_t axis = 0; axis < dimensions; ++axis) {
    const auto length = cursor.take<int64_t>();
    if (length < 1 || length > kMaxGgufTensorValues / values) cursor.refuse("has an impossible shape");
    values *= length;
    tensor.shape.insert(tensor.shape.begin(), length);
  }
  const auto type = cursor.take<uint32_t>();
  tensor.dtype = ggml_type_name(type);
  tensor.encoding = encoding_of_ggml_type(type);
  tensor.extent.offset = static_cast<int64_t>(cursor.take_count(4 * kMaxGgufTensorValues, "as its offset"));
  if (!tensor.encoding) return tensor;
  const int64_t block = block_size(*tensor.encoding);
  // llama.cpp computes with no quantised vector, and dew reads any range of a vector's entries.
  if (block > 1 && dimensions < 2) cursor.refuse(fmt::format("is {}, but not a matrix", tensor.dtype));
  if (block > 1 && tensor.shape.back() % block != 0) {
    cursor.refuse(
        fmt::format("has rows of {}, but {} has blocks of {}", tensor.shape.back(), tensor.dtype, block));
  }
  tensor.extent.bytes = encoded_bytes(*tensor.encoding, values);
  return tensor;
}

int64_t gguf_alignment(const GgufKeys& keys) {
  constexpr std::string_view kKey = "general.alignment";
  const int64_t alignment = keys.find<int64_t>(kKey).value_or(kGgufAlignment);
  if (alignment < 1 || alignment > kMaxGgufAlignment ||
      !std::has_single_bit(static_cast<uint64_t>(alignment)))
    keys.refuse(kKey, fmt::format("is {}, which is not a power of two up to 2^30", alignment));
  return alignment;
}

/// llama.cpp too allows no gap, which is what a damaged shape, type or offset leaves if not an overlap.
void check_gguf_layout(GgufCursor& cursor, const ForeignTensors& tensors, int64_t alignment) {
  std::vector<const ForeignTensors::value_type*> stored;
  for (const auto& entry : tensors) {
    if (!entry.second.encoding) return;
    stored.push_back(&entry);
  }
  std::ranges::stable_sort(stored, {}, [](const auto* entry) { return entry->second.extent.offset; });
  int64_t next = 0;
  std::string before = "the header";
  for (const auto* entry : stored) {
    const Extent& extent = entry->second.extent;
    const std::string subject = "the tensor " + shown(entry->first);
    cursor.enter(subject);
    if (extent.offset < next) cursor.refuse("overlaps " + before);
    if (extent.offset > next) cursor.refuse("does not start at the end of " + before);
    next += round_up(extent.bytes, alignment);
    before = subject;
  }
}

}  // namespace

GgufPart read_gguf_part(const Path& path) {
  const MappedFile mapped(path);
  const int64_t file_bytes = std::ssize(mapped.bytes());
  check_gguf_magic(path, mapped.bytes());
  GgufCursor cursor(path, mapped.bytes());
  cursor.take_bytes(kGgufMagic.size());
  check_gguf_version(path, cursor.take<uint32_t>());
  const uint64_t tensor_count = cursor.take_count(kMaxGgufEntries, "tensors");
  const uint64_t key_count = cursor.take_count(kMaxGgufEntries, "keys");
  GgufKeys keys(path, read_gguf_keys(cursor, key_count));

  ForeignTensors tensors;
  for (uint64_t index = 0; index < tensor_count; ++index) {
    cursor.enter(fmt::format("the entry for tensor {} of {}", index + 1, tensor_count));
    std::string name = cursor.take_name();
    cursor.enter("the entry for the tensor " + shown(name));
    if (!tensors.emplace(std::move(name), read_gguf_tensor(cursor)).second) cursor.refuse("appears twice");
  }
  const int64_t alignment = gguf_alignment(keys);
  check_gguf_layout(cursor, tensors, alignment);

  const auto file = std::make_shared<const File>(File::open_to_read(path));
  int64_t needed = 0;
  for (auto& [name, tensor] : tensors) {
    tensor.extent.file = file;
    tensor.extent.offset += round_up(cursor.position(), alignment);
    needed = std::max(needed, tensor.extent.offset + tensor.extent.bytes);
  }
  if (needed > file_bytes) {
    throw DataError("{}: is cut short: it has {}, and its tensors need {} more; fetch the file again",
                    path.string(), format_bytes(file_bytes), format_bytes(needed - file_bytes));
  }
  return {std::move(keys), std::move(tensors), file_bytes};
}

}  // namespace dew
