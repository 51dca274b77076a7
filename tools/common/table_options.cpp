#include "common/table_options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace dew {
namespace {

constexpr std::array kTableFormats = {TableFormat::csv, TableFormat::tsv, TableFormat::jsonl,
                                      TableFormat::parquet};
constexpr std::array kDecimalMarks = {DecimalMark::point, DecimalMark::comma};
constexpr std::array kDateOrders = {DateOrder::dmy, DateOrder::mdy, DateOrder::ymd};
constexpr std::array kTextEncodings = {TextEncoding::utf8, TextEncoding::utf16le, TextEncoding::utf16be,
                                       TextEncoding::windows1252};

template <class Choice, size_t Count>
std::vector<std::string> names_of(const std::array<Choice, Count>& choices) {
  std::vector<std::string> names;
  names.reserve(Count);
  for (const Choice choice : choices) names.emplace_back(name_of(choice));
  return names;
}

template <class Choice, size_t Count>
std::optional<Choice> chosen(const std::array<Choice, Count>& choices,
                             const std::optional<std::string>& name) {
  const auto found = std::ranges::find_if(choices, [&](Choice choice) { return name == name_of(choice); });
  return found == choices.end() ? std::nullopt : std::optional(*found);
}

char delimiter_named(const std::string& name) {
  if (name == "tab" || name == "\\t" || name == "\t") return '\t';
  if (name == "comma") return ',';
  if (name == "semicolon") return ';';
  if (name == "space" || name == " ") return ' ';
  if (name.size() == 1 && std::ispunct(static_cast<unsigned char>(name.front())) != 0 && name != "\"") {
    return name.front();
  }
  throw UsageError("--delimiter is '{}'; give one punctuation mark, or tab, comma, semicolon or space", name);
}

}  // namespace

void TableArguments::add_to(Command command) {
  command.option(
      "INPUT", paths_,
      "CSV, TSV, JSONL or Parquet files, also as gzip or zstd, or folders; '-' or none means stdin");
  command
      .option("--input-format", format_, "How to read the inputs (default: by file extension, else content)")
      .choices(names_of(kTableFormats));
  add_reading_to(command);
}

void TableArguments::set_inputs(std::vector<std::string> paths, std::optional<std::string> format) {
  if (format && !chosen(kTableFormats, format))
    throw UsageError("--input-format: a table is csv, tsv, jsonl or parquet, not {}", *format);
  paths_ = std::move(paths);
  format_ = std::move(format);
}

void TableArguments::add_reading_to(Command command) {
  command
      .option("--delimiter", delimiter_, "What parts the cells of CSV, such as ';' or tab (default: found)")
      .value_name("CHAR");
  command
      .option("--decimal", decimal_mark_, "The decimal mark, where the numbers leave it open, as 1,234 does")
      .choices(names_of(kDecimalMarks));
  command.option("--date-order", date_order_, "The order of day, month and year in a date such as 03/04/2024")
      .choices(names_of(kDateOrders));
  command.option("--encoding", encoding_, "The encoding of CSV (default: found)")
      .choices(names_of(kTextEncodings));
  command
      .option("--missing", missing_words_,
              "A word that means no value, in place of N/A, NaN, null and the like; may be repeated")
      .value_name("WORD");
}

TableOptions TableArguments::options() const {
  TableOptions options{.paths = paths_,
                       .format = chosen(kTableFormats, format_),
                       .decimal_mark = chosen(kDecimalMarks, decimal_mark_),
                       .date_order = chosen(kDateOrders, date_order_),
                       .encoding = chosen(kTextEncodings, encoding_)};
  if (delimiter_) options.delimiter = delimiter_named(*delimiter_);
  if (!missing_words_.empty()) options.missing_words = missing_words_;
  return options;
}

void TableOutputArguments::add_to(Command command, const std::string& help) {
  command.option("-o,--output", path_, help).value_name("FILE");
  command.option("--format", format_, "How to write it (default: by file extension, else csv)")
      .choices(names_of(kTableFormats));
}

TableDestination TableOutputArguments::destination() const {
  return {.path = path_, .format = chosen(kTableFormats, format_)};
}

}  // namespace dew
