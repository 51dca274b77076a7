#include "data/table/schema_fitter.h"

#include <cmath>

#include "base/console.h"
#include "base/error.h"

namespace dew {

SchemaFitter::SchemaFitter(const SortedTable& table) : table_(table), stats_(table.plan().readings.size()) {
  for (size_t column = 0; column < stats_.size(); ++column) {
    const Column& own = table.plan().schema.columns[column];
    stats_[column].is_real = own.is_real();
    if (!own.is_real() && !own.is_hashed() && !table.has_digests(column))
      stats_[column].seen.resize(table.labels(column).size() + 1);
  }
}

void SchemaFitter::add(std::span<const Word> rows) {
  const size_t width = table_.width();
  for (size_t column = 0; column < stats_.size(); ++column) {
    if (stats_[column].is_real) {
      RunningMoments moments = stats_[column].moments;  // in registers, as each value waits for the last
      for (size_t at = 1 + column; at < rows.size(); at += width) {
        if (rows[at] != kMissingWord) moments.add(real_of_word(rows[at]));
      }
      stats_[column].moments = moments;
    } else if (const std::span<uint8_t> seen = stats_[column].seen; !seen.empty()) {
      for (size_t at = 1 + column; at < rows.size(); at += width) seen[rows[at]] = 1;
    }
  }
}

TableSchema SchemaFitter::finish() const {
  TableSchema schema = table_.plan().schema;
  for (size_t index = 0; index < stats_.size(); ++index) {
    Column& column = schema.columns[index];
    if (column.is_real()) {
      fit_scale(stats_[index], column);
    } else {
      fit_labels(index, column);
    }
  }
  return schema;
}

void SchemaFitter::fit_labels(size_t index, Column& column) const {
  for (const uint32_t code : table_.labels(index).sorted_codes()) {
    if (table_.has_digests(index) || stats_[index].seen[code] != 0)
      column.labels.push_back(table_.label(index, code));
  }
}

void SchemaFitter::fit_scale(const ColumnStats& stats, Column& column) const {
  column.mean = stats.moments.mean;
  column.deviation = stats.moments.deviation();
  if (!std::isfinite(column.mean) || !std::isfinite(column.deviation)) {
    throw DataError(
        "{}: the column '{}' holds numbers too large to scale; if one stands for no value, name it with "
        "--missing",
        table_.name(), column.name);
  }
  // An absolute threshold too, since a relative one fails at a mean of 0.
  constexpr double kMinSpread = 1e-12;
  if (column.deviation < kMinSpread || is_nearly_constant(column.mean, column.deviation)) {
    column.deviation = 1;
    console::note("The column '{}' is constant in the training split, or nearly so, and gets a scale of 1.",
                  column.name);
  }
}

}  // namespace dew
