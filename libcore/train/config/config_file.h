#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "io/json/json.h"
#include "train/config/sweep.h"

namespace dew {

/// The keys of `train` that give a run's length. A config has at most one.
constexpr std::array kLengthKeys = {"steps", "epochs", "tokens"};

/// A config file merged over the files that it extends. "-" is stdin, and a name such as "tiny" that is no
/// file is a shipped config. Only the syntax is checked.
Json load_config(const std::string& file);

/// The same in two parts, {"shipped": ..., "own": ...}: what shipped configs set, and what the user's own
/// files do.
Json load_config_layers(const std::string& file);

/// `own` merged over `shipped`.
Json joined_config(Json shipped, const Json& own);

/// Applies each KEY=VALUE of `overrides` to a config.
Json with_overrides(Json config, const std::vector<std::string>& overrides);

/// A KEY=VALUE for each of the values under dotted keys.
std::vector<std::string> as_overrides(const Json& values);

/// Throws if the config has no sweep. `source` names it.
Sweep sweep_of(const Json& config, const std::string& source);

/// The config without its sweep, with the trial's values and then `overrides` applied. Throws for a sweep
/// with no trial chosen.
Json choose_trial(const Json& config, const std::vector<std::string>& overrides, std::optional<int64_t> trial,
                  const std::string& source);

/// A trial's values by their dotted keys, after --set has overridden them.
Json overridden_values(Json values, const std::vector<std::string>& overrides);

}  // namespace dew
