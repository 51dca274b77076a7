#include "data/table/table_scan.h"

#include <algorithm>
#include <utility>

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
  for (size_t start = 0; start < words_.size(); start += table_.width()) {
    const Word order = words_[start];
    const Word before = std::exchange(last_order_, order);
    if (position_++ == 0) continue;
    if (order == before) ++ties_;
    if (gap_word_) words_[start + *gap_word_] = word_of_real(gap(before, order));
  }
  return words_;
}

double TableScan::gap(Word before, Word after) const {
  const ColumnType type = table_.plan().order.type;
  if (type == ColumnType::real) return real_of_word(after) - real_of_word(before);
  const auto exact = static_cast<double>(after - before);  // subtracted before it is rounded
  return type == ColumnType::timestamp ? exact / kNanosecondsPerSecond : exact;
}

}  // namespace dew
