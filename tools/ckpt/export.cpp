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
#include "interop/peft/peft_import.h"
#include "task/items/onnx/item_onnx.h"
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

void export_adapter(const ExportArguments& arguments) {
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
}

void export_language_model(const ExportArguments& arguments, Command command, const Checkpoint& checkpoint) {
  if (arguments.format == "onnx") {
    throw DataError(
        "{}: is a language model, and --format onnx is for encoders, classifiers and models of tables; use "
        "--format hf or gguf",
        checkpoint.path().string());
  }
  command.refuse({"--draws", "--exclude-seen", "--include-seen"}, "is for --format onnx");
  if (arguments.format == "peft") return export_adapter(arguments);
  ModelSource source(as_full_model(checkpoint, arguments.base), arguments.context.extension());
  source.require_causal();
  protect_base(arguments.model, arguments.base, arguments.output);
  override_chat_template(source, arguments.chat_template);
  const auto write = arguments.format == "hf" ? export_hf : export_gguf;
  const Architecture& architecture = write(source, encoding_named(arguments.dtype), arguments.output);
  console::note("wrote {}: a {} model in {}", arguments.output,
                arguments.format == "hf" ? architecture.name : architecture.gguf_name, arguments.dtype);
}

void export_table_model(const ExportArguments& arguments, Command command, const Checkpoint& checkpoint) {
  if (arguments.format != "onnx") {
    throw DataError("{}: is a model of a table, where a language model is needed; use --format onnx",
                    checkpoint.path().string());
  }
  command.refuse({"--base"}, "is not for a model of a table");
  export_table_onnx(checkpoint, *make_cpu_backend(),
                    {.draws = arguments.draws, .excludes_seen = arguments.seen.excludes()}, arguments.output);
  console::note("wrote {}: an ONNX model in f32", arguments.output);
}

void export_item_model(const ExportArguments& arguments, Command command, const Checkpoint& checkpoint) {
  command.refuse({"--draws", "--exclude-seen", "--include-seen"}, "is for a model of a table");
  command.refuse({"--extend-context", "--rope-scaling", "--template"}, "is for a language model");
  require_exportable_items(checkpoint);
  if (arguments.format == "gguf" || arguments.format == "peft") {
    throw DataError(
        "{}: is a model of {}, and --format {} is for language models; use --format hf or onnx, which fold "
        "in "
        "any adapter",
        checkpoint.path().string(), checkpoint.info().codec.terms().subject, arguments.format);
  }
  protect_base(arguments.model, arguments.base, arguments.output);
  const ModelSource trunk = ModelSource::trunk_of(as_full_model(checkpoint, arguments.base));
  if (arguments.format == "onnx") {
    export_item_onnx(trunk, *make_cpu_backend(), arguments.output);
    return console::note("wrote {}: an ONNX model in f32", arguments.output);
  }
  const Path folder = arguments.output;
  const Architecture& architecture = export_hf_encoder(trunk, encoding_named(arguments.dtype), folder);
  console::note("wrote {}: a {} model in {}", arguments.output, architecture.name, arguments.dtype);
}

ExitStatus export_model(const ExportArguments& arguments, Command command) {
  if (const RunFolder run(arguments.model); run.holds_run()) {
    if (const std::optional<std::string> better = better_step_in(run)) console::warn("{}", *better);
  }
  if (arguments.format == "onnx") {
    command.refuse({"--extend-context", "--rope-scaling", "--template"}, "is not for --format onnx");
    if (arguments.dtype != "f32")
      throw UsageError("--dtype {}: --format onnx takes only f32", arguments.dtype);
  }
  if (arguments.format == "peft" && peft_folder(arguments.model))
    throw DataError("{}: is already a PEFT folder", arguments.model);
  constexpr PerTask<decltype(&export_language_model)> kExport{.text = export_language_model,
                                                              .table = export_table_model,
                                                              .images = export_item_model,
                                                              .labelled_text = export_item_model};
  const Checkpoint checkpoint = open_model(arguments.model, arguments.base);
  kExport.of(checkpoint.info().codec)(arguments, command, checkpoint);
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
              "A Hugging Face folder, a GGUF file, a LoRA run's adapter, or an ONNX file")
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
                    "dew-ckpt export classifier-run --format onnx -o my-model.onnx"});
  command.on_run([arguments, command] { return export_model(*arguments, command); });
}

}  // namespace dew
