#include "interop/gguf/gguf_file.h"

#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "interop/gguf/ggml_types.h"

namespace dew {
namespace {

constexpr int64_t kMaxGgufParts = 65535;

/// What a part says about the split. llama-gguf-split leaves a count of 0 in a file that it has merged.
struct GgufSplit {
  int64_t index = 0;
  int64_t count = 0;
  int64_t tensors = 0;  // in all parts

  explicit GgufSplit(const GgufKeys& keys) : count(keys.find<int64_t>("split.count").value_or(0)) {
    if (count < 0 || count > kMaxGgufParts)
      keys.refuse("split.count", fmt::format("is {}, which is impossible", count));
    if (count < 2) return;
    index = keys.get<int64_t>("split.no");
    tensors = keys.get<int64_t>("split.tensors.count");
    if (index < 0 || index >= count)
      keys.refuse("split.no", fmt::format("is {}, but there are {} parts", index, count));
  }

  std::string suffix(int64_t part) const { return fmt::format("-{:05}-of-{:05}.gguf", part + 1, count); }
};

GgufPart read_sibling(const std::string& stem, const GgufSplit& split, int64_t index) {
  const Path path = stem + split.suffix(index);
  if (std::error_code error; !exists(path, error) && !error) {
    throw DataError("{}: is missing; it is part {} of {}, and a model needs all its parts in one folder",
                    path.string(), index + 1, split.count);
  }
  GgufPart part = read_gguf_part(path);
  if (const GgufSplit own(part.keys);
      own.count != split.count || own.index != index || own.tensors != split.tensors) {
    throw DataError("{}: is not part {} of the same model as {}; fetch the parts again", path.string(),
                    index + 1, stem + split.suffix(split.index));
  }
  return part;
}

/// The first part's keys, with the tensors of all.
GgufPart join_gguf_parts(const Path& path) {
  GgufPart named = read_gguf_part(path);
  const GgufSplit split(named.keys);
  if (split.count < 2) return named;
  const std::string suffix = split.suffix(split.index);
  std::string stem = path;
  if (!stem.ends_with(suffix)) {
    throw DataError("{}: is part {} of {}, so its name must end in {} for the others to be found", stem,
                    split.index + 1, split.count, suffix);
  }
  stem.resize(stem.size() - suffix.size());
  GgufPart whole = split.index == 0 ? std::move(named) : read_sibling(stem, split, 0);
  for (int64_t index = 1; index < split.count; ++index) {
    GgufPart part = read_sibling(stem, split, index);
    whole.file_bytes += part.file_bytes;
    whole.tensors.merge(part.tensors);
    if (part.tensors.empty()) continue;
    const std::string& name = part.tensors.begin()->first;
    throw DataError(
        "{}: repeats the tensor {} of {}, so they are not parts of one split; fetch the parts again",
        part.keys.path().string(), shown(name), whole.tensors.at(name).extent.file->name().string());
  }
  if (std::ssize(whole.tensors) != split.tensors) {
    throw DataError(
        "{}: its {} parts hold {} of {} tensors, so they are not from one split; fetch the parts again",
        path.string(), split.count, whole.tensors.size(), split.tensors);
  }
  return whole;
}

}  // namespace

GgufFile::GgufFile(const Path& path) : GgufFile(join_gguf_parts(path)) {}

GgufFile::GgufFile(GgufPart whole)
    : GgufKeys(std::move(whole.keys)), tensors_(std::move(whole.tensors)), file_bytes_(whole.file_bytes) {}

const ForeignTensors& GgufFile::tensors() const {
  std::set<std::string_view> unread;
  std::string_view example;
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.encoding) continue;
    if (unread.empty()) example = name;
    unread.insert(tensor.dtype);
  }
  if (unread.empty()) return tensors_;
  throw DataError(
      "{}: has tensors in {:.200}, such as {}, and dew reads only {}; fetch another quantisation, such as "
      "Q4_K_M or Q8_0",
      path().string(), fmt::format("{}", fmt::join(unread, ", ")), shown(example), readable_ggml_types());
}

}  // namespace dew
