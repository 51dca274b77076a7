#include "objective/items/in_batch_loss.h"

#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "graph/builder.h"

namespace dew {
namespace {

constexpr float kLeftOutLogit = -1e4F;

}  // namespace

InBatchLoss::InBatchLoss(Backend& backend, const Options& options)
    : capacity_(round_up(options.capacity, 8)),
      candidates_((options.has_negatives ? 2 : 1) * capacity_),
      width_(options.width),
      memory_(backend),
      executor_(build(options.scale), memory_),
      inputs_(executor_.graph()) {}

Graph InBatchLoss::build(float scale) {
  const ParameterLayout no_weights({}, 1);
  Builder graph(no_weights, {});
  const auto input = [&](const char* name, Shape shape, DType dtype = DType::f32) {
    return graph.fixed_input(name, dtype, shape);
  };
  const auto output = [&](const char* name, Shape shape) {
    return graph.output(graph.fixed_value(name, DType::f32, shape));
  };
  const Tensor anchors = input("anchors", {capacity_, width_});
  const Tensor candidates = input("candidates", {candidates_, width_});
  const Tensor logits = graph.fixed_value("logits", DType::f32, {capacity_, candidates_});
  losses_ = output("losses", {capacity_, 1});
  hits_ = output("hits", {capacity_, 1});
  d_anchors_ = output("d_anchors", anchors.shape());
  d_candidates_ = output("d_candidates", candidates.shape());
  graph.emit(op::Matmul{.a = anchors,
                        .b = candidates,
                        .addend = input("mask", logits.shape()),
                        .out = logits,
                        .transpose_b = true,
                        .alpha = scale});
  graph.emit(op::CrossEntropy{.logits = logits,
                              .targets = input("targets", {capacity_, 1}, DType::i32),
                              .weights = input("weights", {capacity_, 1}),
                              .scale = graph.constant("scale", {1, 1}, std::array{scale}),
                              .losses = losses_,
                              .hits = hits_,
                              .classes = candidates_});
  graph.emit(op::Matmul{.a = logits, .b = candidates, .out = d_anchors_});
  graph.emit(op::Matmul{.a = logits, .b = anchors, .out = d_candidates_, .transpose_a = true});
  return graph.finish();
}

void InBatchLoss::append(const Keys& keys, std::span<const float> vectors, std::string& batch) const {
  batch.append(reinterpret_cast<const char*>(&keys), sizeof keys);
  batch.append(reinterpret_cast<const char*>(vectors.data()), keys.texts * width_ * sizeof(float));
}

void InBatchLoss::mask_matches(std::span<const Keys> keys) {
  const std::span<float> mask = inputs_.get<float>("mask");
  std::ranges::fill(mask, kLeftOutLogit);
  for (size_t row = 0; row < keys.size(); ++row) {
    const std::array<uint64_t, 3>& own = keys[row].of;
    const auto matches = [&](uint64_t key) { return key == own[0] || key == own[1]; };
    float* logits = &mask[row * candidates_];
    for (size_t pair = 0; pair < keys.size(); ++pair) {
      const Keys& other = keys[pair];
      if (pair == row || !(matches(other.of[1]) || other.of[0] == own[0])) logits[pair] = 0;
      if (other.texts == 3 && !matches(other.of[2])) logits[capacity_ + pair] = 0;
    }
  }
}

const InBatchLoss::Result& InBatchLoss::run(std::string_view batch) {
  inputs_.clear();
  const auto take = [&](void* to, size_t bytes) {
    std::memcpy(to, batch.data(), bytes);
    batch.remove_prefix(bytes);
  };
  std::vector<Keys> keys;
  for (int64_t pair = 0; !batch.empty(); ++pair) {
    take(&keys.emplace_back(), sizeof(Keys));
    take(&inputs_.get<float>("anchors")[pair * width_], width_ * sizeof(float));
    for (int64_t text = 1; text < static_cast<int64_t>(keys.back().texts); ++text)
      take(&inputs_.get<float>("candidates")[((text - 1) * capacity_ + pair) * width_],
           width_ * sizeof(float));
    inputs_.get<int32_t>("targets")[pair] = static_cast<int32_t>(pair);
    inputs_.get<float>("weights")[pair] = 1;
  }
  mask_matches(keys);
  executor_.run(inputs_, 1);
  for (const auto& [tensor, values] :
       {std::pair(losses_, &result_.losses), std::pair(hits_, &result_.hits),
        std::pair(d_anchors_, &result_.d_anchors), std::pair(d_candidates_, &result_.d_candidates)}) {
    values->resize(tensor.size());
    executor_.download(tensor, std::span(*values));
  }
  return result_;
}

std::span<const float> InBatchLoss::gradient(int64_t pair, int64_t text) const {
  if (text == 0) return std::span(result_.d_anchors).subspan(pair * width_, width_);
  return std::span(result_.d_candidates).subspan(((text - 1) * capacity_ + pair) * width_, width_);
}

}  // namespace dew
