#include "infer/diffusion/diffusion_sampler.h"
#include "base/error.h"
#include "graph/logits.h"

namespace dew {
namespace {

constexpr double kDefaultGuidance = 3;

}  // namespace

DiffusionSampler::DiffusionSampler(const DiffusionObjective& objective, Weights& weights,
                                   const DiffusionOptions& options)
    : objective_(objective),
      grid_(objective.denoiser().grid()),
      options_(options),
      guidance_(options.guidance.value_or(objective.can_be_guided() ? kDefaultGuidance : 1)) {
  Builder graph(weights.layout(), weights.options(objective.inference_batch()));
  const Tensor hidden = objective.denoiser()(graph);
  const Tensor predictions =
      graph.output(layers::logits(graph, "predictions", hidden, objective.denoiser().head(graph)));
  stage_ = std::make_unique<Stage>(graph.finish(), predictions, weights.memory());
}

std::vector<float> DiffusionSampler::predict(std::span<const Request> requests, std::span<const float> noisy,
                                             double time, bool conditioned) {
  const size_t size = noisy.size() / requests.size();
  for (int64_t slot = 0; slot < std::ssize(requests); ++slot)
    objective_.denoiser().fill(stage_->inputs, slot, noisy.subspan(slot * size, size), time,
                               conditioned ? requests[slot].condition : Condition());
  return stage_->run(std::ssize(requests), grid_.values());
}

std::vector<float> DiffusionSampler::estimate(std::span<const Request> requests, std::span<const float> noisy,
                                              double time) {
  const bool is_guided = guidance_ != 1 && std::ranges::any_of(requests, [](const Request& request) {
                           return request.condition.label || request.condition.caption;
                         });
  std::vector<float> values = predict(requests, noisy, time, /*conditioned=*/true);
  const std::vector<float> free = is_guided ? predict(requests, noisy, time, /*conditioned=*/false) : values;
  for (size_t at = 0; at < values.size(); ++at) {
    const double guided = free[at] + guidance_ * (values[at] - free[at]);
    if (!std::isfinite(guided))
      throw DataError("the model's prediction holds NaN or infinity; use an earlier checkpoint");
    // Guidance overshoots, so clamp to the range of pixels.
    values[at] =
        static_cast<float>(std::clamp(objective_.process().image_from(guided, noisy[at], time), -1.0, 1.0));
  }
  return values;
}

void DiffusionSampler::sample(std::span<const Request> requests, FunctionRef<void(Image)> deliver,
                              FunctionRef<void()> between_replays) {
  while (!requests.empty()) {
    const std::span<const Request> batch =
        requests.first(std::min<size_t>(requests.size(), objective_.inference_batch()));
    requests = requests.subspan(batch.size());
    std::vector<float> x;
    for (const Request& request : batch) {
      const std::vector<float> noise =
          patch_noise(grid_, Random(options_.seed).fork("painting").fork(request.number));
      x.insert(x.end(), noise.begin(), noise.end());
    }
    x = solve(objective_.process(), options_.solver, options_.steps, std::move(x),
              [&](std::span<const float> noisy, double time) {
                between_replays();
                return estimate(batch, noisy, time);
              });
    const size_t size = x.size() / batch.size();
    for (size_t slot = 0; slot < batch.size(); ++slot)
      deliver(grid_.join(std::span(x).subspan(slot * size, size)));
  }
}

}  // namespace dew
