#include "checkpoint/stored_paths.h"

#include <nlohmann/json.hpp>

#include "io/json/json.h"

namespace dew {
namespace {

Path real_folder_of(const Path& file) {
  std::error_code error;
  const Path real = weakly_canonical(absolute(file), error);
  return (error ? absolute(file) : real).parent_path();
}

void shorten(Json& object, const std::string& key) {
  if (object.contains(key) && object[key].is_string()) object[key] = last_name_if_absolute(object[key]);
}

}  // namespace

std::string last_name_if_absolute(const std::string& path) {
  const Path whole = Path(path).lexically_normal();
  if (whole.is_relative()) return path;
  const Path name = (whole.has_filename() ? whole : whole.parent_path()).filename();
  return name.empty() ? "." : name.string();
}

std::string without_absolute_paths(const std::string& config) {
  if (config.find("\"/") == std::string::npos) return config;
  Json whole = parse_json(config, "the config");
  if (whole.contains("train")) shorten(whole["train"], "init_from");
  if (whole.contains("objective")) shorten(whole["objective"], "teacher");
  if (const Json::json_pointer key("/eval/suites"); whole.contains(key) && whole[key].is_object()) {
    for (const auto& suite : whole[key].items()) {
      shorten(whole[key], suite.key());
      for (const char* path : {"data", "answers", "json_schema", "tools"}) shorten(suite.value(), path);
    }
  }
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
