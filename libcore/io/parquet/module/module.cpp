#include "io/parquet/module/module.h"

#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/util/decimal.h>
#include <fcntl.h>
#include <parquet/column_reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/ascii.h"

namespace dew {
namespace {

constexpr int64_t kBatchRows = 256;
constexpr int64_t kReadBytes = 1 << 20;
constexpr int64_t kNanosecondsPerDay = 86'400'000'000'000;

/// Arrow's strings, binaries, their large and view forms, and dictionaries of them are all stored so.
bool is_text(const parquet::ColumnDescriptor& column) {
  const parquet::LogicalType& type = *column.logical_type();
  return column.physical_type() == parquet::Type::BYTE_ARRAY &&
         (type.is_none() || type.is_string() || type.is_JSON() || type.is_enum());
}

std::string type_name(const parquet::ColumnDescriptor& column) {
  const parquet::LogicalType& type = *column.logical_type();
  std::string name = type.is_none() ? parquet::TypeToString(column.physical_type()) : type.ToString();
  name.erase(std::min(name.find('('), name.size()));
  return ascii_lower_case(name);
}

int64_t nanoseconds_in(parquet::LogicalType::TimeUnit::unit unit) {
  using Unit = parquet::LogicalType::TimeUnit;
  return unit == Unit::MILLIS ? 1'000'000 : unit == Unit::MICROS ? 1000 : 1;
}

/// With the nanoseconds in a unit of time.
std::pair<ParquetKind, int64_t> kind_of(const parquet::ColumnDescriptor& column) {
  const parquet::LogicalType& type = *column.logical_type();
  if (is_text(column)) return {ParquetKind::text, 1};
  if (type.is_decimal()) return {ParquetKind::decimal, 1};
  if (type.is_UUID()) return {ParquetKind::uuid, 1};
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN: return {ParquetKind::boolean, 1};
    case parquet::Type::FLOAT: return {ParquetKind::real32, 1};
    case parquet::Type::DOUBLE: return {ParquetKind::real64, 1};
    case parquet::Type::INT96: return {ParquetKind::timestamp, 1};  // as Spark and Impala wrote them
    case parquet::Type::INT32:
    case parquet::Type::INT64: break;
    default: return {ParquetKind::other, 1};
  }
  if (type.is_date()) return {ParquetKind::timestamp, kNanosecondsPerDay};
  if (type.is_timestamp()) {
    return {ParquetKind::timestamp,
            nanoseconds_in(static_cast<const parquet::TimestampLogicalType&>(type).time_unit())};
  }
  if (type.is_time()) {
    return {ParquetKind::time_of_day,
            nanoseconds_in(static_cast<const parquet::TimeLogicalType&>(type).time_unit())};
  }
  const bool is_unsigned = type.is_int() && !static_cast<const parquet::IntLogicalType&>(type).is_signed();
  return {is_unsigned ? ParquetKind::unsigned_integer : ParquetKind::integer, 1};
}

/// Without the groups that only wrap a list's elements, as "list" and "element" do in
/// messages.list.element.role.
std::vector<ParquetStep> path_to(const parquet::ColumnDescriptor& column) {
  using Node = parquet::schema::Node;
  const auto is_list = [](const Node* node) {
    return node->logical_type()->is_list() || node->logical_type()->is_map();
  };
  std::vector<const Node*> nodes;
  for (const Node* node = column.schema_node().get(); node->parent() != nullptr; node = node->parent())
    nodes.push_back(node);
  std::ranges::reverse(nodes);

  std::vector<ParquetStep> path;
  int level = 0;
  for (const Node* node : nodes) {
    const auto& parent = static_cast<const parquet::schema::GroupNode&>(*node->parent());
    // Old writers have no "element", and call the repeated group "array" or "NAME_tuple".
    const bool is_list_wrapper = parent.is_repeated() && parent.parent() != nullptr &&
                                 is_list(parent.parent()) && parent.field_count() == 1 &&
                                 parent.name() != "array" && !parent.name().ends_with("_tuple");
    if (node->is_optional()) ++level;
    if (!is_list_wrapper && !(node->is_repeated() && is_list(&parent)))
      path.push_back({.field = node->name(), .level = level});
    if (node->is_repeated()) path.push_back({.is_element = true, .level = ++level});
  }
  return path;
}

ParquetColumn describe(const parquet::SchemaDescriptor& schema, int index) {
  const parquet::ColumnDescriptor& column = *schema.Column(index);
  const bool is_list = column.max_repetition_level() > 0;
  const auto [kind, unit] = kind_of(column);
  return {.name = is_list ? column.path()->ToDotVector().front() : column.path()->ToDotString(),
          .type = is_list ? "list" : type_name(column),
          .kind = is_list ? ParquetKind::other : kind,
          .nanoseconds_per_unit = unit,
          .value_kind = kind,
          .path = path_to(column)};
}

std::string_view view_of(const uint8_t* bytes, size_t count) {
  return {reinterpret_cast<const char*>(bytes), count};
}

/// `bytes` are a big-endian integer in two's complement.
std::string decimal_text(std::string_view bytes, int scale) {
  const auto number = arrow::Decimal256::FromBigEndian(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                       static_cast<int32_t>(bytes.size()));
  if (!number.ok()) throw parquet::ParquetStatusException(number.status());
  return number->ToString(scale);
}

std::string uuid_text(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) {
    if (text.size() == 8 || text.size() == 13 || text.size() == 18 || text.size() == 23) text += '-';
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return text;
}

uint64_t nanoseconds_of(const parquet::Int96& time) {
  constexpr int64_t kJulianDayOf1970 = 2'440'588;
  const int64_t days = int64_t{time.value[2]} - kJulianDayOf1970;
  // A time that 64 bits cannot hold becomes one that no table accepts, and so never wraps around.
  if (std::abs(days) >= INT64_MAX / kNanosecondsPerDay) return days < 0 ? INT64_MIN : INT64_MAX;
  return days * kNanosecondsPerDay + (uint64_t{time.value[1]} << 32 | time.value[0]);
}

/// Reads a column of the `Physical` type. `convert(stored, scratch)` makes a value, which may lie in
/// `scratch`.
template <class Physical, class Value, class Convert>
class PageCursor final : public ColumnCursor<Value> {
 public:
  using Cell = std::optional<Value>;

