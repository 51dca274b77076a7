#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <memory>
#include <optional>

#include "base/printable.h"
#include "common/input_options.h"
#include "infer/generate/generator.h"
#include "infer/generate/request_lines.h"
#include "interop/model_template.h"
#include "io/documents/json_records.h"
#include "io/file/byte_stream.h"
#include "io/file/output.h"
#include "sample/commands.h"
#include "sample/completion_printer.h"
#include "sample/drawing.h"
#include "sample/model_arguments.h"
#include "sample/request_file.h"
#include "sample/request_options.h"
#include "task/per_task.h"

namespace dew {
namespace {

constexpr const char* kTruncateHelp = "Keep the end of a prompt that is longer than the context";
constexpr const char* kSpecialHelp = "Read the name of a special token in a prompt as that token";

struct GenerateArguments {
  ModelArguments model;
  std::vector<std::string> prompt;  // a model of text takes the last, as with any option
  std::optional<std::string> prompts;
  EncodingOption encoding;
  RequestOptions request;
  GeneratorLimits limits;
  DrawingArguments drawing;
  bool json = false;
  bool stats = false;
};

struct LogitsArguments {
  ModelArguments model;
  std::string prompt;
  RequestSettings settings{.max_new_tokens = 1};
};

std::string read_prompt(const std::string& argument) {
  if (argument != "-") return argument;
  File input = File::standard_input();
  std::string text = read_all(input, kMaxPromptBytes);
  return text.substr(text.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0);
}

void generate_from_file(const GenerateArguments& arguments, const RequestSettings& flags,
                        const ModelSource& source) {
  RequestFile lines(*arguments.prompts, arguments.encoding.name());
  OpenModel open(arguments.model, source);
  make_request(open.model, {0}, flags);  // checks the flags, so that no line is blamed for them
  const CompletionPrinter printer(open.model.tokenizer, /*json=*/true);
  const auto read = [&](const Record& line, const Json& record) {
    PromptLine asked = read_prompt_line(open.model, record, line.place, flags);
    const auto print = [&, origin = Origin::of(line, record, std::move(asked.copied))](
                           const Request& request, const Completion& completion) {
      printer.print(origin, request, completion);
    };
    return LineJob{{std::move(asked.request)}, print};
  };
  std::optional<ChatRequests> conversations;
  const auto chat = [&]() -> ChatRequests& {
    if (!conversations) conversations.emplace(open.model, choose_chat_template({}, arguments.model.model));
    return *conversations;
  };
  answer_lines(
      lines, open.model,
      {.read = read, .chat = chat, .flags = flags, .limits = arguments.limits, .stats = arguments.stats});
}

Request request_for(const LanguageModel& model, const std::string& prompt, const RequestSettings& flags) {
  return make_request(model, prompt_ids(model, read_prompt(prompt), flags.allow_special), flags);
}

void generate_from_prompt(const GenerateArguments& arguments, const RequestSettings& flags,
                          const ModelSource& source) {
  OpenModel open(arguments.model, source);
  const Request request =
      request_for(open.model, arguments.prompt.empty() ? "" : arguments.prompt.back(), flags);
  const bool json = arguments.json || flags.logprobs;
  Generator generator(open.model, arguments.limits);
  const CompletionPrinter printer(open.model.tokenizer, json);
  CutSamples cut_samples;
  const auto on_text = [&](std::string_view text) { printer.print_text(text); };
  const auto on_completion = [&](const Completion& completion) {
    printer.print({}, request, completion);
    cut_samples.add(request, completion);
  };
  for (generator.submit(request, "--prompt"); !generator.is_idle(); output::flush())
    generator.step({on_text, on_completion});
  cut_samples.warn();
  if (arguments.stats) print_stats(generator.stats(), json);
}

std::vector<std::string> captions_of(const GenerateArguments& arguments) {
  std::vector<std::string> captions;
  std::ranges::transform(arguments.prompt, std::back_inserter(captions), read_prompt);
  if (!arguments.prompts) return captions;
  JsonRecords lines(*arguments.prompts, kMaxPromptBytes, arguments.encoding.name());
  while (const std::optional<Record> line = lines.next()) {
    const Json record = line->object();
    for (const auto& entry : record.items()) {
      if (entry.key() != "prompt")
        throw DataError(R"({}: has the key {}, and a model of images takes only "prompt"; drop it)",
                        line->place, shown(entry.key()));
    }
    const Json prompt = record.value("prompt", Json());
    if (!prompt.is_string()) throw DataError(R"({}: needs a text under "prompt")", line->place);
    captions.push_back(prompt);
  }
  if (captions.empty()) throw DataError("{}: holds no prompt", *arguments.prompts);
  return captions;
}

void generate_images(const GenerateArguments& arguments, Command command, const RequestSettings& flags,
                     const Checkpoint& checkpoint) {
  std::vector<std::string> allowed = DrawingArguments::kNames;
  allowed.insert(allowed.end(), {"--prompt", "--prompts", "--encoding", "--count", "--seed", "--device"});
  command.refuse_all_but(allowed, "is not for a model of images");
  const std::unique_ptr<Backend> backend = arguments.model.device.open();
  ItemModel model(checkpoint, *backend);
  if (arguments.drawing.output.ends_with(".npy"))
    command.refuse({"--grid-columns", "--strip"}, "is not for a .npy");
  if (model.schema().image.value().frames == 1) command.refuse({"--strip"}, "is for a model of clips");
  draw_images(model, arguments.drawing, captions_of(arguments), flags.count, flags.seed);
}

/// Refuses any but a language model.
void generate_text(const GenerateArguments& arguments, Command command, const RequestSettings& flags,
                   const Checkpoint& checkpoint) {
  command.refuse(DrawingArguments::kNames, "is for a model of images");
  (arguments.prompts ? generate_from_file : generate_from_prompt)(
      arguments, flags, OpenModel::causal_source(arguments.model, checkpoint));
}

ExitStatus generate(const GenerateArguments& arguments, Command command) {
  constexpr PerTask<decltype(&generate_text)> kGenerate{.text = generate_text,
                                                        .table = generate_text,
                                                        .images = generate_images,
                                                        .labelled_text = generate_text};
  if (!arguments.prompts) command.refuse({"--encoding"}, "is for --prompts");
  const RequestSettings flags = arguments.request.settings();
  const Checkpoint checkpoint = arguments.model.open();
  kGenerate.of(checkpoint.info().codec)(arguments, command, flags, checkpoint);
  return ExitStatus::done;
}

ExitStatus logits(const LogitsArguments& arguments) {
  OpenModel open(arguments.model);
  const Request request = request_for(open.model, arguments.prompt, arguments.settings);
  Decoder decoder(open.model);
  decoder.check_room(std::ssize(request.prompt), "--prompt");
  decoder.reserve(std::ssize(request.prompt));
  const Decoder::Feed feed{.ids = request.prompt};
  decoder.run({&feed, 1});
  output::line("[{}]", fmt::join(decoder.logits(0), ","));
  return ExitStatus::done;
}

}  // namespace

void add_generate_command(Command tool) {
  Command command = tool.subcommand("generate", "Continue a prompt or a file of them, or draw images");
  auto arguments = std::make_shared<GenerateArguments>();
  arguments->model.generates = true;
  arguments->model.add_to(command);
  const Option prompt =
      command.option("--prompt", arguments->prompt,
                     "The text to continue, or one of those to draw; '-' reads it from stdin");
  command
      .option("--prompts", arguments->prompts,
              R"(JSONL with {"prompt": ...} on each line, or an OpenAI batch; '-' is stdin)")
      .value_name("FILE")
      .excludes(prompt);
  arguments->encoding.add_to(command);
  command.flag("--allow-special", arguments->request.given.allow_special, kSpecialHelp);
  arguments->request.add_to(command);
  command.option("--count", arguments->request.given.count, "How many samples of each prompt").show_default();
  command.option("--logprobs", arguments->request.given.logprobs,
                 "Print JSON with each token's log-probability and its N likeliest rivals");
  command.flag("--truncate", arguments->request.given.truncate, kTruncateHelp);
  add_limit_options(command, arguments->limits);
  command.flag("--json", arguments->json, "Print JSON, one object per sample, as --prompts always does");
  command.flag("--stats", arguments->stats, "End with the prefill and decode rates, on stderr");
  arguments->drawing.add_to(command);
  command.examples({"dew-sample generate run --prompt \"The\" --temperature 0.8 --top-p 0.95",
                    "dew-sample generate run:best --count 8 --stop $'\\n' --json",
                    "head -c 200 book.txt | dew-sample generate run --prompt - --greedy",
                    "dew-sample generate run --prompts prompts.jsonl --stats > answers.jsonl",
                    "dew-sample generate run --class Sandal --count 16 --steps 20 --guidance 3 -o grid.png"});
  command.on_run([arguments, command] { return generate(*arguments, command); });
}

void add_logits_command(Command tool) {
  Command command =
      tool.subcommand("logits", "Print the logits of the token after a prompt, as a JSON array");
  auto arguments = std::make_shared<LogitsArguments>();
  arguments->model.add_to(command);
  command.option("--prompt", arguments->prompt, "The text before that token; '-' reads it from stdin")
      .required();
  command.flag("--truncate", arguments->settings.truncate, kTruncateHelp);
  command.flag("--allow-special", arguments->settings.allow_special, kSpecialHelp);
  command.examples({"dew-sample logits run --prompt \"The\" | jq 'index(max)'"});
  command.on_run([arguments] { return logits(*arguments); });
}

}  // namespace dew
