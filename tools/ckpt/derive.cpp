#include <fmt/ranges.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/console.h"
#include "checkpoint/derived.h"
#include "ckpt/commands.h"
#include "common/model_argument.h"
#include "common/output_guard.h"
#include "interop/adapter.h"
#include "interop/model_folder.h"
#include "interop/peft/peft_import.h"
#include "io/json/json.h"

namespace dew {
namespace {

struct AverageArguments {
  std::vector<std::string> models;
  std::string output;
  std::optional<int64_t> last;
  std::string base;
};

struct CopyArguments {
  std::string model;
  std::string output;
  std::string base;
  bool weights_only = false;
};

struct MergeArguments {
  std::string model;
  std::string output;
  std::string base;
};

void add_output_option(Command command, std::string& output) {
  command.option("-o,--output", output, "NAME.safetensors.zst, or NAME.safetensors for no compression")
      .required()
      .value_name("FILE");
}

bool is_whole_run(const std::string& model) {
  std::error_code ignored;
  return std::filesystem::is_directory(model, ignored);
}

std::vector<Path> models_to_average(const AverageArguments& arguments) {
  std::vector<Path> paths;
  bool has_run = false;
  for (const std::string& model : arguments.models) {
    if (is_model_folder(model) || !is_whole_run(model)) {
      paths.push_back(find_any_models(model).front());
      continue;
    }
    has_run = true;
    const std::vector<Path> kept = models_by_step(RunFolder(model));
    const int64_t wanted = arguments.last.value_or(std::ssize(kept));
    if (wanted > std::ssize(kept)) {
      console::warn("{}: keeps only {} of the {} checkpoints asked for", model, kept.size(), wanted);
    }
    paths.insert(paths.end(), kept.end() - std::min(wanted, std::ssize(kept)), kept.end());
  }
  if (arguments.last && !has_run) {
    throw UsageError("--last chooses among a run's checkpoints; give a run folder, or leave it out");
  }
  return paths;
}

ExitStatus average(const AverageArguments& arguments) {
  const Path output = checkpoint_destination(arguments.output);
  const std::vector<Path> paths = models_to_average(arguments);
  for (const std::string& model : arguments.models) protect_base(model, arguments.base, output);
  if (paths.size() == 1) {
    console::warn("{}: is the only model, so the average equals it", paths.front().string());
  }
  // The mean of adapters' factors is not the mean of their products.
  const auto open = [&](const Path& path) {
    return as_full_model(open_model_at(path, arguments.base), arguments.base);
  };
  const std::vector<int64_t> steps = average_checkpoints(paths, output, kChunkValues, open);
  console::note("wrote {}: the mean of the weights at step{} {}", arguments.output,
                steps.size() == 1 ? "" : "s", fmt::join(steps, ", "));
  return ExitStatus::done;
}

ExitStatus copy(const CopyArguments& arguments) {
  const Path output = checkpoint_destination(arguments.output);
  const Checkpoint input = open_model(arguments.model, arguments.base);
  protect_base(arguments.model, arguments.base, output);
  copy_checkpoint(input, output, arguments.weights_only);
  console::note("wrote {}: {} {}", arguments.output, arguments.weights_only ? "the weights of" : "a copy of",
                input.path().string());
  return ExitStatus::done;
}

bool is_checkpoint(const Path& path) {
  return !Checkpoint(path).tensors().empty();
}

bool is_average(const Path& path) {
  const Checkpoint old(path);
  return old.info().parsed_state(path.string()).contains("averaged_steps");
}

bool is_merged(const Path& path) {
  const Checkpoint old(path);
  return !old.info().base &&
         parse_json(old.info().config, path.string()).contains(Json::json_pointer("/train/lora"));
}

ExitStatus merge(const MergeArguments& arguments) {
  const Path output = checkpoint_destination(arguments.output);
  if (const std::optional<Path> folder = peft_folder(arguments.model)) {
    copy_checkpoint(open_peft_folder(*folder, arguments.base), output, /*weights_only=*/true);
    console::note("wrote {}: {} folded into {}", arguments.output, arguments.model,
                  peft_base_place(*folder, arguments.base));
    return ExitStatus::done;
  }
  const Checkpoint adapter = open_adapter(arguments.model);
  const ModelSource base = open_base_of(adapter, arguments.base);
  copy_checkpoint(folded_into(base, adapter), output, /*weights_only=*/true);
  console::note("wrote {}: {} folded into {}", arguments.output, adapter.path().string(), base.name());
  return ExitStatus::done;
}

}  // namespace

void add_merge_command(Command tool) {
  Command command = tool.subcommand("merge", "Fold a LoRA adapter into its base, making a whole model");
  auto arguments = std::make_shared<MergeArguments>();
  command.option("MODEL", arguments->model, "A LoRA run, one of its checkpoints, or a PEFT folder")
      .required();
  add_output_option(command, arguments->output);
  add_base_option(command, arguments->base);
  guard_output(command, {"a merged model", is_merged});
  command.examples(
      {"dew-ckpt merge run:best -o tuned.safetensors.zst",
       "dew-ckpt merge step-000500.safetensors.zst --base models/smol -o tuned.safetensors.zst"});
  command.on_run([arguments] { return merge(*arguments); });
}

void add_average_command(Command tool) {
  Command command = tool.subcommand("average", "Average the weights of several checkpoints into one model");
  auto arguments = std::make_shared<AverageArguments>();
  command.option("MODEL", arguments->models, "Checkpoints, or run folders for all that they keep").required();
  add_output_option(command, arguments->output);
  command.option("--last", arguments->last, "Take only the newest N checkpoints of each run folder")
      .range(1, 1e9)
      .value_name("N");
  add_base_option(command, arguments->base);
  guard_output(command, {.name = "an average", .matches = is_average, .works_in_place = true});
  command.examples({"dew-ckpt average run --last 5 -o mean.safetensors.zst",
                    "dew-ckpt average tuned-a:best tuned-b:best -o soup.safetensors.zst"});
  command.on_run([arguments] { return average(*arguments); });
}

void add_copy_command(Command tool) {
  Command command = tool.subcommand("copy", "Copy a checkpoint, or only its weights, checking what is read");
  auto arguments = std::make_shared<CopyArguments>();
  command.option("MODEL", arguments->model, kModelHelp).required();
  add_output_option(command, arguments->output);
  add_peft_base_option(command, arguments->base);
  command.flag("--weights-only", arguments->weights_only, "Leave out what only a resume needs");
  guard_output(command, {.name = "a checkpoint", .matches = is_checkpoint, .works_in_place = true});
  command.examples({"dew-ckpt copy run:best --weights-only -o best.safetensors.zst",
                    "dew-ckpt copy run -o model.safetensors"});
  command.on_run([arguments] { return copy(*arguments); });
}

}  // namespace dew
