#include "train/config/auto_rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

namespace dew {
namespace {

struct PowerLaw {
  double factor, exponent;
  double at(double x) const { return factor * std::pow(x, exponent); }
};

constexpr PowerLaw kBatchTokens{2.02e+03, 0.326};    // by millions of tokens
constexpr PowerLaw kLr{0.0298, -0.0704};             // by thousands of steps
constexpr PowerLaw kHeadLrTimesWidth{1.08, -0.203};  // likewise
constexpr double kWeightDecay{0.00715};
constexpr struct {
  double factor, of_log_epochs, of_parameters_per_token;  // the last two are exponents
} kDropout{0.0138, 2.51, 0.331};
constexpr struct {
  double exponent;
  double tokens_per_parameter;
  double worth_of_repeats;  // all epochs after the first, in new epochs
} kLossLaw{0.36, 44.6, 4.5};

// The sweep's own settings and extent, which are not fitted.
constexpr double kEmbeddingLrPerLr = 10.0 / 3;
/// lr x weight_decay x steps, for a dropout of 1.
constexpr double kDecayPerDropout = 60;
constexpr double kMaxAutoDropout = 0.3;
constexpr double kMaxAutoEpochs = 16;
constexpr double kMaxParametersPerToken = 13;
constexpr double kMinFittedSteps = 300;

constexpr std::array<int64_t, 18> kAutoWidths = {32,  64,  96,  128,  160,  192,  256,  320,  384,
                                                 512, 640, 768, 1024, 1280, 1536, 2048, 2560, 3072};

}  // namespace

std::span<const int64_t> auto_widths() {
  return kAutoWidths;
}

int64_t auto_layers(int64_t width) {
  return std::max<int64_t>(2, width / 64);
}

double auto_batch_tokens(double tokens) {
  return kBatchTokens.at(tokens / 1e6);
}

double predicted_loss(const RunScale& scale) {
  const double repeats = std::max(scale.epochs() - 1, 0.0);
  const double worth = kLossLaw.worth_of_repeats;
  const double as_new = std::min(scale.epochs(), 1.0) + worth * (1 - std::exp(-repeats / worth));
  return std::pow(scale.parameters, -kLossLaw.exponent) +
         std::pow(as_new * scale.distinct_tokens / kLossLaw.tokens_per_parameter, -kLossLaw.exponent);
}

double most_tokens(double distinct_tokens) {
  return kMaxAutoEpochs * distinct_tokens;
}

double most_parameters(double distinct_tokens) {
  return kMaxParametersPerToken * distinct_tokens;
}

Json auto_training_settings(const RunScale& scale, const TrainConfig& sized) {
  const double repeating = std::pow(std::log(std::max(scale.epochs(), 1.0)), kDropout.of_log_epochs);
  const double capacity =
      std::pow(scale.parameters / scale.distinct_tokens, kDropout.of_parameters_per_token);
  const double dropout = std::min(kDropout.factor * repeating * capacity, kMaxAutoDropout);
  Json settings = {{"model", {{"dropout", std::round(100 * dropout) / 100}}}};
  if (!sized.optimizer.muon) return settings;

  const double steps = std::max(scale.steps, kMinFittedSteps);
  const double lr = kLr.at(steps / 1000);
  Json& optimizer = settings["optimizer"];
  optimizer["lr"] = round_rate(lr);
  optimizer["adamw_lr"] = round_rate(kHeadLrTimesWidth.at(steps / 1000) / static_cast<double>(scale.width));
  if (sized.model.has_unit_embeddings()) optimizer["embedding_lr"] = round_rate(kEmbeddingLrPerLr * lr);
  optimizer["weight_decay"] = round_rate(kWeightDecay + kDecayPerDropout * dropout / (lr * steps));
  return settings;
}

}  // namespace dew
