#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "base/error.h"
#include "interop/adapter.h"
#include "interop/grown_model.h"
#include "model/lora/lora.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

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
      : base_(std::move(base)),
        checkpoint_(checkpoint),
        adapter_(checkpoint),
        grown_(grown_model(base_, ids_of(checkpoint.info().codec), adapter_.parameters())) {}

  /// The merged model's tensors.
  std::vector<TensorEntry> weights() const {
    std::vector<TensorEntry> own = checkpoint_.weights();
    std::erase_if(own, [&](const TensorEntry& entry) { return !is_own(entry); });
    std::vector<TensorEntry> weights;
    for (const ParameterSpec& spec : adapter_.parameters()) {
      const bool is_replaced_head = !own.empty() && spec.name.starts_with("head.");
      if (spec.trainable || is_replaced_head) continue;
      weights.push_back(f32_entry(spec));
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
    TensorStorage storage = grown_.rows().storage(tensor);
    storage.numbers = StoredAs::f32;
    return storage;
  }

  std::unique_ptr<RowReader> open() const override { return std::make_unique<Reader>(*this); }

 private:
  class Reader final : public RowReader {
   public:
    explicit Reader(const MergedRows& model)
        : model_(model), base_(model.grown_.rows().open()), own_(model.checkpoint_.rows().open()) {}

    void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) override {
      if (model_.is_own(tensor)) return own_->read(tensor, first_row, values);
      base_->read(tensor, first_row, values);
      fold_adapter(
          model_.adapter_.lora(), *model_.adapter_.find(tensor.name), values,
          [&](const std::string& name) { return model_.adapter_.values(name); }, first_row);
    }

    void finish() override {
      base_->finish();
      own_->finish();
    }

   private:
    const MergedRows& model_;
    std::unique_ptr<RowReader> base_;
    std::unique_ptr<RowReader> own_;
  };

  /// Whether the adapter holds it in full, as it does a classifier's head.
  bool is_own(const TensorEntry& tensor) const { return adapter_.find(tensor.name) == nullptr; }

  ModelSource base_;
  Checkpoint checkpoint_;
  Adapter adapter_;
  Checkpoint grown_;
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

}  // namespace dew
