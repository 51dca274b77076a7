#include "graph/builder.h"

#include <algorithm>
#include <utility>

#include "backend/backend.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "graph/derivatives.h"
#include "graph/shard_graph.h"

namespace dew {

Builder::Builder(const ParameterLayout& layout, BuildOptions options) : layout_(layout), options_(options) {
  graph_.batch_size = options.batch_size;
}

Tensor Builder::add(Value value) {
  const auto index = static_cast<int32_t>(graph_.values.size());
  const Tensor tensor{
      .dtype = value.dtype, .rows = value.shape.rows, .cols = value.shape.cols, .value = index};
  graph_.values.push_back(std::move(value));
  notes_.push_back({.original = index});
  return tensor;
}

Tensor Builder::add_input(Value value) {
  value.storage = Storage::input;
  value.offset = graph_.input_bytes;
  graph_.input_bytes += round_up(value.bytes(), kAlignment);
  return add(std::move(value));
}

Tensor Builder::batch_input(const std::string& name, DType dtype, Shape example_shape) {
  return add_input({.name = name,
                    .dtype = dtype,
                    .shape = {options_.batch_size * example_shape.rows, example_shape.cols},
                    .example_rows = example_shape.rows});
}

Tensor Builder::fixed_input(const std::string& name, DType dtype, Shape shape) {
  return add_input({.name = name, .dtype = dtype, .shape = shape});
}

Tensor Builder::constant(const std::string& name, Shape shape, std::span<const float> values) {
  const auto bytes = std::as_bytes(values);
  return add(
      {.name = name, .shape = shape, .storage = Storage::constant, .constant = {bytes.begin(), bytes.end()}});
}

Tensor Builder::pooled(const std::string& name, const PoolPart& part) {
  if (part.offset + part.shape.size() > part.pool_size)
    throw InternalError("{} overruns {}", name, part.pool);
  graph_.pool_bytes[part.pool] = part.pool_size * size_of(part.dtype);
  return add({.name = name,
              .dtype = part.dtype,
              .shape = part.shape,
              .storage = Storage::pool,
              .pool = part.pool,
              .offset = part.offset * size_of(part.dtype)});
}

Tensor Builder::pooled_part_of(const Parameter& parameter, const std::string& name, const PoolPart& part) {
  const Tensor tensor = pooled(name, part);
  graph_.values.back().parameter = static_cast<int32_t>(&parameter - layout_.all().data());
  return tensor;
}

const Parameter& Builder::find(const ParameterSpec& spec) const {
  const Parameter& parameter = layout_.at(spec.name);
  if (parameter.dimensions() == spec.dimensions()) return parameter;
  throw InternalError("{} is declared as [{}, {}], and laid out as [{}, {}]", spec.name, spec.shape.rows,
                      spec.shape.cols, parameter.shape.rows, parameter.shape.cols);
}

Tensor Builder::parameter(const ParameterSpec& spec, bool master) {
  const Parameter& parameter = find(spec);
  const std::string& name = spec.name;
  if (parameter.is_packed()) throw InternalError("{} is packed", name);
  const DType dtype = master ? DType::f32 : options_.compute;
  if (weight_set_ == WeightSet::average && parameter.trainable) {
    const Tensor average = pooled_part_of(
        parameter, name, {pools::kAverage, layout_.trainable_size(), parameter.offset, parameter.padded});
    if (dtype == DType::f32) return average;
    const Tensor rounded = fixed_value(name, dtype, parameter.padded);
    emit(op::Copy{.x = average, .out = rounded});
    return rounded;
  }
  const std::string& pool = dtype == DType::f32 ? pools::kWeights : pools::kRoundedWeights;
  const Tensor weights =
      pooled_part_of(parameter, name, {pool, layout_.size(), parameter.offset, parameter.padded, dtype});
  if (options_.training && parameter.trainable) {
    const Tensor gradient =
        pooled_part_of(parameter, "d_" + name,
                       {pools::kGradients, layout_.trainable_size(), parameter.offset, parameter.padded});
    notes_[weights.value].needs_gradient = true;
    notes_[weights.value].gradient = gradient;
  }
  return weights;
}

WeightMatrix Builder::matrix(const ParameterSpec& spec) {
  const Parameter& stored = find(spec);
  if (!stored.is_packed()) return {.dense = parameter(spec), .outputs = stored.padded.rows};
  if (options_.training && stored.trainable)
    throw InternalError("{} is packed, and cannot be trained", spec.name);
  const auto part = [&](const Tensor& tensor, int64_t offset) -> Tensor {
    if (!tensor) return {};
    const int64_t size = size_of(tensor.dtype);
    return pooled_part_of(
        stored, spec.name,
        {pools::kPackedWeights, layout_.packed_bytes() / size, offset / size, tensor.shape(), tensor.dtype});
  };
  return {.packed = {part(stored.panels.values, stored.offset),
                     part(stored.panels.scales, stored.scales_offset())},
          .outputs = stored.padded.rows,
          .rounds_inputs = options_.rounds_activations};
}

Tensor Builder::value(const std::string& name, const Tensor& model, int64_t cols, DType dtype) {
  return add({.name = name,
              .dtype = dtype,
              .shape = {model.rows, cols},
              .example_rows = info(model).example_rows,
              .first_row = info(model).first_row});
}

Tensor Builder::value_like(const std::string& name, const Tensor& model) {
  return value(name, model, model.cols, model.dtype);
}

Tensor Builder::batch_value(const std::string& name, DType dtype, Shape example_shape) {
  return add({.name = name,
              .dtype = dtype,
              .shape = {options_.batch_size * example_shape.rows, example_shape.cols},
              .example_rows = example_shape.rows});
}

Tensor Builder::fixed_value(const std::string& name, DType dtype, Shape shape) {
  return add({.name = name, .dtype = dtype, .shape = shape});
}

Tensor Builder::slice(const Tensor& tensor, int64_t first_row, int64_t rows) {
  if (!tensor) return {};
  const Value& whole = info(tensor);
  if (first_row + rows > tensor.rows) {
    throw InternalError("cannot take rows {} to {} of {}", first_row, first_row + rows, whole.name);
  }
  return add({.name = whole.name,
              .dtype = whole.dtype,
              .shape = {rows, tensor.cols},
              .storage = Storage::slice,
              .example_rows = whole.example_rows,
              .first_row = whole.first_row + first_row,
              .base = whole.storage == Storage::slice ? whole.base : tensor.value,
              .offset = (whole.storage == Storage::slice ? whole.offset : 0) +
                        first_row * tensor.cols * size_of(tensor.dtype)});
}

Tensor Builder::reshaped(const Tensor& tensor, int64_t cols) {
  const Value& whole = info(tensor);
  if (whole.storage == Storage::slice || tensor.size() % cols != 0 ||
      whole.example_rows * tensor.cols % cols != 0)
    throw InternalError("cannot reshape {} to rows of {}", whole.name, cols);
  return add({.name = whole.name,
              .dtype = whole.dtype,
              .shape = {tensor.size() / cols, cols},
              .storage = Storage::slice,
              .example_rows = whole.example_rows * tensor.cols / cols,
              .base = tensor.value});
}

Tensor Builder::output(const Tensor& tensor) {
  Value& owner = graph_.values[graph_.owner_of(tensor)];
  if (owner.storage == Storage::arena) owner.storage = Storage::output;
  return tensor;
}

Tensor Builder::noise() {
  if (!noise_) noise_ = fixed_input(kNoiseInput, DType::u64, {1, 2});
  return noise_;
}

void Builder::emit(const Op& op) {
  try {
    check_shapes(op);
  } catch (const InternalError& error) {
    throw InternalError("{}: {}", graph_.result_name(op), error.what());
  }
  graph_.ops.push_back(op);
}

void Builder::emit_bias_gradient(const Tensor& d_out, const Tensor& d_bias) {
  const auto writes_d_out = [&](const Op& op) {
    bool writes = false;
    for_each_operand(op, [&](const Tensor& tensor, op::Access access) {
      writes |= access != op::Access::read && graph_.owner_of(tensor) == graph_.owner_of(d_out);
    });
    return writes;
  };
  const auto fuse = [&](auto* op) {
    if (op == nullptr || op->d_bias || op->d_x.value != d_out.value) return false;
    op->d_bias = d_bias;
    return true;
  };
  const auto writer = std::find_if(graph_.ops.rbegin(), graph_.ops.rend(), writes_d_out);
  if (writer != graph_.ops.rend()) {
    auto* activation = std::get_if<op::ActivateBackward>(&*writer);
    if (fuse(std::get_if<op::NormBackward>(&*writer)) ||
        (activation != nullptr && !activation->gated && fuse(activation)))
      return;
  }
  emit(op::SumRows{.x = d_out, .total = d_bias});
}

void Builder::forward(const Op& op) {
  emit(op);
  if (!options_.training) return;
  bool differentiable = false;
  for_each_operand(
      op, [&](const Tensor& tensor, op::Access /*access*/) { differentiable |= needs_gradient(tensor); });
  if (!differentiable) return;
  for_each_operand(op, [&](const Tensor& tensor, op::Access access) {
    if (access == op::Access::write) notes_[tensor.value].needs_gradient = true;
  });
  tape_.push_back({op, open_region_});
}

void Builder::recomputable(FunctionRef<void()> build, bool always) {
  if (open_region_ != 0 || !(always || options_.recompute)) return build();
  open_region_ = ++regions_;
  build();
  open_region_ = 0;
}

void Builder::set_backward(const Tensor& result, std::function<void(const Tensor&)> backward) {
  if (!options_.training) return;
  notes_[result.value].needs_gradient = true;
  tape_.push_back({.backward = [this, result, backward = std::move(backward)] {
    if (const Tensor d_result = gradient(result)) backward(d_result);
  }});
}

void Builder::without_gradients(WeightSet weights, FunctionRef<void()> build) {
  const bool was_training = std::exchange(options_.training, false);
  const bool is_average_in_place = weights == WeightSet::average && !was_training;
  const WeightSet earlier = std::exchange(weight_set_, is_average_in_place ? weight_set_ : weights);
  build();
  weight_set_ = earlier;
  options_.training = was_training;
}

Tensor Builder::gradient(const Tensor& tensor) const {
  return tensor ? notes_[notes_[tensor.value].original].gradient : Tensor{};
}

void Builder::add_gradient(const Tensor& tensor, const Tensor& contribution) {
  if (!needs_gradient(tensor)) return;
  if (const auto diversion = diversions_.find(tensor.value); diversion != diversions_.end())
    return diversion->second(contribution);
  const Tensor earlier = gradient(tensor);
  Tensor total = contribution;
  if (earlier) {
    const bool parameter = info(tensor).storage == Storage::pool;
    total = parameter ? earlier : value_like("d_" + info(tensor).name, tensor);
    emit(op::Axpby{.x = earlier, .y = contribution, .out = total});
  }
  notes_[notes_[tensor.value].original].gradient = total;
}

void Builder::divert_gradient(const Tensor& tensor, std::function<void(const Tensor&)> pass_on) {
  if (!options_.training) return;
  notes_[tensor.value].needs_gradient = true;
  diversions_[tensor.value] = std::move(pass_on);
}

/// Emits the region's ops again on new values, and points the tape at those.
void Builder::recompute(std::span<Step> region) {
  std::map<int32_t, Tensor> copies;
  for (Step& step : region) {
    for_each_operand(step.op, [&](Tensor& tensor, op::Access access) {
      if (access == op::Access::write) {
        const Tensor copy = value_like(info(tensor).name, tensor);
        notes_[copy.value] = {.needs_gradient = true, .original = tensor.value};
        copies[tensor.value] = copy;
      }
      if (const auto copy = copies.find(tensor.value); copy != copies.end()) tensor = copy->second;
    });
    emit(step.op);
  }
}

void Builder::differentiate_tape() {
  for (size_t end = tape_.size(); end > 0;) {
    const int region = tape_[end - 1].region;
    size_t begin = end;
    while (begin > 0 && tape_[begin - 1].region == region) --begin;
    if (region != 0) recompute(std::span(tape_).subspan(begin, end - begin));
    for (; end > begin; --end) {
      const Step& step = tape_[end - 1];
      step.backward ? step.backward() : differentiate(*this, step.op);
    }
  }
}

Graph Builder::finish() {
  differentiate_tape();
  remove_unused_ops(graph_);
  if (options_.sharding != nullptr) shard_graph(graph_, layout_, *options_.sharding);
  return std::move(graph_);
}

}  // namespace dew
