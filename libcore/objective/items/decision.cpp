#include "objective/items/decision.h"

#include <cmath>
#include <numeric>

#include "io/json/settings.h"

namespace dew {
namespace {

/// No op reads these two. In the row of a question's first option: its number of options, and its type.
constexpr auto kQuestionsInput = "questions";
constexpr auto kAnswersInput = "answers";

LossTerm answer_term() {
  return {.name = "answer"};
}

std::vector<float> first_column(std::span<const float> rows, int64_t count, int64_t width) {
  std::vector<float> column(count);
  for (int64_t row = 0; row < count; ++row) column[row] = rows[row * width];
  return column;
}

void shuffle_options(Item& question, Random random) {
  const Item before = question;
  for (size_t option = 0; option < before.targets.size(); ++option) {
    const size_t from = random.shuffled(option, before.targets.size());
    question.more_texts[1 + option] = before.more_texts[1 + from];
    question.targets[option] = before.targets[from];
  }
}

class DecisionLoss final : public OutputLoss {
 public:
  explicit DecisionLoss(AnswerLoss loss) : loss_(loss) {}

  void differentiate(Inputs& inputs, std::span<const float> outputs, int64_t /*first*/) override {
    const LossTerm term = answer_term();
    const std::span<const int32_t> questions = inputs.get<int32_t>(kQuestionsInput);
    const std::span<const float> answers = inputs.get<float>(kAnswersInput);
    const std::span<float> d_outputs = inputs.get<float>(term.gradient_input());
    const int64_t width = std::ssize(d_outputs) / std::ssize(answers);
    const double scale = inputs.get<float>(term.scale_input())[0];
    for (int64_t row = 0; row < std::ssize(answers); ++row) {
      const int64_t options = questions[2 * row];
      if (options == 0) continue;
      std::vector<double> gradient(options);
      inputs.get<float>(term.losses_input())[row] =
          static_cast<float>(loss_.of(static_cast<QuestionType>(questions[2 * row + 1]),
                                      first_column(outputs.subspan(row * width), options, width),
                                      answers.subspan(row, options), gradient));
      for (int64_t option = 0; option < options; ++option)
        d_outputs[(row + option) * width] = static_cast<float>(scale * gradient[option]);
    }
  }

 private:
  AnswerLoss loss_;
};

class DecisionScorer final : public Scorer {
 public:
  DecisionScorer(const DecisionObjective& objective, Weights& weights, AnswerLoss loss,
                 Calibration calibration)
      : passes_(objective, weights, ItemPasses::Output::predictions),
        loss_(loss),
        calibration_(std::move(calibration)) {}

  void add(std::span<const Example> examples, Evaluation& totals) override {
    std::vector<Item> questions;
    for (const Example& example : examples)
      questions.push_back(example.split->as<ItemSplit>().read(example.index));
    totals.terms.resize(1);
    totals.tally += {.counts = {static_cast<double>(examples.size())}};
    DecisionObjective::score_options(passes_, questions, [&](size_t index, std::span<const float> scores) {
      const Item& question = questions[index];
      totals.terms[0].loss_sum += loss_.of(question.question, scores, question.targets);
      totals.terms[0].metric_sum += question.targets[std::ranges::max_element(scores) - scores.begin()];
      calibration_.add(question.question, scores, question.targets, totals.tally.extras);
    });
  }

