#include "data/items/label_column.h"

#include "io/table/survey.h"

namespace dew {

LabelColumn::LabelColumn(TableReader& reader, const std::string& name, LabelType type) : type_(type) {
  if (type == LabelType::several) {
    reading_.type = ColumnType::text;
    return;
  }
  const Expected expected = type == LabelType::number    ? Expected::number
                            : type == LabelType::classes ? Expected::label
                                                         : Expected::anything;
  reading_ = survey_columns(reader, {{name, expected, "--label-type class reads the column as names"}})
                 .front()
                 .reading;
}

bool LabelColumn::read(const TableCell& cell, Annotation& annotation) {
  if (type_ == LabelType::several) {
    annotation.names = splitter_.split(cell.text);  // an empty cell is an item with no label that applies
    return true;
  }
  if (is_missing(cell, reading_.type)) return false;
  if (type_ == LabelType::number || reading_.type == ColumnType::real) {
    const std::optional<double> value = reading_.real(cell);
    if (value) annotation.set_number(*value, type_);
    return value.has_value();
  }
  // Normalise the spelling, so that equal values are one class.
  if (reading_.type == ColumnType::integer) {
    const int64_t value = reading_.integer(cell).value_or(0);
    annotation.name = std::to_string(value);
    if (type_ == LabelType::inferred) annotation.number = static_cast<double>(value);
  } else if (reading_.type == ColumnType::boolean) {
    annotation.name = ColumnReading::boolean(cell).value_or(false) ? "true" : "false";
  } else {
    annotation.name = cell.text;
  }
  return true;
}

bool read_text(const TableCell& cell, Annotation& annotation) {
  annotation.text = cell.text;
  return cell.kind != CellKind::missing && cell.text.find_first_not_of(" \t\r\n") != std::string_view::npos;
}

std::string source_name(const std::string& path) {
  const Path normal = Path(path).lexically_normal();
  return path == "-" ? "stdin" : (normal.has_filename() ? normal : normal.parent_path()).filename();
}

}  // namespace dew
