#include "train/step/learner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "train/distributed/totals.h"
#include "train/step/moving_average.h"

namespace dew {
namespace {

template <class Element>
bool all_finite(Backend& backend, const Tensor& tensor, float (*to_float)(Element)) {
  std::vector<Element> values(tensor.size());
  backend.download(std::as_writable_bytes(std::span(values)), tensor.data);
  return std::ranges::all_of(values, [&](Element value) { return std::isfinite(to_float(value)); });
}

bool is_finite(Backend& backend, const Tensor& tensor) {
  if (tensor.dtype == DType::bf16) return all_finite<uint16_t>(backend, tensor, from_bf16);
  return tensor.dtype != DType::f32 || all_finite<float>(backend, tensor, [](float value) { return value; });
}

}  // namespace

Learner::Learner(const Objective& objective, Weights& weights, const StepOptions& options, Ranks& ranks,
                 Profile* profile)
    : objective_(objective),
      weights_(weights),
      options_(options),
      ranks_(ranks),
      profile_(profile),
      graphs_(objective, weights, options),
      pass_(std::move(graphs_.micro_batch), weights.memory()),
      update_(std::move(graphs_.update), weights.memory()),
      output_loss_(objective.make_output_loss(weights.backend(), options.batch)),
      update_inputs_(update_.graph()) {}

void Learner::run(int64_t step, Executor& executor, const Inputs& inputs, int64_t batch_size, Range range,
                  std::span<const Transfer> transfers) {
  int64_t done = range.begin;
  const auto run_until = [&](int64_t end) {
    const Range ops{std::exchange(done, end), end};
    if (ops.empty()) return;
    if (profile_ != nullptr && profile_->covers(step))
      return profile_->run(step, executor, inputs, batch_size, ops);
    executor.run(inputs, batch_size, ops);
  };
  for (const Transfer& transfer : transfers) {
    run_until(std::clamp(transfer.after_ops, done, range.end));
    transfer.start(weights_.memory());
  }
  run_until(std::min(range.end, std::ssize(executor.graph().ops)));
}

void Learner::run_pass(int64_t step, size_t index, Range range, std::span<const Transfer> afterwards) {
  std::vector<Transfer> transfers;
  if (std::exchange(has_unsent_weights_, false)) transfers = graphs_.in_first_pass;
  transfers.insert(transfers.end(), afterwards.begin(), afterwards.end());
  run(step, pass_, micro_batches_[index], passes_[index].slots, range, transfers);
}

void Learner::share_weights() {
  if (!std::exchange(has_unsent_masters_, false)) return;
  for (const Transfer& transfer : graphs_.before_evaluation) transfer.start(weights_.memory());
  weights_.round_masters();
  has_unsent_weights_ = false;
}

/// All micro-batches are filled before any runs, since each one's scale needs the counts of the whole batch.
void Learner::fill(int64_t step, std::span<const Example> batch, int64_t first) {
  tally_ = {};
  passes_.clear();
  while (!batch.empty()) {
    if (passes_.size() == micro_batches_.size()) micro_batches_.emplace_back(pass_.graph());
    Inputs& inputs = micro_batches_[passes_.size()];
    const MicroBatch packed = objective_.pack(inputs, batch);
    tally_ += packed.tally;
    passes_.push_back({packed.examples, packed.slots, first});
    if (inputs.has(Builder::kNoiseInput)) {
      const std::span<uint64_t> noise = inputs.get<uint64_t>(Builder::kNoiseInput);
      noise[0] = Random(options_.seed).fork("noise").bits(step);
      noise[1] = first;
    }
    first += packed.examples;
    batch = batch.subspan(packed.examples);
  }
  // Packing may leave a rank with fewer passes, and every gather takes them all.
  if (weights_.sharding() != nullptr) passes_.resize(std::ranges::max(ranks_.all_gather(passes_.size())));
  while (micro_batches_.size() < passes_.size()) micro_batches_.emplace_back(pass_.graph());
  micro_batches_.erase(micro_batches_.begin() + std::ssize(passes_), micro_batches_.end());
  tally_ = total_over(ranks_, tally_);
  if (tally_.counts.size() != graphs_.terms.size())
    throw InternalError("an objective must give a count for each of its loss terms");
  for (size_t index = 0; index < graphs_.terms.size(); ++index) {
    const LossTerm& term = graphs_.terms[index];
    const double scale = tally_.counts[index] > 0 ? term.weight / tally_.counts[index] : 0;
    for (Inputs& inputs : micro_batches_)
      inputs.get<float>(term.scale_input())[0] = static_cast<float>(scale);
  }
}

void Learner::run_forward(int64_t step, size_t index) {
  const Tensor& outputs = graphs_.terms.front().outputs;
  run_pass(step, index, {0, graphs_.forward_ops});
  outputs_.resize(outputs.size() / options_.micro_batch * passes_[index].slots);
  pass_.download(outputs, std::span(outputs_));
}

void Learner::share_outputs(int64_t step) {
  std::string own;
  for (size_t index = passes_.size(); index-- > 0;) {
    run_forward(step, index);
    if (passes_[index].slots > 0) own.insert(0, output_loss_->share(micro_batches_[index], outputs_));
  }
  output_loss_->receive(fmt::to_string(fmt::join(ranks_.exchange(own), "")));
}

int64_t Learner::run_output_loss(int64_t step, size_t index) {
  if (!output_loss_) return 0;
  output_loss_->spans_batch() && index == 0 ? share_outputs(step) : run_forward(step, index);
  if (passes_[index].slots > 0)
    output_loss_->differentiate(micro_batches_[index], outputs_, passes_[index].first);
  pass_.upload(micro_batches_[index]);
  return graphs_.forward_ops;
}

Tally Learner::accumulate(int64_t step, std::span<const Example> batch, int64_t first) {
  fill(step, batch, first);
  for (size_t index = 0; index < passes_.size(); ++index) {
    const Range rest{run_output_loss(step, index), Executor::kAllOps.end};
    std::span<const Transfer> transfers;
    if (index + 1 == passes_.size()) transfers = graphs_.in_last_micro_batch;
    run_pass(step, index, rest, transfers);
  }
  return tally_;
}

void Learner::update(int64_t step, double rate_scale) {
  const auto set = [&](const char* input, const op::StepScalars& scalars) {
    std::ranges::copy(std::bit_cast<std::array<float, op::StepScalars::kWidth>>(scalars),
                      update_inputs_.get<float>(input).begin());
  };
  set(StepGraphs::kScalarsInput, options_.optimizer.scalars(step, rate_scale));
  if (options_.ema > 0)
    set(StepGraphs::kAverageScalarsInput,
        {.rate_scale = static_cast<float>(average_rate(options_.ema, step))});
  for (const TouchedRows& rows : graphs_.touched_rows) rows.fill(micro_batches_, update_inputs_);
  run(step, update_, update_inputs_, 1, Executor::kAllOps, graphs_.in_update);
  has_unsent_weights_ = has_unsent_masters_ = !graphs_.before_evaluation.empty();
}

StepResult Learner::result() {
  op::GradientCheck check;
  update_.download(graphs_.check, std::span(&check, 1));
  StepResult result{.gradient_norm = check.gradient_norm, .skipped = static_cast<int64_t>(check.skipped)};
  for (size_t index = 0; index < graphs_.terms.size(); ++index) {
    float sum = 0;
    update_.download(graphs_.loss_sums[index], std::span(&sum, 1));
    if (tally_.counts[index] > 0) result.loss += graphs_.terms[index].weight * sum / tally_.counts[index];
  }
  return result;
}

std::string Learner::first_bad_value(int64_t step, std::span<const Example> batch, int64_t first) {
  share_weights();
  // The skipped steps left their gradients behind.
  const int64_t gradient_bytes = weights_.held().trainable_size() * size_of(DType::f32);
  weights_.backend().upload(weights_.memory().pool(pools::kGradients, gradient_bytes),
                            std::vector<std::byte>(gradient_bytes));

  fill(step, batch, first);
  std::string found;
  const auto inspect = [&](const Op& op) {
    for_each_operand(op, [&](const Tensor& tensor, op::Access /*access*/) {
      if (!found.empty() || is_finite(weights_.backend(), tensor)) return;
      found = fmt::format("{} (in {})", pass_.graph().values[tensor.value].name, name_of(op));
    });
  };
  for (size_t index = 0; index < passes_.size(); ++index) {
    run_output_loss(step, index);
    pass_.trace(micro_batches_[index], passes_[index].slots, inspect);
  }
  found = ranks_.first_given(found);
  return found.empty() ? "the gradients' norm" : found;
}

double Learner::flops_per_example() const {
  Pass all;
  for (const Pass& pass : passes_) all = {all.examples + pass.examples, all.slots + pass.slots};
  const double slots =
      passes_.empty() ? 1 : static_cast<double>(all.slots) / static_cast<double>(all.examples);
  return pass_.graph().flops() / static_cast<double>(options_.micro_batch) * slots;
}

}  // namespace dew
