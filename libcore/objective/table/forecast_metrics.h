#pragma once

#include "objective/evaluation.h"
#include "objective/metrics.h"
#include "objective/table/forecast_feed.h"
#include "objective/table/forecast_origins.h"

namespace dew {

/// Adds the errors of one example's forecast, and of the baselines, to `tally.extras`.
void tally_forecast(const ForecastFeed& feed, const ForecastOrigins::Window& window, size_t target,
                    std::span<const float> outputs, const ViewScale& scale, Tally& tally);

Metrics forecast_metrics(const ForecastFeed& feed, const Evaluation& evaluation);

}  // namespace dew
