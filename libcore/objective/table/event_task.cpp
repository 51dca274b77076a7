#include "objective/table/event_task.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "objective/table/column_settings.h"

namespace dew {
namespace {

constexpr int64_t kMaxOffset = 1 << 24;

bool is_among(const std::vector<size_t>& places, size_t place) {
  return std::ranges::binary_search(places, place);
}

/// The first of the columns with the most labels, if any has two or more.
std::optional<size_t> most_labelled(const TableSchema& schema, std::vector<size_t> places) {
  std::erase_if(places, [&](size_t place) {
    return schema.columns[place].labels.size() < 2 || place == schema.end_place();
  });
  if (places.empty()) return std::nullopt;
  return std::ranges::max(places, {}, [&](size_t place) { return schema.columns[place].labels.size(); });
}

/// Between irregular events, the minute and the day of the month mostly let a model memorise its training
/// data. Beside the hour, the day does so in a regular series too.
bool is_fingerprint(const TableSchema& schema, const Column& column) {
  const auto is_part = [](const Column& one, CalendarPart part) {
    return one.calendar && one.calendar->part == part;
  };
  const auto is_hour = [&](const Column& one) { return is_part(one, CalendarPart::hour); };
  if (is_part(column, CalendarPart::day))
    return !schema.interval || std::ranges::any_of(schema.columns, is_hour);
  return is_part(column, CalendarPart::minute) && !schema.interval;
}

class TaskReader {
 public:
  TaskReader(Settings& settings, const TableSchema& schema, const TableSplit* train, EventTask& task)
      : settings_(settings),
        schema_(schema),
        columns_(settings, schema),
        sample_(schema, train),
        task_(task) {}

  void read_targets() {
    places_ = target_places();
    for (const size_t place : places_) task_.targets.push_back({.column = place});
    columns_.for_each_target("loss_weights", places_,
                             [&](size_t index, const std::string& key, const Json& value) {
                               task_.targets[index].weight = columns_.weight(key, value);
                             });
    columns_.for_each_target(
        "class_weights", places_, [&](size_t index, const std::string& key, const Json& value) {
          task_.targets[index].class_weights = class_weights(key, schema_.columns[places_[index]], value);
        });
    read_real_loss();
    read_exclude_seen();
  }

  void read_heads(const ModelConfig& model) {
    task_.is_joint = settings_.boolean("joint", true);
    task_.components = settings_.integer("components", 8, 1, op::LogisticMixture::kMaxComponents);
    task_.max_dense_labels = settings_.integer("max_dense_labels", 4096, 0, kMaxOffset);
    task_.negatives = settings_.integer("negatives", 1024, 8, 1 << 16);
    task_.tied = columns_.columns_or_none("tied", [&](size_t place) {
      const Column& column = schema_.columns[place];
      return !column.is_real() && is_among(task_.inputs, place) && is_among(places_, place) &&
             (model.tie_embeddings || task_.is_large(column));
    });
    for (const size_t place : task_.tied) {
      if (schema_.columns[place].is_real() || !is_among(task_.inputs, place))
        settings_.refuse("tied",
                         "names " + schema_.columns[place].name + ", which is not a categorical input");
    }
    const auto has_mixture = [&](size_t place) {
      const auto target = std::ranges::find(task_.targets, place, &EventTask::Target::column);
      return target != task_.targets.end() && target->real_loss == EventTask::RealLoss::mixture;
    };
    task_.scales = columns_.real_scales(sample_, has_mixture, [&](size_t place) {
      return is_among(places_, place) ? has_mixture(place) : place == schema_.gap_place();
    });
  }

  void read_occurrence() {
    const std::optional<std::string> name = settings_.text("column");
    const Json* values = settings_.raw("values");
    if (!name || values == nullptr || values->empty()) {
      settings_.refuse(
          name ? "values" : "column",
          "is needed: next_occurrence predicts the next event whose `column` has one of `values`");
    }
    EventTask::Occurrence& wanted = task_.occurrence;
    wanted.column = columns_.column("column", *name);
    const Column& chosen = schema_.columns[wanted.column];
    if (chosen.is_real()) settings_.refuse("column", "must be categorical, and " + *name + " is real");
    for (const Json& value : values->is_array() ? *values : Json::array({*values}))
      wanted.ids.push_back(
          columns_.id_of("values", chosen, value.is_string() ? value.get<std::string>() : value.dump()));
    std::ranges::sort(wanted.ids);
    settings_.record("values", *values);
  }

