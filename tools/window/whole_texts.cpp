#include <memory>

#include "common/input_options.h"
#include "common/table_options.h"
#include "data/items/item_windowing.h"
#include "data/text/windows.h"
#include "io/documents/record_reader.h"
#include "window/commands.h"
#include "window/items.h"

// The commands for pairs of texts and for decisions.
namespace dew {
namespace {

struct WholeTextArguments {
  InputArguments input;
  TableArguments table;
  DatasetArguments dataset;
  LabelArguments labelling;
  bool json = false;

  void add_to(Command command, const char* noun) {
    dataset.tokenizer.add_to(command);
    dataset.add_output_to(command);
    command
        .option("--context", dataset.context,
                "The most tokens that are read (default: the model's, up to 512)")
        .range(1, kMaxContext);
    command.option("--like", labelling.like, "Take the tokenizer and the context of this dataset or model")
        .value_name("DIR");
    dataset.splitting.add_to(command, noun, "By a hash of each one's first text, or in the order read");
    input.add_to(command, "JSONL, CSV, TSV or Parquet files");
    table.add_reading_to(command);
    command.flag("--json", json, "Print what 'info --json' would");
  }

  ItemDatasetOptions options(const ResolvedSplits& splits, TextKind texts) const {
    ItemDatasetOptions all = labelling.options(dataset, splits, input.encoding().name());
    follow_tokenizer_model(dataset, all);
    all.texts = texts;
    if (all.like && texts != TextKind::single)
      all.like->label = LabelKind::none;  // a classifier gives only its inputs
    return all;
  }
};

struct PairArguments : WholeTextArguments {
  PairOptions pairs;
  std::optional<std::string> label;
};

ExitStatus write_pairs(const PairArguments& arguments, Command command) {
  command.refuse({"--separator"}, "is not for pairs, where each row is one example");
  if (!arguments.label)
    command.refuse({"--field"}, "is for --label-column; a pair's columns have options of their own");
  TableArguments table = arguments.table;
  table.set_inputs(arguments.input);
  const ResolvedSplits splits = arguments.dataset.splitting.resolve(
      arguments.input.paths(), {.list = table_lister(table.options(), arguments.dataset.output)});
  ItemDatasetOptions options =
      arguments.options(splits, arguments.label ? TextKind::single : TextKind::pairs);
  PairOptions pairs = arguments.pairs;
  pairs.input = table.options();
  pairs.input.paths = splits.paths[kTrainSplit];
  pairs.input.output = options.output;
  pairs.skip_bad = arguments.input.skips_bad();
  if (arguments.label) options.label_type = LabelType::classes;
  const ItemManifest manifest =
      arguments.label ? write_labelled_text_dataset(
                            {pairs.input, arguments.input.field(), *arguments.label, pairs.skip_bad}, options)
                      : write_pair_dataset(pairs, options);
  report_items(manifest, options, arguments.json);
  return ExitStatus::done;
}

ExitStatus write_decisions(const WholeTextArguments& arguments, Command command) {
  command.refuse({"--field", "--separator"},
                 "is not for decisions, where each record has its state and questions");
  InputOptions input = arguments.input.options("reading");
  input.output = arguments.dataset.output;
  input.table = arguments.table.options();
  const auto list = [&](const std::vector<std::string>& paths) {
    InputOptions own = input;
    own.paths = paths;
    return list_record_files(own);
  };
  const ResolvedSplits splits = arguments.dataset.splitting.resolve(input.paths, {.list = list});
  input.paths = splits.paths[kTrainSplit];
  const ItemDatasetOptions options = arguments.options(splits, TextKind::questions);
  report_items(write_decision_dataset(input, options), options, arguments.json);
  return ExitStatus::done;
}

}  // namespace

void add_pairs_command(Command tool) {
  const auto arguments = std::make_shared<PairArguments>();
  Command command =
      tool.subcommand("pairs", "Turn texts that belong together into a dataset for an embedder");
  arguments->add_to(command, "pair");
  const Option label = command
                           .option("--label-column", arguments->label,
                                   "In place of pairs: texts belong together where this column is equal")
                           .value_name("NAME");
  PairOptions& pairs = arguments->pairs;
  command.option("--anchor-column", pairs.anchor, "The first text (default: anchor, query or question)")
      .value_name("NAME")
      .excludes(label);
  command
      .option("--positive-column", pairs.positive,
              "Its match (default: positive, answer, passage or document)")
      .value_name("NAME")
      .excludes(label);
  command
      .option("--negative-column", pairs.negative,
              "A text that is no match (default: negative, if there is one)")
      .value_name("NAME")
      .excludes(label);
  command.examples({"dew-window pairs faq.csv -t base/ -o data",
                    "dew-window pairs tickets.csv --label-column intent -t base/ -o data"});
  command.on_run([arguments, command] { return write_pairs(*arguments, command); });
}

void add_decisions_command(Command tool) {
  const auto arguments = std::make_shared<WholeTextArguments>();
  Command command = tool.subcommand("decisions", "Turn answered questions about states into a dataset");
  arguments->add_to(command, "state");
  command.examples({"dew-window decisions tickets.jsonl -t base/ -o data"});
  command.on_run([arguments, command] { return write_decisions(*arguments, command); });
}

}  // namespace dew
