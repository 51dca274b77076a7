#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/run_folder.h"
#include "train/config/config.h"

namespace dew {

struct ConfigRequest {
  const Json& layers;  // from load_config_layers()
  std::vector<std::string> overrides;
  std::optional<int64_t> trial;
  std::string source;     // names the config in errors
  bool is_timed = false;  // a budget of time sets the steps
};

/// Whether the config leaves its size and rates to `auto`.
bool is_auto(const ConfigRequest& request);

/// The config that a command trains with. The user's settings win. Next come those that the run recorded, if
/// it has a checkpoint, so a default is resolved only once; otherwise the base's settings and the defaults.
TrainConfig settle_config(const ConfigRequest& request, const Mixture& data, const RunFolder& run,
                          int64_t ranks);

}  // namespace dew
