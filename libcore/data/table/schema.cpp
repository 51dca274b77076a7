#include "data/table/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "data/table/sort/key_table.h"
#include "io/file/sha256.h"
#include "io/table/reader.h"
#include "io/table/unicode.h"

namespace dew {
namespace {

constexpr std::string_view kHashName = "crc32";

bool is_valid_label(const std::string& label, Column::Type type) {
  if (type == Column::Type::boolean) return label == "false" || label == "true";
  if (type != Column::Type::integer) return true;
  int64_t value = 0;
  std::from_chars(label.data(), label.data() + label.size(), value);
  return std::to_string(value) == label;
}

class SchemaParser {
 public:
  explicit SchemaParser(const std::string& source) : source_(source) {}

  TableSchema parse(const Json& json) const {
    const Json& id = json.at("id");
    const Json& order = json.at("order");
    TableSchema schema{
        .id_column = id.at("name").get<std::string>(),
        .order_column = order.at("name").get<std::string>(),
        .id_type = type_of(id, {ColumnType::integer, ColumnType::text}),
        .order_type = type_of(order, {ColumnType::integer, ColumnType::real, ColumnType::timestamp})};
    schema.later_order_columns = order.value("then", std::vector<std::string>());
    if (json.contains("missing_words"))
      schema.missing_words = json.at("missing_words").get<std::vector<std::string>>();
    const Json& columns = json.at("columns");
    require(columns.is_array() && !columns.empty() && std::ssize(columns) <= kMaxColumns, "columns");
    if (order.contains("interval")) schema.interval = interval(order.at("interval"), schema.order_type);
    if (order.contains("resolution")) schema.resolution = positive(order, "resolution");
    KeyTable names;
    for (const Json& entry : columns) {
      const Column& added = schema.columns.emplace_back(column(entry));
      require(names.add(added.name) == schema.columns.size(), "name");
      if (entry.value("end", false)) {
        require(!schema.end_column && added.labels == std::vector<std::string>{"false", "true"}, "end");
        schema.end_column = added.name;
      }
      if (!entry.value("gap", false)) continue;
      require(added.is_real() && !schema.gap_column, "gap");
      schema.gap_column = added.name;
    }
    const auto is_sorted_with_rows = [&](const Column& column) { return !schema.is_appended(column); };
    require(std::ranges::is_partitioned(schema.columns, is_sorted_with_rows), "columns");
    return schema;
  }

 private:
  void require(bool holds, std::string_view key) const {
    if (!holds) throw DataError("{}: is damaged: '{}' of its columns has an impossible value", source_, key);
  }

  template <class Choices>
  auto one_of(const Json& entry, const char* key, const Choices& allowed) const {
    const auto name = entry.at(key).get<std::string>();
    const auto found = std::ranges::find_if(allowed, [&](auto choice) { return name_of(choice) == name; });
    require(found != allowed.end(), key);
    return *found;
  }

  template <class Type>
  Type type_of(const Json& entry, std::initializer_list<Type> allowed) const {
    return one_of(entry, "type", allowed);
  }

  double positive(const Json& entry, const char* key,
                  double most = std::numeric_limits<double>::max()) const {
    const auto value = entry.at(key).get<double>();
    require(value > 0 && value <= most, key);
    return value;
  }

  int64_t whole(const Json& entry, const char* key, int64_t most) const {
    require(entry.at(key).is_number_integer(), key);
    return static_cast<int64_t>(positive(entry, key, static_cast<double>(most)));
  }

  Interval interval(const Json& entry, ColumnType order_type) const {
    using enum Interval::Unit;
    constexpr double kMostMonths = 12'000;
    const Interval::Unit unit = one_of(entry, "unit", std::array{gap, months, month_ends, business_days});
    require(unit == gap || order_type == ColumnType::timestamp, "interval");
    return {unit, unit == gap ? positive(entry, "length") : positive(entry, "length", kMostMonths)};
  }

