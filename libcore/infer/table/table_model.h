#pragma once

#include <span>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "objective/table/event_stages.h"
#include "objective/table/forecast_feed.h"

namespace dew {

/// A trained model of a table, in f32. The back end must outlive it.
template <class Task, class Feed>
struct TrainedTableModel {
  TrainedTableModel(const Checkpoint& checkpoint, Backend& backend);

  std::string name;  // for errors
  TableSchema schema;
  ModelConfig config;
  Task task;
  std::vector<ParameterSpec> parameters;
  Feed feed;
  Weights weights;
};

using TableModel = TrainedTableModel<EventTask, EventFeed>;
using ForecastModel = TrainedTableModel<ForecastTask, ForecastFeed>;

/// Which of the two a checkpoint of a table holds.
bool is_forecast(const Checkpoint& checkpoint);

/// Throws unless what the model `name` computed is finite.
void require_finite(std::span<const float> outputs, const std::string& name);

/// Runs a model's trunk over views, each in an example of its own. The model must outlive it.
class ViewPasses {
 public:
  explicit ViewPasses(TableModel& model);

  int64_t batch() const { return passes_.batch(); }
  /// The last hidden states of at most batch() views: [views * context, width].
  std::vector<float> run(std::span<const EventView> views);

 private:
  const TableModel& model_;
  EventPasses passes_;
};

}  // namespace dew
