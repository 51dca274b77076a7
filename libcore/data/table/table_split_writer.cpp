#include "data/table/table_split_writer.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/error.h"
#include "data/table/time_grid.h"

namespace dew {
namespace {

ArrayWriter::Layout array_layout(const TableSplitWriter::Layout& split, std::string_view name,
                                 int64_t element_bytes, NpyItem element) {
  return {.name = fmt::format("{}.{}", split.name, name),
          .element_bytes = element_bytes,
          .shard_bytes = std::max<int64_t>(split.shard_bytes / element_bytes, 1) * element_bytes,
          .element = element};
}

/// Appends [rows, columns], of which `encode(column, cells, stride)` fills one column.
template <class Cell, class Encode>
void append_cells(ArrayWriter& writer, size_t rows, const std::vector<size_t>& columns,
                  std::vector<Cell>& cells, const Encode& encode) {
  cells.resize(rows * columns.size());
  for (size_t index = 0; index < columns.size(); ++index)
    encode(columns[index], &cells[index], columns.size());
  writer.append(bytes_of(std::span(cells)));
}

}  // namespace

TableSplitWriter::TableSplitWriter(const AtomicFolder& folder, const SortedTable& table,
                                   const TableManifest& manifest, const Layout& layout)
    : folder_(folder),
      table_(table),
      manifest_(manifest),
      name_(layout.name),
      layout_{.length = manifest.window_length(), .stride = layout.stride},
      encoder_(table, manifest.schema),
      windows_(folder, array_layout(layout, "windows", sizeof(WindowPlace), kIndexRow)),
      pieces_(folder, array_layout(layout, "pieces", sizeof(PieceEnd), kIndexRow)),
      names_(folder, array_layout(layout, "names", 1, {})),
      holes_layout_(array_layout(layout, "holes", sizeof(StoredHole), kIndexRow)) {
  for (size_t index = 0; index < manifest.schema.columns.size(); ++index) {
    const Column& column = manifest.schema.columns[index];
    (column.is_real() ? real_columns_ : categorical_columns_).push_back(index);
    has_wide_ids_ = has_wide_ids_ || column.classes() - 1 > std::numeric_limits<uint16_t>::max();
  }
  if (const int64_t count = std::ssize(categorical_columns_); count > 0) {
    ids_.emplace(folder, array_layout(layout, "ids", count * (has_wide_ids_ ? 4 : 2), {'u', count}));
  }
  if (const int64_t count = std::ssize(real_columns_); count > 0) {
    reals_.emplace(folder, array_layout(layout, "reals", count * 4, {'f', count}));
  }
}

void TableSplitWriter::add_piece(TableScan& scan, int64_t end) {
  const int64_t begin = scan.position();
  const bool has_end_event = manifest_.schema.end_column && end == scan.length();
  const int64_t events = end - begin + (has_end_event ? 1 : 0);
  const std::string id = scan.id();
  if (manifest_.placement == Placement::exact && !layout_.is_exact(events)) {
    throw DataError(
        "{}: the sequence '{}' has {} events in {}, and windows of {} at a stride of {} would leave out the "
        "last {}; use --placement distribute, or another stride",
        table_.name(), id, events, name_, layout_.length, layout_.stride,
        layout_.slack(events) % layout_.stride);
  }
  const bool counts_positions = table_.plan().schema.order_type != ColumnType::integer;
  const int64_t windows = layout_.count(events);
  for (int64_t window = 0; scan.position() < end;) {
    const int64_t first = scan.position() - begin;
    const std::optional<EventTime> last = scan.last_time();
    const std::span<const Word> rows = scan.read_until(end);
    add_events(rows);
    if (has_interval(manifest_.schema)) add_holes(rows, written_.events + first, last);
    for (; window < windows; ++window) {
      const int64_t start = layout_.start(window, events);
      const int64_t row = std::min(start, end - begin - 1);  // an end event has the order value before it
      if (begin + row >= scan.position()) break;
      const WindowPlace place{.first_event = written_.events + start,
                              .pad = layout_.pad(events),
                              .position = counts_positions
                                              ? begin + start
                                              : integer_of_word(rows[(row - first) * table_.width()])};
      windows_.append(bytes_of(std::span(&place, 1)));
    }
  }
  if (has_end_event) add_end_event();
  names_.append(id);
  written_ = {written_.events + events, written_.windows + windows, written_.name_bytes + std::ssize(id)};
  pieces_.append(bytes_of(std::span(&written_, 1)));
}

void TableSplitWriter::add_holes(std::span<const Word> rows, int64_t event, std::optional<EventTime> last) {
  for (size_t start = 0; start < rows.size(); start += table_.width(), ++event) {
    const EventTime time = table_.time(&rows[start]);
    if (const int64_t steps = last ? absent_steps(manifest_.schema, *last, time) : 0; steps > 0) {
      const StoredHole hole{event, steps,
                            std::visit([](auto one) { return std::bit_cast<int64_t>(one); }, *last)};
      if (!holes_) holes_.emplace(folder_, holes_layout_);
      holes_->append(bytes_of(std::span(&hole, 1)));
    }
    last = time;
  }
}

template <class EncodeIds, class EncodeReals>
void TableSplitWriter::append(size_t rows, const EncodeIds& ids, const EncodeReals& reals) {
  if (ids_ && has_wide_ids_) append_cells(*ids_, rows, categorical_columns_, wide_ids_, ids);
  if (ids_ && !has_wide_ids_) append_cells(*ids_, rows, categorical_columns_, narrow_ids_, ids);
  if (reals_) append_cells(*reals_, rows, real_columns_, values_, reals);
}

void TableSplitWriter::add_end_event() {
  const auto end = [&]<class Cell>(size_t column, Cell* cell, size_t /*stride*/) {
    *cell = static_cast<Cell>(encoder_.end_cell(column));
  };
  append(1, end, end);
}

void TableSplitWriter::add_events(std::span<const Word> rows) {
  const size_t count = rows.size() / table_.width();
  const auto ids = [&](size_t column, auto* cells, size_t stride) {
    encoder_.encode_ids(column, rows, cells, stride);
  };
  const auto reals = [&](size_t column, float* cells, size_t stride) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    encoder_.encode_reals(column, rows, cells, stride);
    const float unit = manifest_.schema.columns[column].stored_unit();
    for (size_t row = 0; unit != 1 && row < count; ++row)
      cells[row * stride] = std::clamp(cells[row * stride] * unit, -kLargest, kLargest);
  };
  append(count, ids, reals);
}

TableManifest::SplitEntry TableSplitWriter::finish() {
  encoder_.warn(name_);
  TableManifest::SplitEntry entry{.name = name_,
                                  .stride = layout_.stride,
                                  .events = written_.events,
                                  .missing = encoder_.missing(),
                                  .unseen = encoder_.unseen(),
                                  .windows = windows_.finish(),
                                  .pieces = pieces_.finish(),
                                  .names = names_.finish()};
  if (ids_) entry.ids = ids_->finish();
  if (reals_) entry.reals = reals_->finish();
  if (holes_) entry.holes = holes_->finish();
  return entry;
}

}  // namespace dew