  Column column(const Json& entry) const {
    using Type = Column::Type;
    Column result{.name = entry.at("name").get<std::string>(),
                  .type = type_of(entry, {Type::text, Type::integer, Type::boolean, Type::real})};
    if (result.is_real()) {
      result.mean = entry.at("mean").get<double>();
      result.deviation = entry.at("std").get<double>();
      require(std::isfinite(result.mean) && std::isfinite(result.deviation) && result.deviation >= 0, "std");
      if (entry.contains("median")) result.median = entry.at("median").get<double>();
      return result;
    }
    if (entry.contains("buckets")) {
      require(entry.at("hash").get<std::string>() == kHashName, "hash");
      result.buckets = whole(entry, "buckets", kMaxLabels);
      return result;
    }
    result.labels = entry.at("labels").get<std::vector<std::string>>();
    require(std::ssize(result.labels) <= kMaxLabels, "labels");
    KeyTable seen;
    for (uint32_t code = 0; const std::string& label : result.labels)
      require(is_valid_label(label, result.type) && seen.add(label) == ++code, "labels");
    result.counts = entry.value("counts", std::vector<int64_t>());
    require(result.counts.empty() ||
                (result.counts.size() == result.labels.size() && std::ranges::min(result.counts) >= 0),
            "counts");
    result.is_capped = entry.value("capped", false);
    if (entry.contains("calendar")) {
      result.calendar = {.part = one_of(entry, "calendar", kCalendarParts)};
      if (entry.contains("tick_ns"))
        result.calendar->tick_nanoseconds = whole(entry, "tick_ns", 1'000'000'000);
      require(result.labels == calendar_labels(result.calendar->part), "calendar");
    }
    if (entry.contains("most_common")) {
      const auto label = std::ranges::find(result.labels, entry.at("most_common").get<std::string>());
      require(label != result.labels.end(), "most_common");
      result.most_common = kFirstLabelId + static_cast<int32_t>(label - result.labels.begin());
    }
    return result;
  }

  const std::string& source_;
};

}  // namespace

std::string_view name_of(Column::Type type) {
  switch (type) {
    case Column::Type::text: return "text";
    case Column::Type::integer: return "integer";
    case Column::Type::boolean: return "boolean";
    default: return "real";
  }
}

std::string_view name_of(Interval::Unit unit) {
  return std::array{"gap", "months", "month_ends", "business_days"}.at(static_cast<size_t>(unit));
}

TableSchema TableSchema::from_json(const Json& json, const std::string& source) {
  try {
    return SchemaParser(source).parse(json);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();  // "[json.exception.ID] CAUSE"
    throw DataError("{}: is damaged: in its columns, {}", source, cause.substr(cause.find("] ") + 2));
  }
}

Json TableSchema::to_json() const {
  Json entries = Json::array();
  for (const Column& column : columns) {
    Json entry = {{"name", column.name}, {"type", name_of(column.type)}};
    if (column.name == gap_column) entry["gap"] = true;
    if (column.name == end_column) entry["end"] = true;
    if (column.calendar) entry["calendar"] = name_of(column.calendar->part);
    if (column.calendar && column.calendar->tick_nanoseconds != 1)
      entry["tick_ns"] = column.calendar->tick_nanoseconds;
    if (column.is_capped) entry["capped"] = true;
    if (column.is_real()) {
      entry["mean"] = column.mean;
      entry["std"] = column.deviation;
    } else if (column.is_hashed()) {
      entry["hash"] = kHashName;
      entry["buckets"] = column.buckets;
    } else {
      entry["labels"] = column.labels;
    }
    if (!column.counts.empty()) entry["counts"] = column.counts;
    if (column.median) entry["median"] = *column.median;
    if (column.most_common) entry["most_common"] = column.labels[*column.most_common - kFirstLabelId];
    entries.push_back(std::move(entry));
  }
  Json order = {{"name", order_column}, {"type", name_of(order_type)}};
  if (!later_order_columns.empty()) order["then"] = later_order_columns;
  if (interval) order["interval"] = {{"unit", name_of(interval->unit)}, {"length", interval->length}};
  if (resolution) order["resolution"] = *resolution;
  Json json = {{"id", {{"name", id_column}, {"type", name_of(id_type)}}},
               {"order", std::move(order)},
               {"columns", std::move(entries)}};
  if (missing_words) json["missing_words"] = *missing_words;
  return json;
}

std::string TableSchema::fingerprint() const {
  Sha256 hash;
  for (const Column& column : columns) {
    hash.add(fmt::format("{}\n{} {} {} {} {}\n", table::folded_name(column.name), name_of(column.type),
                         column.name == gap_column, column.mean, column.deviation, column.labels.size()));
    if (column.name == end_column) hash.add("end\n");
    if (column.is_hashed()) hash.add(fmt::format("{} {}\n", kHashName, column.buckets));
    if (column.calendar)
      hash.add(fmt::format("{} {}\n", name_of(column.calendar->part), column.calendar->tick_nanoseconds));
    std::string labels;
    for (const std::string& label : column.labels)
      labels.append(std::to_string(label.size())).append(1, ' ').append(label).push_back('\n');
    hash.add(labels);
  }
  return hash.finish_hex().substr(0, 16);
}

std::vector<std::string> TableSchema::names() const {
  std::vector<std::string> all;
  all.reserve(columns.size());
  for (const Column& column : columns) all.push_back(column.name);
  return all;
}

std::vector<std::string> TableSchema::order_columns() const {
  std::vector<std::string> all = {order_column};
  all.insert(all.end(), later_order_columns.begin(), later_order_columns.end());
  return all;
}

void TableSchema::set_order_columns(const std::vector<std::string>& names) {
  order_column = names.front();
  later_order_columns.assign(names.begin() + 1, names.end());
}

std::vector<std::string> TableSchema::key_columns() const {
  std::vector<std::string> all = order_columns();
  if (!id_column.empty()) all.push_back(id_column);
  return all;
}

std::optional<size_t> TableSchema::find(std::string_view name) const {
  auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) {
    found = std::ranges::find_if(columns,
                                 [&](const Column& column) { return same_column_name(column.name, name); });
  }
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

}  // namespace dew
