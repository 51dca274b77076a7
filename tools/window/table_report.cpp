#include "window/table_report.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/counted.h"
#include "base/printable.h"
#include "base/units.h"
#include "io/file/output.h"
#include "window/summary.h"

namespace dew {
namespace {

using TextRows = std::vector<std::vector<std::string>>;
using TableSplits = std::vector<const TableManifest::SplitEntry*>;

/// Of the columns that have any.
Json counts_by_column(const TableSchema& schema, const std::vector<int64_t>& counts) {
  Json result = Json::object();
  for (size_t column = 0; column < counts.size(); ++column) {
    if (counts[column] > 0) result[schema.columns[column].name] = counts[column];
  }
  return result;
}

Json summary_json(const TableManifest& manifest, const TableSplits& splits) {
  const TableSchema& schema = manifest.schema;
  Json summary = {{"kind", kTableKind},
                  {"fingerprint", manifest.fingerprint()},
                  {"context", manifest.context},
                  {"max_target_offset", manifest.max_target_offset},
                  {"placement", name_of(manifest.placement)},
                  {"columns_fingerprint", schema.fingerprint()}};
  summary.update(schema.to_json());
  summary["split_by"] = manifest.splitting.by;
  summary.update(to_json_keys(manifest.cuts));
  for (const auto* split : splits) {
    summary["splits"][split->name] = {{"sequences", split->pieces.elements},
                                      {"events", split->events},
                                      {"windows", split->windows.elements},
                                      {"stride", split->stride},
                                      {"missing", counts_by_column(schema, split->missing)},
                                      {"unseen", counts_by_column(schema, split->unseen)}};
  }
  return summary;
}

void print_columns(const TableSchema& schema, const TableSplits& splits) {
  TextRows rows = {{"column", "type", "missing", "unseen"}};
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    int64_t missing = 0;
    int64_t unseen = 0;
    for (const auto* split : splits) {
      missing += split->missing[index];
      unseen += split->unseen[index];
    }
    const Column& column = schema.columns[index];
    rows.push_back(
        {printable(column.name), describe(column, schema), std::to_string(missing), std::to_string(unseen)});
  }
  output::table(rows);
}

void print_counts(const TableSplits& splits) {
  TextRows rows = {{"split", "sequences", "events", "windows", "stride", "size"}};
  for (const auto* split : splits) {
    rows.push_back({split->name, std::to_string(split->pieces.elements), std::to_string(split->events),
                    std::to_string(split->windows.elements), std::to_string(split->stride),
                    format_bytes(split->bytes())});
  }
  output::table(rows);
}

std::string shown_cell(const Column& column, float cell) {
  if (column.is_missing(cell)) return "[missing]";
  if (column.is_hashed() && cell >= kFirstLabelId)
    return fmt::format("[bucket {}]", static_cast<int32_t>(cell) - kFirstLabelId);
  if (!column.is_real()) {
    return cell == kOtherId ? "[other]" : printable(column.labels[static_cast<size_t>(cell) - kFirstLabelId]);
  }
  // Round to the precision of f32: six digits of the deviation, or of a value far from the mean.
  const double step =
      std::pow(10.0, std::floor(std::log10(column.unit() * std::max(std::abs(cell), 1.0F))) - 5);
  return fmt::format("{:.15g}", std::round(column.restore(cell) / step) * step + 0.0);
}

void print_events(const TableSchema& schema, const Events& events, int64_t pad) {
  TextRows rows(1 + events.length() - pad);
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    auto row = rows.begin();
    row->push_back(printable(schema.columns[index].name));
    for (const float cell : events.column(index).subspan(pad))
      (++row)->push_back(shown_cell(schema.columns[index], cell));
  }
  output::table(rows);
}

Json cells_json(const TableSchema& schema, const Events& events, int64_t pad) {
  Json columns = Json::object();
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    const Column& column = schema.columns[index];
    Json& cells = columns[column.name];
    for (const float cell : events.column(index).subspan(pad)) {
      if (column.is_real()) {
        cells.push_back(std::isnan(cell) ? Json() : Json(shortest(cell)));
      } else {
        cells.push_back(static_cast<int32_t>(cell));
      }
    }
  }
  return columns;
}

