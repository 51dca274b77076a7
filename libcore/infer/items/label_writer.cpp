#include "infer/items/label_writer.h"

#include <numeric>

#include "base/error.h"

namespace dew {
namespace {

std::vector<OutputColumn> label_columns(const ItemSchema& schema, LabelWriter::Details details) {
  std::vector<OutputColumn> columns = {
      {"source", ColumnType::text}, {"index", ColumnType::integer}, {"label", ColumnType::real}};
  if (schema.label == LabelKind::number) {
    if (details.probabilities || details.top > 0)
      throw UsageError("--probabilities and --top are for classes, and the model predicts a number");
    return columns;
  }
  columns.back().type = ColumnType::text;
  if (schema.label == LabelKind::classes) columns.push_back({"probability", ColumnType::real});
  for (int64_t rank = 1; rank <= details.top; ++rank) {
    columns.push_back({fmt::format("label_top{}", rank), ColumnType::text});
    columns.push_back({fmt::format("label_top{}_probability", rank), ColumnType::real});
  }
  if (!details.probabilities) return columns;
  for (const std::string& name : schema.classes) columns.push_back({"label=" + name, ColumnType::real});
  return columns;
}

}  // namespace

LabelWriter::LabelWriter(const TableDestination& destination, const ItemSchema& schema, Details details)
    : schema_(schema), details_(details), writer_(destination, label_columns(schema, details)) {}

void LabelWriter::add(const ItemOrigin& origin, std::span<const float> outputs) {
  writer_.add_text(origin.source);
  writer_.add_integer(origin.index);
  if (schema_.label == LabelKind::number)
    return writer_.add_real(schema_.mean + shortest(static_cast<float>(outputs[0] * schema_.unit())));

  std::vector<size_t> order(outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t label) { return -outputs[label]; });
  const auto weight = [&](size_t label) { return std::exp(double{outputs[label]} - outputs[order.front()]); };
  double total = 0;
  for (const size_t label : order) total += weight(label);
  const bool is_several = schema_.label == LabelKind::several;
  const auto add_probability = [&](size_t label) {
    const double probability =
        is_several ? 1 / (1 + std::exp(-double{outputs[label]})) : weight(label) / total;
    writer_.add_real(shortest(static_cast<float>(probability)));
  };
  const auto add_ranked = [&](size_t rank) {
    rank < order.size() ? writer_.add_text(schema_.classes[order[rank]]) : writer_.add_missing();
    rank < order.size() ? add_probability(order[rank]) : writer_.add_missing();
  };
  std::vector<uint32_t> likely;
  for (uint32_t label = 0; is_several && label < outputs.size(); ++label) {
    if (outputs[label] > 0) likely.push_back(label);
  }
  is_several ? writer_.add_text(schema_.spell(likely)) : add_ranked(0);
  for (int64_t rank = 0; rank < details_.top; ++rank) add_ranked(rank);
  for (size_t label = 0; details_.probabilities && label < order.size(); ++label) add_probability(label);
}

}  // namespace dew
