#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/random.h"
#include "data/table/event_time.h"
#include "data/table/sequence_reader.h"
#include "data/table/split_sequences.h"
#include "data/table/table_dataset.h"
#include "data/table/table_windowing.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// Of one series at these times, as its manifest gives it back.
TableSchema schema_of_times(const std::vector<std::string>& times) {
  const Scratch scratch;
  std::string table = "t,x\n";
  for (const std::string& time : times) table += time + ",a\n";
  write_table_dataset({.input = TableOptions{.paths = {scratch.write("in.csv", table)}},
                       .columns = ColumnChoices{.id = "", .order = {"t"}},
                       .context = 2,
                       .ratios = Ratios("1")},
                      scratch / "data");
  return TableDataset(scratch / "data").schema();
}

EventTime time_from(const TableSchema& schema, const std::string& text) {
  const ColumnReading reading{.type = time_type(schema)};
  const TableCell cell{text, CellKind::untyped};
  if (reading.type == ColumnType::real) return reading.real(cell).value();
  return (reading.type == ColumnType::integer ? reading.integer(cell) : reading.timestamp(cell)).value();
}

std::string time_after(const std::vector<std::string>& times) {
  const TableSchema schema = schema_of_times(times);
  if (!has_interval(schema)) return "irregular";
  return spell_time(schema, after_interval(schema, time_from(schema, times.back())));
}

}  // namespace

TEST_CASE("table times: a regular series goes on at its interval") {
  CHECK(time_after({"10", "15", "20"}) == "25");
  CHECK(time_after({"0.0", "0.1", "0.2"}) == "0.3");
  CHECK(time_after({"2024-02-28T23:15", "2024-02-28T23:30", "2024-02-28T23:45"}) == "2024-02-29T00:00:00");
  CHECK(time_after({"1969-10-15", "1969-11-15", "1969-12-15"}) == "1970-01-15T00:00:00");
  CHECK(time_after({"2023-11-30", "2023-12-31", "2024-01-31"}) == "2024-02-29T00:00:00");
  CHECK(time_after({"2023-03-31", "2023-06-30", "2023-09-30"}) == "2023-12-31T00:00:00");
  CHECK(time_after({"2021-01-01", "2022-01-01", "2023-01-01", "2024-01-01"}) == "2025-01-01T00:00:00");
  CHECK(time_after({"2024-03-01", "2024-03-04", "2024-03-05", "2024-03-06", "2024-03-07", "2024-03-08"}) ==
        "2024-03-11T00:00:00");
  CHECK(time_after({"1", "2", "4", "8"}) == "irregular");
  CHECK(time_after({"5", "5", "5", "5"}) == "irregular");

  std::vector<std::string> with_holes;
  for (int time = 0; time < 100; ++time) {
    if (time % 30 != 1) with_holes.push_back(std::to_string(time));
  }
  CHECK(time_after(with_holes) == "100");
  std::erase_if(with_holes, [](const std::string& time) { return std::stoi(time) % 5 == 2; });
  CHECK(time_after(with_holes) == "100");

  std::vector<std::string> off_grid;  // a quarter of the gaps are longer, and no multiple
  for (int step = 0; step < 100; ++step) off_grid.push_back(std::to_string(10 * step + 5 * (step / 4)));
  CHECK(time_after(off_grid) == "irregular");
}

TEST_CASE("table times: a hole is counted in the series' own steps") {
  const auto absent = [](const std::vector<std::string>& times, const char* last, const char* next) {
    const TableSchema schema = schema_of_times(times);
    return absent_steps(schema, time_from(schema, last), time_from(schema, next));
  };
  CHECK(absent({"0", "10", "20"}, "20", "20") == 0);
  CHECK(absent({"0", "10", "20"}, "20", "34") == 0);
  CHECK(absent({"0", "10", "20"}, "20", "59") == 3);
  CHECK(absent({"0", "1", "2"}, "-9000000000000000000", "9000000000000000000") == Hole::kMaxSteps);
  CHECK(absent({"0.0", "0.1", "0.2"}, "0.2", "0.5") == 2);
  CHECK(absent({"2023-11-30", "2023-12-31", "2024-01-31"}, "2024-01-31", "2024-04-30") == 2);
  const std::vector<std::string> weekdays = {"2024-03-01", "2024-03-04", "2024-03-05", "2024-03-06"};
  CHECK(absent(weekdays, "2024-03-08", "2024-03-11") == 0);
  CHECK(absent(weekdays, "2024-03-08", "2024-03-12") == 1);
  CHECK(absent(weekdays, "2024-03-07", "2024-03-11") == 1);
}

