#include "data/table/sort/sorted_table.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/allocation.h"
#include "base/error.h"
#include "base/units.h"
#include "data/table/sort/label_words.h"
#include "data/table/sort/table_loader.h"

namespace dew {
namespace {

int64_t sort_memory(const SortOptions& sorting) {
  constexpr int64_t kDefaultBytes = 1'000'000'000;
  return sorting.memory_bytes > 0 ? sorting.memory_bytes : std::min(kDefaultBytes, allocated_memory() / 4);
}

/// The plan for the rows that are surveyed so far, unless they would be refused.
std::optional<TablePlan> guess_plan(const TableReader& reader, const TablePlanner& planner,
                                    const TableSurvey& survey) {
  try {
    TablePlan plan = planner.plan(survey.columns(Remarks::withheld), Remarks::withheld);
    int64_t bytes = 0;
    for (const TableSource& source : reader.sources()) bytes += source.bytes;
    plan.rows = std::max(plan.rows, bytes / (2 * std::ssize(reader.header())));  // of plain text, at most
    return plan;
  } catch (const DataError&) {
    return std::nullopt;
  }
}

}  // namespace

std::unique_ptr<SortedTable> SortedTable::read(TableReader& reader, const TablePlanner& planner,
                                               const Options& options) {
  std::unique_ptr<SortedTable> table;
  std::optional<TableLoader> loader;
  const auto start = [&](TablePlan plan, std::vector<std::string> names) {
    table = std::make_unique<SortedTable>(reader, std::move(plan), options);
    loader.emplace(*table, reader, std::move(names), options);
  };
  const auto give_up = [&] {
    loader.reset();
    table.reset();
  };
  TableSurvey survey(reader, planner.requests);
  for (auto batches = survey.read(); !batches.empty(); batches = survey.read()) {
    if (batches.front().first_row == 0) {
      if (std::optional<TablePlan> guess = guess_plan(reader, planner, survey))
        start(std::move(*guess), survey.names());
    }
    try {
      if (loader) loader->add(batches);
    } catch (const DataError&) {
      give_up();  // unless the guess was to blame, the second pass meets the error again
    }
  }
  TablePlan plan = planner.plan(survey.columns(Remarks::shown), Remarks::shown);
  if (!loader || !plan.reads_as(table->plan())) {
    give_up();
    const std::vector<std::string> names = plan.names();
    start(std::move(plan), names);
    reader.start(names, "sorting");
    for (auto batches = reader.read(); !batches.empty(); batches = reader.read()) loader.value().add(batches);
  }
  loader.value().finish();
  return table;
}

SortedTable::SortedTable(const TableReader& reader, TablePlan plan, const Options& options)
    : plan_(std::move(plan)),
      name_(inputs_name(reader)),
      order_{.width = plan_.orders.size() + plan_.readings.size(), .later_values = plan_.orders.size() - 1},
      may_have_clock_(plan_.orders.size() > 1 && plan_.orders[0].type == ColumnType::timestamp &&
                      plan_.orders[1].type == ColumnType::timestamp),
      memory_bytes_(sort_memory(options.sorting)),
      labels_(plan_.readings.size()),
      sorter_({.order = order_,
               .expected_rows = plan_.rows,
               .memory_bytes = memory_bytes_,
               .create_scratch = options.create_scratch}) {}

void SortedTable::read_labels(TableReader& reader, std::unordered_set<Word> digests) {
  if (digests.empty()) return;
  std::vector<size_t> columns;
  std::vector<std::string> names;
  for (size_t column = 0; column < labels_.size(); ++column) {
    if (!has_digests(column)) continue;
    columns.push_back(column);
    names.push_back(plan_.schema.columns[column].name);
  }
  const auto look_in = [&](const std::vector<TableCell>& cells, size_t column) {
    const ColumnReading& reading = plan_.readings[column].value();
    IntegerKey storage;
    for (const TableCell& cell : cells) {
      if (digests.empty() || is_missing(cell, reading.type)) continue;
      const auto key = label_key(plan_.schema.columns[column].type, reading, cell, storage);
      if (key && digests.erase(digest_word(column, *key)) > 0) labels_[column].add(*key);
    }
  };
  reader.start(std::move(names), "finding labels");
  for (auto batches = reader.read(); !batches.empty(); batches = reader.read()) {
    for (const RowBatch& batch : batches) {
      for (size_t cells = 0; cells < columns.size(); ++cells) look_in(batch.columns[cells], columns[cells]);
    }
    check_label_limits();
  }
  if (!digests.empty()) throw DataError("{}: changed while it was being read; try again", name_);
}

void SortedTable::check_label_limits() const {
  const auto refuse = [&](auto labels, const std::string& limit) {
    const Column& column = plan_.schema.columns[labels - labels_.begin()];
    throw DataError(
        "{}: the column '{}' passes the limit of {}; keep its common labels with --max-labels, hash them "
        "with "
        "--hash, or leave it out with --columns{}",
        name_, column.name, limit,
        column.type == Column::Type::integer ? ", or read it as a quantity with --real" : "");
  };
  int64_t count = 0;
  size_t bytes = 0;
  for (const KeyTable& column : labels_) {
    count += column.size();
    bytes += column.text_bytes();
  }
  const auto most = std::ranges::max_element(labels_, {}, &KeyTable::size);
  if (most->size() > kMaxLabels) refuse(most, fmt::format("{} labels", kMaxLabels));
  if (count > kMaxAllLabels) refuse(most, fmt::format("{} labels in all columns", kMaxAllLabels));
  if (bytes > kMaxAllLabelBytes) {
    refuse(std::ranges::max_element(labels_, {}, &KeyTable::text_bytes),
           format_bytes(kMaxAllLabelBytes) + " of labels in all columns");
  }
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
