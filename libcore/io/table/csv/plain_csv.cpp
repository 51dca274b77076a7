#include "io/table/csv/plain_csv.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include "io/table/ascii.h"
#include "io/table/row_source.h"
#include "io/table/short_text.h"
#include "io/table/unicode.h"

namespace dew::table {
namespace {

/// For each of eight ASCII bytes, 1 if it is `character` and else 0.
uint64_t equal_bytes(uint64_t word, uint64_t character) {
  // Adding 127 carries into a byte's top bit unless it is 0.
  return ~((word ^ (kEachByte * character)) + kEachByte * 127) >> 7 & kEachByte;
}

struct FieldStarts {
  std::span<const uint32_t> starts;  // of each field, and then where the next row would
  size_t line_feeds = 0;
};

FieldStarts find_field_starts(std::string_view rows, char delimiter) {
  constexpr uint32_t kStartsAtOnce = 8;
  thread_local std::vector<uint32_t> starts;
  starts.resize(std::max(starts.size(), rows.size() + 2 + kStartsAtOnce));
  const auto sum_of_bytes = [](uint64_t word) { return word * kEachByte >> 56; };
  uint32_t* next = starts.data();
  *next++ = 0;
  size_t line_feeds = 0;
  uint32_t at = 0;
  for (; at + 64 <= rows.size(); at += 64) {
    uint64_t ends = 0;  // a bit for each byte
    uint64_t end_counts = 0;
    uint64_t feed_counts = 0;
#pragma GCC unroll 8
    for (uint32_t byte = 0; byte < 64; byte += 8) {
      uint64_t word = 0;
      std::memcpy(&word, &rows[at + byte], sizeof word);
      const uint64_t feeds = equal_bytes(word, '\n');
      const uint64_t either = feeds | equal_bytes(word, delimiter);
      ends |= either * 0x0102040810204080 >> 56 << byte;
      end_counts += either;
      feed_counts += feeds;
    }
    line_feeds += sum_of_bytes(feed_counts);
    // Writing a few too many, to be overwritten, is quicker than a loop whose length cannot be predicted.
    for (uint32_t* start = next; ends != 0; start += kStartsAtOnce) {
#pragma GCC unroll 8
      for (uint32_t index = 0; index < kStartsAtOnce; ++index, ends &= ends - 1)
        start[index] = at + 1 + std::countr_zero(ends | uint64_t{1} << 63);
    }
    next += sum_of_bytes(end_counts);
  }
  for (; at < rows.size(); ++at) {
    if (rows[at] == '\n') ++line_feeds;
    if (rows[at] == delimiter || rows[at] == '\n') *next++ = at + 1;
  }
  return {{starts.data(), next}, line_feeds};
}

/// Whether a cell has a space around it, or starts with an apostrophe.
bool needs_full_parser(std::string_view rows, char delimiter, const RowBatch& batch) {
  const auto occurs = [&](char character) {
    return character != delimiter && rows.find(character) != std::string_view::npos;
  };
  if (!occurs(' ') && !occurs('\t') && !occurs('\'')) return false;
  const auto is_special = [](const TableCell& cell) {
    return !cell.text.empty() &&
           (is_blank(cell.text.front()) || cell.text.front() == '\'' || is_blank(cell.text.back()));
  };
  return std::ranges::any_of(batch.columns,
                             [&](const auto& cells) { return std::ranges::any_of(cells, is_special); });
}

/// Whether each row has its fields, starts with a value, and ends in LF or, if `with_cr`, in CRLF.
bool has_regular_rows(std::string_view rows, const FieldStarts& found, const PlainCsv& layout, bool with_cr) {
  const auto [starts, line_feeds] = found;
  const size_t count = (starts.size() - 1) / layout.fields;
  size_t returns = 0;
  for (size_t at = rows.find('\r'); at != std::string_view::npos; at = rows.find('\r', at + 1)) ++returns;
  if (starts.size() != count * layout.fields + 1 || line_feeds != count || returns != (with_cr ? count : 0))
    return false;
  for (size_t field = 0; field + 1 < starts.size(); field += layout.fields) {
    const std::string_view row(&rows[starts[field]], starts[field + layout.fields] - starts[field]);
    if (row.front() <= ' ' || row.front() == layout.delimiter || row.back() != '\n' ||
        (with_cr && row[row.size() - 2] != '\r'))
      return false;
    if (row.size() == layout.header_row.size() + (with_cr ? 2 : 1) && row.starts_with(layout.header_row))
      return false;
  }
  return true;
}

}  // namespace

bool parse_plain_csv(std::string_view rows, const PlainCsv& layout, const MissingWords& missing,
                     RowBatch& batch) {
  if (rows.size() > kMaxCellBytes || layout.delimiter == ' ' || rows.find('"') != std::string_view::npos ||
      !is_ascii(rows))
    return false;
  const FieldStarts found = find_field_starts(rows, layout.delimiter);
  const std::span<const uint32_t> starts = found.starts;
  const bool with_cr = rows.ends_with("\r\n");
  if (starts.back() != rows.size() || !has_regular_rows(rows, found, layout, with_cr)) return false;

  const size_t count = (starts.size() - 1) / layout.fields;
  for (size_t column = 0; column < layout.positions.size(); ++column) {
    const size_t position = layout.positions[column];
    const size_t ending = with_cr && position + 1 == layout.fields ? 2 : 1;
    batch.columns[column].resize(count);
    const uint32_t* start = &starts[position];
    for (const size_t fields = layout.fields; TableCell & cell : batch.columns[column]) {
      const std::string_view text(&rows[start[0]], start[1] - start[0] - ending);
      start += fields;
      if (text.empty()) continue;
      cell.text = text;
      cell.kind = missing.cell(text, CellKind::untyped).kind;
    }
  }
  if (needs_full_parser(rows, layout.delimiter, batch)) {
    for (std::vector<TableCell>& cells : batch.columns) cells.clear();
    return false;
  }
  batch.lines.resize(count);
  std::iota(batch.lines.begin(), batch.lines.end(), 1);
  return true;
}

}  // namespace dew::table
