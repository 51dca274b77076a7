#include "data/table/typical_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "base/parallel.h"

namespace dew {
namespace {

/// Calls `visit(column, cell)` for all of an array [events, columns].
template <class Cell, class Visit>
void visit_cells(const ArrayReader& reader, const Visit& visit) {
  constexpr int64_t kBytesPerRead = 1 << 18;
  const StoredArray& array = reader.array();
  const size_t columns = array.element_bytes / sizeof(Cell);
  std::vector<Cell> cells;
  for (int64_t event = 0; event < array.elements;) {
    const int64_t events =
        std::clamp<int64_t>(kBytesPerRead / array.element_bytes, 1, array.elements - event);
    cells.resize(events * columns);
    reader.read(event, writable_bytes_of(std::span(cells)));
    for (size_t row = 0; row < cells.size(); row += columns) {
      for (size_t column = 0; column < columns; ++column) visit(column, cells[row + column]);
    }
    event += events;
  }
}

template <class Id>
void count_labels(const ArrayReader& ids, std::span<Column* const> columns) {
  std::vector<std::vector<int64_t>> counts;  // [column][id]
  for (const Column* column : columns) counts.emplace_back(column->classes());
  visit_cells<Id>(ids, [&](size_t column, Id id) {
    if (id < counts[column].size()) ++counts[column][id];
  });
  for (size_t column = 0; column < columns.size(); ++column) {
    if (columns[column]->is_hashed()) continue;
    columns[column]->counts.assign(counts[column].begin() + kFirstLabelId, counts[column].end());
    const auto most = std::max_element(counts[column].begin() + kFirstLabelId, counts[column].end());
    if (most != counts[column].end())
      columns[column]->most_common = static_cast<int32_t>(most - counts[column].begin());
  }
}

/// A radix selection: each pass over the values finds some more bits of the two middle ones.
class MedianSearch {
 public:
  static constexpr int kKeyBits = 32;

  explicit MedianSearch(int digit_bits) : digit_bits_(digit_bits), shift_(kKeyBits - digit_bits) {
    for (Middle& middle : middles_) middle.counts.resize(size_t{1} << digit_bits);
  }

  void add(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint64_t digits =
        ((bits & kSign) != 0 ? ~bits : bits | kSign) >> shift_;  // they sort as the value does
    for (Middle& middle : middles_) {
      if (digits >> digit_bits_ == middle.prefix) ++middle.counts[digits & (middle.counts.size() - 1)];
    }
  }

  void end_pass() {
    if (shift_ + digit_bits_ == kKeyBits) {
      values_ = std::reduce(middles_[0].counts.begin(), middles_[0].counts.end());
      middles_[0].rank = (values_ - 1) / 2;
      middles_[1].rank = values_ / 2;
    }
    for (Middle& middle : middles_) {
      size_t digit = 0;
      for (; digit + 1 < middle.counts.size() && middle.rank >= middle.counts[digit]; ++digit)
        middle.rank -= middle.counts[digit];
      middle.prefix = middle.prefix << digit_bits_ | digit;
      std::ranges::fill(middle.counts, 0);
    }
    shift_ -= digit_bits_;
  }

  /// After the last pass.
  std::optional<double> median() const {
    const auto value = [](const Middle& middle) -> double {
      const auto key = static_cast<uint32_t>(middle.prefix);
      return std::bit_cast<float>((key & kSign) != 0 ? key ^ kSign : ~key);
    };
    return values_ == 0 ? std::nullopt : std::optional(std::midpoint(value(middles_[0]), value(middles_[1])));
  }

 private:
  static constexpr uint32_t kSign = uint32_t{1} << (kKeyBits - 1);

  struct Middle {
    uint64_t prefix = 0;          // the digits found so far
    int64_t rank = 0;             // among the values with that prefix
    std::vector<int64_t> counts;  // by the next digit
  };

  int digit_bits_;
  int shift_;
  int64_t values_ = 0;
  std::array<Middle, 2> middles_;
};

void find_medians(const ArrayReader& reals, std::span<Column* const> columns) {
  // Wide digits save two passes, and take a megabyte for each column.
  const int digit_bits = columns.size() <= 32 && reals.array().elements > 1 << 16 ? 16 : 8;
  std::vector<MedianSearch> searches(columns.size(), MedianSearch(digit_bits));
  for (int found = 0; found < MedianSearch::kKeyBits; found += digit_bits) {
    visit_cells<float>(reals, [&](size_t column, float value) {
      if (std::isfinite(value)) searches[column].add(value);
    });
    for (MedianSearch& search : searches) search.end_pass();
  }
  for (size_t index = 0; index < columns.size(); ++index) {
    Column& column = *columns[index];
    if (const std::optional<double> stored = searches[index].median())
      column.median = column.mean + *stored / column.stored_unit() * column.unit();
  }
}

}  // namespace

void measure_typical_values(const TableSplit& train, TableSchema& schema) {
  std::vector<Column*> categorical;
  std::vector<Column*> real;
  for (Column& column : schema.columns) (column.is_real() ? real : categorical).push_back(&column);
  const std::optional<ArrayReader>& ids = train.ids();
  const std::optional<ArrayReader>& reals = train.reals();
  parallel_for(2, [&](int64_t task) {
    if (task == 0 && reals) find_medians(*reals, real);
    if (task == 0 || !ids) return;
    const bool are_narrow = ids->array().element_bytes == std::ssize(categorical) * 2;
    are_narrow ? count_labels<uint16_t>(*ids, categorical) : count_labels<uint32_t>(*ids, categorical);
  });
}

}  // namespace dew
