#include "task/table/onnx/onnx_events.h"

#include <cmath>

#include "data/table/event_time.h"
#include "graph/logits.h"
#include "objective/table/event_choice.h"

namespace dew {
namespace {

class EventOnnxWriter {
 public:
  EventOnnxWriter(const TableModel& model, OnnxTable& table)
      : feed_(model.feed), table_(table), view_(table.view()), targets_(feed_.shape().targets) {}

  void write() {
    const OnnxValue hidden = last_hidden();
    OnnxValue sum = hidden;
    std::vector<OnnxValue> event;  // [batch, 1] for each target: an id, or a value in the table's units
    for (size_t target = 0; target < targets_.size(); ++target) {
      const OnnxValue marginal = head(target, hidden);
      describe(target, marginal);
      const std::optional<size_t> earlier = targets_[target].follows;
      event.push_back(
          pick(target, marginal, earlier ? head(target, condition(target, sum, event[*earlier])) : marginal));
    }
    for (size_t target = 0; target < targets_.size(); ++target) {
      const Column& column = feed_.column_of(target);
      OnnxValue value = event[target];
      // An end event has no other values.
      if (targets_.back().column == feed_.schema().end_place() && target + 1 < targets_.size())
        value = where(event.back().test("Equal", {event.back().like(kEndId)}), column.missing(), value);
      table_.output(column, "prediction", value, {},
                    column.is_real() ? "In the table's units" : "An id, as in the inputs");
    }
  }

 private:
  /// [batch, width]
  OnnxValue last_hidden() {
    const int64_t context = feed_.context();
    const OnnxValue is_last = view_.positions() >= static_cast<double>(context - 1);
    OnnxTable::GraphInputs inputs = {{"positions", view_.positions()},
                                     {"bounds", view_.bounds()},
                                     {"is_last", is_last.cast(OnnxType::f32)}};
    std::vector<OnnxValue> reals;
    for (const EventField& field : feed_.shape().inputs) {
      if (field.classes > 0) {
        inputs[field.ids_input()] = view_.ids(field.column).reshape({-1, 1});
      } else {
        reals.push_back(features(field.column, view_.cells(field.column)));
      }
    }
    if (!reals.empty()) inputs["features"] = feature_rows(reals, 2, feed_.shape().real_features());
    return table_.run(view_.batch(), inputs, [&](Builder& graph) {
      const Tensor weights = graph.batch_input("is_last", DType::f32, {context, 1});
      return std::vector{layers::pool(graph, "last", feed_.build(graph), weights, context)};
    })[0];
  }

  OnnxValue features(size_t column, const OnnxValue& cells) const {
    return real_features_of(scaled_cells(feed_.schema().columns[column], feed_.task().scales[column], cells));
  }

  Tensor declare_state(Builder& graph) const {
    return graph.batch_input("state", DType::f32, {1, feed_.width()});
  }

  /// Adds `earlier`, which is the target that this one follows, to `sum`. Returns what this one's head reads.
  OnnxValue condition(size_t target, OnnxValue& sum, OnnxValue earlier) {
    const size_t place = targets_[*targets_[target].follows].column;
    if (const Column& column = feed_.schema().columns[place]; column.is_real())
      earlier = feature_rows({features(place, normalized_cells(column, earlier))}, 2, real_feature_count(1));
    const std::vector<OnnxValue> results = table_.run(
        view_.batch(), {{"state", sum}, {EventFeed::given_input(target), earlier}}, [&](Builder& graph) {
          const TargetCondition& network = feed_.network().condition(target);
          const Tensor given = feed_.declare_given(graph, target, 1);
          const Tensor added = network.add_given(graph, declare_state(graph), given);
          return std::vector{added, network.state(graph, added)};
        });
    sum = results[0];
    return results[1];
  }

  /// The logits of the labels alone, or a real's parameters.
  OnnxValue head(size_t target, const OnnxValue& state) {
    OnnxValue outputs = table_.run(view_.batch(), {{"state", state}}, [&](Builder& graph) {
      const TargetHead& network = feed_.network().head(target);
      const Tensor input = network.input(graph, declare_state(graph));
      return std::vector{layers::logits(graph, "head", input, network.head(graph))};
    })[0];
    const EventShape::Target& shape = targets_[target];
    if (feed_.task().targets[target].excludes_seen) {
      const OnnxValue seen = view_.all_ids(shape.column);
      outputs = outputs.apply("ScatterElements",
                              {seen, outputs.like(kExcludedLogit).expand({seen.size(0), seen.size(1)})},
                              {{"axis", int64_t{1}}, {"reduction", "add"}});
    }
    return outputs.slice(1, shape.classes > 0 ? kFirstLabelId : 0, shape.outputs());
  }

  static OnnxValue is_excluded(const OnnxValue& logits) { return logits < kExcludedLogit / 2; }

