#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/file/file.h"

namespace dew {

/// Why a checkpoint outlives the run's retention rules.
enum class Pin : uint8_t {
  rule,      // an earlier rule kept it
  finished,  // the run finished there before its budget was raised
  base,      // an adapter was trained on it
};

/// The names of the files in a run's folder, which need not exist yet.
class RunFolder {
 public:
  explicit RunFolder(Path path) : path_(std::move(path)) {}

  /// The run folder that `file` belongs to, or would once written. The report does not count.
  static std::optional<RunFolder> owning(const Path& file);

  const Path& path() const { return path_; }
  Path experiment() const { return path_ / "experiment.json"; }
  Path metrics() const { return path_ / "metrics.jsonl"; }
  Path previews() const { return path_ / "previews.jsonl"; }
  Path trace() const { return path_ / "trace.json"; }
  Path checkpoints_folder() const { return path_ / "checkpoints"; }
  Path checkpoint(int64_t step) const;
  /// Exists only once the run has finished.
  Path final_model() const { return path_ / "model.safetensors.zst"; }

  /// The steps of the checkpoints on disk, ascending.
  std::vector<int64_t> steps() const;

  /// Whether it has experiment.json or, if that was lost, a checkpoint.
  bool holds_run() const;

  /// The empty file that marks a pinned step.
  Path pin_file(int64_t step, Pin reason) const;
  void pin(int64_t step, Pin reason) const;
  bool is_pinned(int64_t step, Pin reason) const;
  bool is_pinned(int64_t step) const;

  /// The kept checkpoints in order, then the final model if there is one. Throws where there is none at all.
  std::vector<Path> models() const;

 private:
  Path path_;
};

/// Renames an unusable file to NAME.damaged, if it exists. It is not deleted, because the cause may be the
/// disk or a bug in dew.
void set_aside(const Path& file);

/// The file that a MODEL argument means: a file, RUN (its final model, else its latest checkpoint),
/// RUN:latest, RUN:best (by checkpoint.best_metric, among those kept) or RUN:STEP.
Path find_model(const std::string& model);

/// The step whose checkpoint scored best, if that is known.
std::optional<int64_t> best_step_in(const RunFolder& run);

/// A warning text, if an earlier checkpoint scored better than the model that a bare RUN means.
std::optional<std::string> better_step_in(const RunFolder& run);

/// As find_model(), but a bare RUN means all of its models.
std::vector<Path> find_models(const std::string& model);

/// Whether an argument that could also name another kind of file has the form of a MODEL.
bool names_model(const std::string& argument);

}  // namespace dew
