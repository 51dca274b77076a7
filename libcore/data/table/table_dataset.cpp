#include "data/table/table_dataset.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "data/splits/splitting.h"
#include "data/store/array_scan.h"

namespace dew {
namespace {

constexpr int64_t kPlacesPerRead = 1 << 13;

template <class Value>
std::vector<Value> read_elements(const ArrayReader& reader, int64_t first, int64_t elements) {
  std::vector<Value> values(elements * reader.array().element_bytes / sizeof(Value));
  reader.read(first, writable_bytes_of(std::span(values)));
  return values;
}

template <class Element>
Element read_element(const ArrayReader& reader, int64_t index) {
  Element element;
  reader.read(index, writable_bytes_of(std::span(&element, 1)));
  return element;
}

bool has_narrow_ids(const ArrayReader& ids) {
  return ids.array().element.number_bytes(ids.array().element_bytes) == sizeof(uint16_t);
}

void check_real(float value, const ArrayReader& reals, int64_t event) {
  if (std::isinf(value))
    throw_damaged(reals.file_of(event), fmt::format("event {} has an infinite value", event));
}

[[noreturn]] void throw_misplaced(const ArrayReader& index, std::string_view what, int64_t element) {
  throw_damaged(index.file_of(element), fmt::format("{} {} cannot lie where it says", what, element));
}

}  // namespace

TableSplit::TableSplit(const Path& folder, const TableManifest& manifest,
                       const TableManifest::SplitEntry& entry, List earlier)
    : Split(folder, entry.name, manifest.context, entry.bytes()),
      entry_(entry),
      layout_{.length = manifest.window_length(), .stride = entry.stride},
      earlier_(std::move(earlier)),
      has_integer_ids_(manifest.schema.id_type == ColumnType::integer),
      has_real_times_(time_type(manifest.schema) == ColumnType::real),
      windows_(folder, entry.windows),
      pieces_(folder, entry.pieces),
      names_(folder, entry.names) {
  if (entry.ids) ids_.emplace(folder, *entry.ids);
  if (entry.reals) reals_.emplace(folder, *entry.reals);
  if (entry.holes) holes_.emplace(folder, *entry.holes);
  for (size_t index = 0; index < manifest.schema.columns.size(); ++index) {
    const Column& column = manifest.schema.columns[index];
    if (column.is_real()) {
      real_columns_.push_back({index, column.stored_unit()});
    } else {
      categorical_.push_back({index, column.classes()});
    }
  }
}

int64_t TableSplit::read(int64_t window, Events& events) const {
  if (events.length() != window_length()) {
    throw InternalError("a window of {} events read into {}", window_length(), events.length());
  }
  const WindowPlace at = place(window);
  for (const Categorical& column : categorical_)
    std::ranges::fill(events.column(column.column).first(at.pad), 0.0F);
  for (const Real& column : real_columns_)
    std::ranges::fill(events.column(column.column).first(at.pad), 0.0F);
  read_events(at.first_event, window_length() - at.pad, events, at.pad);
  return at.pad;
}

void TableSplit::read_events(int64_t first, int64_t count, Events& events, int64_t at) const {
  if (ids_ && has_narrow_ids(*ids_)) {
    read_ids<uint16_t>(first, count, events, at);
  } else if (ids_) {
    read_ids<uint32_t>(first, count, events, at);
  }
  if (reals_) read_reals(first, count, events, at);
}

template <class Id>
void TableSplit::read_ids(int64_t first, int64_t count, Events& events, int64_t at) const {
  const auto ids = read_elements<Id>(*ids_, first, count);
  for (size_t index = 0; index < categorical_.size(); ++index) {
    const std::span<float> cells = events.column(categorical_[index].column).subspan(at, count);
    for (int64_t event = 0; event < count; ++event) {
      const Id id = ids[event * categorical_.size() + index];
      check_id(id, categorical_[index], first + event);
      cells[event] = static_cast<float>(id);
    }
  }
}

void TableSplit::read_reals(int64_t first, int64_t count, Events& events, int64_t at) const {
  const auto values = read_elements<float>(*reals_, first, count);
  for (size_t index = 0; index < real_columns_.size(); ++index) {
    const std::span<float> cells = events.column(real_columns_[index].column).subspan(at, count);
    for (int64_t event = 0; event < count; ++event) {
      cells[event] = values[event * real_columns_.size() + index] / real_columns_[index].stored_unit;
      check_real(cells[event], *reals_, first + event);
    }
  }
}

void TableSplit::check_id(uint32_t id, const Categorical& column, int64_t event) const {
  if (id != kPaddingId && id < column.classes) return;
  throw_damaged(ids_->file_of(event), fmt::format("event {} has the id {}, but its column's are 1 to {}",
                                                  event, id, column.classes - 1));
}

void TableSplit::check_place(int64_t window, const WindowPlace& place) const {
  if (place.pad < 0 || place.pad >= window_length() || place.first_event < 0 ||
      place.first_event > entry_.events - (window_length() - place.pad)) {
    throw_misplaced(windows_, "window", window);
  }
}

WindowPlace TableSplit::place(int64_t window) const {
  const auto result = read_element<WindowPlace>(windows_, window);
  check_place(window, result);
  return result;
}

std::vector<std::pair<int64_t, int64_t>> TableSplit::padded_windows() const {
  std::vector<std::pair<int64_t, int64_t>> padded;
  for (int64_t window = 0; window < windows();) {
    for (const WindowPlace& at :
         read_elements<WindowPlace>(windows_, window, std::min(kPlacesPerRead, windows() - window))) {
      check_place(window, at);
      if (at.pad > 0) padded.emplace_back(window, at.pad);
      ++window;
    }
  }
  return padded;
}

PieceEnd TableSplit::piece_end(int64_t index) const {
  return index < 0 ? PieceEnd() : read_element<PieceEnd>(pieces_, index);
}

std::vector<TableSplit::Piece> TableSplit::read_pieces(int64_t first, int64_t count) const {
  const auto is_range = [](int64_t begin, int64_t end, int64_t size) {
    return 0 <= begin && begin < end && end <= size;
  };
  const PieceEnd start = piece_end(first - 1);
  const std::vector<PieceEnd> ends = read_elements<PieceEnd>(pieces_, first, count);
  std::vector<Piece> result;
  PieceEnd begin = start;
  for (const PieceEnd& end : ends) {
    if (!is_range(begin.events, end.events, entry_.events) ||
        !is_range(begin.windows, end.windows, windows()) ||
        !is_range(begin.name_bytes, end.name_bytes, entry_.names.elements)) {
      throw_misplaced(pieces_, "sequence", first + std::ssize(result));
    }
    result.push_back({.id = std::string(end.name_bytes - begin.name_bytes, '\0'),
                      .first_window = begin.windows,
                      .windows = end.windows - begin.windows,
                      .first_event = begin.events,
                      .events = end.events - begin.events});
    begin = end;
  }
  std::string names(begin.name_bytes - start.name_bytes, '\0');
  names_.read(start.name_bytes, names);
  size_t offset = 0;
  for (Piece& piece : result) offset += names.copy(piece.id.data(), piece.id.size(), offset);
  return result;
}

bool TableSplit::is_before(const std::string& first, const std::string& second) const {
  const auto number = [](const std::string& id) {
    int64_t value = 0;
    std::from_chars(id.data(), id.data() + id.size(), value);
    return value;
  };
  return has_integer_ids_ ? number(first) < number(second) : first < second;
}

int64_t TableSplit::piece_of(int64_t window) const {
  int64_t first = 0;
  for (int64_t last = pieces() - 1; first < last;) {
    const int64_t middle = std::midpoint(first, last);
    if (piece_end(middle).windows > window) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

std::vector<Hole> TableSplit::read_holes() const {
  std::vector<Hole> holes;
  if (!holes_) return holes;
  for (const auto& [event, steps, last] : read_elements<StoredHole>(*holes_, 0, holes_->array().elements)) {
    if (event < (holes.empty() ? 0 : holes.back().event + 1) || event >= entry_.events || steps < 1 ||
        steps > Hole::kMaxSteps) {
      throw_misplaced(*holes_, "hole", std::ssize(holes));
    }
    holes.push_back({event, steps, has_real_times_ ? EventTime(std::bit_cast<double>(last)) : last});
  }
  return holes;
}

void TableSplit::verify(Progress& progress) const {
  if (ids_ && has_narrow_ids(*ids_)) {
    verify_ids<uint16_t>(progress);
  } else if (ids_) {
    verify_ids<uint32_t>(progress);
  }
  if (reals_) {
    scan_array<float>(*reals_, progress, [&](float value, int64_t cell) {
      check_real(value, *reals_, cell / std::ssize(real_columns_));
    });
  }
  scan_array<char>(names_, progress, [](char /*byte*/, int64_t /*place*/) {});
  scan_array<WindowPlace>(windows_, progress,
                          [&](const WindowPlace& at, int64_t window) { check_place(window, at); });
  verify_index(progress);
  if (holes_) scan_array<char>(*holes_, progress, [](char /*byte*/, int64_t /*place*/) {});
  read_holes();
}

template <class Id>
void TableSplit::verify_ids(Progress& progress) const {
  const int64_t columns = std::ssize(categorical_);
  scan_array<Id>(*ids_, progress,
                 [&](Id id, int64_t cell) { check_id(id, categorical_[cell % columns], cell / columns); });
}

/// Checks that the pieces are contiguous, and that each has the windows that its length implies.
void TableSplit::verify_index(Progress& progress) const {
  PieceEnd begin;
  std::vector<WindowPlace> places;
  scan_array<PieceEnd>(pieces_, progress, [&](const PieceEnd& end, int64_t index) {
    const bool is_last = index + 1 == pieces();
    const auto follows = [&](int64_t first, int64_t past, int64_t size) {
      return first < past && (is_last ? past == size : past < size);
    };
    if (!follows(begin.events, end.events, entry_.events) ||
        !follows(begin.windows, end.windows, windows()) ||
        !follows(begin.name_bytes, end.name_bytes, entry_.names.elements) ||
        end.windows - begin.windows != layout_.count(end.events - begin.events)) {
      throw_misplaced(pieces_, "sequence", index);
    }
    const int64_t events = end.events - begin.events;
    for (int64_t window = begin.windows; window < end.windows; ++window) {
      if (window % kPlacesPerRead == 0)
        places = read_elements<WindowPlace>(windows_, window, std::min(kPlacesPerRead, windows() - window));
      const WindowPlace& at = places[window % kPlacesPerRead];
      if (at.first_event != begin.events + layout_.start(window - begin.windows, events) ||
          at.pad != layout_.pad(events)) {
        throw_misplaced(windows_, "window", window);
      }
    }
    begin = end;
  });
}

TableDataset::TableDataset(const Path& folder, TableManifest manifest)
    : Dataset(folder), manifest_(std::move(manifest)), codec_(manifest_.schema) {
  TableSplit::List earlier;
  for (const TableManifest::SplitEntry& entry : manifest_.splits) {
    const auto split = std::make_shared<const TableSplit>(folder, manifest_, entry, earlier);
    add(split);
    if (manifest_.splitting.by == name_of(SplitBy::position)) earlier.push_back(split);
  }
}

}  // namespace dew
