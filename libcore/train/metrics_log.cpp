#include "train/metrics_log.h"

#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "io/atomic.h"
#include "io/base64.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

double rounded(double value, double parts) {
  return std::round(value * parts) / parts;
}

/// With the digits of a float.
double brief(double value) {
  return shortest(static_cast<float>(value));
}

File open_from(const Path& path, int64_t step, bool evaluates_again) {
  std::string kept;
  read_log(path, [&](const LogLine& line) {
    if (line.step < step || (line.step == step && (!evaluates_again || line.split == kTrainingLines)))
      kept += line.json;
  });
  if (fs::exists(path) && fs::file_size(path) != kept.size()) write_file_atomically(path, kept);
  return File::open_to_append(path);
}

}  // namespace

MetricsLog::MetricsLog(const RunFolder& run, int64_t step, bool evaluates_again)
    : run_(run),
      metrics_(open_from(run.metrics(), step, evaluates_again)),
      events_(run.path() / "tensorboard") {
  if (fs::exists(previews_of(run))) previews_ = open_from(previews_of(run), step, evaluates_again);
  mirror_run();
}

void MetricsLog::mirror_run() {
  if (fs::exists(run_.experiment()))
    events_.add_config(to_document(read_json_file(run_.experiment()).value("config", Json::object())));

  // Each preview follows the figures of its step, as when it was made, and so gets their time.
  std::deque<Preview> previews;
  read_log(previews_of(run_), [&](const LogLine& line) { previews.push_back(line.preview()); });
  const auto add_previews_before = [&](int64_t step) {
    for (; !previews.empty() && previews.front().step < step; previews.pop_front())
      events_.add_preview(previews.front());
  };
  read_log(run_.metrics(), [&](const LogLine& line) {
    add_previews_before(line.step);
    events_.add_figures(line);
  });
  add_previews_before(std::numeric_limits<int64_t>::max());
  events_.flush();
}

void MetricsLog::add(int64_t step, const TrainingMetrics& metrics) {
  Json figures = {{"loss", brief(metrics.loss)},
                  {"lr", brief(metrics.lr)},
                  {"grad_norm", brief(metrics.gradient_norm)},
                  {"tokens", metrics.tokens},
                  {"tokens_per_s", rounded(metrics.tokens_per_second, 100)},
                  {"tflops", brief(metrics.flops_per_second / 1e12)}};
  if (metrics.utilization) figures["utilization"] = brief(*metrics.utilization);
  add(step, std::string(kTrainingLines), figures);
}

void MetricsLog::add(int64_t step, const std::string& split, const Json& figures) {
  Json record = {{"step", step}, {"time", rounded(wall_time(), 1000)}, {"split", split}};
  record.update(figures);
  const std::string json = to_line(record) + "\n";
  metrics_.write(json);
  // Read back, so that the events are those that a resume will make of this line.
  read_log_lines(json, [&](const LogLine& line) { events_.add_figures(line); });
  events_.flush();
}

void MetricsLog::add_preview(int64_t step, const Preview& preview) {
  if (!previews_) previews_ = File::open_to_append(previews_of(run_));
  Json record = {{"step", step}, {"prompt", preview.prompt}};
  record[preview.png.empty() ? "text" : "png"] = preview.png.empty() ? preview.text : to_base64(preview.png);
  const std::string json = to_line(record) + "\n";
  previews_->write(json);
  read_log_lines(json, [&](const LogLine& line) { events_.add_preview(line.preview()); });
  events_.flush();
}

void MetricsLog::sync() {
  metrics_.sync();
  if (previews_) previews_->sync();
  events_.sync();
}

}  // namespace dew
