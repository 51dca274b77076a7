#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/random.h"
#include "data/table/sequence_reader.h"
#include "infer/generate/sampling.h"
#include "objective/table/real_scale.h"

namespace dew {

struct PredictionOptions {
  bool after_every_event = false;  // otherwise only after the last
  int64_t stride = 1;              // predictions per view; the earlier ones get less context
  std::optional<int64_t> steps;    // each reads the earlier predictions as events
  std::optional<int64_t> paths;    // drawn from each sequence
  std::vector<double> quantiles;
  SamplingRules rules{.temperature = 0};
  uint64_t seed = 0;
  bool probabilities = false;
  int64_t top = 0;  // the likeliest labels to list

  bool draws() const { return rules.temperature > 0; }
};

struct Prediction {
  struct Target {
    int32_t id = kMaskId;  // of a label
    double value = NAN;    // of a real, in the table's units
    // From the history alone, and before any sampling rule.
    std::vector<float> probabilities;  // of each label
    std::vector<TokenLogprob> top;     // their ids count labels from 0
    std::vector<double> quantiles;

    /// As in Events.
    float cell(const Column& column) const {
      return column.is_real() ? column.normalize(value) : static_cast<float>(id);
    }
  };

  std::string sequence;
  std::vector<std::string> after;  // the order values of the last event that the table gave
  int64_t path = 1;
  int64_t step = 1;
  std::vector<Target> targets;
  std::optional<EventTime> time;

  /// The first step after an event of the sequence.
  static Prediction after_event(const EventSequence& sequence, int64_t event);
  /// For its draws, which therefore do not depend on the other sequences.
  Random random(uint64_t seed) const;
};

using PredictionVisitor = std::function<void(const Prediction&)>;

/// What the predictions of one command hold.
struct PredictionLayout {
  struct Target {
    size_t column = 0;
    RealScale scale;
    bool has_quantiles = false;
  };

  std::vector<Target> targets;
  bool numbers_paths = false;
  bool numbers_steps = false;
  bool has_time = false;
};

/// Whether it is the end of its sequence. The end column is a table's last.
inline bool is_end(const Prediction& prediction, const PredictionLayout& layout, const TableSchema& schema) {
  return prediction.targets.back().id == kEndId && layout.targets.back().column == schema.end_place();
}

/// Predicts for any sequences, in batches. A visitor sees the predictions by sequence, event, path and step.
class SequencePredictor {
 public:
  virtual ~SequencePredictor() = default;

  virtual const PredictionLayout& layout() const = 0;
  virtual void add(const EventSequence& sequence) = 0;
  /// Also call it at the end.
  virtual void flush() = 0;
};

/// The last events of a sequence, which a roll-out moves forward.
struct RecentEvents {
  /// The `context` events before `end`. The schema must outlive it.
  RecentEvents(const TableSchema& table, const EventSequence& sequence, int64_t end, int64_t context)
      : RecentEvents(table, sequence, end, context, TimeGrid(table, {})) {}
  /// The same, as steps of `grid`.
  RecentEvents(const TableSchema& table, const EventSequence& sequence, int64_t end, int64_t context,
               const TimeGrid& grid);

  /// Appends the predicted event, with the calendar of its time.
  void append(const PredictionLayout& layout, const Prediction& prediction);

  const TableSchema* schema;
  Events events;  // the context, then a masked event for a masked model to predict
  int64_t pad = 0;
  EventTime time;  // of the last event
};

/// Refuses a model whose inputs a roll-out cannot all supply. `option` is what asked for one.
void require_inputs_known(const std::string& option, const std::string& model, const TableSchema& schema,
                          std::span<const size_t> inputs, const PredictionLayout& layout);

}  // namespace dew
