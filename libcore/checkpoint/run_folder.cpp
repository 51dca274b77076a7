#include "checkpoint/run_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string_view>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "checkpoint/retention.h"
#include "io/compress/zstd.h"
#include "io/file/atomic.h"
#include "io/file/folder_lock.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";
constexpr size_t kStepsShown = 12;

/// Never throws: whoever opens the path reports the error.
fs::file_status status_of(const Path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

std::optional<int64_t> parse_step(std::string_view digits) {
  int64_t step = -1;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, step).ptr != end || step < 0) return std::nullopt;
  return step;
}

/// The position of the colon in RUN:CHOICE. An existing path is never split at a colon.
std::optional<size_t> find_colon(const std::string& model) {
  const size_t colon = model.rfind(':');
  if (colon == std::string::npos || exists(status_of(model))) return std::nullopt;
  return is_directory(status_of(model.substr(0, colon))) ? std::optional(colon) : std::nullopt;
}

Path find_latest(const RunFolder& run) {
  const std::vector<int64_t> steps = run.steps();
  return steps.empty() ? run.models().back() : run.checkpoint(steps.back());
}

struct ScoredModel {
  Path path;
  int64_t step = 0;
  MetricValues metrics;
};

struct Ranking {
  Metric metric;
  std::vector<ScoredModel> models;  // oldest first, and all scored on the same examples
  /// The best step before a resume changed the validation examples, if later steps scored worse on them.
  std::optional<int64_t> earlier_best;

  double cost(const ScoredModel& model) const { return metric.cost(model.metrics).value_or(0); }
  const ScoredModel& best() const {
    return *std::ranges::min_element(models, {}, [&](const ScoredModel& one) { return cost(one); });
  }
};

Ranking rank_models(const RunFolder& run) {
  Ranking ranking;
  for (const Path& path : run.models()) {
    try {
      const Checkpoint checkpoint(path);
      ranking.metric = Retention::of(checkpoint).best_metric;  // the newest config wins
      ranking.models.push_back({path, checkpoint.info().step, metrics_of(checkpoint.info())});
    } catch (const DataError& error) {
      console::warn("skipping {}", error.what());
    }
  }
  const Metric& metric = ranking.metric;
  std::erase_if(ranking.models, [&](const ScoredModel& one) { return !metric.cost(one.metrics); });
  const int64_t targets = ranking.models.empty() ? 0 : metric.targets(ranking.models.back().metrics);
  Ranking earlier = ranking;
  std::erase_if(earlier.models, [&](const ScoredModel& one) {
    return are_same_examples(metric.targets(one.metrics), targets);
  });
  if (!earlier.models.empty() && earlier.best().step != earlier.models.back().step)
    ranking.earlier_best = earlier.best().step;
  std::erase_if(ranking.models, [&](const ScoredModel& one) {
    return !are_same_examples(metric.targets(one.metrics), targets);
  });
  return ranking;
}

Path find_best(const RunFolder& run) {
  const Ranking ranking = rank_models(run);
  if (ranking.earlier_best) {
    throw DataError(
        "{0}: a resume changed the examples that it scores, so none is best of all; {0}:{1} was before that, "
        "and "
        "{0}:{2} is since; compare them with dew-sample score",
        run.path().string(), *ranking.earlier_best, ranking.best().step);
  }
  if (!ranking.models.empty()) return ranking.best().path;
  throw DataError("{0}: no checkpoint has {1}, so none is best; use {0}:latest", run.path().string(),
                  ranking.metric == Metric() ? "a validation loss" : ranking.metric.name);
}

Path find_step(const RunFolder& run, int64_t step) {
  if (exists(status_of(run.checkpoint(step)))) return run.checkpoint(step);
  std::vector<int64_t> steps = run.steps();
  if (Path last = run.models().back(); last == run.final_model()) {
    const int64_t final_step = Checkpoint(last).info().step;
    if (final_step == step) return last;
    if (steps.empty() || steps.back() != final_step) steps.push_back(final_step);
  }
  throw DataError("{}: has no checkpoint of step {}; it keeps {}{}", run.path().string(), step,
                  steps.size() > kStepsShown ? "..., " : "",
                  fmt::join(std::span(steps).last(std::min(steps.size(), kStepsShown)), ", "));
}

}  // namespace

std::optional<RunFolder> RunFolder::owning(const Path& file) {
  RunFolder beside(file.parent_path());
  const std::array own = {beside.experiment(), beside.metrics(),     beside.previews(),
                          beside.trace(),      beside.final_model(), beside.path() / kLockFile};
  if (std::ranges::count(own, file) > 0 && beside.holds_run()) return beside;
  const RunFolder above(file.parent_path().parent_path());
  const bool is_checkpoint =
      file.parent_path() == above.checkpoints_folder() && file.filename().string().starts_with(kStepPrefix);
  return is_checkpoint && above.holds_run() ? std::optional(above) : std::nullopt;
}

