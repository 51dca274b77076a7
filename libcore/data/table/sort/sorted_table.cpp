#include "data/table/sort/sorted_table.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "base/allocation.h"
#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/units.h"
#include "data/table/sort/label_words.h"
#include "data/table/sort/repeated_rows.h"

namespace dew {
namespace {

constexpr int64_t kDefaultSortBytes = 1'000'000'000;
constexpr size_t kProbesAtOnce = 32;
constexpr size_t kShownCellBytes = 40;

RowSorter::Options sorter_options(const TablePlan& plan, RowOrder order,
                                  const SortedTable::Options& options) {
  const int64_t asked = options.sorting.memory_bytes;
  return {.order = order,
          .expected_rows = plan.rows,
          .memory_bytes = asked > 0 ? asked : std::min(kDefaultSortBytes, allocated_memory() / 4),
          .create_scratch = options.create_scratch};
}

}  // namespace

/// Rows of one batch being added to the sorter. Threads only look keys up; new keys are added afterwards, in
/// order.
struct RowSlice {
  struct NewLabel {
    size_t column = 0;
    size_t cells = 0;  // the column's index in the batch
    size_t row = 0;
  };

  const RowBatch* batch = nullptr;
  size_t first = 0;
  RowSorter::Block block;
  std::vector<size_t> new_ids;  // rows
  std::vector<NewLabel> new_labels;
  std::vector<size_t> skipped;  // rows, in order

  size_t rows() const { return block.sequences.size(); }
  const TableCell& cell(size_t cells, size_t row) const { return batch->columns[cells][first + row]; }
  std::string place(size_t row) const { return batch->place(first + row); }
};

class SortedTable::Loader {
 public:
  Loader(SortedTable& table, TableReader& reader, const Options& options)
      : table_(table),
        plan_(table.plan_),
        reader_(reader),
        options_(options),
        names_(plan_.names()),
        id_cells_(plan_.orders.size()),
        has_id_(!plan_.schema.id_column.empty()) {}

  void load() {
    reader_.start(names_, "sorting");
    for (auto batches = reader_.read(); !batches.empty(); batches = reader_.read()) add(batches);
    if (skipped_ > 0)
      console::warn("skipped {} without an id or an order value; the first is {}", counted(skipped_, "row"),
                    first_skipped_);
    if (table_.rows_ == 0) throw DataError("{}: has no row with both an id and an order value", table_.name_);
    if (const std::optional<RepeatedRows::Repeat> repeat = repeats_.find()) {
      throw DataError(
          "{}: repeats rows of {}, with the same id, order and values, which would flatter the scores; give "
          "each "
          "row once, with --split-by position to score later events on their history, or add --allow-repeats",
          reader_.sources()[repeat->file].name(), reader_.sources()[repeat->earlier_file].name());
    }
    table_.sorter_.finish();
  }

 private:
  void add(std::span<const RowBatch> batches) {
    for (size_t done = 0; !batches.empty();) {
      std::vector<RowSlice> slices;
      for (int64_t room = table_.sorter_.make_room(); room > 0 && !batches.empty();) {
        const int64_t rows = std::min(room, static_cast<int64_t>(batches.front().rows() - done));
        slices.push_back({.batch = &batches.front(), .first = done, .block = table_.sorter_.add(rows)});
        room -= rows;
        done += rows;
        if (done < batches.front().rows()) continue;
        batches = batches.subspan(1);
        done = 0;
      }
      // Collect the errors, so that the one reported does not depend on the thread count.
      std::vector<std::exception_ptr> errors(slices.size());
      parallel_for(std::ssize(slices), [&](int64_t index) {
        try {
          parse(slices[index]);
        } catch (const DataError&) {
          errors[index] = std::current_exception();
        }
      });
      for (size_t index = 0; index < slices.size(); ++index) {
        if (errors[index]) std::rethrow_exception(errors[index]);
        add_new_keys(slices[index]);
        if (options_.refuses_repeats && reader_.sources().size() > 1) watch_for_repeats(slices[index]);
      }
    }
  }

  void parse(RowSlice& slice) const {
    std::ranges::fill(slice.block.words, kMissingWord);
    parse_keys(slice);
    size_t cells = id_cells_ + (has_id_ ? 1 : 0);
    for (size_t column = 0; column < plan_.readings.size(); ++column) {
      if (plan_.readings[column]) parse_column(slice, column, cells++);
    }
  }

  /// The batch index of a key column that the row has no value for.
  std::optional<size_t> missing_key(const RowSlice& slice, size_t row) const {
    if (has_id_ && is_missing(slice.cell(id_cells_, row), plan_.id.type)) return id_cells_;
    for (size_t cells = 0; cells < id_cells_; ++cells) {
      if (is_missing(slice.cell(cells, row), plan_.orders[cells].type)) return cells;
    }
    return std::nullopt;
  }

