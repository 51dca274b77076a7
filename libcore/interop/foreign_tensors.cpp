#include "interop/foreign_tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "model/text_transformer.h"
#include "model/transformer.h"

namespace dew {
namespace {

constexpr int64_t kBlockValues = 1 << 16;
constexpr int64_t kLeastBlockRows = 16;
/// A block of a transposed matrix takes one read for each stored row, and shorter reads are mostly overhead.
constexpr int64_t kLeastTransposedRows = 512;

class PlainStream final : public ByteStream {
 public:
  PlainStream(const Extent& extent, int64_t start)
      : file_(extent.file), next_(extent.offset + start), end_(extent.offset + extent.bytes) {}

  size_t read(std::span<char> buffer) override {
    const int64_t wanted = std::clamp<int64_t>(end_ - next_, 0, std::ssize(buffer));
    const size_t count = file_->read_at(next_, buffer.first(wanted));
    next_ += static_cast<int64_t>(count);
    return count;
  }

 private:
  std::shared_ptr<const File> file_;
  int64_t next_;
  int64_t end_;
};

struct Source : PlacedTensor {
  bool is_flipped() const { return piece.transposed != tensor.column_major; }
  Encoding encoding() const { return tensor.encoding.value_or(Encoding::f32); }
  /// From the stored value `first` on.
  std::unique_ptr<ByteStream> open(int64_t first) const {
    return tensor.extent.open(tensor.start + encoded_bytes(encoding(), first));
  }
  [[noreturn]] void refuse(std::string_view fault) const {
    throw DataError("{}: the tensor {} {}; fetch the file again", tensor.extent.file->name().string(),
                    piece.name, fault);
  }
};

using Sources = std::map<std::string, std::vector<Source>>;  // by dew's name

class ForeignRowReader final : public RowReader {
 public:
  explicit ForeignRowReader(const Sources& sources) : sources_(sources) {}

  void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) override {
    for (const Source& source : sources_.at(tensor.name)) {
      const Piece& piece = source.piece;
      const int64_t begin = std::max(first_row, piece.first_row);
      const int64_t end = std::min(first_row + std::ssize(values) / piece.cols, piece.first_row + piece.rows);
      if (begin >= end) continue;
      const std::span<float> part =
          values.subspan((begin - first_row) * piece.cols, (end - begin) * piece.cols);
      if (source.is_flipped()) {
        read_columns(source, begin - piece.first_row, part);
      } else {
        read_rows(source, begin - piece.first_row, part);
      }
      if (piece.offset == 0) continue;
      for (float& value : part) value += piece.offset;
    }
  }

 private:
  void decode(const Source& source, ByteStream& stream, std::span<float> values) {
    bytes_.resize(encoded_bytes(source.encoding(), std::ssize(values)));
    if (stream.read(bytes_) < bytes_.size()) source.refuse("is damaged or cut short");
    decode_values(source.encoding(), bytes_, values);
    if (!fits(Encoding::f32, values)) source.refuse("holds NaN or infinity");
  }

  /// Reordered rows are read a head at a time.
  void read_rows(const Source& source, int64_t first, std::span<float> out) {
    const Piece& piece = source.piece;
    if (piece.order == RowOrder::plain) return decode(source, *source.open(first * piece.cols), out);
    stored_.resize(piece.head_dim * piece.cols);
    for (int64_t row = first; !out.empty(); ++row, out = out.subspan(piece.cols)) {
      const int64_t stored = piece.stored_row(row);
      const int64_t place = stored % piece.head_dim;
      if (row == first || row % piece.head_dim == 0)
        decode(source, *source.open((stored - place) * piece.cols), stored_);
      std::copy_n(&stored_[place * piece.cols], piece.cols, out.begin());
    }
  }

  /// The stored matrix is [piece.cols, piece.rows]. Its columns from `first` on become the rows of `out`.
  void read_columns(const Source& source, int64_t first, std::span<float> out) {
    const Piece& piece = source.piece;
    const int64_t count = std::ssize(out) / piece.cols;
    const int64_t step = std::max(kLeastBlockRows, kBlockValues / count);
    const std::unique_ptr<ByteStream> whole = count == piece.rows ? source.open(0) : nullptr;
    for (int64_t row = 0; row < piece.cols; row += step) {
      const int64_t rows = std::min(step, piece.cols - row);
      stored_.resize(rows * count);
      if (whole) decode(source, *whole, stored_);
      for (int64_t index = 0; !whole && index < rows; ++index) {
        decode(source, *source.open((row + index) * piece.rows + first),
               std::span(stored_).subspan(index * count, count));
      }
      transpose(stored_, count, out.data() + row, piece.cols);
    }
  }

