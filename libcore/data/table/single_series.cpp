#include "data/table/single_series.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "base/error.h"
#include "io/table/ascii.h"
#include "io/table/unicode.h"

namespace dew {
namespace {

constexpr std::array<std::string_view, 12> kSequenceWords = {"user",    "customer", "client",  "visitor",
                                                             "session", "account",  "patient", "device",
                                                             "case",    "sequence", "series",  "trace"};

/// id, user, userId, store_id or case:concept:name, but not paid.
bool is_named_as_id(std::string_view name) {
  const std::string folded = table::folded_name(name);
  std::string_view rest = folded;
  std::string_view word = table::take_while(rest, table::is_letter);
  if (word.ends_with("id")) word.remove_suffix(2);
  if (std::ranges::count(kSequenceWords, word) > 0 || folded == "id") return true;
  return name.ends_with("Id") || name.ends_with("ID") || name.ends_with("_id") || name.ends_with(" id");
}

}  // namespace

void check_is_one_series(const TableSchema& schema, const SortedTable& table, int64_t ties) {
  constexpr std::string_view kRemedy =
      "name the column that tells sequences apart with --id, or add --no-id if the table is one series";
  for (size_t column = 0; column < table.plan().readings.size(); ++column) {
    const int64_t labels = table.labels(column).size();
    if (labels < 2 || 2 * labels > table.rows() || !is_named_as_id(schema.columns[column].name)) continue;
    throw DataError("{}: no id column is named, and '{}' looks like one; {}", table.name(),
                    schema.columns[column].name, kRemedy);
  }
  // Two series that are sampled at the same times tie in half their rows.
  if (3 * ties < table.rows()) return;
  throw DataError("{}: no id column is named, and {} of {} rows repeat a value of '{}'; {}", table.name(),
                  ties, table.rows(), schema.order_column, kRemedy);
}

}  // namespace dew