  void parse_keys(RowSlice& slice) const {
    // Keys are looked up afterwards in groups, so that their cache misses overlap.
    std::string keys;
    std::vector<size_t> ends(slice.rows());
    for (size_t row = 0; row < slice.rows(); ends[row++] = keys.size()) {
      if (const std::optional<size_t> lacking = missing_key(slice, row)) {
        if (!options_.sorting.skip_bad) {
          throw DataError(
              "{}: has no value for '{}', so the row has no place in a sequence; --skip-bad leaves such rows "
              "out",
              slice.place(row), names_[*lacking]);
        }
        slice.skipped.push_back(row);
        continue;
      }
      Word* words = &slice.block.words[row * table_.width()];
      for (size_t cells = 0; cells < id_cells_; ++cells)
        words[table_.order_word(cells)] = order_value(slice, cells, row);
      append_id_key(slice, row, keys);
    }
    find_ids(slice, keys, ends);
  }

  void find_ids(RowSlice& slice, std::string_view keys, std::span<const size_t> ends) const {
    const KeyTable& known = table_.sorter_.keys();
    std::vector<KeyTable::Probe> probes;
    for (size_t first = 0, start = 0; first < ends.size(); first += probes.size()) {
      probes.clear();
      for (const size_t end : ends.subspan(first, std::min(kProbesAtOnce, ends.size() - first))) {
        known.prefetch(probes.emplace_back(keys.substr(start, end - start)));
        start = end;
      }
      for (size_t row = first; const KeyTable::Probe& probe : probes) {
        slice.block.sequences[row] = known.find(probe);
        if (slice.block.sequences[row] == KeyTable::kNone && !probe.text.empty())
          slice.new_ids.push_back(row);
        ++row;
      }
    }
  }

  void parse_column(RowSlice& slice, size_t column, size_t cells) const {
    const ColumnReading& reading = *plan_.readings[column];
    const Column& own = plan_.schema.columns[column];
    auto skipped = slice.skipped.begin();
    IntegerKey storage;
    for (size_t row = 0; row < slice.rows(); ++row) {
      if (skipped != slice.skipped.end() && *skipped == row) {
        ++skipped;
        continue;
      }
      const TableCell& cell = slice.cell(cells, row);
      if (is_missing(cell, reading.type)) continue;
      Word& word = slice.block.words[row * table_.width() + 1 + column];
      if (own.is_real()) {
        word = word_of_real(required(reading.real(cell), slice, cells, row, "a number"));
      } else if (own.is_hashed()) {
        word = bucket_word(own, key_at(slice, {column, cells, row}, storage));
      } else if (own.is_capped) {
        word = digest_word(column, key_at(slice, {column, cells, row}, storage));
      } else {
        word = table_.labels_[column].find(key_at(slice, {column, cells, row}, storage));
        if (word == KeyTable::kNone) slice.new_labels.push_back({column, cells, row});
      }
    }
  }

  template <class Value>
  Value required(const std::optional<Value>& value, const RowSlice& slice, size_t cells, size_t row,
                 std::string_view what) const {
    if (!value) refuse_cell(slice, cells, row, what);
    return *value;
  }

  [[noreturn]] void refuse_cell(const RowSlice& slice, size_t cells, size_t row,
                                std::string_view what) const {
    throw DataError("{}: the column '{}' holds '{}', where it needs {}", slice.place(row), names_[cells],
                    slice.cell(cells, row).text.substr(0, kShownCellBytes), what);
  }

  Word order_value(const RowSlice& slice, size_t cells, size_t row) const {
    const TableCell& cell = slice.cell(cells, row);
    const ColumnReading& reading = plan_.orders[cells];
    switch (reading.type) {
      case ColumnType::integer:
        return word_of_integer(required(reading.integer(cell), slice, cells, row, "an integer"));
      case ColumnType::timestamp:
        return word_of_integer(required(reading.timestamp(cell), slice, cells, row, "a time"));
      default: return word_of_real(required(reading.real(cell), slice, cells, row, "a number"));
    }
  }

  /// The group, and then the id, which is 0 for a single series.
  void append_id_key(const RowSlice& slice, size_t row, std::string& keys) const {
    const size_t source = slice.batch->source - reader_.sources().data();
    keys += static_cast<char>(options_.groups.empty() ? 0 : options_.groups[source]);
    if (!has_id_) {
      keys += IntegerKey(0).bytes();
      return;
    }
    const TableCell& cell = slice.cell(id_cells_, row);
    keys += plan_.id.type == ColumnType::text
                ? cell.text
                : IntegerKey(required(plan_.id.integer(cell), slice, id_cells_, row, "an integer")).bytes();
  }

