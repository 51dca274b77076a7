#include "data/table/sort/table_loader.h"

#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/parallel.h"
#include "data/table/sort/label_words.h"
#include "io/file/file.h"

namespace dew {

/// Rows of one batch being added to the sorter. Threads only look keys up; new keys are added afterwards, in
/// order.
struct TableLoader::Slice {
  struct NewLabel {
    size_t column = 0;
    size_t row = 0;
  };

  const RowBatch* batch = nullptr;
  const std::vector<std::string>* names = nullptr;
  size_t first = 0;
  RowSorter::Block block;
  std::vector<size_t> skipped;  // rows, in order
  std::string id_keys;          // joined; that of a skipped row is empty
  std::vector<uint32_t> id_starts;
  std::vector<size_t> new_ids;  // rows
  std::vector<NewLabel> new_labels;

  size_t rows() const { return block.sequences.size(); }
  std::span<const TableCell> column(size_t cells) const {
    return std::span(batch->columns[cells]).subspan(first, rows());
  }
  std::string place(size_t row) const { return batch->place(first + row); }
  std::string_view id_key(size_t row) const {
    return {id_keys.data() + id_starts[row], id_starts[row + 1] - id_starts[row]};
  }

  /// Calls `visit(begin, end)` on each range of rows that are not skipped.
  template <class Visit>
  void visit_kept(const Visit& visit) const {
    for (size_t index = 0; index <= skipped.size(); ++index)
      visit(index == 0 ? 0 : skipped[index - 1] + 1, index == skipped.size() ? rows() : skipped[index]);
  }

  /// Sets one word of each row that has a value to `parse(cell, row)`.
  template <class Parse>
  void fill(size_t word, size_t cells, ColumnType type, const Parse& parse) {
    const size_t width = block.words.size() / rows();
    const std::span<const TableCell> values = column(cells);
    Word* const words = &block.words[word];
    visit_kept([=](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        if (!is_missing(values[row], type)) words[row * width] = parse(values[row], row);
      }
    });
  }

  template <class Value>
  Value required(const std::optional<Value>& value, size_t cells, size_t row, const char* what) const {
    if (!value) refuse(cells, row, what);
    return *value;
  }

  [[noreturn]] void refuse(size_t cells, size_t row, const char* what) const {
    constexpr size_t kShownCellBytes = 40;
    throw DataError("{}: the column '{}' holds '{}', where it needs {}", place(row), (*names)[cells],
                    column(cells)[row].text.substr(0, kShownCellBytes), what);
  }
};

TableLoader::TableLoader(SortedTable& table, const TableReader& reader, std::vector<std::string> names,
                         const SortedTable::Options& options)
    : table_(table),
      plan_(table.plan()),
      reader_(reader),
      options_(options),
      names_(std::move(names)),
      id_cells_(plan_.orders.size()),
      has_id_(!plan_.schema.id_column.empty()) {
  for (size_t column = 0; column < plan_.readings.size(); ++column)
    cells_.push_back(std::ranges::find(names_, plan_.schema.columns[column].name) - names_.begin());
}

