#include "data/table/table_windowing.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/progress.h"
#include "data/splits/split_resolver.h"
#include "data/store/dataset_folder.h"
#include "data/table/frequent_labels.h"
#include "data/table/schema_fitter.h"
#include "data/table/sequence_cutter.h"
#include "data/table/single_series.h"
#include "data/table/table_dataset.h"
#include "data/table/table_scan.h"
#include "data/table/table_split_writer.h"
#include "data/table/time_fitter.h"
#include "data/table/typical_values.h"

namespace dew {
namespace {

SplitPaths paths_by_split(const TableDatasetOptions& options) {
  SplitPaths paths = {options.input.paths, options.val_paths, options.test_paths};
  if (paths[kTrainSplit].empty()) paths[kTrainSplit] = {"-"};
  return paths;
}

/// All splits are read as one table, so that a column is read in the same way in each.
TableOptions joined_input(const TableDatasetOptions& options, const Path& folder) {
  TableOptions input = options.input;
  input.paths.clear();
  for (const auto& paths : paths_by_split(options))
    input.paths.insert(input.paths.end(), paths.begin(), paths.end());
  input.output = folder;
  if (options.like && !input.missing_words) input.missing_words = options.like->missing_words;
  input.expected_columns = options.like ? options.like->key_columns() : options.columns.order;
  if (const std::string id = options.columns.id.value_or(kDefaultIdColumn); !options.like && !id.empty())
    input.expected_columns.push_back(id);
  return input;
}

/// The split of each source. The paths are files, and each is one source.
std::vector<uint8_t> splits_of_sources(const SplitPaths& paths) {
  std::vector<uint8_t> splits;
  for (size_t split = 0; split < paths.size(); ++split)
    splits.insert(splits.end(), paths[split].size(), static_cast<uint8_t>(split));
  return splits;
}

/// Refuses --end-event where training could never see an end.
void check_end_event(const TableDatasetOptions& options) {
  if (!options.columns.end_event) return;
  const bool is_last = !options.cuts.hold_out_last.empty();
  if (!is_last && (options.split_by != SplitBy::position || options.ratios.splits().size() == 1)) return;
  throw UsageError(
      "--end-event: {} holds out the end of every sequence, so training would see none; keep sequences "
      "whole, as "
      "by default, or use --split-at",
      is_last ? "--hold-out-last" : "--split-by position");
}

class TableDatasetWriter {
 public:
  TableDatasetWriter(const TableDatasetOptions& options, const Path& folder)
      : options_(options),
        is_given_split_(!options.val_paths.empty() || !options.test_paths.empty()),
        folder_(folder),
        reader_(joined_input(options, folder)),
        groups_(is_given_split_ ? splits_of_sources(paths_by_split(options)) : std::vector<uint8_t>()),
        sorted_(read_table()),
        table_(*sorted_),
        method_(choose_method()) {}

  TableManifest write() {
    if (table_.runs() > 0)
      console::note("The table outgrew its memory, and was sorted on disk in {}.",
                    counted(table_.runs(), "run"));
    TableManifest manifest{.context = options_.context,
                           .max_target_offset = options_.max_target_offset,
                           .placement = options_.placement,
                           .schema = options_.like ? table_.plan().schema : fit_schema(),
                           .splitting = Manifest::Splitting{.by = std::string(name_of(method_))},
                           .cuts = options_.cuts,
                           .sources = source_entries()};
    if (!is_given_split_ && options_.cuts.empty()) {
      manifest.splitting.ratios = options_.ratios.shares();
      manifest.splitting.seed = options_.seed;
    }
    write_splits(manifest);
    if (!options_.like)
      measure_typical_values(TableSplit(folder_.files().path(), manifest, manifest.splits.front()),
                             manifest.schema);
    folder_.commit(serialize(manifest));
    return manifest;
  }

 private:
  std::unique_ptr<SortedTable> read_table() {
    const TablePlanner planner =
        options_.like ? table_planner(reader_, *options_.like) : table_planner(reader_, options_.columns);
    return SortedTable::read(reader_, planner,
                             {.sorting = options_.sorting,
                              .create_scratch = [this] { return folder_.files().create_scratch(); },
                              .groups = groups_,
                              .refuses_repeats = !options_.allows_repeats});
  }

