#include "common/input_options.h"

#include <algorithm>
#include <array>
#include <utility>

#include "io/input_files.h"

namespace dew {
namespace {

constexpr std::array kNamedFormats = {InputFormat::text, InputFormat::raw, InputFormat::jsonl,
                                      InputFormat::parquet};

bool has_records(InputFormat format) {
  return format == InputFormat::jsonl || format == InputFormat::parquet;
}

bool names_records(const std::vector<std::string>& inputs) {
  return std::ranges::any_of(list_input_files({.paths = inputs}).paths, [](const std::string& path) {
    return has_records(format_of(path, InputFormat::by_extension));
  });
}

}  // namespace

void InputArguments::add_to(Command command, bool or_tables, const std::string& kinds) {
  std::vector<std::string> names;
  names.reserve(kNamedFormats.size());
  for (const InputFormat format : kNamedFormats) names.emplace_back(name_of(format));
  if (or_tables) names.insert(names.end(), {"csv", "tsv"});
  command.option("INPUT", paths_, kinds + ", also as gzip or zstd, or folders; '-' or none means stdin");
  command.option("--input-format", format_, "How to read the inputs (default: by file extension, else text)")
      .choices(names);
  command.option("--field", field_, "The JSONL key or Parquet column that holds the text (default: text)")
      .value_name("KEY");
  command.option("--separator", separator_, "Cut text files into documents here (default: one document each)")
      .value_name("TEXT");
  command.flag("--skip-bad", skip_bad_, "Skip bad records and say how many, instead of stopping");
}

InputOptions InputArguments::options(std::string label, const std::vector<std::string>& other_paths) const {
  InputOptions options{.paths = paths_,
                       .separator = separator_.value_or(""),
                       .skip_bad = skip_bad_,
                       .label = std::move(label)};
  for (const InputFormat format : kNamedFormats) {
    if (format_ == name_of(format)) options.format = format;
  }
  if (format_ && options.format == InputFormat::by_extension)
    throw UsageError("--input-format: {} is for tables and labelled text", *format_);
  if (separator_ && separator_->empty())
    throw UsageError("--separator is empty; give the text between documents");
  if (separator_ && has_records(options.format)) {
    throw UsageError("--separator is for text, and a record or row is a document already; drop it");
  }
  if (!field_) return options;
  options.field = *field_;
  if (!format_ && !names_records(paths_) && !names_records(other_paths)) {
    throw UsageError(
        "--field is for JSONL and Parquet, but no input is named so; add --input-format jsonl or parquet");
  }
  return options;
}

}  // namespace dew