  OnnxValue probabilities(size_t target, const OnnxValue& logits) const {
    if (!feed_.task().targets[target].excludes_seen) return logits.softmax();
    return where(is_excluded(logits), 0.0, logits.softmax());
  }

  OnnxMixture mixture(size_t target, const OnnxValue& parameters) const {
    const auto [factor, shift] = Unscaling(feed_.column_of(target), feed_.scale_of(target));
    return OnnxMixture::of(parameters, targets_[target].components).mapped(factor, shift);
  }

  void describe(size_t target, const OnnxValue& outputs) {
    const Column& column = feed_.column_of(target);
    if (targets_[target].components > 0)
      table_.output(column, feed_.scale_of(target), mixture(target, outputs), {targets_[target].components});
    if (column.labels.empty()) return;
    table_.output(column, "probabilities", probabilities(target, outputs), {std::ssize(column.labels)},
                  "Of each of the metadata's labels");
  }

  /// `outputs` are given the earlier targets, and `marginal` are not.
  OnnxValue pick(size_t target, const OnnxValue& marginal, const OnnxValue& outputs) {
    return feed_.column_of(target).is_real() ? pick_value(target, marginal, outputs)
                                             : pick_label(target, marginal, outputs);
  }

  /// As plausible_guess(), counting labels from 0.
  OnnxValue guess_label(size_t target, const OnnxValue& marginal, const OnnxValue& logits) const {
    OnnxValue guess = marginal.argmax();
    if (!targets_[target].follows) return guess;
    const OnnxValue own = logits.apply("GatherElements", {guess}, {{"axis", int64_t{1}}});
    return where(own >= logits.reduce("ReduceMax") + double{std::log(kPlausibleShare)}, guess,
                 logits.argmax());
  }

  /// As plausible_guess(), after the Unscaling.
  OnnxValue guess_value(size_t target, const OnnxValue& marginal, const OnnxValue& outputs) const {
    const OnnxValue half = table_.onnx().scalar(0.5, OnnxType::f64);
    OnnxValue guess = mixture(target, marginal).quantile(half);
    if (!targets_[target].follows) return guess;
    constexpr double kTail = (1 - kPlausibleInterval) / 2;
    const auto [factor, shift] = Unscaling(feed_.column_of(target), feed_.scale_of(target));
    const OnnxValue lowest =
        guess.like(feed_.scale_of(target).scaled_lowest(feed_.column_of(target)) * factor + shift);
    const OnnxMixture given = mixture(target, outputs);
    const OnnxValue mass = given.mass_below(guess.apply("Max", {lowest}));
    const OnnxValue is_high = (mass.like(1 - kTail) < mass) & (lowest < guess);
    return where((mass >= kTail) & is_high.test("Not"), guess, given.quantile(half));
  }

  OnnxValue pick_label(size_t target, const OnnxValue& marginal, const OnnxValue& logits) {
    const OnnxValue none = view_.batch().like(kMaskId);
    if (feed_.column_of(target).labels.empty()) return none.expand({view_.batch(), none.like(1)});
    const OnnxValue label =
        table_.choose(target, guess_label(target, marginal, logits), [&](const OnnxValue& share) {
          const OnnxValue ends = logits.softmax().cast(OnnxType::f64).apply("CumSum", {none.like(1)});
          return (share * ends.reduce("ReduceMax") >= ends).cast(OnnxType::i64).sum();
        });
    const OnnxValue id = label + double{kFirstLabelId};
    return feed_.task().targets[target].excludes_seen
               ? where(is_excluded(logits.reduce("ReduceMax")), none, id)
               : id;
  }

  OnnxValue pick_value(size_t target, const OnnxValue& marginal, const OnnxValue& outputs) {
    const Column& column = feed_.column_of(target);
    const RealScale& scale = feed_.scale_of(target);
    if (targets_[target].components == 0) {
      const auto [factor, shift] = Unscaling(column, scale);
      return table_values(column, scale, outputs.cast(OnnxType::f64) * factor + shift);
    }
    const OnnxValue chosen =
        table_.choose(target, guess_value(target, marginal, outputs),
                      [&](const OnnxValue& share) { return mixture(target, outputs).quantile(share); });
    const OnnxValue value = table_values(column, scale, chosen);
    return targets_[target].column == feed_.schema().gap_place() ? rounded(value) : value;
  }

  /// As rounded_gap().
  OnnxValue rounded(const OnnxValue& gap) const {
    const TableSchema& schema = feed_.schema();
    const OnnxValue positive = gap.apply("Max", {gap.like(0)});
    const std::optional<double> step = time_type(schema) == ColumnType::integer ? 1 : schema.resolution;
    return step ? (positive / *step).apply("Round") * *step : positive;
  }

  const EventFeed& feed_;
  OnnxTable& table_;
  const OnnxView& view_;
  const std::vector<EventShape::Target>& targets_;
};

}  // namespace

void write_events_onnx(const TableModel& model, OnnxTable& table) {
  EventOnnxWriter(model, table).write();
}

}  // namespace dew
