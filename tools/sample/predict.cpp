#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>

#include "base/progress.h"
#include "common/output_kinds.h"
#include "common/seen_option.h"
#include "common/sequence_arguments.h"
#include "common/table_options.h"
#include "infer/items/label_writer.h"
#include "infer/table/forecaster.h"
#include "infer/table/predictor.h"
#include "infer/table/sequence_writer.h"
#include "objective/items/decision.h"
#include "objective/items/supervised.h"
#include "sample/commands.h"
#include "sample/item_inputs.h"
#include "sample/model_arguments.h"
#include "task/per_task.h"

namespace dew {
namespace {

constexpr int64_t kMaxSteps = 100'000;
constexpr int64_t kMaxPaths = 100'000;
constexpr size_t kMaxQuantiles = 100;
constexpr int64_t kMaxTop = 100;

struct PredictArguments {
  ModelArguments model;
  InputArguments inputs;
  TableArguments table;
  ImageArguments images;
  SequenceArguments sequences;
  TableOutputArguments output;
  PredictionOptions options;
  SeenOption seen;
  std::vector<std::string> quantiles;
  std::optional<int64_t> stride;
  std::optional<double> temperature;
  bool greedy = false;
  bool json = false;
};

std::vector<double> parse_quantiles(const std::vector<std::string>& lists) {
  std::vector<double> shares;
  for (const std::string& text : list_items(lists)) {
    double share = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, share).ptr != end || !(share > 0 && share < 1))
      throw UsageError("--quantiles: takes numbers between 0 and 1, such as 0.1,0.5,0.9, not '{:.40}'", text);
    if (std::ranges::count(shares, share) == 0) shares.push_back(share);
  }
  if (shares.size() > kMaxQuantiles) throw UsageError("--quantiles: takes at most {}", kMaxQuantiles);
  return shares;
}

PredictionOptions prediction_options(const PredictArguments& arguments) {
  PredictionOptions options = arguments.options;
  if (arguments.stride && !options.after_every_event) throw UsageError("--stride: is for --all; drop it");
  if (options.rules.top_p <= 0) throw UsageError("--top-p: must be above 0");
  options.stride = arguments.stride.value_or(1);
  options.quantiles = parse_quantiles(arguments.quantiles);
  const bool draws =
      options.rules.top_k > 0 || options.rules.top_p < 1 || (options.paths && options.quantiles.empty());
  options.rules.temperature = arguments.greedy ? 0 : arguments.temperature.value_or(draws ? 1 : 0);
  if (options.paths > 1 && arguments.temperature == 0)
    throw UsageError("--count: needs a --temperature above 0, or its paths are all the same");
  return options;
}

void predict_labels(const PredictArguments& arguments, Command command, const TableDestination& destination,
                    const Checkpoint& checkpoint) {
  ItemInputs::check_options(command, checkpoint.info().codec, {"--probabilities", "--top", "--format"});
  OpenItemModel open(arguments.model, checkpoint);
  ItemModel& model = open.model;
  if (model.trained_as<DecisionObjective>() != nullptr)
    throw DataError("{}: is a decision model; dew-sample decide asks it questions", model.name);
  if (model.trained_as<SupervisedObjective>() == nullptr) {
    throw DataError("{}: has learnt no labels; dew-train classify --base {} trains it to give some",
                    model.name, arguments.model.model);
  }
  LabelWriter writer(destination, model.schema(), {arguments.options.probabilities, arguments.options.top});
  ItemStream stream(
      model, ItemPasses::Output::predictions,
      [&](const ItemOrigin& origin, std::span<const float> outputs) { writer.add(origin, outputs); });
  ItemInputs{arguments.inputs, arguments.images, arguments.table, destination.path}.feed(model.schema(),
                                                                                         stream);
  writer.finish();
}

template <class Predicting, class Model>
void predict_with(Model& model, const PredictArguments& arguments, const TableDestination& destination) {
  const PredictionOptions options = prediction_options(arguments);
  TableArguments table = arguments.table;
  table.set_inputs(arguments.inputs);
  TableOptions input = table.options();
  input.output = destination.path;
  arguments.sequences.apply_to(model.schema);

  std::optional<PredictionWriter> writer;
  Predicting predictor(model, options, [&](const Prediction& prediction) { writer->add(prediction); });
  SequenceReader reader(model.schema, model.task.read_columns(), input,
                        {.skip_bad = arguments.inputs.skips_bad()});
  writer.emplace(destination, model.schema, reader, predictor.layout(), options);

  Progress progress({.label = "predicting", .unit = "events", .total = reader.rows()});
  for (EventSequence sequence; reader.read(sequence); progress.advance(sequence.events.length()))
    predictor.add(sequence);
  predictor.flush();
  writer->finish();
}

