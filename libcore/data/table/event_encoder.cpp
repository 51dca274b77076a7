#include "data/table/event_encoder.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/printable.h"
#include "data/table/event_time.h"
#include "data/table/sort/label_words.h"
#include "io/file/file.h"

namespace dew {

EventEncoder::EventEncoder(const SortedTable& table, const TableSchema& schema)
    : table_(table),
      schema_(schema),
      ids_(schema.columns.size()),
      digests_(ids_.size()),
      missing_(ids_.size()),
      unseen_(ids_.size()),
      first_unseen_(ids_.size()) {
  for (size_t column = 0; column < table.plan().readings.size(); ++column) {
    const Column& own = schema.columns[column];
    if (table.has_digests(column)) {
      for (const std::string& label : own.labels) {
        const Word digest = digest_word(column, key_of_label(own.type, label));
        digests_[column].add(bytes_of(std::span(&digest, 1)));
      }
    } else if (!own.is_hashed()) {
      ids_[column].assign(table.labels(column).size() + 1, kOtherId);
      for (int32_t id = kFirstLabelId; const std::string& label : own.labels)
        ids_[column][table.labels(column).find(key_of_label(own.type, label))] = id++;
      ids_[column][kMissingWord] = kMaskId;  // last, as absent labels overwrote this slot
    }
  }
}

int32_t EventEncoder::other_id(size_t column, const Word* row) {
  const Column& own = schema_.columns[column];
  if (own.is_calendar()) return static_cast<int32_t>(calendar_cell(own, table_.time(row)));
  if (column >= table_.plan().readings.size()) return kFirstLabelId;  // the end column's `false`
  const Word word = row[1 + column];
  if (word == kMissingWord) {
    ++missing_[column];
    return kMaskId;
  }
  if (!ids_[column].empty()) {
    if (unseen_[column]++ == 0) first_unseen_[column] = word;
    return kOtherId;
  }
  const Word code = own.is_hashed() ? word : digests_[column].find(bytes_of(std::span(&word, 1)));
  if (code != KeyTable::kNone) return kFirstLabelId + static_cast<int32_t>(code - 1);
  ++unseen_[column];
  return kOtherId;
}

float EventEncoder::end_cell(size_t column) const {
  const Column& own = schema_.columns[column];
  return own.name == schema_.end_column ? kEndId : own.missing();
}

void EventEncoder::encode_reals(size_t column, std::span<const Word> rows, float* cells, size_t stride) {
  const Column& scale = schema_.columns[column];
  const double mean = scale.mean;
  const double unit = scale.unit();
  const size_t width = table_.width();
  for (size_t at = 1 + column; at < rows.size(); at += width, cells += stride) {
    if (rows[at] == kMissingWord) {
      ++missing_[column];
      *cells = std::numeric_limits<float>::quiet_NaN();
      continue;
    }
    const double scaled = (real_of_word(rows[at]) - mean) / unit;
    if (std::abs(scaled) > std::numeric_limits<float>::max()) {
      throw DataError(
          "{}: the column '{}' holds {}, which is too far from the training split's mean of {:g} to be "
          "scaled; "
          "if it stands for no value, name it with --missing",
          table_.name(), scale.name, real_of_word(rows[at]), mean);
    }
    *cells = static_cast<float>(scaled);
  }
}

void EventEncoder::warn(std::string_view place) const {
  constexpr size_t kShownLabelBytes = 40;
  std::vector<std::string> lacking;
  for (size_t column = 0; column < ids_.size(); ++column) {
    const std::string& name = schema_.columns[column].name;
    if (missing_[column] > 0 && name != schema_.gap_column)
      lacking.push_back(fmt::format("{} in '{}'", missing_[column], name));
    if (unseen_[column] == 0) continue;
    const std::string values = counted(unseen_[column], "value");
    if (schema_.columns[column].is_capped) {
      console::note("{}: '{}' has {} outside the labels that were kept, read as \"other\"", place, name,
                    values);
    } else if (table_.has_digests(column)) {
      console::warn("{}: '{}' has {} that training never saw, read as \"other\"", place, name, values);
    } else {
      console::warn("{}: '{}' has {} that training never saw, such as '{}', read as \"other\"", place, name,
                    values,
                    printable(table_.label(column, first_unseen_[column]).substr(0, kShownLabelBytes)));
    }
  }
  if (!lacking.empty()) console::warn("{}: missing values are masked: {}", place, fmt::join(lacking, ", "));
}

}  // namespace dew
