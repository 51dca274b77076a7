#include "common/output_guard.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "data/store/dataset_folder.h"
#include "data/text/manifest.h"
#include "io/file/input_guard.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const Path& first, const Path& second) {
  std::error_code missing;
  return fs::equivalent(first, second, missing);
}

bool lies_below(const Path& path, const Path& folder) {
  for (Path above = path.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    if (is_same_file(above, folder)) return true;
  }
  return false;
}

/// "run", "dataset" or "model" where `path` is one of that folder's own files, or would become one.
std::optional<std::string_view> owner_of(const Path& path) {
  const Path folder = path.parent_path();
  if (RunFolder::owning(path)) return "run";
  if (is_dataset_file(path.filename()) && has_manifest(folder)) return "dataset";
  const auto holds = [&](const char* name) { return fs::exists(folder / name); };
  const bool has_weights =
      (holds("config.json") && (holds("model.safetensors") || holds("model.safetensors.index.json"))) ||
      holds("adapter_config.json");
  if (path.filename() == "tokenizer.json" && fs::exists(path) && has_weights) return "model";
  return std::nullopt;
}

bool is_of_kind(const Path& path, const OutputKind& kind) {
  try {
    return kind.matches(path);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void require_replaceable(Command command, const Path& path, const OutputKind& kind) {
  std::error_code unreachable;  // which the writer reports
  const Path real = fs::weakly_canonical(fs::absolute(path), unreachable);
  if (unreachable) return;
  const bool is_file = fs::is_regular_file(real);
  const bool is_foreign = is_file && !fs::is_empty(real) && !is_of_kind(real, kind);

  bool is_named_input = false;
  for (const std::string& input : command.positionals()) {
    const bool is_this = is_file && is_same_file(input, real);
    is_named_input = is_named_input || is_this;
    // Readers skip the output when they list a folder, so the input guard would not catch this.
    if (is_this ? !kind.works_in_place : is_foreign && lies_below(real, input))
      throw_output_is_input(path, is_this ? Path(input) : path);
  }
  if (is_foreign && is_same_file("/dev/stdin", real)) throw_output_is_input(path, "stdin");

  if (!command.value_of("--force")) {
    if (const auto owner = owner_of(real)) {
      throw UsageError("-o {}: is one of a {}'s own files; name another, or add --force to write it anyway",
                       path.string(), *owner);
    }
    if (is_foreign && !is_named_input) {
      throw UsageError(
          "-o {}: exists, and is not {} as this command writes; name another file, or add --force to replace "
          "it",
          path.string(), kind.name);
    }
  }
  if (!kind.works_in_place) refuse_reading(path);
}

void guard_output(Command command, OutputKind kind) {
  guard_output(command, [kind = std::move(kind)] { return kind; });
}

void guard_output(Command command, std::function<OutputKind()> kind) {
  const auto force = std::make_shared<bool>();
  command.flag("--force", *force, "Let -o replace a file that this command could not have written");
  command.before_run([command, force, kind = std::move(kind)] {
    const std::string path = command.value_of("--output").value_or("");
    if (!path.empty() && path != "-") require_replaceable(command, path, kind());
  });
}

void guard_output_folder(Command command) {
  command.before_run([command] { refuse_reading(command.value_of("--output").value_or("")); });
}

}  // namespace dew