  PageCursor(parquet::ParquetFileReader& file, int column, Convert convert)
      : file_(file), column_(column), convert_(convert) {}

  std::span<const Cell> next() override {
    if (!has_rows()) return {};
    int64_t value_count = 0;
    const int64_t rows =
        reader_->ReadBatch(kBatchRows, levels_.data(), repetitions_.data(), values_.data(), &value_count);
    // The values have no gaps for nulls. A row has one where its level is the deepest.
    const int16_t deepest = reader_->descr()->max_definition_level();
    int64_t taken = 0;
    for (int64_t row = 0; row < rows; ++row) {
      cells_[row].reset();
      if (deepest > 0 && levels_[row] < deepest) continue;
      if (taken == value_count) throw parquet::ParquetException("a page has fewer values than rows");
      cells_[row] = convert_(values_[taken++], scratch_[row]);
    }
    return std::span(cells_).first(rows);
  }

  std::span<const int16_t> definition_levels() const override { return levels_; }
  std::span<const int16_t> repetition_levels() const override { return repetitions_; }

 private:
  using Reader = parquet::TypedColumnReader<Physical>;

  bool has_rows() {
    while (!reader_ || !reader_->HasNext()) {
      if (next_group_ == file_.metadata()->num_row_groups()) return false;
      reader_ = std::static_pointer_cast<Reader>(file_.RowGroup(next_group_++)->Column(column_));
    }
    return true;
  }