void TableLoader::add(std::span<const RowBatch> batches) {
  for (size_t done = 0; !batches.empty();) {
    std::vector<Slice> slices;
    for (int64_t room = table_.sorter_.make_room(); room > 0 && !batches.empty();) {
      const int64_t rows = std::min(room, static_cast<int64_t>(batches.front().rows() - done));
      slices.push_back(
          {.batch = &batches.front(), .names = &names_, .first = done, .block = table_.sorter_.add(rows)});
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

void TableLoader::finish() {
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

void TableLoader::parse(Slice& slice) const {
  std::ranges::fill(slice.block.words, kMissingWord);
  find_rows_to_skip(slice);
  for (size_t index = 0; index < plan_.orders.size(); ++index) parse_order(slice, index);
  parse_ids(slice);
  for (size_t column = 0; column < plan_.readings.size(); ++column) {
    if (plan_.readings[column]) parse_column(slice, column);
  }
}

void TableLoader::find_rows_to_skip(Slice& slice) const {
  std::vector<std::pair<size_t, size_t>> lacking;  // a row, and its key column
  const auto look_in = [&](size_t cells, ColumnType type) {
    for (size_t row = 0; const TableCell& cell : slice.column(cells)) {
      if (is_missing(cell, type)) lacking.emplace_back(row, cells);
      ++row;
    }
  };
  if (has_id_) look_in(id_cells_, plan_.id.type);
  for (size_t cells = 0; cells < id_cells_; ++cells) look_in(cells, plan_.orders[cells].type);
  std::ranges::stable_sort(lacking, {}, [](const auto& cell) { return cell.first; });
  for (const auto& [row, cells] : lacking) {
    if (!options_.sorting.skip_bad) {
      throw DataError(
          "{}: has no value for '{}', so the row has no place in a sequence; --skip-bad leaves such rows out",
          slice.place(row), names_[cells]);
    }
    if (slice.skipped.empty() || slice.skipped.back() != row) slice.skipped.push_back(row);
  }
}

void TableLoader::parse_order(Slice& slice, size_t index) const {
  const ColumnReading reading = plan_.orders[index];
  slice.fill(table_.order_word(index), index, reading.type, [&](const TableCell& cell, size_t row) {
    if (reading.type == ColumnType::integer)
      return word_of_integer(slice.required(reading.integer(cell), index, row, "an integer"));
    if (reading.type == ColumnType::timestamp)
      return word_of_integer(slice.required(reading.timestamp(cell), index, row, "a time"));
    return word_of_real(slice.required(reading.real(cell), index, row, "a number"));
  });
}

/// A key is the group, and then the id, which is 0 for a single series.
void TableLoader::parse_ids(Slice& slice) const {
  const size_t source = slice.batch->source - reader_.sources().data();
  const auto group = static_cast<char>(options_.groups.empty() ? 0 : options_.groups[source]);
  const ColumnReading reading = plan_.id;
  const std::span<const TableCell> ids = has_id_ ? slice.column(id_cells_) : std::span<const TableCell>();
  size_t bytes = slice.rows() * (1 + sizeof(Word));
  if (reading.type == ColumnType::text) {
    for (const TableCell& cell : ids) bytes += cell.text.size();
  }
  slice.id_keys.resize(bytes);
  slice.id_starts.resize(slice.rows() + 1);
  char* const keys = slice.id_keys.data();
  uint32_t* const starts = slice.id_starts.data();
  slice.visit_kept([&](size_t begin, size_t end) {
    if (begin > 0) starts[begin] = starts[begin - 1];
    char* next = keys + starts[begin];
    for (size_t row = begin; row < end; starts[++row] = static_cast<uint32_t>(next - keys)) {
      *next++ = group;
      if (reading.type == ColumnType::text) {
        next = std::ranges::copy(ids[row].text, next).out;
      } else {
        const IntegerKey id(
            ids.empty() ? 0 : slice.required(reading.integer(ids[row]), id_cells_, row, "an integer"));
        next += id.bytes().copy(next, sizeof(Word));
      }
    }
  });
  // They are looked up in groups, so that their cache misses overlap.
  constexpr size_t kProbesAtOnce = 32;
  const KeyTable& known = table_.sorter_.keys();
  std::array<KeyTable::Probe, kProbesAtOnce> probes;
  for (size_t first = 0; first < slice.rows(); first += kProbesAtOnce) {
    const size_t count = std::min(kProbesAtOnce, slice.rows() - first);
    for (size_t index = 0; index < count; ++index)
      known.prefetch(probes[index] = KeyTable::Probe(slice.id_key(first + index)));
    for (size_t index = 0; index < count; ++index) {
      const uint32_t code = slice.block.sequences[first + index] = known.find(probes[index]);
      if (code == KeyTable::kNone && !probes[index].text.empty()) slice.new_ids.push_back(first + index);
    }
  }
}

void TableLoader::parse_column(Slice& slice, size_t column) const {
  const ColumnReading reading = plan_.readings[column].value();
  const Column& own = plan_.schema.columns[column];
  const size_t cells = cells_[column];
  const auto fill = [&](const auto& parse) { slice.fill(1 + column, cells, reading.type, parse); };
  const auto fill_labels = [&, type = own.type](const auto& word_of) {
    fill([&](const TableCell& cell, size_t row) {
      IntegerKey storage;
      return word_of(slice.required(label_key(type, reading, cell, storage), cells, row,
                                    type == Column::Type::integer ? "an integer" : "true or false"),
                     row);
    });
  };
  if (own.is_real()) {
    fill([&](const TableCell& cell, size_t row) {
      return word_of_real(slice.required(reading.real(cell), cells, row, "a number"));
    });
  } else if (own.is_hashed()) {
    fill_labels([&](std::string_view key, size_t /*row*/) { return bucket_word(own, key); });
  } else if (table_.has_digests(column)) {
    fill_labels([&](std::string_view key, size_t /*row*/) { return digest_word(column, key); });
  } else {
    fill_labels([&, &known = table_.labels(column)](std::string_view key, size_t row) {
      const Word code = known.find(key);
      if (code == KeyTable::kNone) slice.new_labels.push_back({column, row});
      return code;
    });
  }
}

void TableLoader::add_new_keys(Slice& slice) {
  for (const size_t row : slice.new_ids)
    slice.block.sequences[row] = table_.sorter_.keys().add(slice.id_key(row));
  IntegerKey storage;
  for (const auto& [column, row] : slice.new_labels) {
    const std::optional<std::string_view> key =
        label_key(plan_.schema.columns[column].type, plan_.readings[column].value(),
                  slice.column(cells_[column])[row], storage);
    slice.block.words[row * table_.width() + 1 + column] = table_.labels_[column].add(key.value());
  }
  if (!slice.new_labels.empty()) table_.check_label_limits();
  if (skipped_ == 0 && !slice.skipped.empty()) first_skipped_ = slice.place(slice.skipped.front());
  skipped_ += std::ssize(slice.skipped);
  table_.rows_ += static_cast<int64_t>(slice.rows() - slice.skipped.size());
}

void TableLoader::watch_for_repeats(const Slice& slice) {
  const std::hash<std::string_view> hash;
  const size_t file = slice.batch->source - reader_.sources().data();
  std::string bytes;
  for (size_t row = 0; row < slice.rows(); ++row) {
    if (slice.block.sequences[row] == KeyTable::kNone) continue;
    const std::span<const Word> words = slice.block.words.subspan(row * table_.width(), table_.width());
    bytes = slice.id_key(row).substr(1);  // without its group
    for (size_t order = 0; order < id_cells_; ++order)
      bytes += bytes_of(words.subspan(table_.order_word(order), 1));
    const uint64_t key = hash(bytes);
    repeats_.add(file, key, hash(bytes.append(bytes_of(words))));
  }
}

}  // namespace dew
