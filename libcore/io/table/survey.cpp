#include "io/table/survey.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <set>

#include "base/console.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/printable.h"
#include "io/table/tally.h"

namespace dew {
namespace {

using table::Tally;
using table::Trait;
using table::TraitCount;

constexpr size_t kTalliesAtOnce = 4096;

enum class Family : uint8_t { labels, booleans, numbers, times };

/// Infers one column's type, decimal mark and date order from its tally.
class TypeInference {
 public:
  TypeInference(const ColumnRequest& request, const Tally& tally)
      : request_(request), tally_(tally), family_(find_family()) {
    refuse_mismatched_cells();
  }

  /// What the column's own cells prove. It is the default for ambiguous columns of the same table.
  std::optional<DecimalMark> proven_mark() const {
    if (family_ != Family::numbers || has(Trait::proves_point) == has(Trait::proves_comma))
      return std::nullopt;
    return has(Trait::proves_point) ? DecimalMark::point : DecimalMark::comma;
  }

  std::optional<DateOrder> proven_order() const {
    if (family_ != Family::times || !has(Trait::unordered)) return std::nullopt;
    if (has(Trait::not_dmy) && has(Trait::not_mdy)) {
      return has(Trait::not_ymd) ? std::nullopt : std::optional(DateOrder::ymd);
    }
    if (has(Trait::not_dmy) == has(Trait::not_mdy) || may_start_with_year()) return std::nullopt;
    return has(Trait::not_dmy) ? DateOrder::mdy : DateOrder::dmy;
  }

  ColumnSurvey infer(const TableOptions& options, std::optional<DecimalMark> table_mark,
                     std::optional<DateOrder> table_order, Remarks remarks) const {
    ColumnReading reading{
        .decimal_mark = options.decimal_mark.value_or(table_mark.value_or(DecimalMark::point)),
        .date_order = options.date_order.value_or(table_order.value_or(DateOrder::ymd))};
    if (has_compact_times()) {
      reading.type = ColumnType::timestamp;
    } else if (family_ == Family::numbers) {
      if (!options.decimal_mark) reading.decimal_mark = find_mark(table_mark);
      reading.type = number_type(reading.decimal_mark);
    } else if (family_ == Family::times) {
      if (!options.date_order) reading.date_order = find_order(table_order);
      check_order(reading.date_order);
      reading.type = ColumnType::timestamp;
    } else if (family_ == Family::booleans) {
      reading.type = ColumnType::boolean;
    } else if (remarks == Remarks::shown) {
      warn_about_labels(options);
    }
    const int64_t kept_as_labels = reading.type == ColumnType::text ? count(Trait::maybe_missing) : 0;
    return {.reading = reading,
            .values = values() + kept_as_labels,
            .missing = count(Trait::missing) + count(Trait::maybe_missing) - kept_as_labels,
            .is_whole = count(Trait::fractional) == count(Trait::whole_as_float) && !has_ambiguous_numbers()};
  }

 private:
  int64_t count(Trait trait) const { return tally_[trait].count; }
  bool has(Trait trait) const { return count(trait) > 0; }
  int64_t times() const { return count(Trait::time) + count(Trait::impossible_time); }
  int64_t values() const {
    return count(Trait::number) + count(Trait::boolean) + times() + count(Trait::partial_time) +
           count(Trait::word);
  }
  bool has_fractions() const {
    return count(Trait::fractional) >
           (request_.expected == Expected::label ? count(Trait::whole_as_float) : 0);
  }
  bool is_ordinal() const {
    return request_.expected == Expected::ordinal || request_.expected == Expected::instant;
  }
  /// Of consecutive numbers, at most a third read as days, so nine in ten are no accident.
  bool has_compact_times() const {
    return family_ == Family::numbers && count(Trait::compact_time) > 9 * count(Trait::no_compact_time);
  }
  bool has_ambiguous_numbers() const { return has(Trait::ambiguous_point) || has(Trait::ambiguous_comma); }
  bool may_start_with_year() const { return has(Trait::may_be_ymd) && !has(Trait::not_ymd); }

  const TraitCount& earliest(std::initializer_list<Trait> traits) const {
    return tally_[*std::ranges::min_element(
        traits, {}, [&](Trait trait) { return std::pair(!has(trait), tally_[trait].row); })];
  }

  [[noreturn]] void refuse(const TraitCount& cell, const std::string& cause) const {
    throw DataError("{}: {} in the column {} {}", cell.place(), cell.text,
                    shown(request_.name, QuoteStyle::single), cause);
  }

