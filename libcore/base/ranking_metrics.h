#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// The metrics of a recommender. A run logs each for a column, as NAME/COLUMN, and higher is better.
namespace dew {

struct RankingMetric {
  std::string_view name;
  std::string_view title;  // in the report
};

constexpr RankingMetric kHitRate{"hit_rate_10", "hit rate at 10"};
constexpr RankingMetric kNdcg{"ndcg_10", "NDCG at 10"};
/// In the order of TargetSums.
constexpr std::array kRankingMetrics = {kHitRate, kNdcg, RankingMetric{"mrr", "mean reciprocal rank"}};

/// Whether it is NAME or NAME/COLUMN for one of them.
inline bool is_ranking_metric(std::string_view metric) {
  return std::ranges::count(kRankingMetrics, metric.substr(0, metric.find('/')), &RankingMetric::name) > 0;
}

}  // namespace dew