std::string describe_calendar(const Column::Calendar& calendar) {
  std::string text = fmt::format("categorical, the {} in UTC", name_of(calendar.part));
  for (const auto& [tick, unit] : {std::pair(1'000'000'000, "seconds"), std::pair(1'000'000, "milliseconds"),
                                   std::pair(1000, "microseconds")}) {
    if (calendar.tick_nanoseconds == tick) text += fmt::format(", from Unix {}", unit);
  }
  return text;
}

std::string describe_interval(const TableSchema& schema) {
  if (!schema.interval) return "irregular";
  const auto [unit, length] = *schema.interval;
  if (unit == Interval::Unit::business_days) return "every business day";
  if (unit == Interval::Unit::gap)
    return fmt::format("every {}{}", length, schema.order_type == ColumnType::timestamp ? " s" : "");
  return fmt::format("every {}{}", counted(std::llround(length), "month"),
                     unit == Interval::Unit::month_ends ? ", on the last day" : "");
}

std::string describe_splits(const TableManifest& manifest) {
  const SequenceCuts& cuts = manifest.cuts;
  if (cuts.empty()) return describe(manifest.splitting);
  if (cuts.split_at.empty())
    return fmt::format("by position, holding out the last {}", fmt::join(cuts.hold_out_last, ","));
  return printable(fmt::format("by position, at {}", fmt::join(cuts.split_at, ", ")));
}

}  // namespace

std::string describe(const Column& column, const TableSchema& schema) {
  if (column.calendar) return describe_calendar(*column.calendar);
  if (column.name == schema.end_column) return "categorical, true in the event that ends a sequence";
  if (column.is_hashed()) return "categorical, hashed into " + counted(column.buckets, "bucket");
  if (!column.is_real()) {
    return "categorical, " +
           counted(std::ssize(column.labels), fmt::format("{} label", name_of(column.type))) +
           (column.is_capped ? ", and rarer ones as \"other\"" : "");
  }
  const char* gap = schema.order_type == ColumnType::timestamp ? ", seconds since the last event"
                                                               : ", since the last event";
  return fmt::format("real{}, mean {:g}, std {:g}", column.name == schema.gap_column ? gap : "", column.mean,
                     column.deviation);
}

std::string describe_id(const TableSchema& schema) {
  if (schema.id_column.empty()) return "none: one series";
  return fmt::format("{} ({})", printable(schema.id_column), name_of(schema.id_type));
}

std::string describe_order(const TableSchema& schema) {
  std::string text = fmt::format("{} ({})", printable(schema.order_column), name_of(schema.order_type));
  for (const std::string& name : schema.later_order_columns) text += ", then " + printable(name);
  return text;
}

void print_table_summary(const TableManifest& manifest, const std::optional<std::string>& split,
                         bool as_json) {
  TableSplits splits;
  for (const auto& entry : manifest.splits) {
    if (!split || entry.name == *split) splits.push_back(&entry);
  }
  if (as_json) return output::line("{}", to_line(summary_json(manifest, splits)));
  const TableSchema& schema = manifest.schema;
  output::table({{"kind", kTableKind},
                 {"fingerprint", manifest.fingerprint()},
                 {"context", std::to_string(manifest.context)},
                 {"max target offset", std::to_string(manifest.max_target_offset)},
                 {"placement", std::string(name_of(manifest.placement))},
                 {"columns", schema.fingerprint()},
                 {"id", describe_id(schema)},
                 {"order", describe_order(schema)},
                 {"interval", describe_interval(schema)},
                 {"split", describe_splits(manifest)}});
  output::line("");
  print_columns(schema, splits);
  output::line("");
  print_counts(splits);
  output::line("");
  print_sources(manifest.sources, "rows");
}

void print_table_windows(const TableSchema& schema, const TableSplit& split,
                         std::pair<int64_t, int64_t> range, bool as_json) {
  Events events(schema.columns.size(), split.window_length());
  TableSplit::Piece piece;
  for (int64_t window = range.first; window < range.second; ++window) {
    if (window >= piece.first_window + piece.windows) piece = split.piece(split.piece_of(window));
    const int64_t pad = split.read(window, events);
    const int64_t position = split.place(window).position;
    if (as_json) {
      output::line("{}", to_line({{"sequence", piece.id},
                                  {"position", position},
                                  {"pad", pad},
                                  {"columns", cells_json(schema, events, pad)}}));
    } else {
      output::line("--- {} window {} ({} of {} {}, from position {}) ---", split.name(), window,
                   counted(events.length() - pad, "event"),
                   schema.id_column.empty() ? "series" : printable(schema.id_column), printable(piece.id),
                   position);
      print_events(schema, events, pad);
    }
  }
}

}  // namespace dew
