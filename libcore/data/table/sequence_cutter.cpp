#include "data/table/sequence_cutter.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"

namespace dew {
namespace {

EventTime read_cut_time(const std::string& text, const TablePlan& plan) {
  const ColumnReading& reading = plan.orders.front();
  const TableCell cell{text, text.empty() ? CellKind::missing : CellKind::untyped};
  const auto required = [&](const auto& value, std::string_view kind) -> EventTime {
    if (value) return *value;
    throw UsageError("--split-at: {} is not {}, as the values of '{}' are", shown(text, QuoteStyle::single),
                     kind, plan.schema.order_column);
  };
  switch (reading.type) {
    case ColumnType::integer: return required(reading.integer(cell), "an integer");
    case ColumnType::timestamp: return required(reading.timestamp(cell), "a time such as 2024-01-31T13:05");
    default: return required(reading.real(cell), "a number");
  }
}

}  // namespace

SequenceCutter::SequenceCutter(const SortedTable& table, const TableDatasetOptions& options, SplitBy method)
    : table_(table), options_(options), method_(method), prefix_(fmt::format("{}:", options.seed)) {
  for (const std::string& text : options.cuts.split_at) {
    const EventTime time = read_cut_time(text, table.plan());
    if (!times_.empty() && time <= times_.back())
      throw UsageError("--split-at: '{}' is not later than the time before it; give the start of val first",
                       text);
    times_.push_back(time);
  }
  if (!times_.empty()) ahead_.emplace(table);
}

SequenceCutter::Ends SequenceCutter::cut(const TableScan& scan) {
  if (ahead_) return cut_at_times();
  if (!options_.cuts.hold_out_last.empty()) return cut_last(scan.length());
  Ends ends{};
  if (method_ == SplitBy::position) {
    for (size_t split = 0; split < ends.size(); ++split)
      ends[split] = options_.ratios.end_of(split, scan.length());
  } else {
    std::fill(ends.begin() + static_cast<int64_t>(split_of(scan)), ends.end(), scan.length());
  }
  return ends;
}

SequenceCutter::Ends SequenceCutter::cut_last(int64_t length) {
  const std::vector<int64_t>& last = options_.cuts.hold_out_last;
  const int64_t val_end = length - (last.size() > 1 ? last[1] : 0);
  if (val_end > last[0]) return {val_end - last[0], val_end, length};
  ++short_sequences_;
  return {length, length, length};
}

SequenceCutter::Ends SequenceCutter::cut_at_times() {
  TableScan& scan = ahead_.value();
  scan.next();
  Ends ends{};
  ends.fill(scan.length());
  for (size_t split = 0; split < times_.size() && scan.position() < scan.length();) {
    int64_t position = scan.position();
    const std::span<const Word> rows = scan.read_until(scan.length());
    for (size_t start = 0; start < rows.size(); start += table_.width(), ++position) {
      while (split < times_.size() && table_.time(&rows[start]) >= times_[split]) ends[split++] = position;
    }
  }
  return ends;
}

size_t SequenceCutter::split_of(const TableScan& scan) {
  if (method_ == SplitBy::input) return scan.group();
  if (options_.ratios.splits().size() == 1) return options_.ratios.splits().front();
  return options_.ratios.split_of(hash_.add(prefix_).add(scan.id()).finish());
}

}  // namespace dew
