#include "objective/table/column_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dew {

ColumnSettings::Places ColumnSettings::where(Filter passes) const {
  Places places;
  for (size_t place = 0; place < schema_.columns.size(); ++place) {
    if (passes(place)) places.push_back(place);
  }
  return places;
}

ColumnSettings::Places ColumnSettings::recorded(const std::string& key, Places places) {
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  Json names = Json::array();
  for (const size_t place : places) names.push_back(schema_.columns[place].name);
  settings_.record(key, names);
  return places;
}

ColumnSettings::Places ColumnSettings::columns(const std::string& key, Filter by_default) {
  const Places places = columns_or_none(key, by_default);
  return places.empty() ? recorded(key, where(by_default)) : places;
}

ColumnSettings::Places ColumnSettings::columns_or_none(const std::string& key, Filter by_default) {
  if (!settings_.has(key)) return recorded(key, where(by_default));
  Places places;
  for (const std::string& name : settings_.texts(key)) places.push_back(column(key, name));
  return recorded(key, places);
}

size_t ColumnSettings::column(const std::string& key, const std::string& name) const {
  if (const std::optional<size_t> place = schema_.find(name)) return *place;
  settings_.refuse(key, fmt::format("names the column {:.60}, which the data lacks; it has {:.400}",
                                    to_line(name), fmt::format("{}", fmt::join(schema_.names(), ", "))));
}

int32_t ColumnSettings::id_of(const std::string& key, const Column& column, const std::string& label) const {
  const auto found = std::ranges::find(column.labels, label);
  if (found != column.labels.end())
    return kFirstLabelId + static_cast<int32_t>(found - column.labels.begin());
  settings_.refuse(
      key, fmt::format("names {:.60}, which {} never is in the training split; its labels are {:.200}",
                       to_line(label), column.name, fmt::format("{}", fmt::join(column.labels, ", "))));
}

float ColumnSettings::weight(const std::string& key, const Json& value) const {
  constexpr double kMin = 1e-9;
  constexpr double kMax = 1e9;
  if (value.is_number() && value.get<double>() >= kMin && value.get<double>() <= kMax) return value;
  settings_.refuse(key,
                   fmt::format("must be a number from {:g} to {:g}, not {:.60}", kMin, kMax, to_line(value)));
}

void ColumnSettings::for_each_target(const std::string& key, const Places& targets,
                                     FunctionRef<void(size_t, const std::string&, const Json&)> visit) {
  const Json* given = settings_.raw(key);
  if (given == nullptr) return;
  if (!given->is_object()) settings_.refuse(key, "must be an object with a key for each column that it sets");
  for (const auto& entry : given->items()) {
    const auto target = std::ranges::find(targets, column(key, entry.key()));
    if (target == targets.end()) settings_.refuse(key, "names " + entry.key() + ", which is not a target");
    visit(target - targets.begin(), key + "." + entry.key(), entry.value());
  }
  settings_.record(key, *given);
}

/// `measure` gives null for a column that gets no entry.
Json ColumnSettings::by_real_column(const std::string& key, FunctionRef<Json(size_t)> measure) {
  const Json* given = settings_.raw(key);
  Json entries = given != nullptr ? *given : Json::object();
  if (!entries.is_object())
    settings_.refuse(key, "must be an object with a key for each real column that it sets");
  for (const size_t place :
       where([&](size_t one) { return given == nullptr && schema_.columns[one].is_real(); })) {
    if (const Json measured = measure(place); !measured.is_null())
      entries[schema_.columns[place].name] = measured;
  }
  for (const auto& entry : entries.items()) {
    if (!schema_.columns[column(key, entry.key())].is_real())
      settings_.refuse(key, "names " + entry.key() + ", which is categorical");
  }
  settings_.record(key, entries);
  return entries;
}

std::vector<RealScale> ColumnSettings::real_scales(TrainingSample& sample, Filter is_bounded,
                                                   Filter may_be_log) {
  std::vector<RealScale> scales(schema_.columns.size());
  const Json bounds = by_real_column("lowest", [&](size_t place) {
    const std::optional<double> lowest = is_bounded(place) ? sample.lowest(place) : std::nullopt;
    return lowest ? Json(*lowest) : Json();
  });
  for (const auto& entry : bounds.items()) {
    if (!entry.value().is_number()) settings_.refuse("lowest." + entry.key(), "must be a number");
    scales[column("lowest", entry.key())].lowest = entry.value().get<double>();
  }

  const Json logs = by_real_column("log_scales", [&](size_t place) {
    const std::optional<LogScale> log = may_be_log(place) ? sample.log_scale(place) : std::nullopt;
    return log ? Json{{"knee", log->knee},
                      {"mean", log->mean},
                      {"deviation", log->deviation},
                      {"highest", log->highest}}
               : Json();
  });
  for (const auto& entry : logs.items()) {
    const auto number = [&](const char* name, double above) {
      const Json value = entry.value().is_object() ? entry.value().value(name, Json()) : Json();
      if (value.is_number() && value.get<double>() > above) return value.get<double>();
      settings_.refuse("log_scales." + entry.key(),
                       "needs a mean, and a knee, a deviation and any highest above 0");
    };
    scales[column("log_scales", entry.key())].log =
        LogScale{number("knee", 0), number("mean", -INFINITY), number("deviation", 0),
                 entry.value().contains("highest") ? number("highest", 0) : INFINITY};
  }
  return scales;
}

}  // namespace dew
