#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "io/file/text_encoding.h"
#include "io/table/ascii.h"
#include "io/table/csv/csv_layout.h"
#include "io/table/csv/csv_syntax.h"
#include "io/table/csv/plain_csv.h"
#include "io/table/row_source.h"
#include "io/table/unicode.h"

namespace dew::table {
namespace {

constexpr size_t kRowSlackBytes = 1 << 12;

bool is_empty_field(const CsvField& field) {
  return trimmed(field.text).empty();
}

class CsvRows final : public RowSource {
 public:
  CsvRows(std::unique_ptr<ByteStream> text, const SourceContext& context)
      : stream_(std::move(text)), context_(context) {
    try {
      if (!find_layout()) return;
      context_.options.header.empty() ? read_header() : take_given_header();
    } catch (const LineError& error) {
      throw DataError("{}: {}", context_.source.place(lines_before_ + error.line), error.cause);
    }
  }

  void select(const std::vector<size_t>& positions) override { positions_ = positions; }

 private:
  /// Leaves the header at the start of the buffer. Returns false for a blank file.
  bool find_layout() {
    const TableOptions& options = context_.options;
    std::optional<CsvLayout> layout;
    while (!layout && has_more_) {
      if (buffer_.size() > kMaxRowBytes) refuse_large_row(1);
      read_more(std::max(kBlockBytes, buffer_.size()));
      const std::string_view lines = std::string_view(buffer_).substr(0, buffer_.find_last_of("\r\n") + 1);
      layout = find_csv_layout(lines, options, context_.source.format, context_.expected);
    }
    if (!layout) {
      buffer_.clear();
      return false;
    }
    layout_ = *layout;
    context_.source.delimiter = layout_.dialect.delimiter;
    lines_before_ = count_line_ends(std::string_view(buffer_).substr(0, layout_.header_offset));
    buffer_.erase(0, layout_.header_offset);
    if (layout_.has_title) {
      context_.guesses.insert(
          fmt::format("line {} is taken as the header, and what is above it as a title", lines_before_ + 1));
    }
    if (!layout_.dialect.has_quoting && !options.quotes)
      context_.guesses.insert("its quotes do not enclose cells, so they are read as part of the text");
    return true;
  }

  /// A first row with the same names is still skipped as a header.
  void take_given_header() {
    const std::vector<std::string>& names = context_.options.header;
    CsvSplitter splitter(std::string_view(buffer_).substr(0, buffer_.find_last_of("\r\n") + 1),
                         layout_.dialect);
    std::vector<CsvField> fields;
    try {
      splitter.split_row(fields);
    } catch (const LineError&) {
      fields.clear();  // it may only be longer than the buffer
    }
    const auto is_named = [](const CsvField& field, const std::string& name) {
      return name.empty() || same_column_name(field.text, name);
    };
    if (std::ranges::equal(fields, names, is_named)) read_header();
    header_ = names;
    named_fields_ = names.size();
  }

  void read_header() {
    std::string row;
    take_rows(row, 0);
    if (row.find('\0') != std::string::npos) {
      throw LineError(1,
                      "the header holds zero bytes; if this is a table in UTF-16, add --encoding utf-16le");
    }
    if (row.starts_with("[{") || trimmed(row) == "[\n" || row == "[\r\n") {
      throw LineError(1, "a JSON array, where JSONL has an object on each line; jq -c '.[]' converts it");
    }
    header_row_ = row.substr(0, row.find_last_not_of("\r\n") + 1);
    if (layout_.starts_with_data) {
      throw LineError(
          1,
          fmt::format("{} is a row of data, where a header should be; name the columns with --header A,B,C",
                      shown(header_row_, QuoteStyle::single)));
    }
    CsvSplitter splitter(row, layout_.dialect);
    std::vector<CsvField> fields;
    splitter.split_row(fields);
    TextStore store;
    for (const CsvField& field : fields) {
      header_.emplace_back(trimmed(text_of(field, /*all_ascii=*/false, store)));
      if (!header_.back().empty()) named_fields_ = header_.size();
    }
    lines_before_ += splitter.lines();
  }

  void read_more(size_t bytes) {
    has_more_ = stream_->append_to(buffer_, bytes);
    if (!has_more_ && !buffer_.empty() && !buffer_.ends_with('\n')) buffer_ += '\n';
  }

  /// Moves whole rows, of more than `least` bytes where there are so many, from the buffer to `rows`.
  void take_rows(std::string& rows, size_t least) {
    if (has_more_ && buffer_.size() < least) read_more(least + kRowSlackBytes - buffer_.size());
    size_t end = find_row_end(buffer_, least, layout_.dialect);
    // A row that is past the limit is refused by the splitter, which needs no more of it.
    while (end == std::string::npos && has_more_ && buffer_.size() <= least + kMaxRowBytes + 1) {
      read_more(buffer_.size() / 2 + kRowSlackBytes);
      end = find_row_end(buffer_, least, layout_.dialect);
    }
    rows.swap(buffer_);
    buffer_.assign(rows, std::min(end, rows.size()));
    rows.resize(rows.size() - buffer_.size());
    if (end == std::string::npos && has_more_) {
      // Nor need it be checked, and it may be cut inside a character.
      rows += '\n';
      has_more_ = false;
      return;
    }
    if (const std::optional<size_t> bad = find_invalid_utf8(rows))
      throw LineError(count_line_ends(std::string_view(rows).substr(0, *bad)) + 1, std::string(kNotUtf8));
  }

