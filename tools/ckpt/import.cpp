#include <memory>

#include "base/console.h"
#include "base/progress.h"
#include "base/units.h"
#include "ckpt/commands.h"
#include "common/context_option.h"
#include "common/model_argument.h"
#include "common/output_guard.h"
#include "common/template_option.h"
#include "interop/adapter.h"
#include "interop/model_folder.h"
#include "interop/model_template.h"

namespace dew {
namespace {

struct ImportArguments {
  std::string source;
  std::string base;
  std::string output;
  ContextOption context;
  std::optional<std::string> chat_template;
};

ExitStatus import_model(const ImportArguments& arguments, Command command) {
  const Checkpoint whole = as_full_model(open_model(arguments.source, arguments.base), arguments.base);
  CheckpointInfo info = whole.info();
  std::vector<TensorEntry> weights = whole.weights();
  if (info.codec.find_items() != nullptr) {
    command.refuse({"--extend-context", "--rope-scaling", "--template"}, "is for a language model");
  } else {
    ModelSource source(whole, arguments.context.extension());
    override_chat_template(source, arguments.chat_template);
    info.config = source.config();
    weights = source.weights();
  }
  protect_base(arguments.source, arguments.base, arguments.output);
  CheckpointWriter writer(checkpoint_destination(arguments.output), info, weights);
  Progress progress({.label = "importing", .unit = "bytes", .total = bytes_in(weights)});
  std::vector<float> values;
  for (const std::span<const TensorEntry> group : in_groups(weights)) {
    read_group(whole, group, values);
    writer.append(values);
    progress.advance(bytes_in(group));
  }
  writer.commit();
  console::note("wrote {}: {} parameters", arguments.output,
                format_count(static_cast<double>(whole.parameters())));
  return ExitStatus::done;
}

/// A converted model has no training state. An import of a dew checkpoint keeps its source's.
bool is_import(const Path& path, const ImportArguments& arguments) {
  const Checkpoint old(path);
  return !old.info().base && !old.has_optimizer_state() &&
         (old.info().state.empty() || !is_foreign_model(arguments.source));
}

}  // namespace

void add_import_command(Command tool) {
  Command command = tool.subcommand(
      "import", "Turn a Hugging Face folder, GGUF file or PyTensorForge export into a checkpoint");
  auto arguments = std::make_shared<ImportArguments>();
  command
      .option("SOURCE", arguments->source,
              "A folder or GGUF file with a Llama, Qwen, Gemma, Mistral, Phi, BERT, ViT or similar model")
      .required();
  command.option("-o,--output", arguments->output, "The checkpoint to write").value_name("FILE").required();
  add_base_option(command, arguments->base);
  arguments->context.add_to(command);
  add_template_option(command, arguments->chat_template);
  guard_output(command,
               {"an imported model", [arguments](const Path& path) { return is_import(path, *arguments); }});
  command.examples({"dew-ckpt import SmolLM2-135M-Instruct -o smol.safetensors.zst",
                    "dew-ckpt import ptf-model --extend-context 4 -o long.safetensors.zst"});
  command.on_run([arguments, command] { return import_model(*arguments, command); });
}

}  // namespace dew
