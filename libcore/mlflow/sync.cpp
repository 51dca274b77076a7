#include "mlflow/sync.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "tokenizer/unicode/unicode.h"
#include "tracking/report.h"
#include "tracking/shareable.h"

namespace dew::mlflow {
namespace {

constexpr auto kIdTag = "dew.run_id";
constexpr auto kStateTag = "dew.synced";  // the step and the status that the artifacts show
constexpr auto kPreviewsTag = "dew.previews_step";
constexpr size_t kMaxValueBytes = 6000;
constexpr size_t kMetricsAtOnce = 10'000;

int64_t milliseconds(double seconds) {
  return std::llround(std::clamp(seconds, 0.0, 1e12) * 1000);
}

/// Cut between two characters.
std::string as_value(std::string text) {
  size_t size = std::min(text.size(), kMaxValueBytes);
  while (size > 0 && size < text.size() && is_continuation_byte(text[size])) --size;
  text.resize(size);
  return text;
}

Json entry(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", value}};
}

std::string status_on_server(const std::string& status) {
  if (status == "running") return "RUNNING";
  return status == "finished" ? "FINISHED" : status == "failed" ? "FAILED" : "KILLED";
}

class RunSync {
 public:
  RunSync(Server& server, const RunFolder& folder, const RunRecord& run, RemoteRun remote)
      : server_(server), folder_(folder), run_(run), remote_(std::move(remote)) {}

  /// The status comes last, so that a finished run on the server is a whole one.
  Synced send() {
    Synced synced{.id = remote_.id};
    send_settings();
    synced.metrics = send_metrics();
    const std::string state = fmt::format("{} at step {}", run_.status, run_.step);
    if (synced.metrics > 0 || tag(kStateTag) != state) {
      synced.has_artifacts = server_.upload(remote_, "report.html", report_html({run_}));
      if (synced.has_artifacts) send_previews();
      set_tags({{kStateTag, state}, {"dew.reason", as_value(run_.reason)}});
    }
    if (const std::string status = status_on_server(run_.status); status != remote_.status) {
      Json request = {{"run_id", remote_.id}, {"status", status}};
      if (status != "RUNNING") request["end_time"] = milliseconds(run_.last_time);
      server_.update(request);
    }
    return synced;
  }

 private:
  std::string tag(const std::string& key) const {
    return remote_.tags.contains(key) ? remote_.tags.at(key) : "";
  }

  void set_tags(const std::map<std::string, std::string>& tags) {
    std::vector<Json> changed;
    for (const auto& [key, value] : tags) {
      if (tag(key) != value) changed.push_back(entry(key, value));
    }
    server_.log(remote_, "tags", changed);
  }

  /// A param cannot change, so a setting that a resume has changed becomes a tag.
  void send_settings() {
    std::vector<Json> params;
    std::map<std::string, std::string> changed;
    for (const Setting& setting : run_.settings) {
      const std::string key = as_key(setting.key);
      const std::string value = as_value(setting.text);
      const std::string now = as_key("dew.now." + setting.key);
      if (!remote_.params.contains(key)) {
        params.push_back(entry(key, value));
      } else if (remote_.params.at(key) != value || remote_.tags.contains(now)) {
        changed[now] = value;
      }
    }
    server_.log(remote_, "params", params);
    set_tags(changed);
  }

  /// Each metric goes on after its last step there. That also leaves out the steps that a resume repeats.
  int64_t send_metrics() {
    std::vector<Json> metrics;
    int64_t count = 0;
    read_log(folder_.metrics(), [&](const LogLine& line) {
      for (const auto& [name, value] : line.metrics) {
        const std::string key = as_key(fmt::format("{}/{}", line.split, name));
        int64_t& last = remote_.last_steps.try_emplace(key, -1).first->second;
        if (line.step <= last) continue;
        last = line.step;
        metrics.push_back(
            {{"key", key}, {"value", value}, {"timestamp", milliseconds(line.time)}, {"step", line.step}});
        ++count;
      }
      if (metrics.size() >= kMetricsAtOnce) server_.log(remote_, "metrics", std::exchange(metrics, {}));
    });
    server_.log(remote_, "metrics", metrics);
    return count;
  }

  /// The last step is sent again, since more of its previews may have been written.
  void send_previews() {
    const int64_t first = std::strtoll(tag(kPreviewsTag).c_str(), nullptr, 10);
    std::map<int64_t, int> counts;  // by step
    for (const Preview& preview : run_.previews) {
      if (preview.step < first) continue;
      const bool is_text = preview.png.empty();
      const std::string path = fmt::format("previews/step-{:06}-{}.{}", preview.step, counts[preview.step]++,
                                           is_text ? "txt" : "png");
      server_.upload(remote_, path, is_text ? preview.prompt + preview.text : preview.png);
    }
    if (!counts.empty()) set_tags({{kPreviewsTag, std::to_string(counts.rbegin()->first)}});
  }

  Server& server_;
  const RunFolder& folder_;
  const RunRecord& run_;
  RemoteRun remote_;
};

}  // namespace

Synced sync_run(Server& server, const std::string& experiment_id, const RunFolder& folder, RunRecord run) {
  if (run.id.empty()) {
    throw DataError("{}: has no run_id, by which the server knows a run; resuming the run writes one",
                    folder.experiment().string());
  }
  remove_absolute_paths({&run, 1});
  const std::string id = as_key(run.id);
  std::optional<RemoteRun> remote = server.find_run(experiment_id, kIdTag, id);
  if (!remote) {
    Json request = {{"experiment_id", experiment_id},
                    {"run_name", as_value(run.name)},
                    {"tags", Json::array({entry(kIdTag, id)})}};
    LogReader(folder.metrics()).next([&](const LogLine& line) {
      request["start_time"] = milliseconds(line.time);
    });
    if (!request.contains("start_time"))
      request["start_time"] = milliseconds(static_cast<double>(std::time(nullptr)));
    remote = server.create_run(request);
  }
  return RunSync(server, folder, run, *remote).send();
}

}  // namespace dew::mlflow
