#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <utility>

#include "base/error.h"
#include "interop/adapter.h"
#include "model/lora/lora.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

/// The mean of an embedding's rows, which new tokens start from.
class RowMean {
 public:
  explicit RowMean(int64_t width) : sums_(width) {}

  void add(std::span<const float> rows) {
    for (; !rows.empty(); rows = rows.subspan(sums_.size()), ++count_) {
      for (size_t column = 0; column < sums_.size(); ++column) sums_[column] += rows[column];
    }
  }

  void fill(std::span<float> rows) const {
    for (size_t index = 0; index < rows.size(); ++index)
      rows[index] = static_cast<float>(sums_[index % sums_.size()] / static_cast<double>(count_));
  }

 private:
  std::vector<double> sums_;
  int64_t count_ = 0;
};

/// Refuses a damaged adapter whose settings are not those of its base.
void check_fit(const ModelSource& base, const std::vector<TensorEntry>& weights, const std::string& adapter) {
  const auto fits = [&](const TensorEntry& grown) {
    const TensorEntry* own = base.checkpoint().find(grown.name);
    return own != nullptr && own->shape.size() == grown.shape.size() && row_width(*own) == row_width(grown) &&
           own->shape.front() <= grown.shape.front();
  };
  const auto is_covered = [&](const TensorEntry& own) {
    return own.name.starts_with("head.") || std::ranges::count(weights, own.name, &TensorEntry::name) > 0;
  };
  if (std::ranges::all_of(weights, fits) && std::ranges::all_of(base.weights(), is_covered)) return;
  throw DataError("{}: is damaged: its model settings do not fit its base, {}", adapter, base.name());
}

/// A base with its adapter merged in.
class MergedRows final : public RowSource {
 public:
  MergedRows(ModelSource base, const Checkpoint& checkpoint)
      : base_(std::move(base)), checkpoint_(checkpoint), adapter_(checkpoint) {}

  /// The merged model's tensors.
  std::vector<TensorEntry> weights() const {
    std::vector<TensorEntry> own = checkpoint_.weights();
    std::erase_if(own, [&](const TensorEntry& entry) { return !is_own(entry); });
    std::vector<TensorEntry> weights;
    for (const ParameterSpec& spec : adapter_.parameters()) {
      const bool is_replaced_head = !own.empty() && spec.name.starts_with("head.");
      if (spec.trainable || is_replaced_head) continue;
      weights.push_back({.name = spec.name,
                         .dtype = "F32",
                         .shape = spec.dimensions(),
                         .bytes = spec.shape.size() * size_of(DType::f32)});
    }
    check_fit(base_, weights, checkpoint_.path());
    for (const TensorEntry& entry : own) {
      if (entry.shape.empty())
        throw DataError("{}: is damaged: one of its tensors has no shape", checkpoint_.path().string());
      weights.push_back(entry);
    }
    return weights;
  }

  TensorStorage storage(const TensorEntry& tensor) const override {
    if (is_own(tensor)) return {.position = std::numeric_limits<int64_t>::max()};
    TensorStorage storage = base_rows().storage(in_base(tensor));
    storage.numbers = storage.numbers <= StoredAs::q8 ? StoredAs::q8 : StoredAs::f32;
    return storage;
  }

  std::unique_ptr<RowReader> open() const override { return std::make_unique<Reader>(*this); }

 private:
  class Reader final : public RowReader {
   public:
    explicit Reader(const MergedRows& model)
        : model_(model), base_(model.base_rows().open()), own_(model.checkpoint_.rows().open()) {}

    void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) override {
      if (model_.is_own(tensor)) return own_->read(tensor, first_row, values);
      const TensorEntry& stored = model_.in_base(tensor);
      const ParameterSpec& spec = *model_.adapter_.find(tensor.name);
      const auto before = [&](int64_t row) {  // how many of the values precede it
        return std::clamp<int64_t>((row - first_row) * row_width(tensor), 0, std::ssize(values));
      };
      const int64_t count = before(stored.shape.front());
      if (count > 0) base_->read(stored, first_row, values.first(count));
      std::ranges::fill(values.subspan(count), 0.F);

      const int64_t known = before(model_.base_.tokenizer().vocab_size());
      const int64_t grown = before(model_.checkpoint_.info().codec.tokenizer().vocab_size());
      if (spec.per_class && grown > known) mean_of(stored).fill(values.subspan(known, grown - known));
      fold_adapter(
          model_.adapter_.lora(), spec, values,
          [&](const std::string& name) { return model_.adapter_.values(name); }, first_row);
    }

    void finish() override {
      base_->finish();
      own_->finish();
    }

   private:
    /// Of the rows of the base's tokens, which it reads again.
    const RowMean& mean_of(const TensorEntry& stored) {
      const auto [mean, is_new] = means_.try_emplace(stored.name, row_width(stored));
      if (!is_new) return mean->second;
      RowMean& sums = mean->second;
      TensorEntry known = stored;
      known.shape.front() = std::min(stored.shape.front(), model_.base_.tokenizer().vocab_size());
      stream_rows(model_.base_rows(), {&known, 1}, {.in_order = true},
                  [&](const RowBlock& block) { sums.add(block.values); });
      return sums;
    }

    const MergedRows& model_;
    std::unique_ptr<RowReader> base_;
    std::unique_ptr<RowReader> own_;
    std::map<std::string, RowMean> means_;
  };

  /// Whether the adapter holds it in full, as it does a classifier's head.
  bool is_own(const TensorEntry& tensor) const { return adapter_.find(tensor.name) == nullptr; }
  const TensorEntry& in_base(const TensorEntry& tensor) const {
    return *base_.checkpoint().find(tensor.name);
  }
  const RowSource& base_rows() const { return base_.checkpoint().rows(); }

  ModelSource base_;
  Checkpoint checkpoint_;
  Adapter adapter_;
};

}  // namespace

Checkpoint folded_into(ModelSource own_base, const Checkpoint& checkpoint) {
  const auto merged = std::make_shared<const MergedRows>(std::move(own_base), checkpoint);
  CheckpointInfo info = checkpoint.info();
  info.base.reset();
  return {checkpoint.path(), std::move(info), merged->weights(), checkpoint.file_bytes(), merged};
}

Checkpoint as_full_model(Checkpoint checkpoint, const std::string& base_place) {
  if (!checkpoint.info().base) return checkpoint;
  return folded_into(open_base_of(checkpoint, base_place), checkpoint);
}

void read_grown(const ModelSource& base, int64_t ids, std::span<const StoredTensor> wanted) {
  std::vector<StoredTensor> own;
  for (const StoredTensor& tensor : wanted) {
    const TensorEntry* entry = base.checkpoint().find(tensor.name);
    if (entry == nullptr || entry->elements() > std::ssize(tensor.values))
      throw InternalError("{} of {} does not fit", tensor.name, base.name());
    own.push_back({entry->name, entry->shape, tensor.values.first(entry->elements())});
  }
  base.read(own);

  const int64_t known = base.tokenizer().vocab_size();
  if (ids <= known) return;
  for (const ParameterSpec& spec : language_model_parameters(base.model_config())) {
    const auto tensor = std::ranges::find(wanted, spec.name, &StoredTensor::name);
    if (!spec.per_class || tensor == wanted.end()) continue;
    const int64_t width = spec.role == Role::vector ? 1 : spec.shape.cols;
    RowMean mean(width);
    mean.add(tensor->values.first(known * width));
    mean.fill(tensor->values.subspan(known * width, (ids - known) * width));
  }
}

}  // namespace dew
