#include "train/step/touched_rows.h"

#include <algorithm>

namespace dew {

std::vector<TouchedRows> TouchedRows::find(const Graph& pass, const ParameterLayout& layout,
                                           int64_t micro_batches) {
  std::vector<TouchedRows> all;
  for (const Parameter& parameter : layout.all()) {
    if (!parameter.trainable || parameter.role != Role::sparse_embedding) continue;
    TouchedRows touched;
    touched.table_ = parameter.name;
    bool is_dense = false;
    for (const Op& op : pass.ops) {
      for_each_operand(op, [&](const Tensor& tensor, op::Access /*access*/) {
        const Value& value = pass.values[tensor.value];
        if (value.pool != pools::kGradients || value.offset != parameter.offset * size_of(DType::f32)) return;
        const auto* lookup = std::get_if<op::ScatterAdd>(&op);
        is_dense |= lookup == nullptr || pass.values[lookup->ids.value].storage != Storage::input;
        if (is_dense) return;
        touched.id_inputs_.push_back(pass.values[lookup->ids.value].name);
        touched.capacity_ =
            std::min(touched.capacity_ + micro_batches * lookup->ids.rows, parameter.padded.rows);
      });
    }
    if (!is_dense && touched.capacity_ > 0) all.push_back(std::move(touched));
  }
  return all;
}

TouchedRows::List TouchedRows::declare(Builder& update) const {
  return {.rows = update.fixed_input(table_ + ".rows", DType::i32, {capacity_, 1}),
          .mask = update.fixed_input(table_ + ".mask", DType::f32, {capacity_, 1})};
}

void TouchedRows::fill(std::span<Inputs> micro_batches, Inputs& update) const {
  std::vector<int32_t> ids;
  for (Inputs& inputs : micro_batches) {
    for (const std::string& name : id_inputs_)
      std::ranges::copy(inputs.get<int32_t>(name), std::back_inserter(ids));
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  const std::span<float> mask = update.get<float>(table_ + ".mask");
  std::fill(std::fill_n(mask.begin(), ids.size(), 1.F), mask.end(), 0.F);
  ids.resize(capacity_);
  std::ranges::copy(ids, update.get<int32_t>(table_ + ".rows").begin());
}

}  // namespace dew
