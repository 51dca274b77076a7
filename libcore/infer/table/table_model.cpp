#include "infer/table/table_model.h"

#include "base/error.h"
#include "checkpoint/recorded_config.h"
#include "interop/language_model.h"
#include "io/json/settings.h"
#include "objective/table/table_objective.h"

namespace dew {
namespace {

template <class Task>
Task stored_task(const Checkpoint& checkpoint, const ModelConfig& model) {
  Task task;
  read_recorded_objective(
      checkpoint, [&](Settings& part) { task = Task::read(part, checkpoint.info().codec.schema(), model); });
  return task;
}

}  // namespace

template <class Task, class Feed>
TrainedTableModel<Task, Feed>::TrainedTableModel(const Checkpoint& checkpoint, Backend& backend)
    : name(checkpoint.path().string()),
      schema(checkpoint.info().codec.schema()),
      config(stored_model_config(checkpoint.info().config, name, {})),
      task(stored_task<Task>(checkpoint, config)),
      feed(ParameterScope(parameters), config, schema, task),
      weights(backend, parameters) {
  read_masters(checkpoint, weights);
}

template struct TrainedTableModel<EventTask, EventFeed>;
template struct TrainedTableModel<ForecastTask, ForecastFeed>;

bool is_forecast(const Checkpoint& checkpoint) {
  bool found = false;
  read_recorded_objective(checkpoint, [&](Settings& part) { found = is_forecast(part); });
  return found;
}

void require_finite(std::span<const float> outputs, const std::string& name) {
  if (!is_finite(outputs))
    throw DataError("{}: its hidden states hold NaN or infinity; look for a huge value in the table", name);
}

ViewPasses::ViewPasses(TableModel& model)
    : model_(model), passes_(model.feed, model.weights, scoring_batch(model.config.context)) {}

std::vector<float> ViewPasses::run(std::span<const EventView> views) {
  for (int64_t slot = 0; slot < std::ssize(views); ++slot)
    model_.feed.fill(passes_.inputs(), slot, views.subspan(slot, 1));
  std::vector<float> hidden = passes_.run(std::ssize(views));
  require_finite(hidden, model_.name);
  return hidden;
}

}  // namespace dew
