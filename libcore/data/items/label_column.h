#pragma once

#include "data/items/item_writer.h"
#include "io/table/reader.h"

namespace dew {

enum class LabelType : uint8_t { found, classes, number, caption };

/// Reads a table's column as labels. Unless told, numbers of which any has a fraction are numbers, and all
/// else classes.
class LabelColumn {
 public:
  /// Makes a pass of `reader`.
  LabelColumn(TableReader& reader, const std::string& name, LabelType type);

  LabelType type() const { return is_number_ ? LabelType::number : LabelType::classes; }
  /// Returns false for a missing value.
  bool read(const TableCell& cell, Annotation& annotation) const;

 private:
  ColumnReading reading_;
  bool is_number_ = false;
};

/// Returns false where the cell is missing or blank.
bool read_text(const TableCell& cell, Annotation& annotation);

/// The name of a source as a manifest has it: without its folder, so that the working folder leaves no trace.
std::string source_name(const std::string& path);

}  // namespace dew
