#pragma once

#include "data/items/label_set.h"
#include "io/file/file.h"
#include "io/table/reader.h"

namespace dew {

/// Reads a table's column as labels.
class LabelColumn {
 public:
  /// Makes one pass over `reader`.
  LabelColumn(TableReader& reader, const std::string& name, LabelType type);

  /// Whether it holds words, which can only be classes.
  bool has_words() const { return reading_.type != ColumnType::integer && reading_.type != ColumnType::real; }
  /// Returns false for a missing value.
  bool read(const TableCell& cell, Annotation& annotation);

 private:
  ColumnReading reading_;
  LabelType type_;
  LabelSplitter splitter_;
};

/// Returns false where the cell is missing or blank.
bool read_text(const TableCell& cell, Annotation& annotation);

/// The basename of a source, so that manifests do not depend on the working folder.
std::string source_name(const std::string& path);

}  // namespace dew
