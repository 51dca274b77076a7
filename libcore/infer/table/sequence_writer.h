#pragma once

#include <string>
#include <vector>

#include "data/table/sequence_reader.h"
#include "infer/table/prediction.h"
#include "infer/table/table_model.h"
#include "io/table/writer.h"

// Tables of results, with the user's own ids, labels and units.
namespace dew {

/// A row for each prediction; docs/tables.md lists the columns. What it is given must outlive it.
class PredictionWriter {
 public:
  PredictionWriter(const TableDestination& destination, const TableSchema& schema,
                   const SequenceReader& reader, const PredictionLayout& layout,
                   const PredictionOptions& options);

  void add(const Prediction& prediction);
  void finish() { writer_.finish(); }

 private:
  std::vector<OutputColumn> columns() const;
  void add_label(const Column& column, int32_t id);
  void add_real(const PredictionLayout::Target& target, double value);
  void add_target(const PredictionLayout::Target& target, const Prediction::Target& predicted);

  const TableSchema& schema_;
  const SequenceReader& reader_;
  const PredictionLayout& layout_;
  const PredictionOptions& options_;
  TableWriter writer_;
};

/// A row for each sequence: its id, its number of events and its vector.
class VectorWriter {
 public:
  VectorWriter(const TableDestination& destination, const TableModel& model, const SequenceReader& reader);

  void add(const std::string& sequence, int64_t events, std::span<const float> values);
  void finish() { writer_.finish(); }

 private:
  const SequenceReader& reader_;
  bool has_id_;
  TableWriter writer_;
};

}  // namespace dew
