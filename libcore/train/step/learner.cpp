#include "train/step/learner.h"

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
      memory_(weights.memory()),
      options_(options),
      ranks_(ranks),
      profile_(profile),
      graphs_(objective, weights, options),
      pass_(std::move(graphs_.micro_batch), weights.memory()),
      update_(std::move(graphs_.update), weights.memory()),
      update_inputs_(update_.graph()),
      collectives_(ranks.connect(weights.backend())) {}

void Learner::run(int64_t step, Executor& executor, const Inputs& inputs, int64_t batch_size,
                  std::span<const Transfer> transfers) {
  int64_t done = 0;
  const auto run_until = [&](int64_t end) {
    const Range ops{std::exchange(done, end), end};
    if (ops.empty()) return;
    if (profile_ != nullptr && profile_->covers(step))
      return profile_->run(step, executor, inputs, batch_size, ops);
    executor.run(inputs, batch_size, ops);
  };
  for (const Transfer& transfer : transfers) {
    run_until(transfer.after_ops);
    start(transfer);
    if (transfer.is_awaited) collectives_->join();
  }
  run_until(std::ssize(executor.graph().ops));
}

void Learner::start(const Transfer& transfer) {
  std::vector<Bucket> buckets;
  for (const Transfer::Part& part : transfer.parts) {
    const Range range = part.shard.range;
    auto* pool = reinterpret_cast<float*>(memory_.pool(part.pool, range.end * size_of(DType::f32)));
    buckets.push_back({.data = pool + range.begin, .size = range.size(), .owner = part.shard.owner});
  }
  transfer.kind == Transfer::Kind::reduce ? collectives_->start_reduce(buckets)
                                          : collectives_->start_broadcast(buckets);
}

int64_t Learner::examples_in(size_t micro_batch, std::span<const Example> batch) const {
  return std::min(options_.micro_batch,
                  std::ssize(batch) - static_cast<int64_t>(micro_batch) * options_.micro_batch);
}

/// All micro-batches are filled before any runs, since each one's scale needs the counts of the whole batch.
void Learner::fill(int64_t step, std::span<const Example> batch, int64_t first) {
  const auto count = static_cast<size_t>(divide_up(std::ssize(batch), options_.micro_batch));
  if (micro_batches_.size() != count) micro_batches_.assign(count, Inputs(pass_.graph()));
  tally_ = {};
  for (size_t index = 0; index < count; ++index) {
    Inputs& inputs = micro_batches_[index];
    const size_t done = index * options_.micro_batch;
    tally_ += objective_.fill(inputs, batch.subspan(done, examples_in(index, batch)));
    if (!inputs.has(Builder::kNoiseInput)) continue;
    const std::span<uint64_t> noise = inputs.get<uint64_t>(Builder::kNoiseInput);
    noise[0] = Random(options_.seed).fork("noise").bits(step);
    noise[1] = first + done;
  }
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

Tally Learner::accumulate(int64_t step, std::span<const Example> batch, int64_t first) {
  fill(step, batch, first);
  const size_t last = micro_batches_.size() - 1;
  for (size_t index = 0; index < last; ++index)
    run(step, pass_, micro_batches_[index], examples_in(index, batch), {});
  run(step, pass_, micro_batches_[last], examples_in(last, batch), graphs_.in_last_micro_batch);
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
  run(step, update_, update_inputs_, 1, graphs_.in_update);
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
  // The skipped steps left their gradients behind.
  const int64_t gradient_bytes = pass_.graph().pool_bytes.at(pools::kGradients);
  memory_.backend().upload(memory_.pool(pools::kGradients, gradient_bytes),
                           std::vector<std::byte>(gradient_bytes));

  fill(step, batch, first);
  std::string found;
  const auto inspect = [&](const Op& op) {
    for_each_operand(op, [&](const Tensor& tensor, op::Access /*access*/) {
      if (!found.empty() || is_finite(memory_.backend(), tensor)) return;
      found = fmt::format("{} (in {})", pass_.graph().values[tensor.value].name, name_of(op));
    });
  };
  for (size_t index = 0; index < micro_batches_.size() && found.empty(); ++index) {
    pass_.trace(micro_batches_[index], examples_in(index, batch), inspect);
  }
  found = ranks_.first_given(found);
  return found.empty() ? "the gradients' norm" : found;
}

double Learner::flops_per_example() const {
  return pass_.graph().flops() / static_cast<double>(options_.micro_batch);
}

}  // namespace dew
