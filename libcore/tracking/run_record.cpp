#include "tracking/run_record.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/counted.h"
#include "base/error.h"
#include "checkpoint/metric.h"
#include "interop/hf/hf_files.h"
#include "io/json/json.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

/// More than any real run has. It bounds the time to read a damaged log whose every line has new names.
constexpr size_t kMaxSeries = 400;
/// Larger metrics, such as a diverged run's perplexity, are not drawn: arithmetic on them could overflow.
constexpr double kLargestValue = 1e300;

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : to_line(value);
}

std::optional<double> count_of(const Json& value) {
  return value.is_number_integer() && value > 0 ? std::optional(value.get<double>()) : std::nullopt;
}

void add_settings(const std::string& key, const Json& value, std::vector<Setting>& settings) {
  if (!value.is_object()) {
    return settings.push_back({key, to_line(value), value.is_null() ? "null" : text_of(value)});
  }
  for (const auto& item : value.items())
    add_settings(key.empty() ? item.key() : key + "." + item.key(), item.value(), settings);
}

std::vector<Setting> settings_of(const Json& experiment) {
  std::vector<Setting> settings;
  const auto add = [&](const std::string& key, const Json& value) {
    if (value.is_object()) add_settings(key, value, settings);
  };
  Json config = member_of(experiment, "config");
  if (config.is_object()) config.erase(kHfSection);  // the base's own files, which no run sets
  add("", config);
  if (const Json& mix = member_of(experiment, "datasets"); mix.is_array() && mix.size() > 1) {
    for (size_t index = 0; index < mix.size(); ++index) add(fmt::format("data.{}", index + 1), mix[index]);
  } else {
    add("data", member_of(experiment, "dataset"));
  }
  add("tokenizer", member_of(experiment, "tokenizer"));
  add("columns", member_of(experiment, "columns"));
  add("schema", member_of(experiment, "schema"));
  return settings;
}

LaunchRecord launch_of(const Json& entry, const char* time_key) {
  LaunchRecord launch{.time = text_of(member_of(entry, time_key)),
                      .hardware = text_of(member_of(member_of(entry, "hardware"), "description"))};
  if (const Json& step = member_of(entry, "step"); step.is_number_integer())
    launch.step = step.get<int64_t>();
  return launch;
}

void read_experiment(const RunFolder& run, RunRecord& record) {
  Json experiment;
  try {
    experiment = read_json_file(run.experiment());
  } catch (const DataError& error) {
    if (!fs::exists(run.metrics())) throw;
    return record.warnings.push_back(fmt::format("{}; the run's settings are left out", error.what()));
  }
  if (member_of(experiment, "format") != "dew-run")
    throw DataError("{}: is not dew's; give a folder that dew-train wrote", run.experiment().string());
  if (const Json& status = member_of(experiment, "status"); status.is_string())
    record.status = text_of(status);
  record.id = text_of(member_of(experiment, "run_id"));
  record.reason = text_of(member_of(experiment, "reason"));
  record.budget = count_of(member_of(member_of(experiment, "choices"), "steps"));
  record.parameters = count_of(member_of(experiment, "parameters"));
  record.settings = settings_of(experiment);
  const Json& saving = member_of(member_of(experiment, "config"), "checkpoint");
  const Json kind = value_at(experiment, "/config/objective/kind");
  const std::optional<Metric> metric = Metric::parse(text_of(member_of(saving, "best_metric")));
  record.ends_with_best = member_of(saving, "final") == "best";
  if (metric && metric->suite() == kValidationLines &&
      (record.ends_with_best || kind == "ranking" || kind == "forecast"))
    record.measure = metric->measure();
  record.launches = {launch_of(experiment, "start_time")};
  for (const Json& resume : member_of(experiment, "resumes"))
    record.launches.push_back(launch_of(resume, "time"));
}

/// In seconds since 1970.
std::vector<double> start_times(std::span<const LaunchRecord> launches) {
  std::vector<double> times;
  for (const LaunchRecord& launch : launches) {
    std::tm utc{};
    if (strptime(launch.time.c_str(), "%Y-%m-%dT%H:%M:%SZ", &utc) != nullptr)
      times.push_back(static_cast<double>(timegm(&utc)));
  }
  return times;
}

void add_points(const LogLine& line, std::vector<Series>& all) {
  for (const LogLine::Value& metric : line.metrics) {
    if (std::abs(metric.value) > kLargestValue) continue;
    auto series = std::ranges::find_if(
        all, [&](const Series& known) { return known.metric == metric.name && known.split == line.split; });
    if (series == all.end()) {
      if (all.size() == kMaxSeries) continue;
      series = all.insert(series, {.split = std::string(line.split), .metric = std::string(metric.name)});
    }
    series->curve.add({line.step, metric.value});
  }
}

std::optional<double> metric_in(const LogLine& line, std::string_view name) {
  const auto found = std::ranges::find(line.metrics, name, &LogLine::Value::name);
  return found == line.metrics.end() ? std::nullopt : std::optional(found->value);
}

int64_t targets_of(const LogLine& line) {
  const double targets = metric_in(line, "targets").value_or(metric_in(line, "questions").value_or(0));
  return std::llround(std::clamp(targets, 0.0, 1e18));
}

void keep_if_best(const LogLine& line, std::string_view measure, std::vector<BestScore>& scores) {
  if (!metric_in(line, measure)) measure = "exact_match";
  const std::optional<double> score = metric_in(line, measure);
  if (!score) return;
  auto best = std::ranges::find(scores, line.split, &BestScore::split);
  if (best == scores.end()) {
    if (scores.size() == kMaxSeries) return;
    best = scores.emplace(best);
  } else if (Metric::rises(measure) ? best->value >= *score : best->value <= *score) {
    return;
  }
  *best = {.split = std::string(line.split), .step = line.step, .value = *score, .targets = targets_of(line)};
  for (const auto& [name, value] : line.metrics) best->metrics.emplace_back(name, value);
}

