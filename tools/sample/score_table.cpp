#include "sample/score_table.h"

#include <nlohmann/json.hpp>

namespace dew {
namespace {

/// `text` is dew's own spelling of such a value.
Json typed(const std::string& text, const ColumnReading& reading) {
  return reading.type == ColumnType::integer || reading.type == ColumnType::real
             ? parse_json(text, "a number")
             : Json(text);
}

}  // namespace

void ScoreTableArguments::add_to(Command command) {
  sequences.add_to(command);
  seen.add_to(command);
  command.flag("--per-event", per_event, "Also print the log-likelihood of each event of a table");
}

Metrics score_table(const ScoreTableArguments& arguments, TableArguments table, const InputArguments& inputs,
                    TableSchema schema, TableScore& score, ScoreReport& report) {
  table.set_inputs(inputs);
  arguments.sequences.apply_to(schema);
  SequenceReader reader(schema, score.objective().used_columns(), table.options(),
                        {.skip_bad = inputs.skips_bad()});
  if (!arguments.per_event) return score.run(reader, nullptr);

  const std::vector<size_t> targets = score.objective().target_columns();
  const std::vector<std::string> order_columns = reader.order_columns();
  const std::optional<size_t> end = schema.end_place();
  return score.run(reader, [&](const EventSequence& sequence, const EventLikelihood& event) {
    Json fields = Json::object();
    if (!schema.id_column.empty()) fields[schema.id_column] = typed(sequence.id, reader.id_reading());
    for (size_t index = 0; const std::string& value : sequence.order_of(event.position)) {
      fields[order_columns[index]] = typed(value, reader.order_readings()[index]);
      ++index;
    }
    fields[fields.contains("event") ? "event_" : "event"] = event.position;
    if (end) fields[*schema.end_column] = event.position + 1 == sequence.events.length();
    float total = 0;
    for (const std::optional<float> log : event.logs) total += log.value_or(0);
    fields["log_likelihood"] = shortest(total);
    for (size_t index = 0; const std::optional<float> log : event.logs)
      fields["log_likelihood/" + schema.columns[targets[index++]].name] = log ? Json(shortest(*log)) : Json();
    report.record(fields);
  });
}

}  // namespace dew
