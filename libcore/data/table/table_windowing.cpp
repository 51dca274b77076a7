#include "data/table/table_windowing.h"

#include <algorithm>
#include <map>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/progress.h"
#include "data/splits/split_resolver.h"
#include "data/store/dataset_folder.h"
#include "data/table/schema_fitter.h"
#include "data/table/single_series.h"
#include "data/table/table_dataset.h"
#include "data/table/table_scan.h"
#include "data/table/table_split_writer.h"
#include "data/table/typical_values.h"
#include "io/file/sha256.h"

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

/// Decides which rows of each sequence go to which split.
class SequenceCutter {
 public:
  /// For each split, the position at which its part of a sequence ends. The next one's starts there.
  using Ends = std::array<int64_t, kSplitNames.size()>;

  SequenceCutter(const TableDatasetOptions& options, SplitBy method) : options_(options), method_(method) {}

  Ends cut(const TableScan& scan) {
    Ends ends{};
    if (method_ == SplitBy::position) {
      for (size_t split = 0; split < ends.size(); ++split)
        ends[split] = options_.ratios.end_of(split, scan.length());
    } else {
      std::fill(ends.begin() + static_cast<int64_t>(split_of(scan)), ends.end(), scan.length());
    }
    return ends;
  }

 private:
  size_t split_of(const TableScan& scan) {
    if (method_ == SplitBy::input) return scan.group();
    if (options_.ratios.splits().size() == 1) return options_.ratios.splits().front();
    return options_.ratios.split_of(hash_.add(prefix_).add(scan.id()).finish());
  }

  const TableDatasetOptions& options_;
  SplitBy method_;
  std::string prefix_ = fmt::format("{}:", options_.seed);
  Sha256 hash_;
};

class TableDatasetWriter {
 public:
  TableDatasetWriter(const TableDatasetOptions& options, const Path& folder)
      : options_(options),
        is_given_split_(!options.val_paths.empty() || !options.test_paths.empty()),
        folder_(folder),
        reader_(joined_input(options, folder)),
        groups_(is_given_split_ ? splits_of_sources(paths_by_split(options)) : std::vector<uint8_t>()),
        table_(reader_,
               options.like ? plan_table(reader_, *options.like) : plan_table(reader_, options.columns),
               {.sorting = options.sorting,
                .create_scratch = [this] { return folder_.files().create_scratch(); },
                .groups = groups_,
                .refuses_repeats = !options.allows_repeats}),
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
                           .sources = source_entries()};
    if (!is_given_split_) {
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
  std::vector<size_t> splits() const {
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
    SequenceCutter cutter(options_, method);
    for (TableScan scan(table_); !empty.empty() && scan.next();) {
      const SequenceCutter::Ends ends = cutter.cut(scan);
      std::erase_if(empty, [&](size_t split) { return ends[split] > (split == 0 ? 0 : ends[split - 1]); });
    }
    return empty.empty() ? std::nullopt : std::optional(empty.front());
  }

  SplitBy choose_method() const {
    SplitBy method = is_given_split_ ? SplitBy::input : options_.split_by;
    if (method == SplitBy::document && empty_split(method)) method = SplitBy::position;
    const std::optional<size_t> empty = empty_split(method);
    if (!empty) return method;
    throw DataError("{}: the {} split would have no rows{}", table_.name(), kSplitNames[*empty],
                    is_given_split_ ? ""
                                    : ", as the sequences are too short to cut; give more, or keep them all "
                                      "for training with --ratios 1");
  }

  TableSchema fit_schema() const {
    SchemaFitter fitter(table_);
    SequenceCutter cutter(options_, method_);
    Progress progress({.label = "scaling", .unit = "rows", .total = table_.rows()});
    for (TableScan scan(table_); scan.next(); progress.advance(scan.length() - scan.position())) {
      for (const int64_t end = cutter.cut(scan)[kTrainSplit]; scan.position() < end;) {
        const std::span<const Word> rows = scan.read_until(end);
        fitter.add(rows);
        progress.advance(static_cast<int64_t>(rows.size() / table_.width()));
      }
    }
    return fitter.finish();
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
    SequenceCutter cutter(options_, method_);
    TableScan scan(table_);
    for (Progress progress({.label = "writing", .unit = "rows", .total = table_.rows()}); scan.next();) {
      const SequenceCutter::Ends ends = cutter.cut(scan);
      for (auto& [split, writer] : writers) {
        if (ends[split] > scan.position()) writer.add_piece(scan, ends[split]);
      }
      progress.advance(scan.length());
    }
    if (!options_.like && !options_.columns.id && manifest.schema.id_column.empty())
      check_is_one_series(manifest.schema, table_, scan.ties());
    if (scan.ties() > 0) {
      console::note("The order value repeats within a sequence in {}. Such rows keep the input's order.",
                    counted(scan.ties(), "row"));
    }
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
  SortedTable table_;
  SplitBy method_;
};

}  // namespace

TableManifest write_table_dataset(const TableDatasetOptions& options, const Path& folder) {
  if (!options.like && options.ratios.splits().front() != kTrainSplit) {
    throw UsageError(
        "--ratios: labels and scales come from the training split; give it a share, or use --like");
  }
  return TableDatasetWriter(options, folder).write();
}

}  // namespace dew
