#include "interop/grown_model.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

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

class GrownRows final : public RowSource {
 public:
  GrownRows(ModelSource base, int64_t ids, std::set<std::string> per_class)
      : base_(std::move(base)), ids_(ids), per_class_(std::move(per_class)) {}

  TensorStorage storage(const TensorEntry& tensor) const override {
    return base_rows().storage(in_base(tensor));
  }
  std::unique_ptr<RowReader> open() const override { return std::make_unique<Reader>(*this); }

 private:
  class Reader final : public RowReader {
   public:
    explicit Reader(const GrownRows& model) : model_(model), base_(model.base_rows().open()) {}

    void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) override {
      const TensorEntry& stored = model_.in_base(tensor);
      const auto before = [&](int64_t row) {  // how many of the values precede it
        return std::clamp<int64_t>((row - first_row) * row_width(tensor), 0, std::ssize(values));
      };
      const int64_t count = before(stored.shape.front());
      if (count > 0) base_->read(stored, first_row, values.first(count));
      std::ranges::fill(values.subspan(count), 0.F);

      const int64_t known = before(ids_of(model_.base_.checkpoint().info().codec));
      const int64_t grown = before(model_.ids_);
      if (grown > known && model_.per_class_.contains(tensor.name))
        mean_of(stored).fill(values.subspan(known, grown - known));
    }

    void finish() override { base_->finish(); }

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

    const GrownRows& model_;
    std::unique_ptr<RowReader> base_;
    std::map<std::string, RowMean> means_;
  };

  const TensorEntry& in_base(const TensorEntry& tensor) const {
    return *base_.checkpoint().find(tensor.name);
  }
  const RowSource& base_rows() const { return base_.checkpoint().rows(); }

  ModelSource base_;
  int64_t ids_;
  std::set<std::string> per_class_;
};

}  // namespace

Checkpoint grown_model(const ModelSource& base, int64_t ids, std::span<const ParameterSpec> wanted) {
  const Checkpoint& stored = base.checkpoint();
  std::vector<TensorEntry> tensors;
  std::set<std::string> per_class;
  for (const ParameterSpec& spec : wanted) {
    if (stored.find(spec.name) == nullptr) continue;
    tensors.push_back(f32_entry(spec));
    if (spec.per_class) per_class.insert(spec.name);
  }
  return {stored.path(), stored.info(), std::move(tensors), stored.file_bytes(),
          std::make_shared<GrownRows>(base, ids, std::move(per_class))};
}

}  // namespace dew