  bool fetch(RowBlock& block) override {
    take_rows(block.bytes, kBlockBytes);
    if (context_.options.keeps_empty_rows && !has_more_ && buffer_.empty()) {
      block.bytes.resize(block.bytes.find_last_not_of(" \r\n") + 1);
      if (!block.bytes.empty()) block.bytes += '\n';
    }
    return !block.bytes.empty();
  }

  static std::string_view text_of(const CsvField& field, bool all_ascii, TextStore& store) {
    std::string_view text = field.needs_unescaping ? store.keep(field.unescaped()) : field.text;
    if (text.starts_with('\'') && starts_as_formula(text)) text.remove_prefix(1);
    if (all_ascii || is_ascii(text)) return text;
    const std::optional<std::string> normalized = to_nfc(text);
    return normalized ? store.keep(*normalized) : text;
  }

  /// Concatenated files repeat their header.
  bool repeats_header(std::string_view row) const {
    take(row, kUtf8Mark);
    return header_.size() > 1 && !header_row_.empty() && take(row, std::string_view(header_row_)) &&
           is_line_end(row.front());
  }

  bool is_blank_row(const std::vector<CsvField>& fields) const {
    if (context_.options.keeps_empty_rows && fields.size() == header_.size()) return false;
    // A table of one column can say that a value is missing in no other way than "".
    return std::ranges::all_of(fields, is_empty_field) && !(header_.size() == 1 && fields.front().is_quoted);
  }

  void check_width(const std::vector<CsvField>& fields, int64_t line) const {
    const size_t count = fields.size();
    if (count >= named_fields_ && count <= header_.size()) return;
    if (count > header_.size() && count == layout_.usual_fields &&
        std::all_of(fields.begin() + std::ssize(header_), fields.end(), is_empty_field)) {
      return;
    }
    const bool is_given = !context_.options.header.empty();
    std::string remedy = "complete the row or remove it";
    if (count > header_.size())
      remedy = "put quotes around a cell that holds " + shown(layout_.dialect.delimiter, QuoteStyle::single);
    if (is_given && count == layout_.usual_fields) remedy = "give a name for each, and check --delimiter";
    throw LineError(line, fmt::format("{} {} where {} has {}; {}", count, count == 1 ? "cell" : "cells",
                                      is_given ? "--header" : "the header", header_.size(), remedy));
  }

  /// Checks a row that spans several lines. Two stray quotes would make one cell of all the rows between
  /// them.
  void check_quotes(std::string_view row, int64_t line) const {
    if (context_.options.quotes || header_.size() < 2 || !layout_.dialect.may_be_unquoted() ||
        !has_fields_on_each_line(row, layout_.dialect.delimiter, header_.size())) {
      return;
    }
    throw LineError(
        line, fmt::format("a quote here joins {} lines that are each a whole row; add --quotes literal if "
                          "quotes are part of the text, or --quotes csv if this is one row",
                          count_line_ends(row)));
  }

  void parse(RowBlock& block) const override {
    RowBatch& batch = block.batch;
    batch.columns.resize(positions_.size());
    const std::string& delimiter = layout_.dialect.delimiter;
    if (delimiter.size() == 1 &&
        parse_plain_csv(block.bytes, {delimiter.front(), header_.size(), header_row_, positions_},
                        context_.missing, batch)) {
      block.lines = std::ssize(batch.lines);
      return;
    }
    const bool all_ascii = is_ascii(block.bytes);
    std::vector<CsvField> fields;
    CsvSplitter splitter(block.bytes, layout_.dialect);
    while (!splitter.at_end()) {
      const int64_t line = splitter.lines() + 1;
      const char* const start = splitter.position();
      splitter.split_row(fields);
      if (is_blank_row(fields) || repeats_header({start, splitter.position()})) continue;
      if (splitter.lines() > line) check_quotes({start, splitter.position()}, line);
      check_width(fields, line);
      batch.lines.push_back(line);
      for (size_t column = 0; column < positions_.size(); ++column) {
        const CsvField& field = fields[positions_[column]];
        if (field.text.size() > kMaxCellBytes) refuse_large_cell(line);
        const std::string_view text = text_of(field, all_ascii, block.store);
        batch.columns[column].push_back(field.is_quoted && is_empty_field(field)
                                            ? TableCell()
                                            : context_.missing.cell(text, CellKind::untyped));
      }
    }
    block.lines = splitter.lines();
  }

  std::unique_ptr<ByteStream> stream_;
  SourceContext context_;
  std::string buffer_;  // starts at a row
  bool has_more_ = true;
  CsvLayout layout_;
  std::string header_row_;
  size_t named_fields_ = 0;  // up to the last that has a name
  std::vector<size_t> positions_;
};

}  // namespace

std::unique_ptr<RowSource> open_csv_rows(std::unique_ptr<ByteStream> text, const SourceContext& context) {
  return std::make_unique<CsvRows>(std::move(text), context);
}

}  // namespace dew::table
