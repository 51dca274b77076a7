#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/command.h"
#include "common/input_options.h"
#include "io/table/options.h"
#include "io/table/writer.h"

namespace dew {

/// Cuts each of `lists` at its commas, but for those after a backslash.
std::vector<std::string> list_items(const std::vector<std::string>& lists);

/// The arguments of a command that reads tables: INPUT..., --input-format, --encoding, and how to read cells.
class TableArguments {
 public:
  /// This object must outlive the parse.
  void add_to(Command command);
  /// The options for reading cells only, for a command that already has InputArguments.
  void add_reading_to(Command command);
  /// After the parse: copies INPUT, --input-format and --encoding.
  void set_inputs(const InputArguments& inputs);

  /// After the parse. The caller adds `output` and `expected_columns`.
  TableOptions options() const;

 private:
  std::vector<std::string> paths_;
  std::optional<std::string> format_;
  EncodingOption encoding_;
  std::vector<std::string> header_;
  std::optional<std::string> delimiter_;
  std::optional<std::string> quotes_;
  std::optional<std::string> decimal_mark_;
  std::optional<std::string> date_order_;
  std::vector<std::string> missing_words_;
};

/// The arguments of a command that writes a table: -o and --format.
class TableOutputArguments {
 public:
  /// This object must outlive the parse.
  void add_to(Command command, const std::string& help = "The file to write (default: stdout)");

  /// After the parse.
  TableDestination destination() const;

 private:
  std::string path_;
  std::optional<std::string> format_;
};

}  // namespace dew
