#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/console.h"
#include "base/printable.h"
#include "base/progress.h"
#include "common/input_options.h"
#include "common/special_option.h"
#include "infer/document_ids.h"
#include "infer/generate/request.h"
#include "infer/items/item_model.h"
#include "infer/score/choices.h"
#include "infer/score/scoring.h"
#include "io/documents/json_records.h"
#include "sample/commands.h"
#include "sample/model_arguments.h"
#include "sample/score_answers.h"
#include "sample/score_report.h"
#include "sample/score_table.h"
#include "task/per_task.h"
#include "task/task.h"
#include "task/validation.h"
namespace dew {
namespace {

struct ScoreArguments {
  ModelArguments model;
  InputArguments inputs;
  std::optional<std::string> data;
  std::optional<std::string> split;
  std::optional<std::string> choices;
  std::optional<std::string> delimiter;
  AnswerArguments answers;
  ScoreTableArguments table;
  SlidingWindow window;
  SpecialOption special;
  bool per_token = false;
  bool per_document = false;
  bool json = false;
};

/// Those of a document with no token are null.
Json metrics_of(const Score& score) {
  return {{"loss", score.loss()},
          {"perplexity", score.perplexity()},
          {"bits_per_byte", score.bits_per_byte()},
          {"accuracy", score.accuracy()},
          {"tokens", std::llround(score.tokens)}};
}

/// `sources` is null for a dataset. `unit` is what the metrics are grouped by.
ScoreListener details(const ScoreArguments& arguments, const Tokenizer& tokenizer, DocumentSources* sources,
                      const char* unit, ScoreReport& report) {
  ScoreListener listener;
  if (arguments.per_token) {
    listener.on_token = [&, unit](const ScoredToken& token) {
      report.record({{unit, token.document},
                     {"position", token.position},
                     {"id", token.id},
                     {"text", tokenizer.token_bytes(token.id)},
                     {"logprob", shortest(token.score.logprob)},
                     {"top", token.score.is_top}});
    };
  }
  if (arguments.per_document) {
    listener.on_document = [&, unit, sources](int64_t document, const Score& score) {
      Json fields = {{unit, document}};
      if (sources != nullptr) fields["source"] = sources->path_of(document);
      fields.update(metrics_of(score));
      fields["logprob"] = 0 - score.nats;
      report.record(fields);
    };
  }
  return listener;
}

void report_totals(const Score& total, const ScoreReport& report) {
  report.totals(metrics_of(total), {{"loss", fmt::format("{:.4f}", total.loss())},
                                    {"perplexity", fmt::format("{:.5g}", total.perplexity())},
                                    {"bits per byte", fmt::format("{:.4f}", total.bits_per_byte())},
                                    {"accuracy", percent(total.accuracy())},
                                    {"tokens", std::to_string(std::llround(total.tokens))}});
}

void score_text(const ScoreArguments& arguments, Command command, const Checkpoint& checkpoint,
                ScoreReport& report) {
  command.refuse({"--delimiter"}, "is for questions or a table; add --choices FILE");
  DocumentReader documents(arguments.inputs.options("scoring"));
  DocumentSources sources(documents);
  OpenModel open(arguments.model, OpenModel::causal_source(arguments.model, checkpoint));
  const ScoreListener listener = details(arguments, open.model.tokenizer, &sources, "document", report);
  report_totals(score_documents(open.model, documents, arguments.window, listener, arguments.special.mode()),
                report);
}

void refuse_details(const ScoreArguments& arguments) {
  if (arguments.per_token || arguments.per_document)
    throw UsageError("--per-token and --per-document are for models that continue text; drop them");
}

/// A confusion matrix is only for --json.
void report_metrics(const Metrics& metrics, const ScoreReport& report) {
  std::vector<std::vector<std::string>> table;
  table.reserve(metrics.scalars.size());
  for (const Metrics::Scalar& one : metrics.scalars)
    table.push_back({printable(one.name),
                     one.is_count ? fmt::format("{:.0f}", one.value) : fmt::format("{:.5g}", one.value)});
  report.totals(metrics.to_json(), table);
}

void score_by_objective(const ScoreArguments& arguments, const Checkpoint& checkpoint, const Dataset& dataset,
                        ScoreReport& report) {
  require_codec(dataset, checkpoint.info().codec, arguments.model.model);
  arguments.model.refuse_text_options(checkpoint.info().codec);
  refuse_details(arguments);
  const std::unique_ptr<Backend> backend = arguments.model.device.open();
  report_metrics(validate(checkpoint, *backend, dataset, arguments.split.value_or("val"),
                          arguments.table.scoring(arguments.window.stride)),
                 report);
}

void score_raw_table(const ScoreArguments& arguments, Command command, const Checkpoint& checkpoint,
                     ScoreReport& report) {
  const Codec& codec = checkpoint.info().codec;
  arguments.model.refuse_text_options(codec);
  command.refuse({"--per-token", "--per-document"}, "is for models that continue text; use --per-event");
  command.refuse({"--window", "--field", "--separator", "--allow-special", "--literal-special"},
                 "is for text inputs");
  const std::unique_ptr<Backend> backend = arguments.model.device.open();
  TableScore score(checkpoint, *backend, arguments.table.scoring(arguments.window.stride));
  report_metrics(score_table(arguments.table, arguments.answers.conversations.table_arguments(),
                             arguments.inputs, codec.schema(), score, report),
                 report);
}

void score_text_dataset(const ScoreArguments& arguments, const Checkpoint& checkpoint, const Dataset& dataset,
                        ScoreReport& report) {
  if (arguments.window.stride)
    throw UsageError("--stride: is for text inputs and for a dataset of a table; drop it");
  // The tokenizers are compared later, since one may extend the other.
  require_same_task(dataset, checkpoint.info().codec, arguments.model.model);
  const std::string split = arguments.split.value_or("val");
  OpenModel open(arguments.model, arguments.model.source(checkpoint));
  LanguageModel& model = open.model;
  if (model.is_causal && dataset.as<TextDataset>().manifest().holds_pairs()) {
    refuse_details(arguments);
    return report_metrics(score_pairs(model, dataset, split), report);
  }
  if (model.is_causal) {
    const char* unit = dataset.chat_template() ? "conversation" : "window";
    const ScoreListener listener = details(arguments, model.tokenizer, nullptr, unit, report);
    return report_totals(score_split(model, dataset.as<TextDataset>(), split, listener), report);
  }
  refuse_details(arguments);
  Metrics metrics = Validation(checkpoint, model.config, dataset, split, {}).run(model.weights);
  metrics.add_count("tokens", metrics.find("targets").value());
  report_metrics(metrics, report);
}

void score_dataset(const ScoreArguments& arguments, const Checkpoint& checkpoint, const Dataset& dataset,
                   ScoreReport& report) {
  constexpr PerTask<decltype(&score_text_dataset)> kScore{.text = score_text_dataset,
                                                          .table = score_by_objective,
                                                          .images = score_by_objective,
                                                          .labelled_text = score_by_objective};
  kScore.of(checkpoint.info().codec)(arguments, checkpoint, dataset, report);
}

/// All of them, so that a bad line is found before the long work starts.
std::vector<Question> read_questions(JsonRecords& lines, const LanguageModel& model,
                                     const ScoreArguments& arguments, bool skip_bad) {
  std::vector<Question> questions;
  std::string first_fault;
  int64_t skipped = 0;
  while (const std::optional<Record> line = lines.next()) {
    try {
      questions.push_back(read_question(model, line->object(), line->place, arguments.delimiter));
      questions.back().line = line->number;
    } catch (const DataError& error) {
      if (!skip_bad) throw;
      if (++skipped == 1) first_fault = error.what();
    }
  }
  if (skipped > 0) console::warn("skipped {} of the questions, starting with {}", skipped, first_fault);
  if (questions.empty()) throw DataError("{}: holds no question", *arguments.choices);
  return questions;
}

void score_choices(const ScoreArguments& arguments, bool skip_bad, ScoreReport& report) {
  JsonRecords lines(*arguments.choices, kMaxPromptBytes, arguments.inputs.encoding().name());
  OpenModel open(arguments.model);
  const std::vector<Question> questions = read_questions(lines, open.model, arguments, skip_bad);
  std::optional<Progress> progress;
  progress.emplace(Progress::Task{.label = "scoring", .unit = "questions", .total = std::ssize(questions)});
  double right = 0;
  double right_per_character = 0;
  answer_questions(open.model, questions, [&](const Question& question, const Answer& answer) {
    right += answer.best == question.label ? 1 : 0;
    right_per_character += answer.best_per_character == question.label ? 1 : 0;
    progress->advance(1);
    if (!arguments.per_document) return;
    Json fields = question.id.empty() ? Json::object() : Json{{"id", parse_json(question.id, "id")}};
    fields.update({{"line", question.line},
                   {"label", question.label},
                   {"choice", answer.best},
                   {"choice_norm", answer.best_per_character},
                   {"logprobs", answer.logprobs}});
    report.record(fields);
  });
  progress.reset();
  const auto count = static_cast<double>(questions.size());
  report.totals({{"accuracy", right / count},
                 {"accuracy_norm", right_per_character / count},
                 {"questions", questions.size()}},
                {{"accuracy", percent(right / count)},
                 {"accuracy, normalised", percent(right_per_character / count)},
                 {"questions", std::to_string(questions.size())}});
}

void check_combination(const ScoreArguments& arguments, const InputOptions& inputs) {
  const bool has_text =
      !inputs.paths.empty() || inputs.format != InputFormat::by_extension || !inputs.separator.empty();
  const auto refuse = [](bool holds, std::string_view message) {
    if (holds) throw UsageError("{}", message);
  };
  refuse(arguments.split && !arguments.data, "--split: names a part of a dataset; add --data DIR");
  refuse(arguments.delimiter && arguments.data,
         "--delimiter: is for questions or a table; add --choices FILE");
  refuse(arguments.data && (has_text || inputs.skip_bad), "--data: give a dataset or text inputs, not both");
  refuse(arguments.choices && (has_text || arguments.data),
         "--choices: give questions or other inputs, not both");
  refuse(arguments.choices && arguments.per_token, "--per-token: is not for --choices; use --per-document");
  refuse((arguments.data && arguments.window.length) ||
             (arguments.choices && (arguments.window.length || arguments.window.stride)),
         "--window and --stride are for text inputs; drop them");
  refuse((arguments.data || arguments.choices) && arguments.special.mode() != SpecialText::checked,
         "--allow-special and --literal-special are for text inputs; drop them");
}

ExitStatus score(const ScoreArguments& arguments, Command command) {
  constexpr PerTask<decltype(&score_text)> kScoreInputs{
      .text = score_text, .table = score_raw_table, .images = score_text, .labelled_text = score_text};
  constexpr PerTask<bool> kIsTable{.text = false, .table = true, .images = false, .labelled_text = false};
  const InputOptions inputs = arguments.inputs.options("scoring");
  check_combination(arguments, inputs);
  const auto refuse_table_options = [&](bool is_table) {
    if (!is_table) command.refuse({"--exclude-seen", "--include-seen"}, "is for a model of a table");
    if (is_table && !arguments.data) return;
    command.refuse({"--per-event", "--id", "--no-id", "--order", "--header", "--quotes", "--decimal",
                    "--date-order", "--missing"},
                   "is for a model of a table, with the table itself as INPUT");
  };
  ScoreReport report(arguments.json);
  if (arguments.choices) {
    refuse_table_options(false);
    score_choices(arguments, inputs.skip_bad, report);
    return ExitStatus::done;
  }
  const Checkpoint checkpoint = arguments.model.open();
  refuse_table_options(kIsTable.of(checkpoint.info().codec));
  if (arguments.data) {
    score_dataset(arguments, checkpoint, *Dataset::open(*arguments.data), report);
  } else {
    kScoreInputs.of(checkpoint.info().codec)(arguments, command, checkpoint, report);
  }
  return ExitStatus::done;
}

}  // namespace

void add_score_command(Command tool) {
  Command command =
      tool.subcommand("score", "Measure how well a model predicts a dataset, text, a table or answers");
  auto arguments = std::make_shared<ScoreArguments>();
  arguments->model.add_to(command);
  arguments->inputs.add_to(command);
  arguments->special.add_to(command);
  command.option("--window", arguments->window.length,
                 "Tokens to read at once (default: the model's context)");
  command.option("--stride", arguments->window.stride,
                 "How far the window slides (default: its length, and 1 for a table)");
  command.option("--data", arguments->data, "A dataset folder, in place of INPUT").value_name("DIR");
  command.option("--split", arguments->split, "The dataset's split (default: val)").value_name("NAME");
  command.option("--choices", arguments->choices, "JSONL of context, choices and label, in place of INPUT")
      .value_name("FILE");
  command.flag("--per-token", arguments->per_token, "Also print each token's log-probability");
  command.flag("--per-document", arguments->per_document, "Also print each document's or question's result");
  arguments->table.add_to(command);
  command.flag("--json", arguments->json, "Print JSON, one object per line; the last has the totals");
  const std::vector<std::string> others = command.option_names();
  arguments->answers.add_to(command);
  command.examples(
      {"dew-sample score run --data data", "dew-sample score run:best book.txt --stride 128 --json",
       "echo 'The cat sat' | dew-sample score run --per-token", "dew-sample score run events.csv --per-event",
       "dew-sample score run --choices questions.jsonl",
       "dew-sample score run --answers test.jsonl --json-schema reply.json",
       R"(dew-sample score run --answers sums.jsonl --extract '-?\d+(?:,\d{3})*(?:\.\d+)?' --per-document)"});
  command.on_run([arguments, command, others] {
    arguments->delimiter = command.value_of("--delimiter");
    if (!arguments->answers.file) {
      std::vector<std::string> allowed = others;
      allowed.insert(allowed.end(),
                     {"--delimiter", "--header", "--quotes", "--decimal", "--date-order", "--missing"});
      command.refuse_all_but(allowed, "is for --answers");
      return score(*arguments, command);
    }
    command.refuse({"--data", "--split", "--choices", "--window", "--stride", "--field", "--separator",
                    "--allow-special", "--literal-special", "--per-token", "--per-event", "--id", "--no-id",
                    "--order", "--exclude-seen", "--include-seen"},
                   "is not for --answers");
    if (!arguments->inputs.paths().empty()) throw UsageError("--answers: give one file, and no other input");
    ScoreReport report(arguments->json);
    score_answers(arguments->answers, arguments->model, arguments->inputs, arguments->per_document, report);
    return ExitStatus::done;
  });
}

}  // namespace dew
