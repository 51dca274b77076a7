#include "graph/parameters.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "backend/backend.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace dew {

ParameterScope ParameterScope::operator/(std::string_view child) const {
  ParameterScope scope = *this;
  scope.name_.append(name_.empty() ? "" : ".").append(child);
  return scope;
}

ParameterScope ParameterScope::frozen() const {
  ParameterScope scope = *this;
  scope.is_frozen_ = true;
  return scope;
}

ParameterScope ParameterScope::frozen_set(const std::string& set, Packing packing) const {
  ParameterScope scope = (*this / set).frozen();
  scope.frozen_set_ = scope.name_;
  scope.packing_ = std::move(packing);
  return scope;
}

ParameterSpec ParameterScope::declare(ParameterSpec spec) const {
  spec.name = (*this / spec.name).name_;
  spec.frozen_set = frozen_set_;
  if (packing_ && spec.can_be_packed()) spec.held_as = packing_(spec);
  if (is_frozen_) {
    spec.trainable = false;
    spec.initial_deviation = 0;
  }
  if (declared_ != nullptr) declared_->push_back(spec);
  return spec;
}

ParameterLayout::ParameterLayout(std::vector<ParameterSpec> specs, int64_t class_multiple,
                                 const Packing& packing) {
  const auto order = [](const ParameterSpec& spec) {
    return std::tuple(!spec.trainable, spec.role, spec.shape.rows, spec.shape.cols);
  };
  std::stable_sort(specs.begin(), specs.end(),
                   [&](const auto& a, const auto& b) { return order(a) < order(b); });

  for (const ParameterSpec& spec : specs) {
    Shape padded = spec.shape;
    int64_t& classes = spec.role == Role::vector ? padded.cols : padded.rows;
    if (spec.per_class) classes = round_up(classes, class_multiple);
    if (!index_.emplace(spec.name, parameters_.size()).second) {
      throw InternalError("two parameters are named {}", spec.name);
    }
    if (const std::optional<DType> dtype = packing && spec.can_be_packed() ? packing(spec) : std::nullopt) {
      const op::Panels panels = op::Panels::of(padded, *dtype);
      parameters_.push_back({spec, padded, packed_bytes_, panels});
      packed_bytes_ += round_up(panels.values.bytes() + panels.scales.bytes(), kAlignment);
      continue;
    }
    parameters_.push_back({spec, padded, size_});
    size_ = round_up(size_ + padded.size(), kAlignment / size_of(DType::bf16));
    if (spec.trainable) trainable_size_ = size_;
  }
}

const Parameter& ParameterLayout::at(const std::string& name) const {
  const auto found = index_.find(name);
  if (found == index_.end()) throw InternalError("no parameter is named {}", name);
  return parameters_[found->second];
}

int64_t ParameterLayout::count() const {
  int64_t total = 0;
  for (const Parameter& parameter : parameters_)
    total += parameter.frozen_set.empty() ? parameter.shape.size() : 0;
  return total;
}

int64_t ParameterLayout::trainable_count() const {
  int64_t total = 0;
  for (const Parameter& parameter : parameters_) total += parameter.trainable ? parameter.shape.size() : 0;
  return total;
}

}  // namespace dew
