#include "train/config/auto_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/catch.h"

namespace dew::test {
namespace {

/// The run that `flops` allow at this width, with 8,192 ids.
RunScale scale_at(int64_t width, double flops, double distinct_tokens) {
  const auto parameters = static_cast<double>(12 * width * width * auto_layers(width));
  const double tokens = flops / (6 * (parameters + 8192.0 * static_cast<double>(width)));
  return {width, parameters, tokens, distinct_tokens, tokens / auto_batch_tokens(tokens)};
}

RunScale best_scale(double flops, double distinct_tokens) {
  const int64_t width = std::ranges::min(
      auto_widths(), {}, [&](int64_t one) { return predicted_loss(scale_at(one, flops, distinct_tokens)); });
  return scale_at(width, flops, distinct_tokens);
}

Json settings_for(const RunScale& scale) {
  return auto_training_settings(scale, TrainConfig());
}

}  // namespace

TEST_CASE("auto's rules stay near published practice far past the runs that they were fitted on") {
  int64_t narrower = 0;
  for (const double flops : {1e13, 1e15, 1e17, 1e19, 1e21}) {
    INFO(flops);
    const RunScale scale = best_scale(flops, 1e14);
    CHECK(scale.width > std::exchange(narrower, scale.width));
    // Chinchilla has 20, and nanochat 12.
    CHECK(scale.tokens / scale.parameters > 4);
    CHECK(scale.tokens / scale.parameters < 80);
    const Json settings = settings_for(scale);
    CHECK(settings["model"]["dropout"] == 0);
    CHECK(settings["optimizer"]["lr"] > 0.01);
    CHECK(settings["optimizer"]["lr"] < 0.04);
  }
}

TEST_CASE("auto regularises more as the data is repeated more") {
  Json weaker = settings_for({128, 6e5, 4e6, 4e6, 1000});
  for (const double distinct_tokens : {1e6, 5e5, 2.5e5}) {
    const Json stronger = settings_for({128, 6e5, 4e6, distinct_tokens, 1000});
    CHECK(stronger["model"]["dropout"] > weaker["model"]["dropout"]);
    CHECK(stronger["optimizer"]["weight_decay"] > weaker["optimizer"]["weight_decay"]);
    weaker = stronger;
  }
}

}  // namespace dew::test