TEST_CASE("table times: with its holes a dataset or a raw table is the table that has blank rows") {
  constexpr int64_t kHours = 200;
  const Random random(GENERATE(1, 2, 3));
  const Scratch scratch;
  std::string holed = "id,t,x,k\n";
  std::string blank = holed;
  for (int64_t id = 0; id < 3; ++id) {
    for (int64_t hour = 0; hour < kHours; ++hour) {
      const std::string key = fmt::format("{},2024-01-{:02}T{:02}:00", id, 1 + hour / 24, hour % 24);
      // The second hole lies across the cut.
      const bool is_absent =
          (random.fork(id).uniform(hour) < 0.2 && hour % (kHours - 1) != 0) || (hour > 140 && hour < 150);
      const std::string row = fmt::format("{},{}.5,k{}\n", key, hour, hour % 3);
      if (!is_absent) holed += row;
      blank += is_absent ? key + ",,\n" : row;
    }
  }
  const TableOptions input{.paths = {scratch.write("holed.csv", holed)}};
  write_table_dataset({.input = input,
                       .columns = ColumnChoices{.id = "id", .order = {"t"}, .calendar = true},
                       .context = 4,
                       .cuts = SequenceCuts{.split_at = {"2024-01-07"}}},
                      scratch / "data");
  const TableDataset dataset(scratch / "data");
  const TableSchema& schema = dataset.schema();
  REQUIRE(schema.names() == std::vector<std::string>{"x", "k", "t_hour"});
  const SplitSequences stored(dataset.split("val"));
  SequenceReader raw_reader(schema, {0, 1, 2}, input);
  SequenceReader blank_reader(schema, {0, 1, 2}, {.paths = {scratch.write("blank.csv", blank)}});
  for (int64_t id = 0; id < 3; ++id) {
    EventSequence raw, expected;
    REQUIRE((raw_reader.read(raw) && blank_reader.read(expected)));
    CHECK(expected.holes.empty());
    Events present(3, stored.length(id));
    stored.read(id, 0, present.length(), present, 0);
    for (const TimeGrid& grid : {TimeGrid(schema, raw.holes), TimeGrid(schema, stored.holes()[id])}) {
      REQUIRE(grid.step_of(present.length()) == kHours);
      for (const int64_t begin : {0, 77, 145}) {
        Events steps(3, kHours - begin);
        grid.read(begin, kHours, present, 0, steps, 0);
        for (size_t column = 0; column < 3; ++column)
          CHECK(bytes_of(steps.column(column)) == bytes_of(expected.events.column(column).subspan(begin)));
      }
    }
  }
}