void keep_confusion(const LogLine& line, std::vector<Confusion>& confusions) {
  if (line.json.find(R"("confusion":)") == std::string_view::npos) return;
  Confusion found{.split = std::string(line.split), .step = line.step};
  try {
    const Json record = Json::parse(line.json);
    record.at("classes").get_to(found.classes);
    record.at("confusion").get_to(found.counts);
  } catch (const Json::exception&) {
    return;
  }
  const auto is_whole = [&](const auto& row) { return row.size() == found.classes.size(); };
  if (!is_whole(found.counts) || !std::ranges::all_of(found.counts, is_whole)) return;
  std::erase_if(confusions, [&](const Confusion& earlier) { return earlier.split == found.split; });
  if (confusions.size() < kMaxSeries) confusions.push_back(std::move(found));
}

void read_or_warn(const Path& path, RunRecord& record, FunctionRef<void(const LogLine&)> visit) {
  const int64_t damaged = read_log(path, visit);
  if (damaged == 0) return;
  record.warnings.push_back(fmt::format("{}: left out {}", path.string(), counted(damaged, "damaged line")));
}

void read_metrics(const RunFolder& run, RunRecord& record) {
  const std::vector<double> starts = start_times(record.launches);
  auto next_start = starts.begin();
  read_or_warn(run.metrics(), record, [&](const LogLine& line) {
    double since = record.last_time > 0 ? record.last_time : line.time;
    for (; next_start != starts.end() && *next_start <= line.time; ++next_start)
      since = std::max(record.last_time, *next_start);
    record.seconds += std::max(0.0, line.time - since);
    record.last_time = line.time;
    record.step = line.step;
    if (line.split == kTrainingLines) return add_points(line, record.series);
    const BestScore* first = record.best(line.split);
    const std::string own_name = fmt::format("{} ({} targets)", line.split, targets_of(line));
    LogLine named = line;
    if (first != nullptr && !are_same_examples(first->targets, targets_of(line))) named.split = own_name;
    add_points(named, record.series);
    keep_if_best(named, record.measure, record.best_scores);
    if (const BestScore* best = record.best(kValidationLines); best != nullptr && best->step == line.step) {
      std::erase_if(record.at_best_step, [&](const BestScore& earlier) { return earlier.step != line.step; });
      keep_if_best(named, record.measure, record.at_best_step);
    }
    keep_confusion(named, record.confusions);
  });
}

void check_is_run(const RunFolder& run) {
  const std::string path = run.path().string();
  if (!fs::exists(run.path())) throw DataError("{}: no such run folder; make one with dew-train", path);
  if (!fs::is_directory(run.path())) throw DataError("{}: is a file; give the folder of its run", path);
  if (run.holds_run()) return;
  throw DataError("{}: is not a run folder: it holds no experiment.json; give one that dew-train wrote",
                  path);
}

std::string name_of(const RunFolder& run) {
  Path path = run.path().lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return path == "." || path == ".." ? fs::canonical(path).filename() : path;
}

template <class Item, class Test>
const Item* find_or_null(const std::vector<Item>& items, const Test& test) {
  const auto found = std::ranges::find_if(items, test);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

const Setting* RunRecord::setting(std::string_view key) const {
  return find_or_null(settings, [&](const Setting& setting) { return setting.key == key; });
}

const Curve* RunRecord::curve(std::string_view split, std::string_view metric) const {
  const Series* found =
      find_or_null(series, [&](const Series& one) { return one.split == split && one.metric == metric; });
  return found != nullptr ? &found->curve : nullptr;
}

const BestScore* RunRecord::best(std::string_view split) const {
  return find_or_null(best_scores, [&](const BestScore& score) { return score.split == split; });
}

const BestScore* RunRecord::widest_validation() const {
  const BestScore* widest = nullptr;
  for (const BestScore& score : best_scores) {
    if (is_validation(score.split) && (widest == nullptr || score.targets > widest->targets)) widest = &score;
  }
  return widest;
}

bool is_validation(std::string_view split) {
  return split == kValidationLines || split == "val.all" || split.starts_with("val (") ||
         split.starts_with("val.all (");
}

std::optional<double> RunRecord::last(std::string_view split, std::string_view metric) const {
  const Curve* found = curve(split, metric);
  return found != nullptr ? std::optional(found->last().value) : std::nullopt;
}

std::optional<double> RunRecord::final_metric(std::string_view split, std::string_view metric) const {
  if (!ends_with_best || at_best_step.empty()) return last(split, metric);
  const auto score = std::ranges::find(at_best_step, split, &BestScore::split);
  return score != at_best_step.end() ? score->find(metric) : std::nullopt;
}

std::optional<double> BestScore::find(std::string_view metric) const {
  const auto found = std::ranges::find(metrics, metric, &std::pair<std::string, double>::first);
  return found == metrics.end() ? std::nullopt : std::optional(found->second);
}

RunRecord read_run(const RunFolder& run) {
  check_is_run(run);
  RunRecord record{.name = name_of(run), .status = fs::exists(run.final_model()) ? "finished" : "unfinished"};
  record.has_model = record.status == "finished" || !run.steps().empty();
  read_experiment(run, record);
  read_metrics(run, record);
  read_or_warn(run.previews(), record,
               [&](const LogLine& line) { record.previews.push_back(line.preview()); });
  return record;
}

std::vector<RunRecord> read_runs(std::span<const RunFolder> runs) {
  std::vector<RunRecord> records;
  for (const RunFolder& run : runs) records.push_back(read_run(run));
  return records;
}

}  // namespace dew
