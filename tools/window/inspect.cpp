#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/counted.h"
#include "base/printable.h"
#include "base/progress.h"
#include "base/units.h"
#include "common/image_options.h"
#include "common/output_kinds.h"
#include "data/text/text_dataset.h"
#include "io/file/output.h"
#include "task/per_task.h"
#include "tokenizer/detokenizer.h"
#include "window/commands.h"
#include "window/items.h"
#include "window/summary.h"
#include "window/table_report.h"

namespace dew {
namespace {

struct InspectArguments {
  std::string folder;
  std::optional<std::string> split;
  bool json = false;
  uint64_t first = 0;
  std::optional<uint64_t> count;
  std::optional<std::string> sheet;
};

std::shared_ptr<InspectArguments> add_arguments(Command command, const std::string& split_help) {
  auto arguments = std::make_shared<InspectArguments>();
  command.option("DIR", arguments->folder, "A dataset folder").required();
  command.option("--split", arguments->split, split_help).value_name("NAME");
  command.flag("--json", arguments->json, "Print JSON, one object per line");
  return arguments;
}

/// The split that was asked for, or else all.
std::vector<Manifest::SplitEntry> chosen_splits(const TextDataset& dataset,
                                                const InspectArguments& arguments) {
  std::vector<Manifest::SplitEntry> splits = dataset.manifest().splits;
  if (!arguments.split) return splits;
  const std::string& name = dataset.split(*arguments.split).name();
  std::erase_if(splits, [&](const Manifest::SplitEntry& split) { return split.name != name; });
  return splits;
}

/// The first window that was asked for, and the one after the last.
std::pair<int64_t, int64_t> chosen_windows(const InspectArguments& arguments, const std::string& split,
                                           uint64_t windows) {
  if (arguments.first >= windows)
    throw UsageError("--first: the {} split's windows are 0 to {}", split, windows - 1);
  return {arguments.first,
          arguments.first + std::min(arguments.count.value_or(windows), windows - arguments.first)};
}

void refuse_sheet(const Dataset& dataset, const InspectArguments& arguments) {
  if (arguments.sheet)
    throw UsageError("-o: draws images, and {} holds {}", arguments.folder, dataset.codec().terms().subject);
}

void show_table(const Dataset& any, const InspectArguments& arguments) {
  refuse_sheet(any, arguments);
  const auto& dataset = any.as<TableDataset>();
  const TableSplit& split = dataset.split(arguments.split.value_or("train"));
  print_table_windows(dataset.schema(), split, chosen_windows(arguments, split.name(), split.windows()),
                      arguments.json);
}

void show_chosen_items(const Dataset& dataset, const InspectArguments& arguments) {
  const ItemSplit& split = dataset.as<ItemDataset>().split(arguments.split.value_or("train"));
  show_items(dataset.codec().items(), split, chosen_windows(arguments, split.name(), split.count()),
             arguments.json, arguments.sheet);
}

void show_images(const Dataset& dataset, const InspectArguments& given) {
  constexpr uint64_t kDefaultImages = 64;
  if (given.sheet && given.count == 0) throw UsageError("--count: a sheet needs at least one image");
  if (given.sheet) check_picture_output(*given.sheet);
  InspectArguments arguments = given;
  if (!given.count && (given.sheet || !given.json)) arguments.count = kDefaultImages;
  show_chosen_items(dataset, arguments);
}

void show_labelled_text(const Dataset& dataset, const InspectArguments& arguments) {
  refuse_sheet(dataset, arguments);
  show_chosen_items(dataset, arguments);
}

void text_info(const Dataset& any, const InspectArguments& arguments) {
  const auto& dataset = any.as<TextDataset>();
  if (arguments.json) {
    output::line("{}", summary_line(dataset.manifest(), chosen_splits(dataset, arguments)));
  } else {
    print_summary(dataset.manifest(), chosen_splits(dataset, arguments));
  }
}

void table_info(const Dataset& dataset, const InspectArguments& arguments) {
  print_table_summary(dataset.as<TableDataset>().manifest(), arguments.split, arguments.json);
}

void item_info(const Dataset& dataset, const InspectArguments& arguments) {
  print_item_summary(dataset.as<ItemDataset>().manifest(), arguments.split, arguments.json);
}

ExitStatus info(const InspectArguments& arguments) {
  constexpr PerTask<decltype(&text_info)> kInfo{
      .text = text_info, .table = table_info, .images = item_info, .labelled_text = item_info};
  const std::unique_ptr<const Dataset> dataset = Dataset::open(arguments.folder);
  if (arguments.split) dataset->split(*arguments.split);  // which refuses an unknown one
  kInfo.of(dataset->codec())(*dataset, arguments);
  return ExitStatus::done;
}

/// Decodes `ids`, with each run of trained-on tokens in brackets.
std::string marked(const Tokenizer& tokenizer, std::span<const TokenId> ids, std::span<const float> weights) {
  std::string text;
  Detokenizer detokenizer(tokenizer, /*keep_special=*/true);
  for (size_t first = 0, end = 1; end <= ids.size(); ++end) {
    if (end < ids.size() && weights[end] == weights[first]) continue;
    std::string run;
    for (const TokenId id : ids.subspan(first, end - first)) run += detokenizer.add(id);
    text += weights[first] > 0 ? "\u27e6" + run + "\u27e7" : run;
    first = end;
  }
  return printable(text);
}

void show_conversations(const TextDataset& dataset, const TextSplit& split, int64_t window,
                        std::span<const TokenId> ids, std::span<float> weights) {
  std::vector<int64_t> ends = split.isolate_documents(window, weights);
  ends.push_back(std::ssize(ids));
  output::line("--- {} window {} ({}, {}) ---", split.name(), window, counted(std::ssize(ids), "token"),
               split.holds_pairs() ? "chosen, then rejected" : counted(std::ssize(ends), "conversation"));
  int64_t first = 0;
  for (const int64_t end : ends) {
    if (first > 0) output::line("- - -");
    output::line("{}", marked(dataset.tokenizer(), ids.subspan(first, end - first), weights.subspan(first)));
    first = end;
  }
}

void show_text(const Dataset& any, const InspectArguments& arguments) {
  refuse_sheet(any, arguments);
  const auto& dataset = any.as<TextDataset>();
  const TextSplit& split = dataset.split(arguments.split.value_or("train"));
  const auto [first, end] = chosen_windows(arguments, split.name(), split.windows());
  std::vector<TokenId> ids(dataset.context() + 1);
  std::vector<float> weights(ids.size());
  for (int64_t window = first; window < end; ++window) {
    const int64_t length = split.read(window, ids, weights);
    const auto used_ids = std::span(ids).first(length);
    if (arguments.json) {
      output::line(R"({{"ids":[{}],"weights":[{}]}})", fmt::join(used_ids, ","),
                   fmt::join(std::span(weights).first(length), ","));
    } else if (split.is_chat()) {
      show_conversations(dataset, split, static_cast<int64_t>(window), used_ids, weights);
    } else {
      output::line("--- {} window {} ({}) ---\n{}", split.name(), window, counted(length, "token"),
                   printable(dataset.tokenizer().decode(used_ids, /*keep_special=*/true)));
    }
  }
}

ExitStatus show(const InspectArguments& arguments) {
  constexpr PerTask<decltype(&show_text)> kShow{
      .text = show_text, .table = show_table, .images = show_images, .labelled_text = show_labelled_text};
  const std::unique_ptr<const Dataset> dataset = Dataset::open(arguments.folder);
  kShow.of(dataset->codec())(*dataset, arguments);
  return ExitStatus::done;
}

ExitStatus verify(const InspectArguments& arguments) {
  const std::unique_ptr<Dataset> dataset = Dataset::open(arguments.folder);
  const auto splits =
      arguments.split ? std::vector{std::cref(dataset->split(*arguments.split))} : dataset->all_splits();
  int64_t bytes = 0;
  for (const Split& split : splits) bytes += split.bytes();
  {
    Progress progress({.label = "verifying", .unit = "bytes", .total = bytes});
    for (const Split& split : splits) split.verify(progress);
  }
  if (arguments.json) {
    output::line(R"({{"ok":true,"fingerprint":"{}","bytes":{}}})", dataset->fingerprint(), bytes);
  } else {
    output::line("{}: ok, {} checked", arguments.folder, format_bytes(bytes));
  }
  return ExitStatus::done;
}

}  // namespace

void add_info_command(Command tool) {
  Command command = tool.subcommand("info", "Print a dataset's layout, counts and sources");
  const auto arguments = add_arguments(command, "Only this split (default: all)");
  command.examples({"dew-window info data", "dew-window info data --json | jq .splits.train.tokens"});
  command.on_run([arguments] { return info(*arguments); });
}

void add_show_command(Command tool) {
  Command command = tool.subcommand(
      "show",
      "Print windows as text, with learnt replies in brackets, or as ids and weights; or draw images");
  const auto arguments = add_arguments(command, "The split to show (default: train)");
  command.option("--first", arguments->first, "The first window to show").show_default();
  command.option("--count", arguments->count, "How many windows to show (default: all, or 64 images)");
  command
      .option("-o,--output", arguments->sheet,
              "Draw the images as a contact sheet in this PNG; '-' is stdout")
      .value_name("FILE");
  guard_output(command, output_kinds::contact_sheet());
  command.examples({"dew-window show data --count 3", "dew-window show data --split val --json",
                    "dew-window show data -o sheet.png"});
  command.on_run([arguments] { return show(*arguments); });
}

void add_verify_command(Command tool) {
  Command command = tool.subcommand("verify", "Read a whole dataset and check it against its checksums");
  const auto arguments = add_arguments(command, "Only this split (default: all)");
  command.examples({"dew-window verify data"});
  command.on_run([arguments] { return verify(*arguments); });
}

}  // namespace dew