  std::string_view key_at(const RowSlice& slice, const RowSlice::NewLabel& at, IntegerKey& storage) const {
    const Column::Type type = plan_.schema.columns[at.column].type;
    return required(label_key(type, *plan_.readings[at.column], slice.cell(at.cells, at.row), storage), slice,
                    at.cells, at.row, type == Column::Type::integer ? "an integer" : "true or false");
  }

  void add_new_keys(RowSlice& slice) {
    for (const size_t row : slice.new_ids) {
      std::string key;
      append_id_key(slice, row, key);
      slice.block.sequences[row] = table_.sorter_.keys().add(key);
    }
    IntegerKey storage;
    for (const RowSlice::NewLabel& at : slice.new_labels) {
      slice.block.words[at.row * table_.width() + 1 + at.column] =
          table_.labels_[at.column].add(key_at(slice, at, storage));
    }
    if (!slice.new_labels.empty()) check_label_limits();
    if (skipped_ == 0 && !slice.skipped.empty()) first_skipped_ = slice.place(slice.skipped.front());
    skipped_ += std::ssize(slice.skipped);
    table_.rows_ += static_cast<int64_t>(slice.rows() - slice.skipped.size());
  }

  void watch_for_repeats(const RowSlice& slice) {
    const std::hash<std::string_view> hash;
    const size_t file = slice.batch->source - reader_.sources().data();
    std::string bytes;
    for (size_t row = 0; row < slice.rows(); ++row) {
      if (slice.block.sequences[row] == KeyTable::kNone) continue;
      const std::span<const Word> words = slice.block.words.subspan(row * table_.width(), table_.width());
      bytes = table_.sorter_.keys().key(slice.block.sequences[row]).substr(1);  // without its group
      for (size_t order = 0; order < id_cells_; ++order)
        bytes += bytes_of(words.subspan(table_.order_word(order), 1));
      const uint64_t key = hash(bytes);
      repeats_.add(file, key, hash(bytes.append(bytes_of(words))));
    }
  }

  void check_label_limits() const {
    const std::vector<KeyTable>& labels = table_.labels_;
    int64_t count = 0;
    size_t bytes = 0;
    for (const KeyTable& column : labels) {
      count += column.size();
      bytes += column.text_bytes();
    }
    const auto most = std::ranges::max_element(labels, {}, &KeyTable::size);
    if (most->size() > kMaxLabels) refuse(most - labels.begin(), fmt::format("{} labels", kMaxLabels));
    if (count > kMaxAllLabels)
      refuse(most - labels.begin(), fmt::format("{} labels in all columns", kMaxAllLabels));
    if (bytes <= kMaxAllLabelBytes) return;
    refuse(std::ranges::max_element(labels, {}, &KeyTable::text_bytes) - labels.begin(),
           format_bytes(kMaxAllLabelBytes) + " of labels in all columns");
  }

  [[noreturn]] void refuse(size_t index, const std::string& limit) const {
    const Column& column = plan_.schema.columns[index];
    throw DataError("{}: the column '{}' passes the limit of {}; leave it out with --columns{}", table_.name_,
                    column.name, limit,
                    column.type == Column::Type::integer ? ", or read it as a quantity with --real" : "");
  }

  SortedTable& table_;
  const TablePlan& plan_;
  TableReader& reader_;
  const Options& options_;
  std::vector<std::string> names_;
  size_t id_cells_;  // the id's column in a batch, after the order values
  bool has_id_;
  RepeatedRows repeats_;
  int64_t skipped_ = 0;
  std::string first_skipped_;
};

SortedTable::SortedTable(TableReader& reader, TablePlan plan, const Options& options)
    : plan_(std::move(plan)),
      name_(inputs_name(reader)),
      order_{.width = plan_.orders.size() + plan_.readings.size(), .later_values = plan_.orders.size() - 1},
      may_have_clock_(plan_.orders.size() > 1 && plan_.orders[0].type == ColumnType::timestamp &&
                      plan_.orders[1].type == ColumnType::timestamp),
      labels_(plan_.readings.size()),
      sorter_(sorter_options(plan_, order_, options)) {
  Loader(*this, reader, options).load();
}

std::string SortedTable::label(size_t column, Word code) const {
  return label_of_key(plan_.schema.columns[column].type, labels_[column].key(code));
}

std::string SortedTable::order_text(const Word* row, size_t index) const {
  const Word word = row[order_word(index)];
  switch (plan_.orders[index].type) {
    case ColumnType::integer: return std::to_string(integer_of_word(word));
    case ColumnType::timestamp: return format_timestamp(integer_of_word(word));
    default: return fmt::format("{}", real_of_word(word));
  }
}

}  // namespace dew