  std::vector<size_t> splits() const {
    if (const SequenceCuts& cuts = options_.cuts; !cuts.empty()) {
      std::vector<size_t> made = {kTrainSplit};
      for (size_t cut = 0; cut + 1 < kSplitNames.size(); ++cut) {
        if (cut < cuts.split_at.size() || (cut < cuts.hold_out_last.size() && cuts.hold_out_last[cut] > 0))
          made.push_back(cut + 1);
      }
      return made;
    }
    if (!is_given_split_) return options_.ratios.splits();
    std::vector<size_t> given;
    const SplitPaths paths = paths_by_split(options_);
    for (size_t split = 0; split < paths.size(); ++split) {
      if (!paths[split].empty()) given.push_back(split);
    }
    return given;
  }

  /// The first split that `method` leaves without a row.
  std::optional<size_t> empty_split(SplitBy method) const {
    std::vector<size_t> empty = splits();
    SequenceCutter cutter(table_, options_, method);
    for (TableScan scan(table_); !empty.empty() && scan.next();) {
      const SequenceCutter::Ends ends = cutter.cut(scan);
      std::erase_if(empty, [&](size_t split) { return ends[split] > (split == 0 ? 0 : ends[split - 1]); });
    }
    return empty.empty() ? std::nullopt : std::optional(empty.front());
  }

  SplitBy choose_method() const {
    if (options_.columns.end_event && table_.plan().schema.id_column.empty()) {
      throw UsageError(
          "--end-event: {} is read as one series, which has no ends to learn from; name its sequences with "
          "--id",
          table_.name());
    }
    SplitBy method = is_given_split_ ? SplitBy::input : options_.split_by;
    if (!options_.cuts.empty() || (method == SplitBy::document && empty_split(method)))
      method = SplitBy::position;
    const std::optional<size_t> empty = empty_split(method);
    if (!empty) return method;
    throw DataError("{}: the {} split would have no rows{}", table_.name(), kSplitNames[*empty], why_empty());
  }

  std::string why_empty() const {
    if (is_given_split_) return "";
    if (!options_.cuts.hold_out_last.empty())
      return ", as no sequence has more events than --hold-out-last holds out; give it smaller numbers";
    if (options_.cuts.split_at.empty())
      return ", as the sequences are too short to cut; give more, or keep them all for training with "
             "--ratios 1";
    std::optional<std::pair<EventTime, EventTime>> range;
    for (TableScan scan(table_); scan.next();) {
      while (scan.position() < scan.length()) {
        const std::span<const Word> rows = scan.read_until(scan.length());
        const std::pair own(table_.time(rows.data()), table_.time(rows.last(table_.width()).data()));
        range =
            range ? std::pair(std::min(range->first, own.first), std::max(range->second, own.second)) : own;
      }
    }
    const TableSchema& schema = table_.plan().schema;
    return fmt::format("; '{}' runs from {} to {}, so give --split-at times that have rows on each side",
                       schema.order_column, spell_time(schema, range.value().first),
                       spell_time(schema, range.value().second));
  }

  /// Calls `visit(rows, continues)` on the training split, and returns how many sequences end in it.
  template <class Visit>
  int64_t scan_training(const char* label, const Visit& visit) const {
    SequenceCutter cutter(table_, options_, method_);
    Progress progress({.label = label, .unit = "rows", .total = table_.rows()});
    int64_t ends = 0;
    for (TableScan scan(table_); scan.next(); progress.advance(scan.length() - scan.position())) {
      for (const int64_t end = cutter.cut(scan)[kTrainSplit]; scan.position() < end;) {
        const bool continues = scan.position() > 0;
        const std::span<const Word> rows = scan.read_until(end);
        visit(rows, continues);
        progress.advance(static_cast<int64_t>(rows.size() / table_.width()));
      }
      if (scan.position() == scan.length()) ++ends;
    }
    return ends;
  }

  TableSchema fit_schema() {
    FrequentLabels frequent =
        find_frequent_labels(table_, [&](FunctionRef<void(std::span<const Word>)> count) {
          scan_training("counting labels",
                        [&](std::span<const Word> rows, bool /*continues*/) { count(rows); });
        });
    table_.read_labels(reader_, std::move(frequent.digests));
    SchemaFitter fitter(table_);
    SpacingFitter spacing(table_);
    CalendarFitter calendar(table_);
    const int64_t ends = scan_training("scaling", [&](std::span<const Word> rows, bool continues) {
      fitter.add(rows);
      spacing.add(rows, continues);
      if (options_.columns.calendar) calendar.add(rows);
    });
    TableSchema schema = fitter.finish();
    spacing.finish(schema);
    for (size_t column = 0; column < schema.columns.size(); ++column)
      schema.columns[column].is_capped = frequent.lost_any[column];
    if (options_.columns.calendar) {
      for (Column& column : calendar.finish(schema.interval)) {
        column.name = unused_name(schema.order_column + "_" + column.name, schema);
        schema.columns.push_back(std::move(column));
      }
    }
    if (options_.columns.end_event) add_end_column(schema, ends);
    return schema;
  }

