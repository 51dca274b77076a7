#include "common/table_options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "io/file/text_encoding.h"

namespace dew {
namespace {

constexpr std::array kTableFormats = {TableFormat::csv, TableFormat::tsv, TableFormat::jsonl,
                                      TableFormat::parquet};
constexpr std::array kDecimalMarks = {DecimalMark::point, DecimalMark::comma};
constexpr std::array kDateOrders = {DateOrder::dmy, DateOrder::mdy, DateOrder::ymd};
constexpr std::array kQuoteRules = {Quotes::csv, Quotes::literal};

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

std::string delimiter_named(std::string name) {
  if (name == "tab") return "\t";
  if (name == "comma") return ",";
  if (name == "semicolon") return ";";
  if (name == "space") return " ";
  for (size_t at = 0; (at = name.find("\\t")) != std::string::npos;) name.replace(at, 2, "\t");
  // A word is more likely a misspelt name than a delimiter.
  const bool is_word =
      std::ranges::all_of(name, [](unsigned char letter) { return std::isalnum(letter) != 0; });
  if (!is_word && name.find_first_of("\"\r\n") == std::string::npos && !find_invalid_utf8(name)) return name;
  throw UsageError(
      "--delimiter is '{}'; give the marks between cells, such as '|' or '::', or tab, comma, semicolon or "
      "space",
      name);
}

}  // namespace

std::vector<std::string> list_items(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    items.emplace_back();
    for (const char letter : list) {
      std::string& item = items.back();
      if (letter == ',' && item.ends_with('\\')) {
        item.back() = letter;
      } else if (letter == ',') {
        items.emplace_back();
      } else if (letter != ' ' || !item.empty()) {
        item += letter;
      }
    }
  }
  return items;
}

void TableArguments::add_to(Command command) {
  command.option(
      "INPUT", paths_,
      "CSV, TSV, JSONL or Parquet files, also as gzip or zstd, or folders; '-' or none means stdin");
  command
      .option("--input-format", format_, "How to read the inputs (default: by file extension, else content)")
      .choices(names_of(kTableFormats));
  encoding_.add_to(command);
  add_reading_to(command);
}

void TableArguments::set_inputs(const InputArguments& inputs) {
  paths_ = inputs.paths();
  format_ = inputs.format();
  encoding_ = inputs.encoding();
  if (format_ && !chosen(kTableFormats, format_))
    throw UsageError("--input-format: a table is csv, tsv, jsonl or parquet, not {}", *format_);
}

void TableArguments::add_reading_to(Command command) {
  command.option("--header", header_, "The names of the columns, for CSV with no header row")
      .value_name("A,B");
  command
      .option("--delimiter", delimiter_,
              "What parts the cells of CSV, such as ';', '::' or tab (default: found)")
      .value_name("TEXT");
  command
      .option("--quotes", quotes_, "Whether quotes enclose cells, or are part of the text (default: found)")
      .choices(names_of(kQuoteRules));
  command
      .option("--decimal", decimal_mark_, "The decimal mark, where the numbers leave it open, as 1,234 does")
      .choices(names_of(kDecimalMarks));
  command.option("--date-order", date_order_, "The order of day, month and year in a date such as 03/04/2024")
      .choices(names_of(kDateOrders));
  command
      .option("--missing", missing_words_,
              "A word that means no value, in place of N/A, NaN, null and the like; may be repeated")
      .value_name("WORD");
}

TableOptions TableArguments::options() const {
  TableOptions options{.paths = paths_,
                       .format = chosen(kTableFormats, format_),
                       .quotes = chosen(kQuoteRules, quotes_),
                       .header = list_items(header_),
                       .decimal_mark = chosen(kDecimalMarks, decimal_mark_),
                       .date_order = chosen(kDateOrders, date_order_),
                       .encoding = encoding_.name()};
  if (!options.header.empty() && std::ranges::all_of(options.header, &std::string::empty))
    throw UsageError("--header: names no column; give the names in order, as in user,item,time");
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
