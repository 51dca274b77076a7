#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "io/table/reader.h"
#include "io/table/tally.h"
#include "io/table/values.h"

namespace dew {

/// What the caller needs of a column, which decides the types that it may get.
enum class Expected : uint8_t {
  anything,  // any type; but where most cells are numbers or times, any other word is an error
  label,     // integer or boolean where every cell is one, and else text. Never an error
  number,    // integer or real
  ordinal,   // integer, real or timestamp
  instant,   // the same, but a column of numbers such as 20240131 is of timestamps
};

struct ColumnRequest {
  std::string name;
  Expected expected = Expected::anything;
  /// The hint in the error for a cell of the wrong type, as in "--categorical price reads the column as
  /// labels".
  std::string remedy;
};

struct ColumnSurvey {
  /// It gives a value of its type for every cell that is not missing. A column with no value at all is text,
  /// or real where a number or an ordinal is expected. Integers with leading zeros, or beyond 64 bits, are
  /// text where they may be.
  ColumnReading reading;
  int64_t values = 0;
  int64_t missing = 0;
  /// Of a real column: whether every value is written as 9 or 9.0, as pandas writes integers that have gaps.
  bool is_whole = false;
};

/// Whether notes and warnings are printed.
enum class Remarks : uint8_t { shown, withheld };

/// One pass of a reader, which infers the type and format of columns on all threads.
class TableSurvey {
 public:
  /// Starts the pass. Both must outlive it.
  TableSurvey(TableReader& reader, const std::vector<ColumnRequest>& requests);

  /// The columns of the batches.
  std::vector<std::string> names() const;
  /// As TableReader::read().
  std::span<const RowBatch> read();
  /// From the rows read so far. A DataError gives the line of a cell of the wrong type, or says what is
  /// ambiguous and which flag resolves it.
  std::vector<ColumnSurvey> columns(Remarks remarks) const;

 private:
  TableReader& reader_;
  const std::vector<ColumnRequest>& requests_;
  std::vector<table::Tally> totals_;
  std::vector<table::Tally> parts_;
};

/// The columns of a whole pass.
std::vector<ColumnSurvey> survey_columns(TableReader& reader, const std::vector<ColumnRequest>& requests);

}  // namespace dew