 private:
  std::vector<size_t> target_places() {
    const auto is_predictable = [&](size_t place) {
      return !schema_.columns[place].is_hashed() && !schema_.columns[place].is_calendar();
    };
    const std::optional<size_t> items = most_labelled(schema_, columns_.where(is_predictable));
    for (const Column& column : schema_.columns) {
      const int64_t labels = items ? std::ssize(schema_.columns[*items].labels) : 0;
      if (!task_.is_ranking || settings_.has("targets") || column.buckets <= labels) continue;
      settings_.refuse(
          "kind",
          fmt::format(
              "is ranking, and {} looks like the items but is hashed, so it has no labels to rank; make the "
              "dataset with --min-count in place of --hash, or name other objective.targets",
              column.name));
    }
    const std::vector<size_t> places = columns_.columns(
        "targets", [&](size_t place) { return task_.is_ranking ? place == items : is_predictable(place); });
    for (const size_t place : places) {
      if (schema_.columns[place].is_hashed())
        settings_.refuse("targets", "names " + schema_.columns[place].name +
                                        ", which is hashed, so it has no labels to predict");
    }
    if (task_.is_ranking && !most_labelled(schema_, places))
      settings_.refuse("kind",
                       "is ranking, which needs a categorical target; name the items' column with dew-window "
                       "table --categorical");
    if (places.empty())
      settings_.refuse("targets", "is empty, since every column is hashed or made by --calendar");
    return places;
  }

  std::vector<float> class_weights(const std::string& key, const Column& column, const Json& given) const {
    if (column.is_real()) settings_.refuse(key, "is for a categorical column, and this one is real");
    if (!given.is_object()) settings_.refuse(key, R"(must give weights by label, such as {"buy": 5})");
    std::vector<float> weights(column.classes(), 1);
    for (const auto& entry : given.items())
      weights[columns_.id_of(key, column, entry.key())] =
          columns_.weight(key + "." + entry.key(), entry.value());
    return weights;
  }

  /// One word for all real targets, or an object with one for each that is not `squared`.
  void read_real_loss() {
    using enum EventTask::RealLoss;
    const Settings::Names<EventTask::RealLoss> names = {
        {"mixture", mixture}, {"squared", squared}, {"absolute", absolute}};
    const Json* given = settings_.raw("real_loss");
    if (given == nullptr || !given->is_object()) {
      const EventTask::RealLoss loss = settings_.choice("real_loss", "mixture", names);
      for (EventTask::Target& target : task_.targets) target.real_loss = loss;
      return;
    }
    for (EventTask::Target& target : task_.targets) target.real_loss = squared;
    columns_.for_each_target(
        "real_loss", places_, [&](size_t index, const std::string& key, const Json& value) {
          if (!schema_.columns[places_[index]].is_real())
            settings_.refuse(key, "is for a real column, and this one is categorical");
          const auto* named =
              std::ranges::find_if(names, [&](const auto& one) { return value == one.first; });
          if (named == names.end())
            settings_.refuse(key,
                             fmt::format("must be mixture, squared or absolute, not {:.60}", to_line(value)));
          task_.targets[index].real_loss = named->second;
        });
  }

  void read_exclude_seen() {
    constexpr double kMaxRepeats = 0.01;
    const std::optional<size_t> items = most_labelled(schema_, places_);
    const auto is_never_repeated = [&](size_t place) {
      return task_.is_ranking && place == items && sample_.repeat_share(place) < kMaxRepeats;
    };
    for (const size_t place : columns_.columns_or_none("exclude_seen", is_never_repeated)) {
      const auto target = std::ranges::find(task_.targets, place, &EventTask::Target::column);
      if (target == task_.targets.end() || schema_.columns[place].is_real())
        settings_.refuse("exclude_seen",
                         "names " + schema_.columns[place].name + ", which is not a categorical target");
      if (!task_.is_causal()) settings_.refuse("exclude_seen", "is not for a masked model; drop it");
      target->excludes_seen = true;
    }
  }

