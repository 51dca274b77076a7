#include "infer/table/sequence_writer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "io/json/json.h"

namespace dew {
namespace {

/// Spreadsheets stop at 16,384 columns.
constexpr int64_t kMaxProbabilities = 10'000;

/// Assigns column names. On a clash, the user's name wins over a generated one.
class ColumnList {
 public:
  explicit ColumnList(std::vector<std::string> reserved) : taken_(reserved.begin(), reserved.end()) {}

  void add_own(const std::string& name, ColumnType type) { columns_.push_back({name, type}); }
  void add(std::string name, ColumnType type) {
    while (!taken_.insert(name).second) name += '_';
    add_own(name, type);
  }
  const std::vector<OutputColumn>& all() const { return columns_; }

 private:
  std::set<std::string> taken_;
  std::vector<OutputColumn> columns_;
};

ColumnType output_type(const Column& column) {
  switch (column.type) {
    case Column::Type::integer: return ColumnType::integer;
    case Column::Type::boolean: return ColumnType::boolean;
    case Column::Type::real: return ColumnType::real;
    default: return ColumnType::text;
  }
}

/// `text` is dew's own spelling of such a value.
void add_spelled(TableWriter& writer, ColumnType type, std::string_view text) {
  const ColumnReading reading{.type = type};
  const TableCell cell{text, CellKind::untyped};
  const auto add = [&](auto add_value, auto value) {
    value ? (writer.*add_value)(*value) : writer.add_missing();
  };
  switch (reading.type) {
    case ColumnType::text: return writer.add_text(text);
    case ColumnType::integer: return add(&TableWriter::add_integer, reading.integer(cell));
    case ColumnType::real: return add(&TableWriter::add_real, reading.real(cell));
    case ColumnType::boolean: return add(&TableWriter::add_boolean, ColumnReading::boolean(cell));
    case ColumnType::timestamp: return add(&TableWriter::add_timestamp, reading.timestamp(cell));
  }
}

/// Keeps the digits that a float holds of a number of the size `unit`, and all those of a large mean.
double rounded(double value, double unit) {
  const double step = std::pow(10.0, std::floor(std::log10(unit)) - 6);
  return step < 1 ? std::round(value * std::round(1 / step)) / std::round(1 / step) : std::round(value);
}

std::vector<OutputColumn> vector_columns(const TableModel& model, const SequenceReader& reader) {
  ColumnList list({model.schema.id_column});
  if (!model.schema.id_column.empty()) list.add_own(model.schema.id_column, reader.id_reading().type);
  list.add("events", ColumnType::integer);
  for (int64_t index = 0; index < model.config.width; ++index)
    list.add(fmt::format("e{}", index), ColumnType::real);
  return list.all();
}

}  // namespace

PredictionWriter::PredictionWriter(const TableDestination& destination, const TableSchema& schema,
                                   const SequenceReader& reader, const PredictionLayout& layout,
                                   const PredictionOptions& options)
    : schema_(schema), reader_(reader), layout_(layout), options_(options), writer_(destination, columns()) {}

std::vector<OutputColumn> PredictionWriter::columns() const {
  std::vector<std::string> reserved = schema_.names();
  reserved.push_back(schema_.id_column);
  ColumnList list(reserved);
  if (!schema_.id_column.empty()) list.add_own(schema_.id_column, reader_.id_reading().type);
  for (size_t index = 0; const std::string& name : reader_.order_columns())
    list.add("after_" + name, reader_.order_readings()[index++].type);
  if (layout_.numbers_paths) list.add("path", ColumnType::integer);
  if (layout_.numbers_steps) list.add("step", ColumnType::integer);
  int64_t labels = 0;
  for (const PredictionLayout::Target& target : layout_.targets) {
    const Column& column = schema_.columns[target.column];
    list.add_own(column.name, output_type(column));
    for (size_t index = 0; target.has_quantiles && index < options_.quantiles.size(); ++index)
      list.add(fmt::format("{}_q{}", column.name, options_.quantiles[index]), ColumnType::real);
    for (int64_t rank = 1; rank <= std::min(options_.top, std::ssize(column.labels)); ++rank) {
      list.add(fmt::format("{}_top{}", column.name, rank), output_type(column));
      list.add(fmt::format("{}_top{}_probability", column.name, rank), ColumnType::real);
    }
    if (!options_.probabilities) continue;
    if ((labels += std::ssize(column.labels)) > kMaxProbabilities) {
      throw UsageError(
          "--probabilities: the targets have more than {} labels, each of which would be a column; use --top "
          "10",
          kMaxProbabilities);
    }
    for (const std::string& label : column.labels) list.add(column.name + "=" + label, ColumnType::real);
  }
  if (layout_.has_time && reader_.has_times()) list.add(schema_.order_column, time_type(schema_));
  return list.all();
}

void PredictionWriter::add_label(const Column& column, int32_t id) {
  if (id < kFirstLabelId) return writer_.add_missing();
  add_spelled(writer_, output_type(column), column.labels[id - kFirstLabelId]);
}

void PredictionWriter::add_real(const PredictionLayout::Target& target, double value) {
  if (std::isnan(value)) return writer_.add_missing();
  // A gap is rounded already, and adds up to the predicted time.
  if (value == 0 || (layout_.has_time && target.scale.log && target.column == schema_.gap_place()))
    return writer_.add_real(value);
  const double unit = schema_.columns[target.column].unit();
  // A small value of a positive column must not become 0.
  writer_.add_real(rounded(value, target.scale.lowest ? std::min(unit, std::abs(value)) : unit));
}

void PredictionWriter::add_target(const PredictionLayout::Target& target,
                                  const Prediction::Target& predicted) {
  const Column& column = schema_.columns[target.column];
  column.is_real() ? add_real(target, predicted.value) : add_label(column, predicted.id);
  for (size_t index = 0; target.has_quantiles && index < options_.quantiles.size(); ++index)
    add_real(target, predicted.quantiles.empty() ? NAN : predicted.quantiles[index]);
  for (int64_t rank = 0; rank < std::min(options_.top, std::ssize(column.labels)); ++rank) {
    const bool is_left = rank < std::ssize(predicted.top);  // once those seen are excluded
    add_label(column, is_left ? kFirstLabelId + predicted.top[rank].id : kMaskId);
    is_left ? writer_.add_real(shortest(std::exp(predicted.top[rank].logprob))) : writer_.add_missing();
  }
  for (const float probability : predicted.probabilities) writer_.add_real(shortest(probability));
}

void PredictionWriter::add(const Prediction& prediction) {
  if (!schema_.id_column.empty()) add_spelled(writer_, reader_.id_reading().type, prediction.sequence);
  for (size_t index = 0; index < prediction.after.size(); ++index)
    add_spelled(writer_, reader_.order_readings()[index].type, prediction.after[index]);
  if (layout_.numbers_paths) writer_.add_integer(prediction.path);
  if (layout_.numbers_steps) writer_.add_integer(prediction.step);
  for (size_t index = 0; index < prediction.targets.size(); ++index)
    add_target(layout_.targets[index], prediction.targets[index]);
  if (!layout_.has_time || !reader_.has_times()) return;
  prediction.time ? add_spelled(writer_, time_type(schema_), spell_time(schema_, *prediction.time))
                  : writer_.add_missing();
}

VectorWriter::VectorWriter(const TableDestination& destination, const TableModel& model,
                           const SequenceReader& reader)
    : reader_(reader),
      has_id_(!model.schema.id_column.empty()),
      writer_(destination, vector_columns(model, reader)) {}

void VectorWriter::add(const std::string& sequence, int64_t events, std::span<const float> values) {
  if (has_id_) add_spelled(writer_, reader_.id_reading().type, sequence);
  writer_.add_integer(events);
  for (const float value : values) writer_.add_real(shortest(value));
}

}  // namespace dew
