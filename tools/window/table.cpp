#include <algorithm>
#include <charconv>
#include <limits>
#include <memory>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/printable.h"
#include "common/output_guard.h"
#include "common/sequence_arguments.h"
#include "common/table_options.h"
#include "data/table/table_windowing.h"
#include "data/text/windows.h"
#include "interop/model_folder.h"
#include "task/task.h"
#include "window/commands.h"
#include "window/dataset_arguments.h"
#include "window/table_report.h"

namespace dew {
namespace {

constexpr int64_t kBytesPerMegabyte = 1'000'000;
constexpr double kMaxMegabytes = 1e9;

struct TableCommandArguments {
  TableArguments input;
  std::string output;
  TableDatasetOptions dataset;
  SequenceArguments sequences;
  std::optional<std::string> like;
  std::optional<std::string> strides;
  std::optional<std::string> hold_out_last;
  std::optional<std::string> split_at;
  std::vector<std::string> max_labels;
  std::vector<std::string> min_counts;
  std::vector<std::string> hashes;
  std::optional<int64_t> max_memory_mb;
  std::string placement = "distribute";
  SplitArguments splitting;
  bool json = false;
};

std::optional<int64_t> number_between(std::string_view word, int64_t least, int64_t most) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  const bool is_whole = error == std::errc() && end == word.data() + word.size();
  return is_whole && number >= least && number <= most ? std::optional(number) : std::nullopt;
}

std::vector<int64_t> parse_strides(const std::string& list) {
  std::vector<int64_t> strides;
  for (const std::string& word : list_items({list})) {
    const std::optional<int64_t> stride = number_between(word, 1, kMaxContext);
    if (!stride) {
      throw UsageError(
          "--stride: '{}' is not a whole number from 1 to {}; give one, or one for each split, as in 4,32",
          word, kMaxContext);
    }
    strides.push_back(*stride);
  }
  if (strides.size() <= kSplitNames.size()) return strides;
  throw UsageError("--stride: has {} numbers, but there are only train, val and test", strides.size());
}

/// Each value is N or COLUMN=N.
ColumnNumbers parse_column_numbers(const std::vector<std::string>& values, std::string_view flag,
                                   int64_t most) {
  ColumnNumbers numbers;
  for (const std::string& value : list_items(values)) {
    const size_t equals = value.rfind('=');
    const std::string word = equals == std::string::npos ? value : value.substr(equals + 1);
    const std::optional<int64_t> number = number_between(word, 1, most);
    if (!number)
      throw UsageError("{}: '{}' is not a whole number from 1 to {}, as in item=1000", flag, word, most);
    if (equals != std::string::npos) {
      numbers.by_name.emplace_back(value.substr(0, equals), *number);
    } else if (std::exchange(numbers.for_all, number)) {
      throw UsageError("{}: has two numbers for all columns; give one as COLUMN=N", flag);
    }
  }
  return numbers;
}

SequenceCuts parse_cuts(const TableCommandArguments& arguments) {
  SequenceCuts cuts;
  if (arguments.split_at) {
    cuts.split_at = list_items({*arguments.split_at});
    if (cuts.split_at.empty() || cuts.split_at.size() > kSplitNames.size())
      throw UsageError(
          "--split-at: takes one to three times: the start of val, the start of test, and its end");
  }
  if (!arguments.hold_out_last) return cuts;
  std::vector<int64_t>& last = cuts.hold_out_last;
  for (const std::string& word : list_items({*arguments.hold_out_last}))
    last.push_back(number_between(word, 0, std::numeric_limits<int32_t>::max()).value_or(-1));
  if (!last.empty() && last.size() <= 2 && std::ranges::min(last) >= 0 && std::ranges::max(last) > 0)
    return cuts;
  throw UsageError("--hold-out-last: '{}' must say how many events are val and, if any, test, as in 1,1",
                   *arguments.hold_out_last);
}

TableDatasetOptions dataset_options(const TableCommandArguments& arguments) {
  TableDatasetOptions options = arguments.dataset;
  options.input = arguments.input.options();
  const ResolvedSplits splits = arguments.splitting.resolve(
      options.input.paths, {.list = table_lister(options.input, arguments.output)});
  options.input.paths = splits.paths[kTrainSplit];
  arguments.splitting.apply_to(options, splits);
  options.cuts = parse_cuts(arguments);
  if (!options.cuts.empty() && (!options.val_paths.empty() || !options.test_paths.empty())) {
    throw UsageError(
        "{}: is not for inputs that are already split, as the name of {} says, unless --ignore-split-names "
        "pools them",
        arguments.split_at ? "--split-at" : "--hold-out-last", splits.held_out_by_name);
  }
  options.placement =
      arguments.placement == name_of(Placement::exact) ? Placement::exact : Placement::distribute;
  if (arguments.strides) options.strides = parse_strides(*arguments.strides);
  options.sorting.memory_bytes = arguments.max_memory_mb.value_or(0) * kBytesPerMegabyte;

  ColumnChoices& choices = options.columns;
  for (auto* names : {&choices.columns, &choices.categorical, &choices.real}) *names = list_items(*names);
  if (choices.gap && choices.gap->empty()) throw UsageError("--gap: give the new column a name");
  choices.max_labels = parse_column_numbers(arguments.max_labels, "--max-labels", kMaxLabels);
  choices.min_count =
      parse_column_numbers(arguments.min_counts, "--min-count", std::numeric_limits<int32_t>::max());
  choices.buckets = parse_column_numbers(arguments.hashes, "--hash", kMaxLabels);
  if (choices.buckets.for_all)
    throw UsageError("--hash: name the column too, as in item={}", *choices.buckets.for_all);
  if (arguments.like) options.like = table_schema_like(codec_like(*arguments.like), *arguments.like);
  options.like ? arguments.sequences.apply_to(*options.like) : arguments.sequences.apply_to(choices);
  return options;
}

void note_columns(const TableSchema& schema, const TableDatasetOptions& options) {
  console::note("{} and ordered by {}. Columns:",
                schema.id_column.empty() ? "The rows are read as one series"
                                         : "Sequences are told apart by " + describe_id(schema),
                describe_order(schema));
  for (const Column& column : schema.columns) {
    const auto is_column = [&](const std::string& name) { return same_column_name(name, column.name); };
    // With two values, categorical and real work equally well.
    const bool is_doubtful = !options.like && column.type == Column::Type::integer &&
                             column.labels.size() > 2 && !column.is_calendar() && !column.is_capped &&
                             std::ranges::none_of(options.columns.categorical, is_column);
    console::note("  {}: {}{}", printable(column.name), describe(column, schema),
                  is_doubtful ? "; if it is a count or another quantity, name it with --real" : "");
  }
}

void report(const TableManifest& manifest, const TableDatasetOptions& options) {
  note_columns(manifest.schema, options);
  if (manifest.splitting.by == name_of(SplitBy::position) && options.split_by == SplitBy::document &&
      options.cuts.empty()) {
    console::note("Too few sequences to fill each split, so each sequence is cut by position.");
  }
  for (const auto& split : manifest.splits) {
    if (split.name == kSplitNames.front() && split.stride > manifest.window_length()) {
      console::warn("{}: the stride is longer than a window, so some events may be in none", split.name);
    }
    console::note("{}: {} in {}, from {}", split.name, counted(split.events, "event"),
                  counted(split.windows.elements, "window"), counted(split.pieces.elements, "sequence"));
  }
}

ExitStatus run(const TableCommandArguments& arguments) {
  const TableDatasetOptions options = dataset_options(arguments);
  const TableManifest manifest = write_table_dataset(options, arguments.output);
  report(manifest, options);
  if (arguments.json) print_table_summary(manifest, std::nullopt, /*as_json=*/true);
  return ExitStatus::done;
}

void add_column_options(Command command, TableCommandArguments& arguments) {
  ColumnChoices& choices = arguments.dataset.columns;
  arguments.sequences.add_to(command, fmt::format("{}, else one series", kDefaultIdColumn),
                             kDefaultOrderColumn);
  const Option like =
      command
          .option("--like", arguments.like, "Take the columns, labels and scales from this dataset or model")
          .value_name("DIR");
  command.option("--columns", choices.columns, "The columns that a model reads (default: all others)")
      .value_name("A,B")
      .excludes(like);
  command.option("--categorical", choices.categorical, "Read these columns as labels")
      .value_name("A,B")
      .excludes(like);
  command.option("--real", choices.real, "Read these columns as quantities").value_name("A,B").excludes(like);
  command.option("--gap", choices.gap, "Add a column of this name, with the time since the last event")
      .value_name("NAME")
      .excludes(like);
  command
      .flag("--calendar", choices.calendar,
            "Add columns for the minute, hour, weekday, day and month, where they can be learnt")
      .excludes(like);
  command.flag("--end-event", choices.end_event, "Add an event that marks the end of each sequence")
      .excludes(like);
  command
      .option("--max-labels", arguments.max_labels,
              "Keep the N most common labels of a column, or of each; the rest become \"other\"")
      .value_name("[COLUMN=]N")
      .excludes(like);
  command.option("--min-count", arguments.min_counts, "Keep the labels that occur N times in train")
      .value_name("[COLUMN=]N")
      .excludes(like);
  command.option("--hash", arguments.hashes, "Hash a column's labels into buckets")
      .value_name("COLUMN=BUCKETS")
      .excludes(like);
}

void add_cut_options(Command command, TableCommandArguments& arguments) {
  const Option last = command
                          .option("--hold-out-last", arguments.hold_out_last,
                                  "Make val, and then test, of so many last events of each sequence")
                          .value_name("VAL[,TEST]");
  command
      .option("--split-at", arguments.split_at,
              "Start val at this order value, and test at the next; a third ends test")
      .value_name("TIME[,TIME...]")
      .excludes(last);
  command.before_run([command, &arguments] {
    if (!arguments.hold_out_last && !arguments.split_at) return;
    command.refuse({"--ratios", "--split-by", "--val", "--test"},
                   fmt::format("cannot go with {}, which makes the splits itself",
                               arguments.split_at ? "--split-at" : "--hold-out-last"));
  });
}

void add_window_options(Command command, TableCommandArguments& arguments) {
  command.option("--context", arguments.dataset.context, "The events that a model sees at once")
      .range(1, kMaxContext)
      .required();
  command
      .option("--max-target-offset", arguments.dataset.max_target_offset,
              "The most events ahead that a model may be taught to predict")
      .range(0, kMaxContext)
      .show_default();
  command
      .option("--stride", arguments.strides,
              "The events from one window to the next, for all splits or for each (default: the context)")
      .value_name("S[,S...]");
  command
      .option("--placement", arguments.placement,
              "Spread a sequence's windows evenly, or demand that they fit exactly")
      .choices({"distribute", "exact"})
      .show_default();
}

}  // namespace