  const Sources& sources_;
  std::string bytes_;
  std::vector<float> stored_;
};

StoredAs stored_as(Encoding encoding) {
  switch (encoding) {
    case Encoding::f32: return StoredAs::f32;
    case Encoding::f16: return StoredAs::f16;
    case Encoding::bf16: return StoredAs::bf16;
    default: return bits_of(encoding) == 4 ? StoredAs::q4 : StoredAs::q8;
  }
}

class ForeignRows final : public RowSource {
 public:
  explicit ForeignRows(Sources sources) : sources_(std::move(sources)) {}

  TensorStorage storage(const TensorEntry& tensor) const override {
    const std::vector<Source>& pieces = sources_.at(tensor.name);
    TensorStorage storage{.numbers = StoredAs::q4};
    for (const Source& source : pieces) {
      storage.numbers = std::max(storage.numbers, stored_as(source.encoding()));
      if (source.is_flipped()) storage.min_rows = std::max(storage.min_rows, kLeastTransposedRows);
    }
    // An archive's member can be read only from its start.
    if (const Piece& last = pieces.back().piece; pieces.back().tensor.extent.open_member)
      storage.min_rows = last.first_row + last.rows;
    return storage;
  }

  std::unique_ptr<RowReader> open() const override { return std::make_unique<ForeignRowReader>(sources_); }

 private:
  Sources sources_;
};

std::string_view settings_of(const ForeignModel& model) {
  return is_directory(model.path) ? "config.json" : "header";
}

/// Removes the piece's tensor from the model's.
ForeignTensor take_tensor(ForeignModel& model, const Piece& piece) {
  auto node = model.tensors.extract(piece.name);
  if (node.empty() && piece.weight == "head.weight" && is_directory(model.path)) {
    throw DataError(
        "{}: has no tensor {}, so was saved without its head; use the whole model or, only to "
        "embed, set tie_word_embeddings to true in its config.json",
        model.path.string(), piece.name);
  }
  if (node.empty()) {
    throw DataError("{}: has no tensor {}, which its {} calls for; fetch it again", model.path.string(),
                    piece.name, settings_of(model));
  }
  const ForeignTensor& tensor = node.mapped();
  const std::string file = tensor.extent.file->name();
  if (!tensor.encoding) {
    throw DataError("{}: the tensor {} is {}, which is not supported; save the model in f32, f16 or bf16",
                    file, piece.name, shown(tensor.dtype));
  }
  if (tensor.shape != piece.shape()) {
    throw DataError("{}: the tensor {} has the shape {:.100}, but the {} calls for {}", file, piece.name,
                    fmt::format("{}", tensor.shape), settings_of(model), piece.shape());
  }
  return tensor;
}

}  // namespace

std::unique_ptr<ByteStream> Extent::open(int64_t start) const {
  if (!open_member) return std::make_unique<PlainStream>(*this, start);
  std::unique_ptr<ByteStream> stream = open_member();
  std::string skipped;
  stream->append_to(skipped, start);
  return stream;
}

std::shared_ptr<const RowSource> foreign_rows(const std::vector<PlacedTensor>& tensors) {
  Sources sources;
  for (const PlacedTensor& placed : tensors) sources[placed.piece.weight].push_back({placed});
  return std::make_shared<ForeignRows>(std::move(sources));
}

std::vector<TensorEntry> converted_entries(std::span<const ParameterSpec> parameters) {
  std::vector<TensorEntry> entries;
  for (const ParameterSpec& spec : parameters) entries.push_back(f32_entry(spec));
  return entries;
}

Checkpoint as_checkpoint(ForeignModel model) {
  std::vector<PlacedTensor> placed;
  std::set<const File*> files;
  int64_t file_bytes = 0;
  if (model.parameters.empty()) model.parameters = language_model_parameters(model.config);
  for (const Piece& piece : pieces_of(model.parameters, model.config, model.naming)) {
    ForeignTensor tensor = take_tensor(model, piece);
    if (files.insert(tensor.extent.file.get()).second) file_bytes += tensor.extent.file->size();
    placed.push_back({piece, std::move(tensor)});
  }
  if (!model.tensors.empty()) {
    const auto& [name, tensor] = *model.tensors.begin();
    throw DataError("{}: the tensor {} has no place in the model that the {} describes",
                    tensor.extent.file->name().string(), shown(name), settings_of(model));
  }
  return {model.path, std::move(model.info), converted_entries(model.parameters), file_bytes,
          foreign_rows(placed)};
}

Path listed_file(const Path& listing, const std::string& name) {
  const Path relative = Path(name).lexically_normal();
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() ||
      *relative.begin() == "..") {
    throw DataError("{}: names the file {}, which is not in its folder", listing.string(), shown(name));
  }
  return listing.parent_path() / relative;
}

}  // namespace dew