 private:
  ItemPasses passes_;
  AnswerLoss loss_;
  Calibration calibration_;
};

}  // namespace

double AnswerLoss::of(QuestionType type, std::span<const float> scores, std::span<const float> targets,
                      std::span<double> gradient) const {
  const std::vector<double> p = option_probabilities(scores, 1);
  const size_t count = p.size();
  const size_t best = std::ranges::max_element(scores) - scores.begin();
  const double step_weight = type == QuestionType::score ? ranked / static_cast<double>(count - 1) : 0;
  double loss = 0;
  double gap = 0;                  // between the two cumulative distributions
  std::vector<double> d_p(count);  // of the terms beside the log loss
  for (size_t option = 0; option < count; ++option) {
    const double error = p[option] - targets[option];
    gap += error;
    loss += targets[option] * (scores[best] - scores[option] - std::log(p[best])) + brier * error * error +
            step_weight * gap * gap;
    d_p[option] += 2 * brier * error;
    for (size_t earlier = 0; step_weight > 0 && earlier <= option; ++earlier)
      d_p[earlier] += 2 * step_weight * gap;
  }
  const double mean = std::inner_product(p.begin(), p.end(), d_p.begin(), 0.0);
  for (size_t option = 0; option < gradient.size(); ++option)
    gradient[option] = p[option] - targets[option] + p[option] * (d_p[option] - mean);
  return loss;
}

DecisionObjective::DecisionObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema)
    : ItemObjective(settings, schema),
      encoder_(settings, scope(), model, schema,
               {schema.text_length, 2 * std::min(kMaxOptions, schema.text_length / 2) + 1}),
      head_(scope(), model,
            static_cast<float>(
                settings.number("similarity", encoder_.packed().is_causal() ? 0 : 20, {.most = 1000}))),
      loss_{.brier = settings.number("brier", 0, {.most = 1000}),
            .ranked = settings.number("ranked_probability", 0, {.most = 1000})} {
  const Tokenizer& tokenizer = schema.tokenizer.value();
  const bool is_causal = encoder_.packed().is_causal();
  const std::optional<TokenId> marker = !is_causal && tokenizer.mask() ? tokenizer.mask() : tokenizer.eos();
  if (!marker)
    settings.refuse("kind", "is decision, which needs a tokenizer with an EOS to mark the options");
  marker_ = *marker;
  const std::vector<TokenId> line_break = tokenizer.encode("\n");
  if (marker != tokenizer.eos() && tokenizer.eos()) {
    separator_ = {tokenizer.eos().value_or(0)};
  } else if (!line_break.empty()) {
    separator_ = {line_break.back()};
  }
  for (size_t type = 0; type < temperatures_.size(); ++type) {
    if (settings.has(temperature_key(type)))
      temperatures_[type] = settings.number(temperature_key(type), 1, {.least = 0.01, .most = 100});
  }
}

void DecisionObjective::make_room(const ItemSplit& split, bool is_trained) {
  const ItemSplit::Largest largest = split.largest();
  const int64_t rows = largest.tokens + largest.texts + 2;
  // Options are short, so a slot that several questions share needs many vectors.
  encoder_.fit({rows, std::max(head_.vectors_for(largest.texts - 2), rows / 2)}, is_trained);
}

PooledSequences DecisionObjective::sequence_of(const Item& question) const {
  std::vector<TokenId> ids;
  const auto add = [&](std::span<const TokenId> part) {
    ids.insert(ids.end(), part.begin(), part.end());
    return Range{std::ssize(ids) - std::ssize(part), std::ssize(ids)};
  };
  OptionHead::Spans spans;
  const bool is_causal = encoder_.packed().is_causal();
  if (schema().add_bos) ids.push_back(schema().tokenizer.value().bos().value());
  if (is_causal) {
    spans.state = add(question.ids);
    add(separator_);
  }
  add(question.more_texts.front());
  add(separator_);
  for (const std::vector<TokenId>& option : std::span(question.more_texts).subspan(1)) {
    if (!is_causal) spans.markers.push_back(add({&marker_, 1}));
    spans.options.push_back(add(option));
    if (is_causal) spans.markers.push_back(add({&marker_, 1}));
  }
  if (!is_causal) {
    add(separator_);
    spans.state = add(question.ids);
    add(separator_);
  }
  return {.sequences = {std::move(ids)}, .vectors = head_.vectors_of(spans)};
}