void add_table_command(Command tool) {
  const auto arguments = std::make_shared<TableCommandArguments>();
  Command command = tool.subcommand("table", "Sort a table of events into a dataset");
  command.option("-o,--output", arguments->output, "The dataset folder to write")
      .value_name("DIR")
      .required();
  add_window_options(command, *arguments);
  add_column_options(command, *arguments);
  arguments->splitting.add_to(command, "sequence", "Keep each sequence whole, or cut each one");
  add_cut_options(command, *arguments);
  arguments->input.add_to(command);
  command.flag("--allow-repeats", arguments->dataset.allows_repeats,
               "Take files that repeat each other's rows as they are");
  command.flag("--skip-bad", arguments->dataset.sorting.skip_bad,
               "Leave out rows that have no id or no order value");
  command
      .option(
          "--max-memory", arguments->max_memory_mb,
          "Sort on disk once the rows need more than this (default: 1000, or a quarter of the job's memory)")
      .value_name("MB")
      .range(1, kMaxMegabytes);
  command.flag("--json", arguments->json, "Print what 'info --json' would");
  guard_output_folder(command);
  command.examples(
      {"dew-window table events.csv -o data --context 32 --id user --order time",
       "dew-window table logs/ -o data --context 64 --id user --order time --gap pause --real price",
       "dew-window table ratings.dat -o data --context 64 --header user,item,stars,time --id user --order "
       "time",
       "dew-window table sensors.parquet -o data --context 128 --split-by position --stride 8,128",
       "dew-window table reviews.csv -o data --context 50 --id user --order time --hold-out-last 1,1",
       "dew-window table load.csv -o data --context 336 --order date --calendar --split-at "
       "2024-01-01,2024-07-01",
       "dew-window table march.csv -o march --context 32 --like data --ratios 0,1"});
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace dew