bool RunFolder::holds_run() const {
  return exists(status_of(experiment())) ||
         (is_directory(status_of(checkpoints_folder())) && !steps().empty());
}

Path RunFolder::pin_file(int64_t step, Pin reason) const {
  constexpr std::array kReasons = {"rule", "finished", "base"};
  return path_ / "pins" / fmt::format("{}{:06}.{}", kStepPrefix, step, kReasons[static_cast<size_t>(reason)]);
}

void RunFolder::pin(int64_t step, Pin reason) const {
  if (!is_pinned(step, reason)) write_file_atomically(pin_file(step, reason), "");
}

bool RunFolder::is_pinned(int64_t step, Pin reason) const {
  return exists(status_of(pin_file(step, reason)));
}

bool RunFolder::is_pinned(int64_t step) const {
  return is_pinned(step, Pin::rule) || is_pinned(step, Pin::finished) || is_pinned(step, Pin::base);
}

Path RunFolder::checkpoint(int64_t step) const {
  return checkpoints_folder() / fmt::format("{}{:06}.safetensors.zst", kStepPrefix, step);
}

std::vector<int64_t> RunFolder::steps() const {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkpoints_folder(), error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kStepPrefix)) continue;
    const auto step = parse_step(name.substr(0, name.find('.')).substr(kStepPrefix.size()));
    if (step && checkpoint(*step).filename() == name) steps.push_back(*step);
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw DataError("{}: cannot list: {}", checkpoints_folder().string(), error.message());
  }
  std::ranges::sort(steps);
  return steps;
}

std::vector<Path> RunFolder::models() const {
  std::vector<Path> paths;
  for (const int64_t step : steps()) paths.push_back(checkpoint(step));
  if (exists(status_of(final_model()))) paths.push_back(final_model());
  if (!paths.empty()) return paths;
  if (exists(status_of(experiment()))) {
    throw DataError("{}: this run has saved no checkpoint yet; let dew-train go on", path_.string());
  }
  throw DataError("{}: is not a run folder: it holds no checkpoint; make one with dew-train", path_.string());
}

void set_aside(const Path& file) {
  FolderLock::require_held();
  if (exists(status_of(file))) fs::rename(file, file.string() + ".damaged");
}

Path find_model(const std::string& model) {
  if (const std::optional<size_t> colon = find_colon(model)) {
    const RunFolder run(model.substr(0, *colon));
    const std::string choice = model.substr(*colon + 1);
    if (choice == "latest") return find_latest(run);
    if (choice == "best") return find_best(run);
    if (const std::optional<int64_t> step = parse_step(choice)) return find_step(run, *step);
    throw UsageError("{}: after the colon comes best, latest or a step, not {}", model, shown(choice));
  }
  const fs::file_status status = status_of(model);
  if (status.type() == fs::file_type::not_found) {
    throw DataError("{}: no such checkpoint or run folder; make one with dew-train", model);
  }
  return is_directory(status) ? RunFolder(model).models().back() : Path(model);
}

std::optional<int64_t> best_step_in(const RunFolder& run) {
  const Ranking ranking = rank_models(run);
  return ranking.models.empty() ? std::nullopt : std::optional(ranking.best().step);
}

std::optional<std::string> better_step_in(const RunFolder& run) {
  const Ranking ranking = rank_models(run);
  if (ranking.models.empty() || ranking.models.back().path != run.models().back()) return std::nullopt;
  if (ranking.earlier_best)
    return fmt::format("step {} scored best before the examples changed, and may be the better model",
                       *ranking.earlier_best);
  const ScoredModel& best = ranking.best();
  const ScoredModel& last = ranking.models.back();
  if (ranking.cost(best) == ranking.cost(last)) return std::nullopt;
  const std::string& name = ranking.metric.name;
  return fmt::format("step {} scored better than step {} ({} {:.4f} against {:.4f}), and is kept as {}:best",
                     best.step, last.step, name, best.metrics.at(name), last.metrics.at(name),
                     run.path().string());
}

std::vector<Path> find_models(const std::string& model) {
  return is_directory(status_of(model)) ? RunFolder(model).models() : std::vector{find_model(model)};
}

bool names_model(const std::string& argument) {
  const fs::file_status status = status_of(argument);
  if (is_directory(status) || find_colon(argument)) return true;
  if (argument.ends_with(".safetensors") || argument.ends_with(".safetensors.zst") ||
      argument.ends_with(".gguf"))
    return true;
  if (!is_regular_file(status)) return false;  // reading a pipe would consume it
  std::string magic(4, 0);
  File::open_to_read(argument).read(magic);
  return is_zstd(magic) || magic == "GGUF";
}

}  // namespace dew
