#include <memory>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "common/input_options.h"
#include "infer/items/decider.h"
#include "io/documents/json_records.h"
#include "io/documents/record_reader.h"
#include "io/file/output.h"
#include "sample/commands.h"
#include "sample/model_arguments.h"

namespace dew {
namespace {

constexpr int64_t kMaxDecisionBytes = 16'000'000;

struct DecideArguments {
  ModelArguments model;
  InputArguments inputs;
  bool json = false;
};

ExitStatus decide(const DecideArguments& arguments, Command command) {
  command.refuse({"--field", "--separator"},
                 "is not for decisions, where each record has its state and questions");
  const Checkpoint checkpoint = arguments.model.open();
  const Codec& codec = checkpoint.info().codec;
  if (codec.find_items() == nullptr) {
    throw DataError(
        "{}: is a model of {}; make a decision model with dew-window decisions and dew-train decision",
        checkpoint.path().string(), codec.terms().subject);
  }
  OpenItemModel open(arguments.model, checkpoint);
  Decider decider(open.model, [](const Json& result) { output::line("{}", to_line(result)); });
  int64_t skipped = 0;
  const auto ask = [&](const Record& record) {
    try {
      decider.add(record.object(), record.place);
    } catch (const DataError& error) {
      if (!arguments.inputs.skips_bad()) {
        decider.flush();
        throw;
      }
      ++skipped;
      decider.add_failure(error.what());
    }
  };

  const InputOptions inputs = arguments.inputs.options("deciding");
  if (inputs.paths.empty() || inputs.paths == std::vector<std::string>{"-"}) {
    // The writer may wait for each answer before it sends the next line.
    JsonRecords lines("-", kMaxDecisionBytes, inputs.encoding);
    while (const std::optional<Record> record = lines.next()) {
      ask(*record);
      if (lines.is_ready()) continue;
      decider.flush();
      output::flush();
    }
  } else {
    for (RecordReader reader(inputs); const std::optional<Record> record = reader.next();) ask(*record);
  }
  decider.finish();
  if (skipped > 0)
    console::warn("skipped {}; each has an error in place of its answers", counted(skipped, "record"));
  return ExitStatus::done;
}

}  // namespace

void add_decide_command(Command tool) {
  Command command = tool.subcommand("decide", "Answer each record's typed questions about its state");
  auto arguments = std::make_shared<DecideArguments>();
  arguments->model.add_to(command, /*extends_context=*/false);
  arguments->inputs.add_to(command, "JSONL, JSON or Parquet files");
  command.flag("--json", arguments->json, "Print one JSON object on each line, as is the default");
  command.examples({"dew-sample decide run tickets.jsonl > answers.jsonl",
                    "dew-sample decide run --weights q8 < tickets.jsonl"});
  command.on_run([arguments, command] { return decide(*arguments, command); });
}

}  // namespace dew
