#include <fmt/ranges.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/printable.h"
#include "base/unit_length.h"
#include "common/input_options.h"
#include "common/output_kinds.h"
#include "common/sequence_arguments.h"
#include "common/table_options.h"
#include "infer/document_ids.h"
#include "infer/embed/embedding.h"
#include "infer/embed/sequence_embedding.h"
#include "infer/table/sequence_writer.h"
#include "interop/hf/hf_files.h"
#include "io/array/npy_writer.h"
#include "io/file/atomic.h"
#include "io/file/output.h"
#include "sample/commands.h"
#include "sample/item_inputs.h"
#include "sample/model_arguments.h"
#include "task/per_task.h"
#include "tokenizer/formats/json_string.h"

namespace dew {
namespace {

struct EmbedArguments {
  ModelArguments model;
  InputArguments inputs;
  EmbeddingOptions options;
  std::optional<std::string> pooling;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_name;
  bool no_normalize = false;
  TableArguments table;
  ImageArguments images;
  SequenceArguments sequences;
  TableOutputArguments output;
  bool json = false;
};

void write_npy(const Path& path, LanguageModel& model, DocumentReader& documents,
               const EmbeddingOptions& options) {
  NpyWriter writer(path, "<f4", {embedding_dimensions(model, options)});
  embed_documents(model, documents, options,
                  [&](const Embedding& embedding) { writer.add(bytes_of(std::span(embedding.values))); });
  writer.finish();
}

/// Empty for stdout.
std::string npy_path(const EmbedArguments& arguments) {
  std::string path = arguments.output.destination().path;
  if (!path.empty() && !path.ends_with(".npy"))
    throw UsageError("-o: writes a NumPy file, so end its name in .npy; JSONL goes to stdout");
  if (!path.empty() && arguments.json) throw UsageError("--json excludes --output, which is a NumPy file");
  return path;
}

void print_lines(LanguageModel& model, DocumentReader& documents, const EmbeddingOptions& options) {
  DocumentSources sources(documents);
  embed_documents(model, documents, options, [&](const Embedding& embedding) {
    output::line(R"({{"document":{},"source":{},"tokens":{},"embedding":[{}]}})", embedding.document,
                 json_string(sources.path_of(embedding.document)), embedding.tokens,
                 fmt::join(embedding.values, ","));
  });
}

std::string named_prompt(const std::optional<SentenceSettings>& settings, const std::string& name,
                         const std::string& model) {
  const std::map<std::string, std::string> prompts =
      settings ? settings->prompts : std::map<std::string, std::string>();
  if (const auto found = prompts.find(name); found != prompts.end()) return found->second;
  throw UsageError("--prompt-name: {} has no prompt {}, but only {}; --prompt gives any text", model,
                   shown(name), printable(to_line(prompts)));
}

/// Gives the options a sentence-transformers model's settings, overridden by the flags.
void follow_model(const EmbedArguments& arguments, const ModelSource& source, EmbeddingOptions& options) {
  const Json config = parse_json(source.config(), source.name());
  std::optional<SentenceSettings>& settings = options.sentence = sentence_settings_of(config, source.name());
  options.prompt = arguments.prompt_name ? named_prompt(settings, *arguments.prompt_name, source.name())
                                         : arguments.prompt;
  if (!settings) return;
  if (!settings->unsupported.empty() && !arguments.pooling) {
    throw DataError(
        "{}: its vectors need {}, and dew cannot apply that; --pooling gives the pooled hidden states alone",
        source.name(), settings->unsupported);
  }
  if (arguments.pooling) settings->poolings = {options.pooling};
  settings->normalize = (settings->normalize || options.normalize) && !arguments.no_normalize;
  // Every text that a model of items has learnt from ended so.
  options.add_eos = options.add_eos ||
                    (source.checkpoint().info().codec.find_items() != nullptr && source.tokenizer().eos());
}

EmbeddingOptions sequence_options(const EmbedArguments& arguments, Command command) {
  command.refuse({"--fit", "--range", "--alpha", "--layout"}, "is for a model of images");
  EmbeddingOptions options = arguments.options;
  options.pooling = pooling_named(arguments.pooling.value_or("mean"));
  return options;
}

void embed_text(const EmbedArguments& arguments, Command command, const Checkpoint& checkpoint) {
  EmbeddingOptions options = sequence_options(arguments, command);
  if (arguments.output.destination().format || arguments.sequences.id || arguments.sequences.no_id ||
      arguments.sequences.order)
    throw UsageError("{} is a model of text; drop the options that are for tables", arguments.model.model);
  const std::string path = npy_path(arguments);
  InputOptions inputs = arguments.inputs.options("embedding");
  inputs.output = path;
  inputs.table = arguments.table.options();
  inputs.table.keeps_empty_rows = true;
  DocumentReader documents(inputs);
  const ModelSource source = ModelSource::trunk_of(as_full_model(checkpoint, arguments.model.base),
                                                   arguments.model.context.extension());
  follow_model(arguments, source, options);
  OpenModel open(arguments.model, source);
  path.empty() ? print_lines(open.model, documents, options)
               : write_npy(path, open.model, documents, options);
}

void embed_table(const EmbedArguments& arguments, Command command, const Checkpoint& checkpoint) {
  const EmbeddingOptions options = sequence_options(arguments, command);
  command.refuse({"--prompt", "--prompt-name"}, "is for a model of text");
  if (options.pooling == Pooling::first)
    throw UsageError("--pooling: a sequence of events has mean and last");
  arguments.model.refuse_text_options(checkpoint.info().codec);
  if (options.add_eos || options.window || arguments.inputs.has_text_options())
    throw UsageError("--eos, --window, --field and --separator are for text, and {} is a model of a table",
                     arguments.model.model);
  TableDestination destination = arguments.output.destination();
  if (destination.path.ends_with(".npy"))
    throw UsageError("-o: a NumPy array would lose the sequences' ids; write .csv, .jsonl or .parquet");
  if (arguments.json) destination.format = TableFormat::jsonl;
  TableArguments table = arguments.table;
  table.set_inputs(arguments.inputs);
  TableOptions input = table.options();
  input.output = destination.path;

  const std::unique_ptr<Backend> backend = arguments.model.device.open();
  if (is_forecast(checkpoint))
    throw DataError("{}: is a forecaster, which reads one column at a time and has no vector for a sequence",
                    checkpoint.path().string());
  TableModel model(checkpoint, *backend);
  arguments.sequences.apply_to(model.schema);
  SequenceReader reader(model.schema, model.task.inputs, input, {.skip_bad = arguments.inputs.skips_bad()});
  VectorWriter writer(destination, model, reader);
  embed_sequences(model, reader, options, [&](const EventSequence& sequence, std::span<const float> values) {
    writer.add(sequence.id, sequence.events.length(), values);
  });
  writer.finish();
}

void embed_items(const EmbedArguments& arguments, Command command, const Checkpoint& checkpoint) {
  ItemInputs::check_options(command, checkpoint.info().codec, {"--normalize"});
  const std::string path = npy_path(arguments);
  OpenItemModel open(arguments.model, checkpoint);
  ItemModel& model = open.model;
  std::optional<NpyWriter> writer;
  ItemStream stream(model, ItemPasses::Output::features,
                    [&](const ItemOrigin& origin, std::span<const float> features) {
                      std::vector<float> values(features.begin(), features.end());
                      if (arguments.options.normalize) scale_to_unit_length(values);
                      if (writer) return writer->add(bytes_of(std::span(values)));
                      output::line(R"({{"source":{},"index":{},"embedding":[{}]}})",
                                   json_string(origin.source), origin.index, fmt::join(values, ","));
                    });
  if (!path.empty()) writer.emplace(path, "<f4", std::vector{stream.width()});
  ItemInputs{arguments.inputs, arguments.images, arguments.table, path}.feed(model.schema(), stream);
  if (writer) writer->finish();
}

/// A classifier gives the vector that its head reads. An encoder or an embedder has a language model's
/// options.
void embed_whole_texts(const EmbedArguments& arguments, Command command, const Checkpoint& checkpoint) {
  const Json objective =
      object_at(parse_json(checkpoint.info().config, checkpoint.path().string()), "objective");
  (objective.value("kind", Json()) == "supervised" ? embed_items : embed_text)(arguments, command,
                                                                               checkpoint);
}

ExitStatus embed(const EmbedArguments& arguments, Command command) {
  constexpr PerTask<decltype(&embed_text)> kEmbed{
      .text = embed_text, .table = embed_table, .images = embed_items, .labelled_text = embed_whole_texts};
  const Checkpoint checkpoint = arguments.model.open();
  kEmbed.of(checkpoint.info().codec)(arguments, command, checkpoint);
  return ExitStatus::done;
}

}  // namespace

void add_embed_command(Command tool) {
  Command command =
      tool.subcommand("embed", "Turn each document, sequence or image into a vector of pooled hidden states");
  auto arguments = std::make_shared<EmbedArguments>();
  arguments->model.add_to(command);
  arguments->inputs.add_to(command, "Texts, tables or images");
  command
      .option("--pooling", arguments->pooling,
              "The mean over all tokens, or one token's state (default: the model's, else mean)")
      .choices({"mean", "first", "last"});
  const Option prompt = command
                            .option("--prompt", arguments->prompt,
                                    "Put this before each text, such as 'query: ' (default: the model's)")
                            .value_name("TEXT");
  command.option("--prompt-name", arguments->prompt_name, "The same, by its name in the model's folder")
      .value_name("NAME")
      .excludes(prompt);
  const Option normalize =
      command.flag("--normalize", arguments->options.normalize, "Scale each vector to a length of 1");
  command.flag("--no-normalize", arguments->no_normalize, "Do not, even where the model does")
      .excludes(normalize);
  command.flag("--eos", arguments->options.add_eos, "End each document with an EOS");
  command.option("--window", arguments->options.window,
                 "Tokens to read at once (default: the model's context)");
  arguments->sequences.add_to(command);
  arguments->table.add_reading_to(command);
  arguments->images.add_to(command);
  arguments->output.add_to(command, "A .npy to write, or a table for a model of one (default: stdout)");
  command.flag("--json", arguments->json, "Print one JSON object on each line, as is the default for text");
  guard_output(command, output_kinds::embeddings());
  command.examples({"dew-sample embed run letters.jsonl --normalize -o letters.npy",
                    "dew-sample embed run titles.txt --separator $'\\n' --pooling last",
                    "dew-sample embed run events.csv -o users.parquet",
                    "dew-sample embed run photos/ -o features.npy"});
  command.on_run([arguments, command] { return embed(*arguments, command); });
}

}  // namespace dew