TEST_CASE("table times: a gap is rounded as the training split's are, and never overflows") {
  const TableSchema days = schema_of_times({"2024-01-01", "2024-01-03", "2024-01-08"});
  const TableSchema fine = schema_of_times({"2024-01-01T00:00:00", "2024-01-01T00:00:00.125"});
  const TableSchema whole = schema_of_times({"1", "4"});
  const TableSchema real = schema_of_times({"0.5", "0.75"});
  CHECK(rounded_gap(days, 130'000) == 172'800);
  CHECK(rounded_gap(fine, 0.0126) == 0.013);
  CHECK(rounded_gap(whole, 2.6) == 3);
  CHECK(rounded_gap(real, 0.126) == 0.13);
  CHECK(rounded_gap(TableSchema{.order_type = ColumnType::timestamp}, 0.126) == 0.126);
  const EventTime start = time_from(fine, "2024-01-01");
  CHECK(spell_time(fine, after_gap(fine, start, 366 * 86'400 + 0.013)) == "2025-01-01T00:00:00.013");
  for (const TableSchema* schema : {&days, &whole, &real}) {
    CHECK(rounded_gap(*schema, -3) == 0);
    CHECK(rounded_gap(*schema, NAN) == 0);
    const EventTime first = as_time_type(*schema, start);
    const EventTime last = after_gap(*schema, first, std::numeric_limits<double>::infinity());
    CHECK(last > first);
    CHECK(after_gap(*schema, last, 1e300) == last);
    CHECK(time_from(*schema, spell_time(*schema, last)) == last);
  }
}

TEST_CASE("table times: a raw table gets the derived columns of its dataset") {
  const Scratch scratch;
  std::string table = "id,day,clock,item,tag\n";
  for (int row = 0; row < 90; ++row) {
    table += fmt::format("{},2024-01-{:02},{:02}:00,i{},{}\n", row % 4, 1 + row / 3, row % 24, row * row % 11,
                         row);
  }
  const TableOptions input{.paths = {scratch.write("in.csv", table)}};
  ColumnChoices choices{
      .id = "id", .order = {"day", "clock"}, .gap = "gap", .calendar = true, .end_event = true};
  choices.max_labels.for_all = 3;
  choices.buckets.by_name = {{"tag", 7}};
  write_table_dataset({.input = input, .columns = choices, .context = 4, .ratios = Ratios("1")},
                      scratch / "data");
  const TableDataset dataset(scratch / "data");
  const TableSchema& schema = dataset.schema();
  REQUIRE(schema.names() == std::vector<std::string>{"item", "tag", "gap", "day_hour", "day_weekday", "end"});
  CHECK(schema.gap_place() == 2);
  CHECK(schema.end_place() == 5);
  CHECK(schema.columns[1].classes() == kFirstLabelId + 7);
  CHECK(schema.columns[5].counts == std::vector<int64_t>{90, 4});

  const SplitSequences stored(dataset.split("train"));
  SequenceReader reader(schema, {5, 4, 3, 2, 1, 0}, input);
  EventSequence sequence;
  REQUIRE(reader.read(sequence));
  CHECK(sequence.events.length() == stored.length(0) - 1);
  CHECK(spell_time(schema, sequence.times[1]) == "2024-01-02T04:00:00");
  CHECK(sequence.events.column(4)[1] == kFirstLabelId + 1);  // a Tuesday
  reader.end_sequences();
  for (int64_t index = 1; index < 4; ++index) {
    REQUIRE(reader.read(sequence));
    const int64_t length = stored.length(index);
    REQUIRE(sequence.events.length() == length);
    REQUIRE(std::ssize(sequence.times) == length);
    Events expected(schema.columns.size(), length);
    stored.read(index, 0, length, expected, 0);
    for (size_t column = 0; column < schema.columns.size(); ++column)
      CHECK(bytes_of(sequence.events.column(column)) == bytes_of(expected.column(column)));
    CHECK(sequence.events.column(5).back() == kEndId);
    CHECK(sequence.order_of(length - 1).back() == sequence.order_of(length - 2).back());
    CHECK(calendar_cell(schema.columns[3], sequence.times[2]) == expected.column(3)[2]);
  }
}

TEST_CASE("table times: earlier splits are the history of a cut by time") {
  const Scratch scratch;
  const Path table =
      scratch.write("in.csv", "sequenceId,itemPosition,x\n1,1,a\n1,5,a\n1,9,a\n2,6,a\n2,7,a\n3,2,a\n3,8,a\n");
  write_table_dataset(
      {.input = TableOptions{.paths = {table}}, .context = 2, .cuts = SequenceCuts{.split_at = {"5", "8"}}},
      scratch / "data");
  const TableDataset dataset(scratch / "data");
  const SplitSequences val(dataset.split("val"));
  const SplitSequences test(dataset.split("test"));
  REQUIRE((val.count() == 2 && test.count() == 2));
  CHECK(std::vector{val.history(0), val.history(1), test.history(0), test.history(1)} ==
        std::vector<int64_t>{1, 0, 2, 1});
}

TEST_CASE("table times: a schema with impossible derived columns is refused") {
  const Json sound = schema_of_times({"1", "2", "3"}).to_json();
  const std::vector<std::pair<std::string, Json>> changes = {
      {"/columns/0/calendar", "hour"}, {"/columns/0/calendar", "week"},    {"/columns/0/end", true},
      {"/columns/0/buckets", 5},       {"/columns/0/counts/1", 1},         {"/columns/0/counts/0", -1},
      {"/order/interval/length", 0},   {"/order/interval/unit", "months"}, {"/order/resolution", -1}};
  for (const auto& [place, value] : changes) {
    Json damaged = sound;
    damaged[Json::json_pointer(place)] = value;
    CHECK_THROWS_WITH(TableSchema::from_json(damaged, "f"), contains("f: is damaged"));
  }
}

}  // namespace dew::test
