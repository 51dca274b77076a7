#include "mlflow/sync.h"

#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/counted.h"
#include "base/environment.h"
#include "base/printable.h"
#include "ckpt/commands.h"
#include "ckpt/retries_option.h"
#include "ckpt/run_arguments.h"
#include "io/file/output.h"

namespace dew {
namespace {

struct SyncArguments {
  std::vector<std::string> runs;
  std::string url;
  std::optional<std::string> experiment;
  bool follow = false;
  int64_t interval = 15;
  int64_t retries = http::ClientOptions().retries;
  bool json = false;
};

/// Returns whether the run is still going.
bool sync_once(const SyncArguments& arguments, mlflow::Server& server, const std::string& experiment,
               const std::string& folder) {
  const RunRecord run = read_run_arguments({folder}).front();
  const mlflow::Synced synced = mlflow::sync_run(server, experiment, RunFolder(folder), run);
  const bool goes_on = arguments.follow && run.status == "running";
  if (goes_on) return true;
  if (!synced.has_artifacts)
    console::warn("{}: the report and previews are left out, since {} does not serve artifacts", folder,
                  server.origin());
  if (arguments.json) {
    output::line("{}", to_line({{"run", folder},
                                {"mlflow_run_id", synced.id},
                                {"status", run.status},
                                {"step", run.step},
                                {"new_metrics", synced.metrics}}));
  } else {
    console::note("{}: {} at step {}; sent {}", folder, run.status, run.step,
                  counted(synced.metrics, "new value"));
    output::line("{}", printable(synced.id));
  }
  output::flush();
  return false;
}

ExitStatus sync_runs(const SyncArguments& arguments) {
  read_run_arguments(arguments.runs);  // a wrong folder is refused before anything is sent
  mlflow::Server server(arguments.url, arguments.retries);
  const std::string experiment =
      server.experiment_id(arguments.experiment.value_or(variable_or("MLFLOW_EXPERIMENT_NAME", "dew")));
  for (std::vector<std::string> left = arguments.runs;;
       std::this_thread::sleep_for(std::chrono::seconds(arguments.interval))) {
    std::erase_if(
        left, [&](const std::string& folder) { return !sync_once(arguments, server, experiment, folder); });
    if (left.empty()) return ExitStatus::done;
  }
}

}  // namespace

void add_sync_command(Command tool) {
  const auto arguments = std::make_shared<SyncArguments>();
  Command command = tool.subcommand("sync", "Send runs to an MLflow server, and print their ids there");
  command.option("RUN", arguments->runs, kRunsHelp).required();
  command
      .option("--mlflow", arguments->url,
              "The tracking server. Set MLFLOW_TRACKING_TOKEN, or its USERNAME and PASSWORD, if it asks")
      .value_name("URL")
      .required();
  command
      .option("--experiment", arguments->experiment,
              "It is created if need be (default: MLFLOW_EXPERIMENT_NAME, else dew)")
      .value_name("NAME");
  command.flag("--follow", arguments->follow, "Go on until no run is running");
  command.option("--interval", arguments->interval, "With --follow, the seconds between two rounds")
      .range(1, 86'400)
      .show_default();
  add_retries_option(command, arguments->retries);
  command.flag("--json", arguments->json, "Print an object for each run");
  command.examples({"dew-ckpt sync run --mlflow https://mlflow.example.org",
                    "dew-ckpt sync runs/* --mlflow http://localhost:5000 --experiment sweep --follow"});
  command.on_run([arguments] { return sync_runs(*arguments); });
}

}  // namespace dew
