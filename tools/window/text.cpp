#include <charconv>
#include <memory>

#include "base/console.h"
#include "base/counted.h"
#include "common/input_options.h"
#include "common/output_guard.h"
#include "common/special_option.h"
#include "common/table_options.h"
#include "data/items/item_windowing.h"
#include "data/text/text_shards.h"
#include "data/text/text_windowing.h"
#include "data/text/windows.h"
#include "io/documents/corpus_files.h"
#include "io/file/output.h"
#include "task/wanted_bos.h"
#include "window/commands.h"
#include "window/dataset_arguments.h"
#include "window/items.h"
#include "window/summary.h"

namespace dew {
namespace {

/// How many times larger or smaller than its ratio a split may be without a warning.
constexpr double kTolerableSkew = 2;

struct TextArguments {
  InputArguments input;
  TableArguments table;
  DatasetArguments dataset;
  std::optional<int64_t> stride;
  std::optional<std::string> shard;
  std::optional<std::string> label;
  LabelArguments labelling;
  SpecialOption special;
  bool bos = false;
  bool no_bos = false;
  bool no_eos = false;
  bool json = false;
};

struct MergeArguments {
  std::vector<std::string> shards;
  std::string output;
  bool json = false;
};

World parse_shard(std::string_view text) {
  World shard;
  const char* end = text.data() + text.size();
  const auto first = std::from_chars(text.data(), end, shard.rank);
  const bool has_slash = first.ec == std::errc() && first.ptr != end && *first.ptr == '/';
  const auto second = std::from_chars(has_slash ? first.ptr + 1 : end, end, shard.size);
  if (second.ec == std::errc() && second.ptr == end && shard.rank >= 0 && shard.rank < shard.size &&
      shard.size <= kMaxShards)
    return shard;
  throw UsageError("--shard: '{}' is not I/N with I from 0 to N-1 and N at most {}, such as 0/8", text,
                   kMaxShards);
}

void warn_of_skew(const Manifest& manifest, const Ratios& ratios) {
  double total = 0;
  for (const auto& split : manifest.splits) total += static_cast<double>(split.ids.elements);
  for (size_t index = 0; index < manifest.splits.size(); ++index) {
    const double share = static_cast<double>(manifest.splits[index].ids.elements) / total;
    const double asked = ratios.shares()[ratios.splits()[index]];
    if (share < asked * kTolerableSkew && asked < share * kTolerableSkew) continue;
    console::warn("whole documents give {} {:.3g}% of the tokens, not {:.3g}%; --split-by position is exact",
                  manifest.splits[index].name, 100 * share, 100 * asked);
    return;
  }
}

void report(const Manifest& manifest, const TextDatasetOptions& options) {
  if (manifest.splitting.by == name_of(SplitBy::document)) warn_of_skew(manifest, options.ratios);
  if (manifest.splitting.by == name_of(SplitBy::position) && options.split_by == SplitBy::document) {
    console::note("Too few documents to fill each split, so the text is cut by position.");
  }
  if (options.stride > options.context) {
    console::warn("the stride is longer than the context, so some tokens are in no training window");
  }
  for (const auto& split : manifest.splits) {
    console::note("{}: {} in {}, from {}", split.name, counted(split.ids.elements, "token"),
                  counted(split.windows, "window"), counted(split.document_ends.elements, "document"));
  }
}

bool adds_bos(const TextArguments& arguments, const Tokenizer& tokenizer) {
  return arguments.bos || (!arguments.no_bos && asks_for_bos(arguments.dataset.tokenizer.path, tokenizer));
}

ExitStatus write_labelled(const TextArguments& arguments, const std::string& label, Command command) {
  command.refuse({"--stride", "--no-eos", "--allow-special", "--literal-special", "--shard", "--separator"},
                 "is not for --label-column, where each row is one example");
  TableArguments table = arguments.table;
  table.set_inputs(arguments.input);
  const ResolvedSplits splits = arguments.dataset.splitting.resolve(
      arguments.input.paths(), {.list = table_lister(table.options(), arguments.dataset.output)});
  ItemDatasetOptions options =
      arguments.labelling.options(arguments.dataset, splits, arguments.input.encoding().name());
  if (options.like) command.refuse({"--bos", "--no-bos"}, "is settled by --like");
  follow_tokenizer_model(arguments.dataset, options);
  options.add_bos = arguments.bos || (options.add_bos && !arguments.no_bos);
  LabelledTextOptions texts{.input = table.options(),
                            .text_column = arguments.input.field(),
                            .label_column = label,
                            .skip_bad = arguments.input.skips_bad()};
  texts.input.paths = splits.paths[kTrainSplit];
  texts.input.output = options.output;
  report_items(write_labelled_text_dataset(texts, options), options, arguments.json);
  return ExitStatus::done;
}

ExitStatus run(const TextArguments& arguments, Command command) {
  const DatasetArguments& dataset = arguments.dataset;
  if (arguments.label) return write_labelled(arguments, *arguments.label, command);
  command.refuse({"--label-type", "--classes", "--like"}, "is for --label-column");
  if (dataset.tokenizer.path.empty()) throw UsageError("--tokenizer is required; see --help");
  if (dataset.context == 0)
    throw UsageError(
        "--context is required, unless --label-column names the labels for a classifier; see --help");
  TextDatasetOptions options{.input = arguments.input.options("encoding"),
                             .stride = arguments.stride,
                             .add_eos = !arguments.no_eos,
                             .special_text = arguments.special.mode()};
  options.input.table = arguments.table.options();
  const auto list = [&](const std::vector<std::string>& inputs) {
    InputOptions own = options.input;
    own.paths = inputs;
    own.output = dataset.output;
    return list_corpus_files(own);
  };
  dataset.apply_to(options, {.list = list, .is_plain_text = true});
  options.input.is_listed = options.input.needs_separator = true;
  const Tokenizer tokenizer = dataset.tokenizer.load();
  options.add_bos = adds_bos(arguments, tokenizer);
  if (arguments.shard) {
    options.input.shard = parse_shard(*arguments.shard);
    const ShardSummary summary = write_text_shard(tokenizer, options, dataset.output);
    console::note("shard {}: {} from {}", *arguments.shard, counted(summary.tokens, "token"),
                  counted(summary.documents, "document"));
    return ExitStatus::done;
  }

  const Manifest manifest = write_text_dataset(tokenizer, options, dataset.output);
  report(manifest, options);
  if (arguments.json) output::line("{}", summary_line(manifest, manifest.splits));
  return ExitStatus::done;
}

ExitStatus merge(const MergeArguments& arguments) {
  const MergedDataset merged = merge_text_shards(arguments.shards, arguments.output);
  report(merged.manifest, merged.options);
  if (arguments.json) output::line("{}", summary_line(merged.manifest, merged.manifest.splits));
  return ExitStatus::done;
}

}  // namespace

void add_merge_command(Command tool) {
  const auto arguments = std::make_shared<MergeArguments>();
  Command command = tool.subcommand("merge", "Join the shards of 'text --shard' into a dataset");
  command.option("SHARD", arguments->shards, "Every shard's folder, in any order").required();
  command.option("-o,--output", arguments->output, "The dataset folder to write")
      .value_name("DIR")
      .required();
  command.flag("--json", arguments->json, "Print what 'info --json' would");
  guard_output_folder(command);
  command.examples({"dew-window merge shards/* -o data"});
  command.on_run([arguments] { return merge(*arguments); });
}

void add_text_command(Command tool) {
  const auto arguments = std::make_shared<TextArguments>();
  Command command = tool.subcommand("text", "Encode documents into a dataset");
  arguments->dataset.tokenizer.add_to(command);
  arguments->dataset.add_output_to(command);
  command
      .option("--context", arguments->dataset.context,
              "The tokens that a model sees at once (with --label-column, default: the model's, up to 512)")
      .range(1, kMaxContext);
  command
      .option("--stride", arguments->stride,
              "The tokens from one training window to the next (default: the context)")
      .range(1, kMaxContext);
  const Option bos =
      command.flag("--bos", arguments->bos, "Open each document with BOS (default: if -t asks for it)");
  command.flag("--no-bos", arguments->no_bos, "Open none with BOS").excludes(bos);
  arguments->special.add_to(command);
  command.flag("--no-eos", arguments->no_eos, "Put no end-of-text token after each document");
  arguments->dataset.splitting.add_to(command, "document", "Keep documents whole, or cut the joined text");
  arguments->input.add_to(command);
  command
      .option("--label-column", arguments->label,
              "The key or column with each text's class or number, to learn from")
      .value_name("NAME");
  arguments->table.add_reading_to(command);
  arguments->labelling.add_to(command, /*or_captions=*/false);
  const Option json = command.flag("--json", arguments->json, "Print what 'info --json' would");
  command.option("--shard", arguments->shard, "Encode only share I of N, counted from 0, for 'merge' to join")
      .value_name("I/N")
      .excludes(json);
  command.examples(
      {"dew-window text book.txt -t tok.json -o data --context 128",
       "dew-window text web/*.jsonl -t tok.json -o data --context 1024 --ratios 0.98,0.01,0.01",
       "dew-window text train.txt --val valid.txt -t tok.json -o data --context 256 --stride 64",
       "dew-window text stories.txt.gz --separator '<|endoftext|>' -t tok.json -o data --context 512",
       "dew-window text reviews.jsonl --label-column stars -t base/ -o data",
       "dew-window text web/ -t tok.json -o shards/3 --context 1024 --shard 3/8"});
  command.on_run([arguments, command] { return run(*arguments, command); });
}

}  // namespace dew
