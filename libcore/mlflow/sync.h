#pragma once

#include <string>

#include "mlflow/server.h"
#include "tracking/run_record.h"

namespace dew::mlflow {

struct Synced {
  std::string id;       // of the run on the server
  int64_t metrics = 0;  // the values that were new to it
  bool has_artifacts = true;
};

/// Sends what the server lacks of a run. It asks the server what that is, so it stores nothing and may be
/// interrupted anywhere.
Synced sync_run(Server& server, const std::string& experiment_id, const RunFolder& folder, RunRecord run);

}  // namespace dew::mlflow
