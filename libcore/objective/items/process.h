#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/random.h"

namespace dew {

class Settings;

/// So much of the image, and so much of the noise.
struct Blend {
  double image = 0;
  double noise = 0;
};

/// A diffusion process: how an image turns into noise from time 0 to 1, what a model predicts, and what each
/// time weighs.
struct Process {
  enum class Schedule : uint8_t { flow, cosine };
  enum class Prediction : uint8_t { v, noise, image };  // for a flow, v is its velocity

  Schedule schedule = Schedule::flow;
  Prediction prediction = Prediction::v;
  bool favours_middle = false;  // times are logit-normal, and not uniform
  double min_snr = 0;           // 0 weighs every time alike

  /// From a config's `objective` section. A model that `is_narrow`, with fewer features than a patch has
  /// values, cannot pass the noise through, and so has to predict the image.
  static Process read(Settings& settings, bool is_narrow);

  /// What the model is shown.
  Blend state(double time) const;
  /// The derivative of that.
  Blend slope(double time) const;
  Blend target(double time) const;
  /// A prediction of the noise says nothing of the image at time 1.
  double last_time() const { return prediction == Prediction::noise ? 0.99 : 1; }
  double draw_time(Random random) const;
  double loss_weight(double time) const;
  /// The image that a prediction stands for.
  double image_from(double predicted, double noisy, double time) const;
};

enum class Solver : uint8_t { euler, heun, ddim };
constexpr std::array<const char*, 3> kSolverNames = {"euler", "heun", "ddim"};

/// Estimates the clean values behind noisy ones, at a time above 0.
using Estimator = FunctionRef<std::vector<float>(std::span<const float> noisy, double time)>;

/// Carries `x` from process.last_time() to 0 in even steps. Heun's estimates twice in all but the last.
std::vector<float> solve(const Process& process, Solver solver, int64_t steps, std::vector<float> x,
                         Estimator estimate);

}  // namespace dew