FilledItems DecisionObjective::fill_questions(Inputs& inputs, int64_t count, ItemAt question_at) const {
  std::vector<int64_t> options;
  const FilledItems filled = ItemTextEncoder::fill(inputs, count, [&](int64_t index) {
    const Item& question = question_at(index);
    options.push_back(std::ssize(question.more_texts) - 1);
    return sequence_of(question);
  });
  for (size_t index = 0; index < filled.rows.size(); ++index)
    head_.fill(inputs, filled.rows[index], options[index]);
  return filled;
}

FilledItems DecisionObjective::fill_features(Inputs& inputs, std::span<const Item> items) const {
  return fill_questions(inputs, std::ssize(items),
                        [&](int64_t index) -> const Item& { return items[index]; });
}

void DecisionObjective::score_options(ItemPasses& passes, std::span<const Item> questions,
                                      FunctionRef<void(size_t, std::span<const float>)> visit) {
  passes.each(questions, [&](size_t index, std::span<const float> rows) {
    visit(index, first_column(rows, std::ssize(questions[index].more_texts) - 1, passes.width()));
  });
}

std::vector<LossTerm> DecisionObjective::build(Builder& graph) const {
  LossTerm term = answer_term();
  const Tensor scores = build_predictions(graph);
  const int64_t rows = graph.info(scores).example_rows;
  graph.batch_input(kQuestionsInput, DType::i32, {rows, 2});
  graph.batch_input(kAnswersInput, DType::f32, {rows, 1});
  term.defer(graph, scores);
  return {term};
}

MicroBatch DecisionObjective::pack(Inputs& inputs, std::span<const Example> examples) const {
  std::vector<Item> questions(examples.size());
  const FilledItems filled = fill_questions(inputs, std::ssize(examples), [&](int64_t index) -> const Item& {
    Item& question = questions[index] = read(examples[index]);
    if (examples[index].noise != 0 && question.question == QuestionType::choice)
      shuffle_options(question, examples[index].random());
    return question;
  });
  const int64_t count = std::ssize(filled.rows);
  for (int64_t index = 0; index < count; ++index) {
    const Item& question = questions[index];
    const int64_t row = filled.rows[index];
    inputs.get<int32_t>(kQuestionsInput)[2 * row] = static_cast<int32_t>(question.targets.size());
    inputs.get<int32_t>(kQuestionsInput)[2 * row + 1] = static_cast<int32_t>(question.question);
    std::ranges::copy(question.targets, &inputs.get<float>(kAnswersInput)[row]);
  }
  return filled.micro_batch();
}

std::unique_ptr<OutputLoss> DecisionObjective::make_output_loss(Backend& /*backend*/,
                                                                int64_t /*batch*/) const {
  return std::make_unique<DecisionLoss>(loss_);
}

Calibration DecisionObjective::calibration() const {
  if (fits_temperatures_ &&
      std::ranges::count(temperatures_, std::optional<double>()) == std::ssize(temperatures_))
    return Calibration(std::nullopt);
  Calibration::Temperatures given{};
  std::ranges::transform(temperatures_, given.begin(),
                         [](std::optional<double> one) { return one.value_or(1); });
  return Calibration(given);
}

std::unique_ptr<Scorer> DecisionObjective::make_scorer(Weights& weights, int64_t /*batch*/) const {
  return std::make_unique<DecisionScorer>(*this, weights, loss_, calibration());
}

Metrics DecisionObjective::metrics(const Evaluation& evaluation) const {
  Metrics all = ItemObjective::metrics(evaluation);
  all.add("accuracy", evaluation.accuracy());
  calibration().report(evaluation.tally.extras, all);
  return all;
}

bool DecisionObjective::can_rank_by(std::string_view metric) const {
  return metric == "loss" || metric == "accuracy" || metric == "calibration_error";
}

std::map<std::string, double> DecisionObjective::fitted_settings(
    const std::map<std::string, double>& metrics) const {
  std::map<std::string, double> fitted;
  for (size_t type = 0; type < temperatures_.size(); ++type) {
    const auto found = metrics.find(std::string("val.temperature/") + kQuestionTypeNames.at(type));
    if (found != metrics.end()) fitted[temperature_key(type)] = found->second;
  }
  return fitted;
}

}  // namespace dew
