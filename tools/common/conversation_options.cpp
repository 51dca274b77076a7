#include "common/conversation_options.h"

#include <utility>

namespace dew {

void ConversationArguments::add_keys_to(Command command) {
  command
      .option("--prompt-field", options_.prompt_fields,
              "The key of the user's message, or of a list of messages; several are joined")
      .value_name("NAME");
  command.option("--response-field", options_.response_field, "The key of the reply").value_name("NAME");
  command.option("--ignore-field", options_.ignored_fields, "A key to read as if it were absent; repeatable")
      .value_name("NAME");
  command
      .option("--reasoning", reasoning_,
              "Put a reply's reasoning in <think> tags, if the template has no place for it, or leave it out")
      .choices({"think", "drop"});
}

void ConversationArguments::add_to(Command command) {
  add_keys_to(command);
  command.option("--input-format", format_, "Read the inputs as this, whatever their names")
      .choices({"jsonl", "json", "csv", "tsv", "parquet"});
  encoding_.add_to(command);
  table_.add_reading_to(command);
}

void ConversationArguments::add_beside_inputs(Command command) {
  add_keys_to(command);
  table_.add_reading_to(command);
}

void ConversationArguments::set_inputs(const InputArguments& inputs) {
  format_ = inputs.format();
  encoding_ = inputs.encoding();
  if (format_ == "text" || format_ == "raw")
    throw UsageError("--input-format: conversations are jsonl, json, csv, tsv or parquet, not {}", *format_);
}

void ConversationArguments::add_learning_to(Command command) {
  command
      .option("--mark-field", options_.mark_field,
              "A key that is false or 0 where a reply is not to be learnt")
      .value_name("NAME");
  command.flag("--learn-empty", options_.learns_empty, "Learn empty replies too");
}

ConversationOptions ConversationArguments::options() const {
  ConversationOptions options = options_;
  if (reasoning_) options.reasoning = reasoning_ == "think" ? Reasoning::think : Reasoning::drop;
  return options;
}

InputOptions ConversationArguments::input(std::vector<std::string> paths) const {
  InputOptions input{.paths = std::move(paths), .encoding = encoding_.name()};
  if (format_) input.format = format_ == "parquet" ? InputFormat::parquet : InputFormat::jsonl;
  return input;
}

TableOptions ConversationArguments::table() const {
  TableOptions table = table_.options();
  table.encoding = encoding_.name();
  if (format_ == "csv" || format_ == "tsv")
    table.format = format_ == "csv" ? TableFormat::csv : TableFormat::tsv;
  table.expected_columns = options_.prompt_fields;
  if (options_.response_field) table.expected_columns.push_back(*options_.response_field);
  return table;
}

}  // namespace dew