  Settings& settings_;
  const TableSchema& schema_;
  ColumnSettings columns_;
  TrainingSample sample_;
  EventTask& task_;
  std::vector<size_t> places_;  // of the targets
};

}  // namespace

std::vector<size_t> read_inputs(Settings& settings, const TableSchema& schema) {
  return ColumnSettings(settings, schema).columns("inputs", [&](size_t place) {
    return place != schema.end_place() && !is_fingerprint(schema, schema.columns[place]);
  });
}

EventTask EventTask::read(Settings& settings, const TableSchema& schema, const ModelConfig& model,
                          const TableSplit* train) {
  EventTask task;
  // `forecast` has an objective of its own, and is listed for the error message.
  task.kind = settings.choice<Kind>("kind", "causal",
                                    {{"causal", Kind::causal},
                                     {"final_value", Kind::final_value},
                                     {"next_occurrence", Kind::next_occurrence},
                                     {"masked", Kind::masked},
                                     {"ranking", Kind::causal},
                                     {"forecast", Kind::causal}});
  task.is_ranking = settings.has("kind") && *settings.raw("kind") == "ranking";
  task.target_offset = task.is_causal() ? settings.integer("target_offset", 1, 1, kMaxOffset)
                                        : settings.integer("target_offset", 0, 0, 0);
  if (settings.has("view_stride")) task.view_stride = settings.integer("view_stride", 1, 1, kMaxOffset);
  if (task.kind == Kind::final_value && schema.end_column)
    settings.refuse("kind",
                    "is final_value, and an end event has no values; make the dataset without --end-event");
  task.packs = settings.boolean("pack", true);
  task.inputs = read_inputs(settings, schema);
  TaskReader reader(settings, schema, train, task);
  reader.read_targets();
  reader.read_heads(model);
  if (task.kind == Kind::next_occurrence) reader.read_occurrence();
  if (task.kind == Kind::masked) task.masking = Masking::read(settings, model.context);
  return task;
}

std::vector<size_t> EventTask::read_columns() const {
  std::vector<size_t> places = inputs;
  for (const Target& target : targets) {
    if (target.excludes_seen && !is_among(inputs, target.column)) places.push_back(target.column);
  }
  std::ranges::sort(places);
  return places;
}

std::vector<size_t> EventTask::target_columns() const {
  std::vector<size_t> places;
  places.reserve(targets.size());
  for (const Target& target : targets) places.push_back(target.column);
  return places;
}

std::optional<size_t> EventTask::item_column(const TableSchema& schema) const {
  return most_labelled(schema, target_columns());
}

void EventTask::set_exclude_seen(bool excludes, const TableSchema& schema) {
  if (excludes && std::ranges::any_of(targets, &Target::excludes_seen)) return;
  const std::optional<size_t> items = item_column(schema);
  if (excludes && !items) throw UsageError("--exclude-seen: the model predicts no labels; drop it");
  if (excludes && !is_causal()) throw UsageError("--exclude-seen: is not for a masked model; drop it");
  for (Target& target : targets) target.excludes_seen = excludes && target.column == items;
}

EventShape EventTask::shape(const TableSchema& schema) const {
  const auto field = [&](size_t place) {
    const Column& column = schema.columns[place];
    return EventField{.column = place,
                      .classes = column.is_real() ? 0 : column.classes(),
                      .is_large = is_large(column),
                      .is_tied = is_among(tied, place)};
  };
  EventShape fields;
  for (const size_t place : inputs) fields.inputs.push_back(field(place));
  std::optional<size_t> previous;
  for (const Target& target : targets) {
    const bool has_mixture = schema.columns[target.column].is_real() && target.real_loss == RealLoss::mixture;
    EventShape::Target& added =
        fields.targets.emplace_back(EventShape::Target{field(target.column), has_mixture ? components : 0});
    // An end event has no other values, so the other targets are always those of an event that is no end.
    if (is_joint && target.column != schema.end_place())
      added.follows = std::exchange(previous, fields.targets.size() - 1);
  }
  return fields;
}

}  // namespace dew
