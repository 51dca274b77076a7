#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "io/json/settings.h"
#include "objective/table/training_sample.h"

namespace dew {

/// Reads the keys of an `objective` section that name columns and labels. Columns are given as their places.
class ColumnSettings {
 public:
  using Places = std::vector<size_t>;
  using Filter = FunctionRef<bool(size_t)>;

  /// Both must outlive it.
  ColumnSettings(Settings& settings, const TableSchema& schema) : settings_(settings), schema_(schema) {}

  /// The columns that pass, in the table's order.
  Places where(Filter passes) const;
  /// Those that `key` lists, in the table's order. Where it is unset or empty, those that pass `by_default`.
  Places columns(const std::string& key, Filter by_default);
  /// The same, but an empty list stands for none.
  Places columns_or_none(const std::string& key, Filter by_default);
  size_t column(const std::string& key, const std::string& name) const;
  int32_t id_of(const std::string& key, const Column& column, const std::string& label) const;
  float weight(const std::string& key, const Json& value) const;

  /// For an object whose keys are among `targets`. `visit` gets the index in `targets`, the dotted key and
  /// the value.
  void for_each_target(const std::string& key, const Places& targets,
                       FunctionRef<void(size_t, const std::string&, const Json&)> visit);

  /// Reads `lowest` and `log_scales` into a scale for each column. By default each is measured, for the real
  /// columns that pass its filter.
  std::vector<RealScale> real_scales(TrainingSample& sample, Filter is_bounded, Filter may_be_log);

 private:
  Places recorded(const std::string& key, Places places);
  Json by_real_column(const std::string& key, FunctionRef<Json(size_t)> measure);

  Settings& settings_;
  const TableSchema& schema_;
};

}  // namespace dew
