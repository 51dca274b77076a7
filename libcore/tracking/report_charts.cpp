#include "tracking/report_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ranking_metrics.h"
#include "tracking/chart.h"
#include "tracking/comparison.h"

namespace dew {
namespace {

/// How a metric is drawn. One that is not listed gets a chart under its own name, after these.
struct MetricStyle {
  std::string_view metric;
  std::string_view title;
  Chart::Scale scale = Chart::Scale::fitted;
};

constexpr std::array<MetricStyle, 17> kStyles = {
    {{"loss", "Loss"},
     {"lr", "Learning rate", Chart::Scale::from_zero},
     {"grad_norm", "Gradient norm"},
     {"tokens_per_s", "Tokens per second", Chart::Scale::from_zero},
     {"accuracy", "Accuracy"},
     {"exact_match", "Exact match", Chart::Scale::from_zero},
     {"valid_json", "Valid JSON", Chart::Scale::from_zero},
     {"cut", "Replies cut by the length limit", Chart::Scale::from_zero},
     {"reward_accuracy", "Reward accuracy"},
     {"reward_margin", "Reward margin"},
     {"mae", "Mean absolute error"},
     {"mse", "Mean squared error"},
     {"coverage_80", "Coverage of the 80% interval"},
     {"feature_spread", "Spread of the features", Chart::Scale::from_zero},
     {"feature_rank", "Rank of the features", Chart::Scale::from_zero},
     {"bits_per_byte", "Bits per byte"},
     {"utilization", "Utilisation", Chart::Scale::from_zero}}};

/// Counts, and metrics whose curves would only repeat another's.
constexpr std::array<std::string_view, 6> kNotPlotted = {
    "tokens", "targets", "questions", "exact_match_stderr", "perplexity", "tflops"};

/// The early drop in loss flattens the rest, so a second chart omits the first 1/kEarlyDivisor of the steps.
constexpr int64_t kEarlyDivisor = 5;

std::vector<MetricStyle> styles_for(std::span<const RunRecord> runs) {
  std::vector<MetricStyle> styles(kStyles.begin(), kStyles.end());
  for (const RunRecord& run : runs) {
    for (const Series& series : run.series) {
      if (std::ranges::count(kNotPlotted, series.metric) == 0 &&
          !series.metric.starts_with(kBaselinePrefix) &&
          std::ranges::count(styles, series.metric, &MetricStyle::metric) == 0) {
        styles.push_back({series.metric, series.metric});
      }
    }
  }
  return styles;
}

void add_line(Chart& chart, const RunRecord& run, const std::string& name, const Curve* curve,
              size_t colour) {
  if (curve == nullptr) return;
  chart.lines.push_back({.name = name, .curve = curve, .colour = colour});
  for (size_t index = 1; index < run.launches.size(); ++index)
    chart.lines.back().resumes.push_back(run.launches[index].step);
}

void add_baselines(Chart& chart, const RunRecord& run, std::span<const std::string> splits,
                   const MetricStyle& style) {
  const std::string metric = fmt::format("{}{}", kBaselinePrefix, style.metric);
  for (size_t split = 1; split < splits.size(); ++split)
    add_line(chart, run, splits[split] + ", " + baseline_name(run, splits[split], style.metric),
             run.curve(splits[split], metric), splits.size() + split - 1);
}

std::vector<Chart> charts_of(std::span<const RunRecord> runs, const MetricStyle& style) {
  std::vector<std::string> splits = evaluated_splits(runs);
  splits.emplace(splits.begin(), kTrainingLines);
  Chart blank{.title = std::string(style.title), .scale = style.scale};
  for (const RunRecord& run : runs) blank.last_step = std::max(blank.last_step, run.step);

  std::vector<Chart> charts(runs.size() == 1 ? 1 : splits.size(), blank);
  for (size_t split = 0; split < splits.size(); ++split) {
    for (size_t index = 0; index < runs.size(); ++index) {
      const RunRecord& run = runs[index];
      const Curve* curve = run.curve(splits[split], style.metric);
      if (runs.size() == 1) add_line(charts.front(), run, splits[split], curve, split);
      if (runs.size() > 1) add_line(charts[split], run, run.name, curve, index);
    }
    if (runs.size() > 1 && (split > 0 || style.metric == "loss"))
      charts[split].title += " (" + splits[split] + ")";
  }
  if (runs.size() == 1) add_baselines(charts.front(), runs.front(), splits, style);
  std::erase_if(charts, [](const Chart& chart) { return chart.lines.empty(); });
  return charts;
}

std::string loss_html(Chart chart) {
  std::string whole = chart_html(chart);
  chart.first_step = chart.last_step / kEarlyDivisor;
  if (chart.first_step == 0) return whole;
  chart.title += fmt::format(" from step {}", chart.first_step);
  return whole + chart_html(chart);
}

}  // namespace

std::string baseline_name(const RunRecord& run, const std::string& split, std::string_view metric) {
  const auto last = [&](std::string_view kind) {
    return run.last(split, fmt::format("{}{}{}", kBaselinePrefix, kind, metric));
  };
  if (metric == "accuracy") return "most common label";
  if (is_ranking_metric(metric) && metric.find('/') != std::string_view::npos) return "popularity";
  if (!last("last_") || last("last_") == last("")) return "repeat last";
  if (last("seasonal_")) return "repeat the last season";
  return last("median_") ? "training median" : "most common label";
}

std::string charts_html(std::span<const RunRecord> runs) {
  std::string losses;
  std::string others;
  for (const MetricStyle& style : styles_for(runs)) {
    for (const Chart& chart : charts_of(runs, style)) {
      if (style.metric == "loss") losses += loss_html(chart);
      if (style.metric != "loss") others += chart_html(chart);
    }
  }
  if (losses.empty() && others.empty()) return R"(<p class="note">No step has been logged yet.</p>)";
  return fmt::format(
      R"(<div class="charts large">{}</div><div class="charts">{}</div><p class="note">)"
      "The horizontal axis counts steps, and a legend gives the last values. A dotted line marks "
      "a resume. On a long curve, the line joins the means of neighbouring steps and the band "
      "spans their extremes.</p>\n",
      losses, others);
}

}  // namespace dew
