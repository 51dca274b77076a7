#include "train/config/config_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/counted.h"
#include "base/error.h"
#include "base/shared_library.h"

namespace dew {
namespace {

constexpr int64_t kMaxConfigBytes = 1'000'000;
constexpr int kMaxExtends = 16;
constexpr auto kShippedConfigs = "share/dew/configs";

void merge(Json& base, const Json& over) {
  if (!base.is_object() || !over.is_object()) {
    base = over;
    return;
  }
  for (const auto& entry : over.items()) merge(base[entry.key()], entry.value());
}

/// Merges `over` into `base`. A run has one length, so a later one replaces an earlier one of any kind.
void merge_config(Json& base, const Json& over) {
  const auto sets = [&](const char* key) {
    return over["train"].contains(key) && !over["train"][key].is_null();
  };
  if (over.contains("train") && std::ranges::any_of(kLengthKeys, sets) && base.contains("train") &&
      base["train"].is_object()) {
    for (const char* key : kLengthKeys) base["train"].erase(key);
  }
  merge(base, over);
}

Json parse_config(File file) {
  const std::string text = read_all(file, kMaxConfigBytes);
  const std::string source = file.name().string();
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw UsageError("{}: is UTF-16; save the config as UTF-8", source);
  }
  Json config;
  try {
    config = parse_json(text, source);
  } catch (const DataError& error) {
    throw UsageError("{}", error.what());
  }
  if (!config.is_object()) throw UsageError("{}: a config must be a JSON object, such as {{}}", source);
  return config;
}

/// `name` beside `folder`, or else among the shipped configs, with or without its extension.
std::optional<Path> find_config(const Path& folder, const std::string& name) {
  Path own = folder / name;
  const bool is_folder = std::filesystem::is_directory(own);  // such as a run that has the config's name
  if (std::filesystem::exists(own) && !is_folder) return own;
  Path shipped = installed_file(kShippedConfigs) / (name.ends_with(".json") ? name : name + ".json");
  if (name.find('/') == std::string::npos && std::filesystem::exists(shipped)) return shipped;
  return is_folder ? std::optional(own) : std::nullopt;
}

std::string shipped_names() {
  std::set<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(installed_file(kShippedConfigs), ignored))
    names.insert(entry.path().stem());
  return names.empty() ? "no shipped configs are installed"
                       : fmt::format("the shipped configs are {}", fmt::join(names, ", "));
}

Path base_of(const Json& config, const Path& path, int depth) {
  if (!config["extends"].is_string()) throw UsageError("{}: extends must be a file name", path.string());
  if (depth == kMaxExtends) {
    throw UsageError("{}: extends goes more than {} files deep; do they extend each other?", path.string(),
                     kMaxExtends);
  }
  const auto name = config["extends"].get<std::string>();
  const std::optional<Path> base_path = find_config(path.parent_path(), name);
  if (!base_path) {
    throw UsageError("{}: extends names {}, which does not exist; {}", path.string(),
                     (path.parent_path() / name).string(), shipped_names());
  }
  return *base_path;
}

/// By content, so that configs/tiny.json in a checkout counts like the installed copy.
bool is_shipped(const Path& path) {
  Path shipped = installed_file(kShippedConfigs) / path.filename();
  std::error_code missing;
  return is_regular_file(path, missing) && is_regular_file(shipped, missing) &&
         read_file(path) == read_file(shipped);
}

void load_with_bases(const Path& path, int depth, Json& layers) {
  Json config = parse_config(path == "-" ? File::standard_input() : File::open_to_read(path));
  if (config.contains("extends")) load_with_bases(base_of(config, path, depth), depth + 1, layers);
  config.erase("extends");
  merge_config(layers[is_shipped(path) ? "shipped" : "own"], config);
}

/// Text that is not JSON: a number as people type it, such as .01, or else a string.
Json bare_value(const std::string& text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end && std::isfinite(number) ? Json(number) : Json(text);
}

/// "a.b=1" as {"a": {"b": 1}}.
Json parse_override(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  std::string key = assignment.substr(0, equals);
  if (equals == std::string::npos || key.empty() || std::ranges::count(key, '.') >= kMaxJsonDepth) {
    throw UsageError("--set {:.80}: write KEY=VALUE, such as train.steps=500", assignment);
  }
  const std::string text = assignment.substr(equals + 1);
  Json value = bare_value(text);
  try {
    value = parse_json(text, "--set " + key);
  } catch (const DataError& error) {
    if (text.find_first_of("[{\"") == 0)
      throw UsageError("{}", error.what());  // any other text is a bare word
  }
  for (size_t dot = key.rfind('.'); dot != std::string::npos; dot = key.rfind('.')) {
    value = Json::object({{key.substr(dot + 1), value}});
    key.erase(dot);
  }
  return Json::object({{key, value}});
}

}  // namespace

Json load_config_layers(const std::string& file) {
  const std::optional<Path> found = file == "-" ? Path(file) : find_config("", file);
  if (!found && Path(file) == Path(file).stem())
    throw DataError("{}: no such file, and {}", file, shipped_names());
  Json layers = {{"shipped", Json::object()}, {"own", Json::object()}};
  load_with_bases(found.value_or(file), 0, layers);
  return layers;
}

Json joined_config(Json shipped, const Json& own) {
  merge_config(shipped, own);
  return shipped;
}

Json load_config(const std::string& file) {
  const Json layers = load_config_layers(file);
  return joined_config(layers["shipped"], layers["own"]);
}

Json with_overrides(Json config, const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) merge_config(config, parse_override(assignment));
  return config;
}

Sweep sweep_of(const Json& config, const std::string& source) {
  if (config.value("sweep", Json()).is_null())
    throw UsageError("{}: has no sweep section, and so no trials; add one, or train without --trial", source);
  return {config["sweep"], source};
}

Json overridden_values(Json values, const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    const size_t equals = assignment.find('=');
    const std::string key = assignment.substr(0, equals);
    if (values.contains(key)) values[key] = parse_override("value" + assignment.substr(equals))["value"];
  }
  return values;
}

std::vector<std::string> as_overrides(const Json& values) {
  std::vector<std::string> assignments;
  for (const auto& entry : values.items()) assignments.push_back(entry.key() + "=" + to_line(entry.value()));
  return assignments;
}

Json choose_trial(const Json& config, const std::vector<std::string>& overrides, std::optional<int64_t> trial,
                  const std::string& source) {
  Json chosen = with_overrides(config, overrides);
  if (trial || !chosen.value("sweep", Json()).is_null()) {
    const Sweep sweep = sweep_of(chosen, source);
    sweep.require_fixed_trials(source);
    if (!trial || *trial >= sweep.trials()) {
      throw UsageError(
          "{}: has a sweep of {}; choose one with --trial 0 to {}, make all with --search, or --set "
          "sweep=null for none",
          source, counted(sweep.trials(), "trial"), sweep.trials() - 1);
    }
    chosen = with_overrides(with_overrides(config, as_overrides(sweep.values_of(*trial))), overrides);
  }
  chosen.erase("sweep");
  return chosen;
}

}  // namespace dew