  parquet::ParquetFileReader& file_;
  int column_;
  Convert convert_;
  int next_group_ = 0;
  std::shared_ptr<Reader> reader_;
  std::array<int16_t, kBatchRows> levels_{};
  std::array<int16_t, kBatchRows> repetitions_{};
  std::array<typename Physical::c_type, kBatchRows> values_{};
  std::array<std::string, kBatchRows> scratch_;
  std::array<Cell, kBatchRows> cells_;
};

class ArrowFile final : public ParquetFile {
 public:
  explicit ArrowFile(int descriptor) {
    arrow::MemoryPool* memory = arrow::system_memory_pool();
    parquet::ReaderProperties properties(memory);
    properties.enable_buffered_stream();  // or else a row group's whole column is read at once
    properties.set_buffer_size(kReadBytes);
    properties.set_page_checksum_verification(true);
    auto stored = arrow::io::ReadableFile::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), memory);
    if (!stored.ok()) throw parquet::ParquetStatusException(stored.status());
    reader_ = parquet::ParquetFileReader::Open(*std::move(stored), properties);
  }

  int64_t rows() const override { return reader_->metadata()->num_rows(); }

  std::vector<ParquetColumn> columns() const override {
    const parquet::SchemaDescriptor& schema = *reader_->metadata()->schema();
    std::vector<ParquetColumn> columns;
    columns.reserve(schema.num_columns());
    for (int index = 0; index < schema.num_columns(); ++index) columns.push_back(describe(schema, index));
    return columns;
  }

  std::unique_ptr<TextCursor> read_text(size_t column) override {
    const parquet::ColumnDescriptor& descriptor = descriptor_of(column);
    const auto from_bytes = [&descriptor, kind = kind_of(descriptor).first](
                                std::string_view bytes, std::string& scratch) -> std::string_view {
      if (kind == ParquetKind::text) return bytes;
      return scratch =
                 kind == ParquetKind::uuid ? uuid_text(bytes) : decimal_text(bytes, descriptor.type_scale());
    };
    const auto from_integer = [&descriptor](int64_t number, std::string& scratch) -> std::string_view {
      return scratch = arrow::Decimal128(number).ToString(descriptor.type_scale());
    };
    switch (descriptor.physical_type()) {
      case parquet::Type::INT32: return cursor<parquet::Int32Type, std::string_view>(column, from_integer);
      case parquet::Type::INT64: return cursor<parquet::Int64Type, std::string_view>(column, from_integer);
      case parquet::Type::FIXED_LEN_BYTE_ARRAY:
        return cursor<parquet::FLBAType, std::string_view>(
            column, [&descriptor, from_bytes](parquet::FLBA value, std::string& scratch) {
              return from_bytes(view_of(value.ptr, descriptor.type_length()), scratch);
            });
      default:
        return cursor<parquet::ByteArrayType, std::string_view>(
            column, [from_bytes](parquet::ByteArray value, std::string& scratch) {
              return from_bytes(view_of(value.ptr, value.len), scratch);
            });
    }
  }

  std::unique_ptr<BitsCursor> read_bits(size_t column) override {
    const parquet::ColumnDescriptor& descriptor = descriptor_of(column);
    const auto widened = [](int64_t value) { return value; };
    switch (descriptor.physical_type()) {
      case parquet::Type::BOOLEAN: return bits_cursor<parquet::BooleanType>(column, widened);
      case parquet::Type::INT32:
        if (kind_of(descriptor).first != ParquetKind::unsigned_integer)
          return bits_cursor<parquet::Int32Type>(column, widened);
        return bits_cursor<parquet::Int32Type>(column, [](uint32_t value) { return value; });
      case parquet::Type::INT64: return bits_cursor<parquet::Int64Type>(column, widened);
      case parquet::Type::INT96: return bits_cursor<parquet::Int96Type>(column, nanoseconds_of);
      case parquet::Type::FLOAT:
        return bits_cursor<parquet::FloatType>(column,
                                               [](float value) { return std::bit_cast<uint32_t>(value); });
      case parquet::Type::DOUBLE:
        return bits_cursor<parquet::DoubleType>(column,
                                                [](double value) { return std::bit_cast<uint64_t>(value); });
      default: throw parquet::ParquetException("a column of bytes is read as numbers");
    }
  }

 private:
  const parquet::ColumnDescriptor& descriptor_of(size_t column) const {
    return *reader_->metadata()->schema()->Column(static_cast<int>(column));
  }

  template <class Physical, class Value, class Convert>
  std::unique_ptr<ColumnCursor<Value>> cursor(size_t column, Convert convert) {
    return std::make_unique<PageCursor<Physical, Value, Convert>>(*reader_, static_cast<int>(column),
                                                                  convert);
  }

  template <class Physical, class Convert>
  std::unique_ptr<BitsCursor> bits_cursor(size_t column, Convert convert) {
    return cursor<Physical, uint64_t>(column,
                                      [convert](typename Physical::c_type value, std::string& /*scratch*/) {
                                        return static_cast<uint64_t>(convert(value));
                                      });
  }

  std::unique_ptr<parquet::ParquetFileReader> reader_;
};

}  // namespace

void dew_open_parquet(int descriptor, std::unique_ptr<ParquetFile>& file) {
  file = std::make_unique<ArrowFile>(descriptor);
}

}  // namespace dew
