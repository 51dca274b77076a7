#include "checkpoint/stored_paths.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/json/json.h"

namespace dew {
namespace {

Path real_folder_of(const Path& file) {
  std::error_code error;
  const Path real = weakly_canonical(absolute(file), error);
  return (error ? absolute(file) : real).parent_path();
}

void shorten_paths(Json& section, const std::string& prefix) {
  for (const auto& entry : section.items()) {
    const std::string key = prefix + entry.key();
    if (entry.value().is_object()) shorten_paths(entry.value(), key + ".");
    if (entry.value().is_string() && is_path_setting(key))
      entry.value() = last_name_if_absolute(entry.value());
  }
}

}  // namespace

bool is_path_setting(const std::string& key) {
  if (key.starts_with("data.")) return key.ends_with(".path");
  if (!key.starts_with("eval.suites.")) return key == "train.init_from" || key == "objective.teacher";
  const bool is_bare_dataset = std::ranges::count(key, '.') == 2;
  return is_bare_dataset || key.ends_with(".data") || key.ends_with(".answers") || key.ends_with(".tools") ||
         key.ends_with(".json_schema");
}

std::string last_name_if_absolute(const std::string& path) {
  const Path whole = Path(path).lexically_normal();
  if (whole.is_relative()) return path;
  const Path name = (whole.has_filename() ? whole : whole.parent_path()).filename();
  return name.empty() ? "." : name.string();
}

std::string without_absolute_paths(const std::string& config) {
  if (config.find("\"/") == std::string::npos) return config;
  Json whole = parse_json(config, "the config");
  shorten_paths(whole, "");
  return to_line(whole);
}

std::string path_from(const Path& file, const Path& target) {
  const Path folder = real_folder_of(file);
  const Path whole = absolute(target).lexically_normal();
  const auto top = [](const Path& path) {
    return path.has_relative_path() ? *path.relative_path().begin() : Path();
  };
  return top(folder) == top(whole) ? whole.lexically_relative(folder).string() : last_name_if_absolute(whole);
}

std::string path_named_by(const Path& file, const Path& stored) {
  return (real_folder_of(file) / stored).lexically_normal();
}

}  // namespace dew
