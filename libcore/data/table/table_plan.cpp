#include "data/table/table_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/console.h"
#include "base/error.h"

namespace dew {
namespace {

constexpr size_t kShownColumns = 30;

bool has(const std::vector<size_t>& places, size_t place) {
  return std::ranges::find(places, place) != places.end();
}

size_t place_of(const TableReader& reader, const std::string& name, std::string_view flag) {
  if (const auto place = reader.find(name)) return *place;
  const std::span header(reader.header());
  throw DataError("{}: has no column '{}'; its columns are {}{}; name the right one with {}{}",
                  inputs_name(reader), name,
                  fmt::join(header.first(std::min(header.size(), kShownColumns)), ", "),
                  header.size() > kShownColumns ? " and more" : "", flag,
                  flag == "--id" ? ", or add --no-id if the table is one series" : "");
}

/// The header indices of the columns that a flag names. None may be among `keys`.
std::vector<size_t> places_of(const TableReader& reader, const std::vector<std::string>& names,
                              std::string_view flag, const std::vector<size_t>& keys) {
  std::vector<size_t> places;
  for (const std::string& name : names) {
    const size_t place = place_of(reader, name, flag);
    if (has(keys, place)) {
      throw UsageError("{}: '{}' is the id or an order column, which a model does not read{}", flag, name,
                       place == keys.front() ? "; --gap NAME adds the time between events" : "");
    }
    if (has(places, place)) throw UsageError("{}: names '{}' twice", flag, name);
    places.push_back(place);
  }
  return places;
}

/// The header indices of the schema's key columns.
std::vector<size_t> key_places(const TableReader& reader, TableSchema& schema) {
  // One column may have a comma in its name.
  if (const auto whole = reader.find(fmt::format("{}", fmt::join(schema.order_columns(), ",")));
      whole && !schema.later_order_columns.empty()) {
    schema.set_order_columns({reader.header()[*whole]});
  }
  std::optional<size_t> id;
  if (!schema.id_column.empty()) id = place_of(reader, schema.id_column, "--id");
  std::vector<size_t> places;
  for (const std::string& name : schema.order_columns()) {
    const size_t place =
        place_of(reader, name, id ? "--order" : "--order, and any column of sequence ids with --id");
    if (place == id) throw UsageError("--id and --order both name '{}'", name);
    if (has(places, place)) throw UsageError("--order: names '{}' twice", name);
    places.push_back(place);
  }
  if (id) places.push_back(*id);
  return places;
}

/// Numbers such as 20240131 sort as their dates do, so only a derived column needs them read as times.
std::vector<ColumnRequest> key_requests(const TableSchema& schema, bool needs_times) {
  std::vector<ColumnRequest> requests;
  for (const std::string& name : schema.order_columns())
    requests.push_back(
        {.name = name, .expected = needs_times && requests.empty() ? Expected::instant : Expected::ordinal});
  if (!schema.id_column.empty()) requests.push_back({.name = schema.id_column, .expected = Expected::label});
  return requests;
}

void check_label_options(const TableReader& reader, const ColumnChoices& choices,
                         const std::vector<size_t>& keys, const std::vector<size_t>& chosen) {
  const std::vector<size_t> real = places_of(reader, choices.real, "--real", keys);
  const std::vector<size_t> hashed = places_of(reader, choices.buckets.names(), "--hash", keys);
  for (const auto& [flag, numbers] :
       {std::pair("--hash", &choices.buckets), std::pair("--max-labels", &choices.max_labels),
        std::pair("--min-count", &choices.min_count)}) {
    for (const size_t place : places_of(reader, numbers->names(), flag, keys)) {
      const std::string& name = reader.header()[place];
      if (!has(chosen, place)) throw UsageError("--columns: leaves out '{}', which {} names", name, flag);
      if (has(real, place)) throw UsageError("{} and --real both name '{}'", flag, name);
      if (numbers != &choices.buckets && has(hashed, place))
        throw UsageError("{} and --hash both name '{}', and a hashed column keeps no labels", flag, name);
    }
  }
}

/// Marks `column` as hashed or capped, if the options say so.
LabelCap apply_label_options(const TableReader& reader, const ColumnChoices& choices, Column& column) {
  const bool has_labels = !column.is_real() && column.type != Column::Type::boolean;
  const auto number = [&](const ColumnNumbers& numbers, std::string_view flag) -> std::optional<int64_t> {
    for (const auto& [name, value] : numbers.by_name) {
      if (reader.find(name) != reader.find(column.name)) continue;
      if (!column.is_real()) return value;
      throw DataError("{}: {} names '{}', which holds quantities; add --categorical '{}' if they are labels",
                      inputs_name(reader), flag, column.name, column.name);
    }
    return has_labels ? numbers.for_all : std::nullopt;
  };
  column.buckets = number(choices.buckets, "--hash").value_or(0);
  if (column.is_hashed()) return {};
  const std::optional<int64_t> max_labels = number(choices.max_labels, "--max-labels");
  const std::optional<int64_t> min_count = number(choices.min_count, "--min-count");
  column.is_capped = max_labels || min_count;
  return {max_labels.value_or(LabelCap().max_labels), min_count.value_or(LabelCap().min_count)};
}

/// For the columns that a model reads.
std::vector<ColumnRequest> requests_for(const TableReader& reader, const ColumnChoices& choices,
                                        const std::vector<size_t>& keys) {
  const std::vector<size_t> categorical = places_of(reader, choices.categorical, "--categorical", keys);
  const std::vector<size_t> real = places_of(reader, choices.real, "--real", keys);
  const std::vector<size_t> hashed = places_of(reader, choices.buckets.names(), "--hash", keys);
  std::vector<size_t> chosen = places_of(reader, choices.columns, "--columns", keys);
  for (size_t place = 0; place < reader.header().size(); ++place) {
    const std::string& name = reader.header()[place];
    if (has(categorical, place) && has(real, place))
      throw UsageError("--categorical and --real both name '{}'", name);
    if (choices.columns.empty() && !has(keys, place)) chosen.push_back(place);
    if ((has(categorical, place) || has(real, place)) && !has(chosen, place)) {
      throw UsageError("--columns: leaves out '{}', which --categorical or --real names", name);
    }
  }
  check_label_options(reader, choices, keys, chosen);
  const int64_t derived = (choices.gap ? 1 : 0) + (choices.calendar ? std::ssize(kCalendarParts) : 0) +
                          (choices.end_event ? 1 : 0);
  if (std::ssize(chosen) + derived > kMaxColumns) {
    throw DataError("{}: has more than the limit of {} columns; pick some with --columns",
                    inputs_name(reader), kMaxColumns);
  }
  std::vector<ColumnRequest> requests;
  requests.reserve(chosen.size());
  for (const size_t place : chosen) {
    const std::string& name = reader.header()[place];
    if (choices.gap && same_column_name(name, *choices.gap)) {
      throw UsageError("--gap: the table already has a column '{}'; give the new one another name", name);
    }
    const Expected unless_real =
        has(categorical, place) || has(hashed, place) ? Expected::label : Expected::anything;
    requests.push_back({.name = name,
                        .expected = has(real, place) ? Expected::number : unless_real,
                        .remedy = has(real, place)
                                      ? ""
                                      : fmt::format("--categorical '{}' reads the column as labels", name)});
  }
  return requests;
}

/// A plan that holds the id and the order.
TablePlan plan_keys(const TableReader& reader, const std::vector<ColumnSurvey>& surveys, TableSchema schema) {
  TablePlan plan{.schema = std::move(schema),
                 .id = {.type = ColumnType::integer},
                 .rows = surveys[0].values + surveys[0].missing};
  for (size_t index = 0; index <= plan.schema.later_order_columns.size(); ++index)
    plan.orders.push_back(surveys[index].reading);
  if (!plan.schema.id_column.empty()) plan.id = surveys[plan.orders.size()].reading;
  if (plan.rows == 0) throw DataError("{}: has no rows", inputs_name(reader));
  if (plan.id.type != ColumnType::integer) plan.id.type = ColumnType::text;
  plan.schema.id_type = plan.id.type;
  plan.schema.order_type = plan.orders.front().type;
  return plan;
}

Column::Type type_for(ColumnType found, Expected expected) {
  if (expected == Expected::number || found == ColumnType::real) return Column::Type::real;
  if (found == ColumnType::integer) return Column::Type::integer;
  return found == ColumnType::boolean ? Column::Type::boolean : Column::Type::text;
}

/// Whether a model can read the column. If not, warns, or throws if the user named it.
bool is_usable(const TableReader& reader, const ColumnRequest& request, const ColumnSurvey& survey,
               bool is_named, Remarks remarks) {
  const bool is_time = survey.reading.type == ColumnType::timestamp;
  if (survey.values > 0 && !is_time) return true;
  const std::string fault =
      is_time ? "holds times, which are neither labels nor quantities" : "has no values";
  if (!is_named) {
    if (remarks == Remarks::shown)
      console::warn("the column '{}' {}, so it is left out", request.name, fault);
    return false;
  }
  throw DataError("{}: the column '{}' {}; leave it out with --columns{}", inputs_name(reader), request.name,
                  fault, is_time ? ", or name it with --categorical" : "");
}

TablePlan plan_chosen(const TableReader& reader, const ColumnChoices& choices, const TableSchema& schema,
                      const std::vector<ColumnRequest>& requests, const std::vector<ColumnSurvey>& surveys,
                      Remarks remarks) {
  TablePlan plan = plan_keys(reader, surveys, schema);
  for (size_t index = schema.key_columns().size(); index < requests.size(); ++index) {
    const ColumnRequest& request = requests[index];
    const bool is_named = !choices.columns.empty() || request.expected != Expected::anything;
    if (!is_usable(reader, request, surveys[index], is_named, remarks)) continue;
    plan.schema.columns.push_back(
        {.name = request.name, .type = type_for(surveys[index].reading.type, request.expected)});
    plan.readings.emplace_back(surveys[index].reading);
    plan.caps.push_back(apply_label_options(reader, choices, plan.schema.columns.back()));
    if (remarks == Remarks::shown && request.expected == Expected::anything &&
        plan.schema.columns.back().is_real() && surveys[index].is_whole) {
      console::warn(
          "the column '{0}' holds only whole numbers, written as 9.0 is, and is read as a quantity; "
          "say which it is with --categorical '{0}' for ids or labels, or --real '{0}'",
          request.name);
    }
  }
  if (choices.gap) {
    plan.schema.columns.push_back({.name = *choices.gap, .type = Column::Type::real});
    plan.readings.emplace_back();
    plan.caps.emplace_back();
  }
  if (plan.readings.empty()) {
    throw DataError(
        "{}: has no column to learn from besides the id and the order; --gap NAME adds the time between "
        "events",
        inputs_name(reader));
  }
  return plan;
}

/// The first column that is derived from the order values, or null.
const Column* first_from_time(const TableSchema& schema) {
  const auto found = std::ranges::find_if(schema.columns, [&](const Column& column) {
    return column.name == schema.gap_column || column.is_calendar();
  });
  return found == schema.columns.end() ? nullptr : &*found;
}

TablePlan plan_known(const TableReader& reader, const TableSchema& schema,
                     const std::vector<ColumnSurvey>& surveys) {
  const bool had_times = schema.order_type == ColumnType::timestamp;
  const Column* from_time = first_from_time(schema);
  TablePlan plan = plan_keys(reader, surveys, schema);
  if (from_time != nullptr && had_times != (plan.schema.order_type == ColumnType::timestamp)) {
    throw DataError(
        "{}: the column '{}' held {} in the training data, and must here too, as '{}' is derived from it",
        inputs_name(reader), schema.order_column, had_times ? "times" : "numbers", from_time->name);
  }
  if (plan.schema.order_type != schema.order_type) {
    plan.schema.interval.reset();
    plan.schema.resolution.reset();
  }
  for (size_t index = schema.key_columns().size(); const Column& column : schema.columns) {
    if (schema.is_appended(column)) continue;
    std::optional<ColumnReading>& reading = plan.readings.emplace_back();
    if (column.name == schema.gap_column) continue;
    reading = surveys[index++].reading;
    if (column.type == Column::Type::text) reading->type = ColumnType::text;
    if (column.type == Column::Type::boolean) reading->type = ColumnType::boolean;
  }
  return plan;
}

}  // namespace

std::vector<std::string> TablePlan::names() const {
  std::vector<std::string> result = schema.key_columns();
  for (size_t column = 0; column < readings.size(); ++column) {
    if (readings[column]) result.push_back(schema.columns[column].name);
  }
  return result;
}

std::vector<std::string> ColumnNumbers::names() const {
  std::vector<std::string> all;
  all.reserve(by_name.size());
  for (const auto& [name, number] : by_name) all.push_back(name);
  return all;
}

bool TablePlan::reads_as(const TablePlan& other) const {
  return id == other.id && orders == other.orders && readings == other.readings && names() == other.names();
}

TablePlanner table_planner(const TableReader& reader, const ColumnChoices& choices) {
  TableSchema schema{.id_column = choices.id.value_or(reader.find(kDefaultIdColumn) ? kDefaultIdColumn : ""),
                     .gap_column = choices.gap};
  schema.set_order_columns(choices.order);
  schema.missing_words = reader.options().missing_words;
  const std::vector<size_t> keys = key_places(reader, schema);
  std::vector<ColumnRequest> requests = key_requests(schema, choices.gap || choices.calendar);
  for (ColumnRequest& request : requests_for(reader, choices, keys)) requests.push_back(std::move(request));
  return {requests, [=, &reader](const std::vector<ColumnSurvey>& surveys, Remarks remarks) {
            return plan_chosen(reader, choices, schema, requests, surveys, remarks);
          }};
}

TablePlanner table_planner(const TableReader& reader, TableSchema schema) {
  key_places(reader, schema);
  const bool needs_times = first_from_time(schema) != nullptr || schema.interval;
  std::vector<ColumnRequest> requests =
      key_requests(schema, needs_times && schema.order_type == ColumnType::timestamp);
  for (const Column& column : schema.columns) {
    if (column.name == schema.gap_column || schema.is_appended(column)) continue;
    const bool is_number = column.is_real() || column.type == Column::Type::integer;
    requests.push_back({.name = column.name,
                        .expected = is_number ? Expected::number : Expected::label,
                        .remedy = "--missing WORD reads a word as no value"});
  }
  return {std::move(requests), [&reader, known = std::move(schema)](const std::vector<ColumnSurvey>& surveys,
                                                                    Remarks /*remarks*/) {
            return plan_known(reader, known, surveys);
          }};
}

std::string inputs_name(const TableReader& reader) {
  const std::vector<TableSource>& sources = reader.sources();
  const std::string first = sources.front().name();
  return sources.size() == 1 ? first : fmt::format("{} and {} more", first, sources.size() - 1);
}

}  // namespace dew
