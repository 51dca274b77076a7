#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/command.h"
#include "io/table/options.h"
#include "io/table/writer.h"

namespace dew {

/// The arguments of a command that reads tables: INPUT..., --input-format, --delimiter, --decimal,
/// --date-order, --encoding and --missing.
class TableArguments {
 public:
  /// This object must outlive the parse.
  void add_to(Command command);
  /// All but INPUT and --input-format, for a command that has those for text too.
  void add_reading_to(Command command);
  /// Takes those two from there, after the parse.
  void set_inputs(std::vector<std::string> paths, std::optional<std::string> format);
  bool has_reading_options() const {
    return delimiter_ || decimal_mark_ || date_order_ || encoding_ || !missing_words_.empty();
  }

  /// After the parse. The caller adds `output` and `expected_columns`.
  TableOptions options() const;

 private:
  std::vector<std::string> paths_;
  std::optional<std::string> format_;
  std::optional<std::string> delimiter_;
  std::optional<std::string> decimal_mark_;
  std::optional<std::string> date_order_;
  std::optional<std::string> encoding_;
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