void predict_events(const PredictArguments& arguments, Command command, const TableDestination& destination,
                    const Checkpoint& checkpoint) {
  command.refuse({"--fit", "--range", "--alpha", "--layout", "--field", "--separator"},
                 "is for a model of images or labelled text");
  arguments.model.refuse_text_options(checkpoint.info().codec);
  const std::unique_ptr<Backend> backend = arguments.model.device.open();
  if (is_forecast(checkpoint)) {
    command.refuse({"--exclude-seen", "--include-seen", "--top-k", "--top-p"},
                   "is for labels, and this model forecasts numbers");
    ForecastModel model(checkpoint, *backend);
    return predict_with<Forecaster>(model, arguments, destination);
  }
  TableModel model(checkpoint, *backend);
  if (const std::optional<bool> excludes = arguments.seen.excludes())
    model.task.set_exclude_seen(*excludes, model.schema);
  predict_with<Predictor>(model, arguments, destination);
}

void refuse_to_predict(const PredictArguments& /*arguments*/, Command /*command*/,
                       const TableDestination& /*destination*/, const Checkpoint& checkpoint) {
  throw DataError(
      "{}: is a model of text, which has no labels or columns to predict; dew-sample generate continues text",
      checkpoint.path().string());
}

ExitStatus predict(const PredictArguments& arguments, Command command) {
  constexpr PerTask<decltype(&predict_events)> kPredict{.text = refuse_to_predict,
                                                        .table = predict_events,
                                                        .images = predict_labels,
                                                        .labelled_text = predict_labels};
  TableDestination destination = arguments.output.destination();
  if (arguments.json) destination.format = TableFormat::jsonl;
  const Checkpoint checkpoint = arguments.model.open();
  kPredict.of(checkpoint.info().codec)(arguments, command, destination, checkpoint);
  return ExitStatus::done;
}

void add_choice_options(Command command, PredictArguments& arguments, Option paths) {
  SamplingRules& rules = arguments.options.rules;
  const Option temperature =
      command.option("--temperature", arguments.temperature, "Draw events, in place of taking the likeliest")
          .range(0, 1e6);
  command.option("--top-k", rules.top_k, "Draw from this many of the likeliest labels").range(0, kMaxLabels);
  command.option("--top-p", rules.top_p, "Draw from the likeliest labels up to this mass").range(0, 1);
  command.flag("--greedy", arguments.greedy, "Take the likeliest label, as is the default")
      .excludes(temperature)
      .excludes(paths);
  command.option("--seed", arguments.options.seed, "Keys the random draws").show_default();
}

}  // namespace

void add_predict_command(Command tool) {
  Command command =
      tool.subcommand("predict", "Predict each sequence's next event, or each image's or text's label");
  auto arguments = std::make_shared<PredictArguments>();
  PredictionOptions& options = arguments->options;
  arguments->model.add_to(command, /*extends_context=*/false);
  arguments->inputs.add_to(command, "Tables, images or texts");
  arguments->table.add_reading_to(command);
  arguments->images.add_to(command);
  arguments->sequences.add_to(command);
  const Option all =
      command.flag("--all", options.after_every_event, "Predict after every event, not only the last");
  command.option("--stride", arguments->stride, "With --all, go this many times as fast, with a shorter past")
      .range(1, kMaxModelContext);
  command
      .option("--steps", options.steps,
              "Roll this many events forward (default: 1, or a forecaster's horizon)")
      .range(1, kMaxSteps);
  const Option paths = command.option("--count", options.paths, "Draw this many paths from each sequence")
                           .range(1, kMaxPaths)
                           .excludes(all);
  command
      .option("--quantiles", arguments->quantiles,
              "Add these quantiles of each real target, such as 0.1,0.5,0.9")
      .value_name("A,B");
  arguments->seen.add_to(command);
  add_choice_options(command, *arguments, paths);
  command.flag("--probabilities", options.probabilities, "Add a column for the probability of each label");
  command.option("--top", options.top, "Add this many of the likeliest labels, with their probabilities")
      .range(1, kMaxTop);
  arguments->output.add_to(command);
  command.flag("--json", arguments->json, "The same as --format jsonl");
  guard_output(command, output_kinds::predictions());
  command.examples({"dew-sample predict run new-events.csv > next.csv",
                    "dew-sample predict run new-events.csv --all --probabilities -o next.parquet",
                    "dew-sample predict run new-events.csv --steps 10 --count 100 --seed 7",
                    "dew-sample predict run readings.csv --steps 96 --quantiles 0.1,0.9",
                    "dew-sample predict run purchases.csv --top 10 --exclude-seen",
                    "dew-sample predict run photos/ --top 3"});
  command.on_run([arguments, command] { return predict(*arguments, command); });
}

}  // namespace dew