  std::string or_remedy() const { return request_.remedy.empty() ? "" : "; or " + request_.remedy; }

  Family find_family() const {
    const int64_t numbers = count(Trait::number);
    if (request_.expected == Expected::number) return Family::numbers;
    if (is_ordinal()) {
      return times() + count(Trait::partial_time) > numbers ? Family::times : Family::numbers;
    }
    if (values() > 0 && count(Trait::boolean) == values()) return Family::booleans;
    const bool are_whole = !has_fractions() && !has_ambiguous_numbers();
    const bool are_codes = count(Trait::quoted_number) == numbers ||
                           (are_whole && (has(Trait::zero_padded) || has(Trait::beyond_64_bits)));
    if (request_.expected == Expected::label) {
      const bool are_integers =
          numbers == values() && are_whole && !are_codes && !has(Trait::decorated_whole);
      return are_integers ? Family::numbers : Family::labels;
    }
    if (2 * numbers > values() && !are_codes) return Family::numbers;
    return 2 * times() > values() && 2 * count(Trait::time) >= times() ? Family::times : Family::labels;
  }

  void refuse_mismatched_cells() const {
    const std::string fix = fmt::format("correct it, or name it with --missing{}", or_remedy());
    if (has_compact_times() && has(Trait::no_compact_time)) {
      refuse(tally_[Trait::no_compact_time],
             fmt::format("is no date, as {} is; {}", tally_[Trait::compact_time].text, fix));
    }
    const int64_t odd_dates = count(Trait::other_compact_date);
    if (is_ordinal() && !has_compact_times() && odd_dates > 2 && odd_dates == count(Trait::number)) {
      refuse(tally_[Trait::other_compact_date],
             "is a date with no separators, as is every value there, and as numbers such dates have the "
             "wrong order "
             "or gaps; write them as 2024-01-31 or 20240131");
    }
    if (family_ == Family::numbers) {
      const TraitCount& mismatch =
          earliest({Trait::word, Trait::boolean, Trait::time, Trait::partial_time, Trait::impossible_time});
      if (!mismatch) return;
      if (has(Trait::number)) {
        refuse(mismatch, fmt::format("is not a finite number, as {} of its {} values are; {}",
                                     count(Trait::number), values(), fix));
      }
      refuse(mismatch, fmt::format("is not a number{}{}", is_ordinal() ? " or a time" : "",
                                   request_.remedy.empty() ? "" : "; " + request_.remedy));
    }
    if (family_ != Family::times) return;
    if (const TraitCount& mismatch = earliest({Trait::word, Trait::boolean, Trait::number})) {
      refuse(mismatch, fmt::format("is not a time, as most of its values are; {}", fix));
    }
    if (has(Trait::time) && has(Trait::partial_time)) {
      refuse(tally_[Trait::partial_time], fmt::format("names no day, as its other values do; {}", fix));
    }
    if (has(Trait::impossible_time)) {
      refuse(tally_[Trait::impossible_time], fmt::format("is no day of the years 1678 to 2261; {}", fix));
    }
  }

  DecimalMark find_mark(std::optional<DecimalMark> table_mark) const {
    if (const std::optional<DecimalMark> own = proven_mark()) return *own;
    if (!has_ambiguous_numbers()) return table_mark.value_or(DecimalMark::point);
    const bool has_both = has(Trait::proves_point);
    if (!has_both && table_mark) return *table_mark;
    // Where commas or tabs separate the cells, 1.234 is hardly ever a thousand.
    if (!has_both && !has(Trait::ambiguous_comma) && !has(Trait::ambiguous_point_among_semicolons))
      return DecimalMark::point;
    refuse(
        earliest({Trait::ambiguous_point, Trait::ambiguous_comma}),
        "may have a decimal mark or a thousands separator; say which mark is the decimal one with --decimal "
        "point or --decimal comma");
  }

  ColumnType number_type(DecimalMark mark) const {
    const Trait ambiguous_fraction =
        mark == DecimalMark::point ? Trait::ambiguous_point : Trait::ambiguous_comma;
    if (!has(Trait::number) || has_fractions() || has(ambiguous_fraction)) return ColumnType::real;
    if (!has(Trait::beyond_64_bits)) return ColumnType::integer;
    if (request_.expected == Expected::number) return ColumnType::real;
    refuse(tally_[Trait::beyond_64_bits], "is an integer of more than 64 bits, and would have to be rounded");
  }

  const TraitCount& against(DateOrder order) const {
    return tally_[order == DateOrder::dmy   ? Trait::not_dmy
                  : order == DateOrder::mdy ? Trait::not_mdy
                                            : Trait::not_ymd];
  }

