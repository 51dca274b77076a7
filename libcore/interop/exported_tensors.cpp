#include "interop/exported_tensors.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/progress.h"
#include "interop/quantised_base.h"

namespace dew {
namespace {

/// Reads a model's weights a group at a time, as they are asked for in order.
class WeightCursor {
 public:
  explicit WeightCursor(const ModelSource& source) : source_(source), groups_(in_groups(source.weights())) {}

  /// Empty where the model has no such weight. A tied head is the embedding, read again.
  std::span<const float> find(const std::string& name) {
    if (name == "head.weight" && source_.model_config().tie_embeddings) {
      group_ = read_group(source_.checkpoint(), std::span(source_.weights()).first(1), memory_);
      return group_.front().values;
    }
    if (std::ranges::count(source_.weights(), name, &TensorEntry::name) == 0) return {};
    while (std::ranges::count(group_, name, &StoredTensor::name) == 0) {
      group_ = read_group(source_.checkpoint(), groups_.at(next_++), memory_);
    }
    return std::ranges::find(group_, name, &StoredTensor::name)->values;
  }

 private:
  const ModelSource& source_;
  std::vector<std::span<const TensorEntry>> groups_;
  size_t next_ = 0;
  std::vector<float> memory_;
  std::vector<StoredTensor> group_;
};

/// Rows of `cols` values, of which row r is row `origin(r)` of `values`.
std::vector<float> gather_rows(std::span<const float> values, int64_t rows, int64_t cols,
                               FunctionRef<int64_t(int64_t)> origin) {
  std::vector<float> gathered(rows * cols);
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::copy(values.subspan(origin(row) * cols, cols), gathered.begin() + row * cols);
  }
  return gathered;
}

/// Expands a fused QKV matrix from grouped-query to multi-head attention, by repeating key and value heads.
std::vector<float> ungroup_heads(std::span<const float> packed, const op::Heads& heads, int64_t cols) {
  return gather_rows(packed, 3 * heads.query, heads.dim * cols, [&](int64_t head) {
    return head < heads.query ? head : heads.query + (head - heads.query) / (heads.query / heads.kv);
  });
}

/// `weight` is the source's. The result points into it, or into `scratch`.
std::span<const float> arrange(const ExportedTensor& tensor, std::span<const float> weight,
                               const op::Heads& heads, bool ungrouped, std::vector<float>& scratch) {
  const Piece& piece = tensor.piece;
  if (weight.empty()) return scratch = std::vector<float>(piece.elements());
  if (ungrouped && piece.weight.find(".qkv.") != std::string::npos) {
    weight = scratch = ungroup_heads(weight, heads, piece.cols);
  }
  const std::span<const float> values = weight.subspan(piece.first_row * piece.cols, piece.elements());
  if (piece.order != RowOrder::plain)
    return scratch =
               gather_rows(values, piece.rows, piece.cols, [&](int64_t row) { return piece.own_row(row); });
  if (piece.offset != 0) {
    scratch.assign(values.begin(), values.end());
    for (float& value : scratch) value -= piece.offset;
    return scratch;
  }
  if (!piece.transposed) return values;
  std::vector<float> flipped(values.size());
  transpose(values, piece.cols, flipped.data(), piece.rows);
  return scratch = std::move(flipped);
}

/// How much an error counts in each column of the head, which multiplies the final norm's output. A few of
/// GPT-2's gains are ten times the rest, and decide most of its logits' error.
std::vector<float> head_importance(const ModelSource& source) {
  if (source.checkpoint().find("final_norm.weight") == nullptr) return {};
  std::vector<float> gains(source.model_config().width);
  const StoredTensor norm{"final_norm.weight", {std::ssize(gains)}, gains};
  source.read({&norm, 1});
  double squares = 0;
  for (const double gain : gains) squares += gain * gain;
  if (!std::isnormal(squares)) return {};
  // A small gain may only be taming a large activation, so no column counts for nothing.
  constexpr double kLeast = 0.2;
  const double scale = (1 - kLeast) * static_cast<double>(gains.size()) / squares;
  for (float& gain : gains) gain = static_cast<float>(kLeast + scale * gain * gain);
  return gains;
}

}  // namespace

void write_tensors(const ModelSource& source, const DescribedModel& model,
                   std::span<const ExportedTensor> tensors, int64_t alignment, File& file) {
  int64_t total = 0;
  for (const ExportedTensor& tensor : tensors) total += tensor.bytes();
  Progress progress({.label = "exporting", .unit = "bytes", .total = total});
  const op::Heads& heads = source.model_config().heads;
  WeightCursor weights(source);
  const RoundingChoice rounding(source.checkpoint());
  std::vector<float> scratch;
  for (const ExportedTensor& tensor : tensors) {
    const std::string& name = tensor.piece.weight;
    const std::span<const float> values =
        arrange(tensor, tensor.values.empty() ? weights.find(name) : tensor.values, heads,
                model.config.heads.kv != heads.kv, scratch);
    if (!fits(tensor.encoding, values)) {
      if (!fits(Encoding::f32, values)) throw DataError("{}: {} holds NaN or infinity", source.name(), name);
      throw DataError("{}: {} holds a value too large for {}; use --dtype bf16 or f32", source.name(), name,
                      name_of(tensor.encoding));
    }
    const bool is_head = name == (model.config.tie_embeddings ? "token_embedding.weight" : "head.weight");
    const bool is_weighed = is_head && tensor.encoding == Encoding::q6_k;
    const TensorEntry* stored = source.checkpoint().find(name);
    file.write(encode_matrix(
        tensor.encoding, values, is_weighed ? head_importance(source) : std::vector<float>(),
        stored != nullptr ? rounding.of(*stored, bits_of(tensor.encoding)) : Rounding::nearest));
    file.write(std::string(round_up(tensor.bytes(), alignment) - tensor.bytes(), 0));
    progress.advance(tensor.bytes());
  }
}

void write_safetensors(const ModelSource& source, const DescribedModel& model,
                       std::span<const ExportedTensor> tensors, const ExportMark& mark, File file) {
  SafetensorsHeader header{.metadata = mark};
  for (const ExportedTensor& tensor : tensors) {
    header.tensors.push_back({.name = tensor.piece.name,
                              .dtype = dtype_names(tensor.encoding).safetensors,
                              .shape = tensor.piece.shape(),
                              .bytes = tensor.bytes()});
  }
  file.write(serialize(header, file.name()));
  write_tensors(source, model, tensors, 1, file);
}

}  // namespace dew
