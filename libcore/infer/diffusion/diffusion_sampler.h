#pragma once

#include "graph/stage.h"
#include "objective/items/diffusion.h"

namespace dew {

struct DiffusionOptions {
  Solver solver = Solver::euler;
  int64_t steps = 20;
  /// Defaults to 3 for a model that supports guidance, else to 1.
  std::optional<double> guidance;
  uint64_t seed = 0;
};

/// Samples images from a diffusion model. The objective and the weights must outlive it.
class DiffusionSampler {
 public:
  struct Request {
    Condition condition;
    int64_t number = 0;  // seeds the noise, together with options.seed
  };

  DiffusionSampler(const DiffusionObjective& objective, Weights& weights, const DiffusionOptions& options);

  /// Delivers them in order. `between_replays` may throw.
  void sample(std::span<const Request> requests, FunctionRef<void(Image)> deliver,
              FunctionRef<void()> between_replays);

 private:
  std::vector<float> predict(std::span<const Request> requests, std::span<const float> noisy, double time,
                             bool conditioned);
  std::vector<float> estimate(std::span<const Request> requests, std::span<const float> noisy, double time);

  const DiffusionObjective& objective_;
  const PatchGrid& grid_;
  DiffusionOptions options_;
  double guidance_;
  std::unique_ptr<Stage> stage_;
};

}  // namespace dew
