#include <memory>

#include "base/console.h"
#include "base/counted.h"
#include "common/conversation_options.h"
#include "common/template_option.h"
#include "data/chat/chat_windowing.h"
#include "data/text/windows.h"
#include "interop/model_template.h"
#include "io/documents/record_reader.h"
#include "io/file/output.h"
#include "task/wanted_bos.h"
#include "window/commands.h"
#include "window/dataset_arguments.h"
#include "window/summary.h"

namespace dew {
namespace {

/// A window holds both sides of a pair.
constexpr int64_t kMaxSideContext = kMaxContext / 4;

struct ChatArguments {
  std::vector<std::string> inputs;
  ConversationArguments conversations;
  bool skip_bad = false;
  bool literal_special = false;
  DatasetArguments dataset;
  TemplateArguments chat_template;
  std::string packing = "pack";
  std::string too_long = "cut";
  std::optional<PreferenceOptions> pairs;  // for the command preferences
  bool json = false;
};

void report(const Manifest& manifest, const ChatDatasetOptions& options) {
  if (manifest.splitting.by == name_of(SplitBy::position) && options.split_by == SplitBy::document) {
    console::note("Too few {} for a hash to fill each split, so they are shared out by position.",
                  options.pairs ? "prompts" : "conversations");
  }
  if (options.pairs) {
    for (const auto& split : manifest.splits) {
      console::note("{}: {}; {} of {} are in replies", split.name, counted(split.windows, "pair"),
                    split.chat.value().learnt, counted(split.ids.elements, "token"));
    }
    return;
  }
  if (options.context == 0) console::note("The context is {} tokens.", manifest.context);
  for (const auto& split : manifest.splits) {
    console::note("{}: {} in {}, {} full; {} of {} are learnt", split.name,
                  counted(split.document_ends.elements, "conversation"), counted(split.windows, "window"),
                  fullness(split, manifest.context), split.chat.value().learnt,
                  counted(split.ids.elements, "token"));
  }
}

/// Text follows text, as in the model's pretraining.
ChatTemplate without_frames(const DatasetArguments& dataset, const Tokenizer& tokenizer) {
  return ChatTemplate(FrameTemplate{.name = std::string(kNoTemplate),
                                    .add_bos = asks_for_bos(dataset.tokenizer.path, tokenizer)});
}

ExitStatus run(const ChatArguments& arguments) {
  ChatDatasetOptions options{.input = arguments.conversations.input(arguments.inputs),
                             .table = arguments.conversations.table(),
                             .conversations = arguments.conversations.options(),
                             .pairs = arguments.pairs,
                             .literal_special = arguments.literal_special,
                             .pack = arguments.packing == "pack",
                             .cut = arguments.too_long == "cut"};
  options.input.skip_bad = arguments.skip_bad;
  options.input.label = "encoding";
  const DatasetArguments& dataset = arguments.dataset;
  const auto list = [&](const std::vector<std::string>& inputs) {
    return list_record_files({.paths = inputs, .format = options.input.format, .output = dataset.output});
  };
  dataset.apply_to(options, {.list = list});
  const Tokenizer tokenizer = dataset.tokenizer.load();
  const bool is_plain_text = options.pairs && arguments.chat_template.name_or_file() == kNoTemplate;
  if (is_plain_text) options.pairs->is_plain_text = true;
  const ChatTemplate chat = is_plain_text ? without_frames(dataset, tokenizer)
                                          : arguments.chat_template.choose(dataset.tokenizer.path);
  if (options.context == 0) options.model_context = context_of_model(dataset.tokenizer.path);
  const Manifest manifest =
      write_chat_dataset(tokenizer, dataset.tokenizer.path, chat, options, dataset.output);
  report(manifest, options);
  if (arguments.json) output::line("{}", summary_line(manifest, manifest.splits));
  return ExitStatus::done;
}

void add_reading_options(Command command, ChatArguments& arguments) {
  command.option(
      "INPUT", arguments.inputs,
      "JSONL, JSON, CSV, TSV or Parquet files, also as gzip or zstd, or folders; '-' or none means stdin");
  arguments.conversations.add_to(command);
  command.flag("--literal-special", arguments.literal_special,
               "Learn special tokens' names as text, even where they frame most messages");
  command.flag("--skip-bad", arguments.skip_bad, "Skip bad records and say how many, instead of stopping");
  command.flag("--json", arguments.json, "Print what 'info --json' would");
  arguments.conversations.add_learning_to(command);
}

}  // namespace

void add_chat_command(Command tool) {
  const auto arguments = std::make_shared<ChatArguments>();
  Command command = tool.subcommand("chat", "Encode conversations into a dataset that teaches their replies");
  arguments->dataset.tokenizer.add_to(command).required();
  arguments->dataset.add_output_to(command);
  command
      .option("--context", arguments->dataset.context,
              "The tokens in a window (default: enough for the longest conversation that the model can hold)")
      .range(1, kMaxContext);
  arguments->chat_template.add_to(command);
  command.option("--packing", arguments->packing, "Fill windows with conversations, or give each its own")
      .choices({"pack", "pad"})
      .show_default();
  command
      .option("--too-long", arguments->too_long, "End a conversation at the last reply that fits, or skip it")
      .choices({"cut", "skip"})
      .show_default();
  arguments->dataset.splitting.add_to(command, "conversation",
                                      "Share conversations out by a hash, or in order");
  add_reading_options(command, *arguments);
  command.examples(
      {"dew-window chat talks.jsonl -t base/ -o data",
       "dew-window chat faq.csv -t base/ -o data --prompt-field Topic --response-field Advice",
       "dew-window chat calls.jsonl -t qwen3/ -o data --tools tools.json",
       "dew-window chat alpaca.json -t tok.json --template plain -o data --context 256",
       "dew-window chat train.jsonl --val valid.jsonl -t base/ -o data --context 512 --packing pad"});
  command.on_run([arguments] { return run(*arguments); });
}

void add_preferences_command(Command tool) {
  const auto arguments = std::make_shared<ChatArguments>();
  arguments->packing = "pad";
  arguments->too_long = "skip";
  PreferenceOptions& pairs = arguments->pairs.emplace();
  Command command = tool.subcommand(
      "preferences", "Encode prompts with a chosen and a rejected reply into a dataset for DPO");
  arguments->dataset.tokenizer.add_to(command).required();
  arguments->dataset.add_output_to(command);
  command
      .option("--context", arguments->dataset.context,
              "Skip a pair with more tokens in its prompt and either reply (default: the model's context)")
      .range(1, kMaxSideContext);
  arguments->chat_template.add_to(command);
  arguments->dataset.splitting.add_to(command, "prompt",
                                      "Share pairs out by a hash of their prompt, or in order");
  command.option("--chosen-field", pairs.chosen_field, "The key of the better reply").value_name("NAME");
  command.option("--rejected-field", pairs.rejected_field, "The key of the worse reply").value_name("NAME");
  add_reading_options(command, *arguments);
  command.examples({"dew-window preferences pairs.jsonl -t base/ -o pairs",
                    "dew-window preferences votes.csv -t base/ -o pairs --prompt-field Ask --chosen-field "
                    "Good --rejected-field Bad",
                    "dew-window preferences endings.jsonl -t gpt2/ -o pairs --template none"});
  command.on_run([arguments, command] {
    command.refuse({"--response-field"}, "is for one reply; give --chosen-field and --rejected-field");
    return run(*arguments);
  });
}

}  // namespace dew