  void add_end_column(TableSchema& schema, int64_t training_ends) const {
    if (training_ends == 0) {
      throw DataError("{}: no sequence ends in the training split, so --end-event has nothing to teach; {}",
                      table_.name(),
                      options_.cuts.empty()
                          ? "give enough sequences to keep each one whole, or use --ratios 1"
                          : "give --split-at a later time");
    }
    const std::string name = unused_name("end", schema);
    schema.columns.push_back({.name = name, .type = Column::Type::boolean, .labels = {"false", "true"}});
    schema.end_column = name;
  }

  std::string unused_name(std::string name, const TableSchema& schema) const {
    std::vector<std::string> taken = schema.names();
    taken.insert(taken.end(), reader_.header().begin(), reader_.header().end());
    if (std::ranges::any_of(taken, [&](const std::string& other) { return same_column_name(other, name); }))
      name += '_';
    while (std::ranges::count(taken, name) > 0) name += '_';
    return name;
  }

  int64_t stride_of(size_t split) const {
    const std::vector<int64_t>& strides = options_.strides;
    return strides.empty() ? options_.context : strides[std::min(split, strides.size() - 1)];
  }

  void write_splits(TableManifest& manifest) const {
    std::map<size_t, TableSplitWriter> writers;
    for (const size_t split : splits()) {
      writers.try_emplace(
          split, folder_.files(), table_, manifest,
          TableSplitWriter::Layout{std::string(kSplitNames[split]), stride_of(split), options_.shard_bytes});
    }
    SequenceCutter cutter(table_, options_, method_);
    TableScan scan(table_);
    int64_t left_out = 0;
    for (Progress progress({.label = "writing", .unit = "rows", .total = table_.rows()}); scan.next();) {
      const SequenceCutter::Ends ends = cutter.cut(scan);
      for (auto& [split, writer] : writers) {
        if (ends[split] > scan.position()) writer.add_piece(scan, ends[split]);
      }
      left_out += scan.length() - ends.back();
      progress.advance(scan.length());
    }
    if (!options_.like && !options_.columns.id && manifest.schema.id_column.empty())
      check_is_one_series(manifest.schema, table_, scan.ties());
    if (scan.ties() > 0) {
      console::note("The order value repeats within a sequence in {}. Such rows keep the input's order.",
                    counted(scan.ties(), "row"));
    }
    if (cutter.short_sequences() > 0) {
      console::note("Too short to hold out that many events, and so kept whole in train: {}.",
                    counted(cutter.short_sequences(), "sequence"));
    }
    if (left_out > 0)
      console::note("Left out: {} from {} on.", counted(left_out, "row"), options_.cuts.split_at.back());
    for (auto& [split, writer] : writers) manifest.splits.push_back(writer.finish());
  }

  std::vector<Manifest::SourceEntry> source_entries() const {
    std::vector<Manifest::SourceEntry> entries;
    for (const TableSource& source : reader_.sources()) {
      Manifest::SourceEntry entry{.name = Path(source.path).filename(),
                                  .format = std::string(name_of(source.format)),
                                  .bytes = source.bytes,
                                  .documents = source.rows};
      if (is_given_split_) entry.split = kSplitNames[groups_[entries.size()]];
      entries.push_back(std::move(entry));
    }
    return entries;
  }

  const TableDatasetOptions& options_;
  bool is_given_split_;
  DatasetFolder folder_;
  TableReader reader_;
  std::vector<uint8_t> groups_;
  std::unique_ptr<SortedTable> sorted_;
  SortedTable& table_;
  SplitBy method_;
};

}  // namespace

TableManifest write_table_dataset(const TableDatasetOptions& options, const Path& folder) {
  if (!options.like && options.ratios.splits().front() != kTrainSplit) {
    throw UsageError(
        "--ratios: labels and scales come from the training split; give it a share, or use --like");
  }
  check_end_event(options);
  return TableDatasetWriter(options, folder).write();
}

}  // namespace dew
