#include <memory>

#include "backend/cpu/cpu_backend.h"
#include "base/console.h"
#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "ckpt/commands.h"
#include "common/context_option.h"
#include "common/model_argument.h"
#include "common/output_kinds.h"
#include "common/seen_option.h"
#include "common/template_option.h"
#include "interop/adapter.h"
#include "interop/exporters.h"
#include "interop/model_folder.h"
#include "interop/model_template.h"
#include "task/per_task.h"
#include "task/table/onnx/onnx_export.h"

namespace dew {
namespace {

struct ExportArguments {
  std::string model;
  std::string base;
  std::string format;
  std::string output;
  std::string dtype = "f32";
  ContextOption context;
  std::optional<std::string> chat_template;
  bool draws = false;
  SeenOption seen;
};

Encoding encoding_named(std::string_view dtype) {
  if (dtype == "q4_k_m") return Encoding::q4_k;
  for (const Encoding encoding :
       {Encoding::f16, Encoding::bf16, Encoding::q8_0, Encoding::q6_k, Encoding::q4_0}) {
    if (name_of(encoding) == dtype) return encoding;
  }
  return Encoding::f32;
}

ExitStatus export_adapter(const ExportArguments& arguments) {
  const Checkpoint adapter = open_adapter(arguments.model);
  const ModelSource base = open_base_of(adapter, arguments.base);
  ModelSource whole(folded_into(base, adapter), arguments.context.extension());
  whole.require_causal();
  override_chat_template(whole, arguments.chat_template);
  const Path folder = arguments.output;
  const Architecture& architecture =
      export_peft(whole, adapter, base, encoding_named(arguments.dtype), folder);
  console::note("wrote {}: an adapter for a {} model in {}", arguments.output, architecture.name,
                arguments.dtype);
  return ExitStatus::done;
}

bool exports_as_onnx(const Checkpoint& checkpoint) {
  constexpr PerTask<bool> kExports{.text = false, .table = true, .images = false, .labelled_text = false};
  return kExports.of(checkpoint.info().codec);
}

ExitStatus export_onnx(const ExportArguments& arguments, Command command) {
  command.refuse({"--base", "--extend-context", "--rope-scaling", "--template"}, "is not for --format onnx");
  if (arguments.dtype != "f32") throw UsageError("--dtype {}: --format onnx takes only f32", arguments.dtype);
  const Checkpoint checkpoint = open_model(arguments.model);
  if (!exports_as_onnx(checkpoint)) {
    throw DataError("{}: is a model of {}, and --format onnx is for models of tables",
                    checkpoint.path().string(), checkpoint.info().codec.terms().subject);
  }
  export_table_onnx(checkpoint, *make_cpu_backend(),
                    {.draws = arguments.draws, .excludes_seen = arguments.seen.excludes()}, arguments.output);
  console::note("wrote {}: an ONNX model in f32", arguments.output);
  return ExitStatus::done;
}

ModelSource open_language_model(const ExportArguments& arguments) {
  Checkpoint checkpoint = open_model(arguments.model, arguments.base);
  if (exports_as_onnx(checkpoint)) {
    throw DataError("{}: is a model of {}, where a language model is needed; use --format onnx",
                    checkpoint.path().string(), checkpoint.info().codec.terms().subject);
  }
  return ModelSource(as_full_model(std::move(checkpoint), arguments.base), arguments.context.extension());
}

ExitStatus export_model(const ExportArguments& arguments, Command command) {
  if (const RunFolder run(arguments.model); run.holds_run()) {
    if (const std::optional<std::string> better = better_step_in(run)) console::warn("{}", *better);
  }
  if (arguments.format == "onnx") return export_onnx(arguments, command);
  command.refuse({"--draws", "--exclude-seen", "--include-seen"}, "is for --format onnx");
  if (arguments.format == "peft") return export_adapter(arguments);
  ModelSource source = open_language_model(arguments);
  source.require_causal();
  protect_base(arguments.model, arguments.base, arguments.output);
  override_chat_template(source, arguments.chat_template);
  const auto write = arguments.format == "hf" ? export_hf : export_gguf;
  const Architecture& architecture = write(source, encoding_named(arguments.dtype), arguments.output);
  console::note("wrote {}: a {} model in {}", arguments.output,
                arguments.format == "hf" ? architecture.name : architecture.gguf_name, arguments.dtype);
  return ExitStatus::done;
}

}  // namespace

void add_export_command(Command tool) {
  Command command = tool.subcommand(
      "export", "Write a model for transformers, llama.cpp or ONNX Runtime, or an adapter for PEFT");
  auto arguments = std::make_shared<ExportArguments>();
  command.option("MODEL", arguments->model, kModelHelp).required();
  command
      .option("--format", arguments->format,
              "A Hugging Face folder, a GGUF file, a LoRA run's adapter, or an ONNX file of a table's model")
      .choices({"hf", "gguf", "peft", "onnx"})
      .required();
  command.option("-o,--output", arguments->output, "The folder or file to write")
      .value_name("PATH")
      .required();
  command.option("--dtype", arguments->dtype, "How weights are stored; the quantised types are for GGUF")
      .choices({"f32", "f16", "bf16", "q8_0", "q6_k", "q4_k_m", "q4_0"})
      .show_default();
  add_base_option(command, arguments->base);
  arguments->context.add_to(command);
  add_template_option(command, arguments->chat_template);
  command.flag("--draws", arguments->draws,
               "Give an ONNX file an input of random numbers, to draw events with");
  arguments->seen.add_to(command);
  guard_output(command, [arguments] {
    return arguments->format == "onnx" ? output_kinds::onnx() : output_kinds::gguf();
  });
  command.examples({"dew-ckpt export run --format hf -o my-model --dtype bf16",
                    "dew-ckpt export run:best --format gguf -o my-model.gguf --dtype q4_k_m",
                    "dew-ckpt export lora-run --format peft -o my-adapter",
                    "dew-ckpt export table-run --format onnx -o my-model.onnx"});
  command.on_run([arguments, command] { return export_model(*arguments, command); });
}

}  // namespace dew