  DateOrder find_order(std::optional<DateOrder> table_order) const {
    if (const std::optional<DateOrder> own = proven_order()) return *own;
    if (table_order && !against(*table_order)) return *table_order;
    if (has(Trait::not_dmy) && has(Trait::not_mdy)) {
      const TraitCount& day_first = tally_[Trait::not_mdy];
      refuse(tally_[Trait::not_dmy],
             fmt::format("cannot start with the day, and {} ({}) cannot start with the month; "
                         "write all dates in one order",
                         day_first.text, day_first.place()));
    }
    if (may_start_with_year()) {
      refuse(tally_[Trait::may_be_ymd],
             "may start or end with the year; say which with --date-order ymd, dmy or mdy");
    }
    if (!has(Trait::dmy_unlike_mdy)) return has(Trait::unordered) ? DateOrder::dmy : DateOrder::ymd;
    refuse(tally_[Trait::dmy_unlike_mdy],
           "may start with the day or the month; say which with --date-order dmy or --date-order mdy");
  }

  void check_order(DateOrder order) const {
    if (against(order))
      refuse(against(order), fmt::format("is no date with --date-order {}", name_of(order)));
  }

  void warn_about_labels(const TableOptions& options) const {
    const std::string name = shown(request_.name, QuoteStyle::single);
    if (const TraitCount& word = tally_[Trait::maybe_missing]; word && !options.missing_words) {
      console::note("{}: {} in the column {} is read as a label; if it means no value, add --missing {}",
                    word.place(), word.text, name, word.text);
    }
    if (const TraitCount& cell = tally_[Trait::with_unit];
        request_.expected == Expected::anything && 2 * cell.count > values()) {
      console::warn("{}: {} has a unit, so the column {} is read as labels; remove the units to have numbers",
                    cell.place(), cell.text, name);
    }
  }

  const ColumnRequest& request_;
  const Tally& tally_;
  Family family_;
};

/// What all the columns that prove anything agree on.
template <class Value>
std::optional<Value> agreed(const std::vector<TypeInference>& inferences,
                            std::optional<Value> (TypeInference::*proof)() const) {
  std::set<Value> proven;
  for (const TypeInference& inference : inferences) {
    if (const std::optional<Value> value = (inference.*proof)()) proven.insert(*value);
  }
  return proven.size() == 1 ? std::optional(*proven.begin()) : std::nullopt;
}

}  // namespace

TableSurvey::TableSurvey(TableReader& reader, const std::vector<ColumnRequest>& requests)
    : reader_(reader), requests_(requests), totals_(requests.size()) {
  reader.start(names());
}

std::vector<std::string> TableSurvey::names() const {
  std::vector<std::string> all;
  all.reserve(requests_.size());
  for (const ColumnRequest& request : requests_) all.push_back(request.name);
  return all;
}

std::span<const RowBatch> TableSurvey::read() {
  const std::span<const RowBatch> batches = reader_.read();
  const size_t width = requests_.size();
  const size_t count = batches.size() * width;  // [batch][column]
  for (size_t first = 0; first < count; first += kTalliesAtOnce) {
    parts_.resize(std::min(kTalliesAtOnce, count - first));
    parallel_for(std::ssize(parts_), [&](int64_t part) {
      const size_t column = (first + part) % width;
      parts_[part] =
          Tally(batches[(first + part) / width], column, requests_[column].expected == Expected::instant);
    });
    for (size_t part = 0; part < parts_.size(); ++part) totals_[(first + part) % width].add(parts_[part]);
  }
  return batches;
}

std::vector<ColumnSurvey> TableSurvey::columns(Remarks remarks) const {
  std::vector<TypeInference> inferences;
  inferences.reserve(requests_.size());
  for (size_t column = 0; column < requests_.size(); ++column)
    inferences.emplace_back(requests_[column], totals_[column]);
  const std::optional<DecimalMark> mark = agreed(inferences, &TypeInference::proven_mark);
  const std::optional<DateOrder> order = agreed(inferences, &TypeInference::proven_order);
  std::vector<ColumnSurvey> surveys;
  surveys.reserve(inferences.size());
  for (const TypeInference& inference : inferences)
    surveys.push_back(inference.infer(reader_.options(), mark, order, remarks));
  return surveys;
}

std::vector<ColumnSurvey> survey_columns(TableReader& reader, const std::vector<ColumnRequest>& requests) {
  TableSurvey survey(reader, requests);
  while (!survey.read().empty()) {
  }
  return survey.columns(Remarks::shown);
}

}  // namespace dew
