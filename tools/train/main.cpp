#include <nlohmann/json.hpp>

#include "base/units.h"
#include "comm/launcher.h"
#include "common/command.h"
#include "common/device_option.h"
#include "io/file/output.h"
#include "io/file/sha256.h"
#include "train/config/config_file.h"
#include "train/config/run_config.h"
#include "train/run/auto_sizing.h"
#include "train/run/dry_run.h"
#include "train/run/experiment.h"
#include "train/search/search.h"
#include "train/trainer.h"

namespace dew {
namespace {

struct Arguments {
  std::string config;
  std::vector<std::string> data;
  std::optional<std::string> run;
  std::vector<std::string> overrides;
  std::optional<std::string> base;
  std::optional<std::string> teacher;
  DeviceOption device;
  std::optional<std::string> budget;
  std::optional<std::string> time_limit;
  std::optional<int64_t> trial;
  bool list_trials = false;
  bool search = false;
  std::string rank_timeout = "10m";
  bool alone = false;
  bool dry_run = false;
  bool json = false;
  bool profile = false;
  std::optional<std::string> profile_steps;
};

double parse_seconds(const char* option, const std::string& text) {
  const std::optional<double> seconds = parse_duration(text);
  if (seconds > 0) return *seconds;
  throw UsageError("{}: '{}' is not a duration; write it as 90s, 30m or 3h50m", option, text);
}

ExitStatus list_trials(const Arguments& arguments) {
  const Sweep sweep =
      sweep_of(with_overrides(load_config(arguments.config), arguments.overrides), arguments.config);
  sweep.require_fixed_trials(arguments.config);
  for (int64_t trial = 0; trial < sweep.trials(); ++trial) {
    const Json values = overridden_values(sweep.values_of(trial), arguments.overrides);
    if (arguments.json) {
      output::line("{}", to_line({{"trial", trial}, {"settings", values}}));
      continue;
    }
    std::string line = std::to_string(trial);
    for (const auto& entry : values.items())
      line += fmt::format("\t{}={}", entry.key(), to_line(entry.value()));
    output::line("{}", line);
  }
  return ExitStatus::done;
}

/// Only rank 0 reads the file, since only it gets stdin.
Json config_layers(const Arguments& arguments, Ranks& ranks) {
  return parse_json(ranks.from_lead(ranks.leads() ? to_line(load_config_layers(arguments.config)) : ""),
                    arguments.config);
}

/// `steps` are those that --budget allows, in place of the config's own budget.
std::vector<std::string> overrides_of(const Arguments& arguments, std::optional<int64_t> steps) {
  std::vector<std::string> overrides = arguments.overrides;
  if (steps)
    overrides.insert(overrides.end(),
                     {"train.epochs=null", "train.tokens=null", fmt::format("train.steps={}", *steps)});
  if (arguments.base) overrides.push_back("train.init_from=" + to_line(*arguments.base));
  if (arguments.teacher) overrides.push_back("objective.teacher=" + to_line(*arguments.teacher));
  return overrides;
}

std::string source_name(const Arguments& arguments) {
  return arguments.config + (arguments.trial ? fmt::format(" in trial {}", *arguments.trial) : "") +
         (arguments.overrides.empty() ? "" : " with --set");
}

ConfigRequest request_of(const Arguments& arguments, const Json& layers, std::optional<int64_t> steps) {
  return {layers, overrides_of(arguments, steps), arguments.trial, source_name(arguments),
          arguments.budget || steps};
}

struct PlannedRun {
  TrainConfig config;
  std::optional<double> seconds;  // if it was timed
};

/// What `auto` chooses goes under the config's own settings, as defaults do.
PlannedRun plan_for_budget(const Arguments& arguments, const Json& layers, TimeBudget budget) {
  const RunSite& site = budget.site;
  const auto settle = [&](const Json& defaults, std::optional<int64_t> steps) {
    Json all = layers;
    all["shipped"] = joined_config(defaults, layers["shipped"]);
    return settle_config(request_of(arguments, all, steps), site.data, site.run, site.ranks.count());
  };
  Json chosen = Json::object();
  if (is_auto(request_of(arguments, layers, std::nullopt))) {
    const AutoChoice choice =
        choose_for_budget(budget, [&](const Json& defaults) { return settle(defaults, std::nullopt); });
    chosen = *choice.defaults;
    budget.most_steps = choice.most_steps;
  }
  const TimedSteps timed =
      steps_within(budget, [&](std::optional<int64_t> steps) { return settle(chosen, steps); });
  return {settle(chosen, timed.steps), timed.seconds};
}

/// The key by which --set gives the run's length, if it does.
std::optional<std::string> length_key(const Arguments& arguments) {
  for (const std::string& assignment : arguments.overrides) {
    for (const char* name : kLengthKeys) {
      std::string key = fmt::format("train.{}", name);
      if (assignment.starts_with(key + "=")) return key;
    }
  }
  return std::nullopt;
}

/// A run keeps its --budget until --set gives it a length, since the config's own was never its.
std::optional<double> kept_budget(const Arguments& arguments, const RunFolder& folder) {
  const std::optional<Experiment> saved = Experiment::open_if_saved(folder);
  return saved && !length_key(arguments) ? saved->time_budget() : std::nullopt;
}

void check_usage(const Arguments& arguments) {
  if (arguments.data.empty()) throw UsageError("--data is required; see --help");
  if (!arguments.run && !arguments.dry_run) throw UsageError("--output is required; see --help");
  if (arguments.search &&
      (arguments.dry_run || arguments.budget || arguments.profile || arguments.profile_steps))
    throw UsageError("--search: --dry-run, --budget and --profile are for one run; drop one of the two");
  if (arguments.search && (arguments.run == "" || arguments.run == "-"))
    throw UsageError("--output: must name the search's folder");
  if (const std::optional<std::string> key = length_key(arguments); key && arguments.budget)
    throw UsageError("--budget: sets the number of steps, and so does --set {}; drop one", *key);
  if (arguments.json && !arguments.dry_run)
    throw UsageError("--json: is for --dry-run and --list-trials; a run's figures are in RUN/metrics.jsonl");
}

ExitStatus run_search(const Arguments& arguments, const Json& layers, const Mixture& data, Ranks& ranks,
                      StopRequest& stop) {
  const std::vector<std::string> given = overrides_of(arguments, std::nullopt);
  Json config = with_overrides(joined_config(layers["shipped"], layers["own"]), given);
  const Sweep sweep = sweep_of(config, arguments.config);
  config["sweep"].erase("draws");  // a search may be extended
  const std::unique_ptr<Backend> backend = arguments.device.open(ranks);
  const auto config_for = [&](std::vector<std::string> overrides, const RunFolder& folder) {
    overrides.insert(overrides.end(), given.begin(), given.end());
    overrides.emplace_back("sweep=null");
    return settle_config({layers, overrides, std::nullopt, source_name(arguments)}, data, folder,
                         ranks.count());
  };
  const auto job_for = [&](const TrainConfig& settled, const RunFolder& folder) -> TrainingJob {
    return {.config = settled,
            .data = data,
            .run = folder,
            .backend = *backend,
            .command_line = command_line(),
            .stop = &stop,
            .ranks = ranks};
  };
  const std::string identity = Sha256().add(to_line(config)).add(data.fingerprint()).finish_hex();
  return search({sweep, arguments.run.value_or(""), identity, ranks, config_for, job_for});
}

ExitStatus run(const Arguments& arguments) {
  if (arguments.list_trials) return list_trials(arguments);
  const Stopwatch clock;
  check_usage(arguments);
  std::optional<double> budget;
  if (arguments.budget) budget = parse_seconds("--budget", *arguments.budget);
  std::optional<ProfileRequest> profile;
  if (arguments.profile || arguments.profile_steps) profile = ProfileRequest::parse(arguments.profile_steps);
  std::optional<double> time_limit;
  if (arguments.time_limit) time_limit = parse_seconds("--time-limit", *arguments.time_limit);
  const double rank_timeout = parse_seconds("--rank-timeout", arguments.rank_timeout);

  // Signals are caught before MPI starts, which may take long, but not while a config is being typed.
  std::optional<StopRequest> stop;
  std::optional<Ranks> several;
  if (!arguments.alone && is_one_of_several()) {
    if (!arguments.dry_run) stop.emplace(time_limit);
    several.emplace(rank_timeout);
  }
  Ranks& ranks = several ? *several : Ranks::alone();
  return ranks.run([&] {
    const Json layers = config_layers(arguments, ranks);
    if (!arguments.dry_run && !stop) stop.emplace(time_limit);
    const Mixture data(arguments.data);
    if (arguments.search) return run_search(arguments, layers, data, ranks, *stop);
    const RunFolder folder(arguments.run.value_or(""));
    if (!budget) budget = kept_budget(arguments, folder);
    std::unique_ptr<Backend> backend = budget ? arguments.device.open(ranks) : nullptr;
    const PlannedRun plan =
        budget ? plan_for_budget(arguments, layers, {*budget, clock, {data, folder, *backend, ranks}})
               : PlannedRun{
                     settle_config(request_of(arguments, layers, std::nullopt), data, folder, ranks.count()),
                     std::nullopt};
    if (!backend) backend = arguments.device.open(ranks);  // a wrong config does not wait for a GPU
    if (arguments.dry_run) {
      dry_run(plan.config, {data, folder, *backend, ranks}, plan.seconds, arguments.json);
      return ExitStatus::done;
    }
    return train({.config = plan.config,
                  .data = data,
                  .run = folder,
                  .backend = *backend,
                  .command_line = command_line(),
                  .profile = profile,
                  .stop = &*stop,
                  .ranks = ranks,
                  .trial = arguments.trial,
                  .time_budget = budget});
  });
}

void define(Command command) {
  const auto arguments = std::make_shared<Arguments>();
  command
      .option("CONFIG", arguments->config,
              "A JSON file, a shipped config's name such as tiny, or - for stdin")
      .required();
  command
      .option("--data", arguments->data, "The dataset, as dew-window wrote it; several are mixed by weight")
      .value_name("DIR[:WEIGHT]");
  command.option("-o,--output", arguments->run, "The run's folder; one that holds a run is resumed")
      .value_name("RUN");
  command.option("--set", arguments->overrides, "Change a config key; the value is JSON or a bare word")
      .value_name("KEY=VALUE");
  command
      .option("--base", arguments->base,
              "Fine-tune this model (sets train.init_from); also where a LoRA run's base has moved to")
      .value_name("MODEL");
  command.option("--teacher", arguments->teacher, "Distil this model (sets objective.teacher)")
      .value_name("MODEL");
  arguments->device.add_to(command);
  command
      .option("--budget", arguments->budget,
              "Time a few steps, and set their number so that the run ends within this long")
      .value_name("DURATION");
  command
      .option("--time-limit", arguments->time_limit,
              "Save and exit with status 75 before this long has passed")
      .value_name("DURATION");
  const Option trial =
      command.option("--trial", arguments->trial, "Make this trial of the config's sweep, counted from 0")
          .range(0, 1e6);
  command.flag("--list-trials", arguments->list_trials, "Print the number and the values of each trial")
      .excludes(trial);
  command
      .flag("--search", arguments->search,
            "Make trials of the sweep in the folder of -o, beside any other workers, and print the best")
      .excludes(trial);
  command
      .option("--rank-timeout", arguments->rank_timeout,
              "With several ranks, end the job once one has not answered for this long")
      .value_name("DURATION")
      .show_default();
  command.flag("--alone", arguments->alone,
               "Under mpirun or srun, train without joining the other processes");
  command.flag("--dry-run", arguments->dry_run,
               "Print the resolved config, the parameters, the memory and the time, and write nothing");
  command.flag("--json", arguments->json, "With --dry-run or --list-trials, print JSON");
  command.flag("--profile", arguments->profile,
               "Time each op of a few steps: print a table, and write RUN/trace.json");
  command
      .option("--profile-steps", arguments->profile_steps,
              "Profile these steps, in place of three after warming up")
      .value_name("FIRST:LAST");
  command.examples(
      {"dew-train tiny --data data -o run", "dew-train tiny --data data -o run --set train.epochs=3",
       "dew-train auto --data data -o run --budget 30m",
       "dew-train llama-135m --data web:3 --data books:1 -o run --time-limit 3h50m",
       "dew-train lora --data talks --base SmolLM2-135M-Instruct -o run",
       "dew-train dpo --data pairs --base SmolLM2-135M-Instruct -o run",
       "dew-train distill --data talks --base SmolLM2-135M-Instruct --teacher SmolLM2-1.7B-Instruct -o run",
       "echo {} | dew-train - --data talks --base SmolLM2-135M-Instruct -o run",
       "dew-train gpt2-124m --data data --dry-run", "mpirun -n 4 dew-train gpt2-124m --data data -o run",
       "mpirun -n 8 dew-train large.json --data data -o run --set mesh.fsdp=8",
       "dew-train sweep --trial 3 --data data -o runs/3",
       "dew-train sweep --search --data data -o runs --set sweep.method=tpe",
       "echo {} | dew-train - --data data -o run --set model.family=gpt2 --set model.layers=6"});
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace
}  // namespace dew

int main(int argc, char** argv) {
  return dew::run_tool({"dew-train", "Train a transformer on a dataset, or continue a run", dew::define},
                       argc, argv);
}
