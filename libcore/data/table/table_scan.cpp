#include "data/table/table_scan.h"

#include <algorithm>
#include <compare>

namespace dew {
namespace {

constexpr size_t kWordsPerScan = 1 << 14;
constexpr double kNanosecondsPerSecond = 1e9;

}  // namespace

TableScan::TableScan(const SortedTable& table)
    : table_(table),
      cursor_(table.sorter_.scan()),
      most_rows_(static_cast<int64_t>(kWordsPerScan / table.width())) {
  const auto& readings = table.plan().readings;
  for (size_t column = 0; column < readings.size(); ++column) {
    if (!readings[column]) gap_word_ = 1 + column;
  }
}

bool TableScan::next() {
  position_ = 0;
  return cursor_->next();
}

std::string TableScan::id() const {
  const std::string_view key = cursor_->key().substr(1);
  return table_.plan().id.type == ColumnType::text ? std::string(key)
                                                   : std::to_string(IntegerKey::value_of(key));
}

std::span<const Word> TableScan::read_until(int64_t end) {
  words_.resize(std::min(end - position_, most_rows_) * table_.width());
  cursor_->read(words_);
  const size_t width = table_.width();
  const RowOrder& order = table_.order();
  const Word* before = last_row_.data();
  for (size_t start = 0; start < words_.size(); start += width) {
    Word* row = &words_[start];
    if (position_++ > 0) {
      if (std::is_eq(order.compare(before, row))) ++ties_;
      if (gap_word_) row[*gap_word_] = word_of_real(gap(before, row));
    }
    before = row;
  }
  if (!words_.empty()) last_row_.assign(before, before + width);
  return words_;
}

double TableScan::gap(const Word* before, const Word* after) const {
  const std::vector<ColumnReading>& orders = table_.plan().orders;
  if (orders.front().type == ColumnType::real) return real_of_word(*after) - real_of_word(*before);
  auto exact = static_cast<double>(*after - *before);  // subtract as integers, for precision
  if (orders.front().type == ColumnType::integer) return exact;
  const size_t clock = table_.order_word(1);
  if (table_.has_clock(before) && table_.has_clock(after))
    exact += static_cast<double>(integer_of_word(after[clock]) - integer_of_word(before[clock]));
  return exact / kNanosecondsPerSecond;
}

}  // namespace dew
