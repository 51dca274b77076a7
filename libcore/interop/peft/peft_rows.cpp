#include "interop/peft/peft_rows.h"

#include <algorithm>

#include "model/lora/low_rank.h"

namespace dew {
namespace {

/// Each block reads its factors anew, which costs little beside the products of this many rows.
constexpr int64_t kLeastUpdatedRows = 64;

class EditedRows final : public RowSource {
 public:
  EditedRows(ModelSource base, PeftEdits edits)
      : base_(std::move(base)), edits_(std::move(edits)), saved_(foreign_rows(edits_.tensors)) {}

  TensorStorage storage(const TensorEntry& tensor) const override {
    TensorStorage storage = base_rows().storage(in_base(tensor));
    if (is_ungrouped(tensor)) storage.min_rows = tensor.shape.front();
    const WeightEdit* edit = edit_of(tensor);
    if (edit == nullptr && tensor.shape.front() <= in_base(tensor).shape.front()) return storage;
    if (edit != nullptr && is_replaced(tensor, *edit) && edit->updates.empty() && edit->tokens.empty())
      return saved_->storage(tensor);
    // As for dew's own adapters: rounding to 4 bits again would wipe out much of the update.
    storage.numbers = StoredAs::f32;
    storage.min_rows = std::max(storage.min_rows, kLeastUpdatedRows);
    return storage;
  }

  std::unique_ptr<RowReader> open() const override { return std::make_unique<Reader>(*this); }

 private:
  class Reader final : public RowReader {
   public:
    explicit Reader(const EditedRows& model)
        : model_(model), base_(model.base_rows().open()), saved_(model.saved_->open()) {}

    void read(const TensorEntry& tensor, int64_t first_row, std::span<float> values) override {
      const WeightEdit* edit = model_.edit_of(tensor);
      if (edit == nullptr || !is_replaced(tensor, *edit)) read_base(tensor, first_row, values);
      if (edit == nullptr) return;
      if (edit->replaced_rows > 0) saved_->read(tensor, first_row, values);
      const int64_t width = row_width(tensor);
      for (int64_t index = 0; index < std::ssize(edit->tokens); ++index) {
        const int64_t start = (edit->tokens[index] - first_row) * width;
        if (start >= 0 && start < std::ssize(values))
          saved_->read({.name = edit->token_rows}, index, values.subspan(start, width));
      }
      for (const LowRankUpdate& update : edit->updates) add(update, first_row, width, values);
    }

    void finish() override { base_->finish(); }

   private:
    void read_base(const TensorEntry& tensor, int64_t first_row, std::span<float> values) {
      const TensorEntry& stored = model_.in_base(tensor);
      if (model_.is_ungrouped(tensor)) return read_ungrouped(stored, first_row, values);
      const int64_t width = row_width(stored);
      const int64_t count =
          std::clamp<int64_t>((stored.shape.front() - first_row) * width, 0, std::ssize(values));
      if (count > 0) base_->read(stored, first_row, values.first(count));
      for (int64_t start = count; start < std::ssize(values); start += width)
        std::ranges::copy(mean_row(stored), &values[start]);
    }

    /// Repeats each key and value head for its queries.
    void read_ungrouped(const TensorEntry& stored, int64_t first_row, std::span<float> values) {
      const op::Heads& heads = model_.base_.model_config().heads;
      const int64_t width = row_width(stored);
      std::vector<float> grouped(stored.elements());
      base_->read(stored, 0, grouped);
      for (int64_t row = first_row; !values.empty(); ++row, values = values.subspan(width)) {
        const int64_t head = row / heads.dim;
        const int64_t own = head < heads.query ? head : heads.query + (head - heads.query) / heads.group();
        std::copy_n(&grouped[(own * heads.dim + row % heads.dim) * width], width, values.begin());
      }
    }

    /// What transformers' resize_token_embeddings gives a new token, but for a little noise.
    const std::vector<float>& mean_row(const TensorEntry& stored) {
      std::vector<float>& mean = means_[stored.name];
      if (!mean.empty()) return mean;
      std::vector<double> sums(row_width(stored));
      stream_rows(model_.base_rows(), {&stored, 1}, {.in_order = true}, [&](const RowBlock& block) {
        for (std::span<float> rest = block.values; !rest.empty(); rest = rest.subspan(sums.size())) {
          for (size_t column = 0; column < sums.size(); ++column) sums[column] += rest[column];
        }
      });
      for (const double sum : sums)
        mean.push_back(static_cast<float>(sum / static_cast<double>(stored.shape.front())));
      return mean;
    }

    void add(const LowRankUpdate& update, int64_t first_row, int64_t width, std::span<float> values) {
      const int64_t begin = std::max(first_row, update.first_row);
      const int64_t rows =
          std::min(first_row + std::ssize(values) / width, update.first_row + update.rows) - begin;
      if (rows <= 0) return;
      left_.resize(rows * update.rank);
      saved_->read({.name = update.left}, begin, left_);
      right_.assign(update.rank * width, 1);
      if (!update.right.empty()) saved_->read({.name = update.right}, 0, right_);
      add_low_rank(values.subspan((begin - first_row) * width, rows * width), left_, right_, update.rank,
                   update.scale);
    }

    const EditedRows& model_;
    std::unique_ptr<RowReader> base_;
    std::unique_ptr<RowReader> saved_;
    std::map<std::string, std::vector<float>> means_;
    std::vector<float> left_;
    std::vector<float> right_;
  };

  static bool is_replaced(const TensorEntry& tensor, const WeightEdit& edit) {
    return edit.replaced_rows == tensor.shape.front();
  }

  const WeightEdit* edit_of(const TensorEntry& tensor) const {
    const auto found = edits_.weights.find(tensor.name);
    return found == edits_.weights.end() ? nullptr : &found->second;
  }

  bool is_ungrouped(const TensorEntry& tensor) const {
    return edits_.model.heads.kv != base_.model_config().heads.kv &&
           tensor.name.find(".qkv.") != std::string::npos;
  }

  /// A head that the adapter unties starts as the embedding.
  const TensorEntry& in_base(const TensorEntry& tensor) const {
    const bool is_untied = tensor.name == "head.weight" && base_.model_config().tie_embeddings;
    return *base_.checkpoint().find(is_untied ? "token_embedding.weight" : tensor.name);
  }

  const RowSource& base_rows() const { return base_.checkpoint().rows(); }

  ModelSource base_;
  PeftEdits edits_;
  std::shared_ptr<const RowSource> saved_;
};

}  // namespace

std::shared_ptr<const RowSource> edited_rows(ModelSource base, PeftEdits edits) {
  return std::make_shared<EditedRows>(std::move(base), std::move(edits));
}

}  // namespace dew
