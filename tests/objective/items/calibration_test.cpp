#include "objective/items/calibration.h"

#include <cmath>

#include "base/random.h"
#include "support/catch.h"

namespace dew::test {
namespace {

struct ScoredQuestion {
  QuestionType type;
  std::vector<float> scores, targets;

  size_t answer() const { return std::ranges::max_element(scores) - scores.begin(); }
  double probability(size_t option, double temperature) const {
    double total = 0;
    for (const float score : scores) total += std::exp(score / temperature);
    return std::exp(scores[option] / temperature) / total;
  }
};

/// Each answer is drawn at its type's temperature.
std::vector<ScoredQuestion> drawn_questions(const Calibration::Temperatures& temperatures) {
  std::vector<ScoredQuestion> questions;
  for (uint64_t index = 0; index < 3000; ++index) {
    const Random random = Random(7).fork(index);
    ScoredQuestion question{static_cast<QuestionType>(index % 3)};
    for (uint64_t option = 0; option < 2 + index % 3; ++option)
      question.scores.push_back(static_cast<float>(3 * random.fork("scores").normal(option)));
    double left = static_cast<double>(random.below(1'000'000, 0)) / 1e6;
    for (size_t option = 0; option < question.scores.size(); ++option) {
      const double probability = question.probability(option, temperatures.at(index % 3));
      question.targets.push_back(left >= 0 && left < probability ? 1 : 0);
      left -= probability;
    }
    questions.push_back(question);
  }
  return questions;
}

Metrics calibration_of(std::span<const ScoredQuestion> questions,
                       const std::optional<Calibration::Temperatures>& given) {
  const Calibration calibration(given);
  std::vector<double> sums;
  for (const ScoredQuestion& one : questions) calibration.add(one.type, one.scores, one.targets, sums);
  Metrics metrics;
  calibration.report(sums, metrics);
  return metrics;
}

double direct_calibration_error(std::span<const ScoredQuestion> questions,
                                const Calibration::Temperatures& temperatures) {
  std::map<int, std::pair<double, double>> bins;  // the summed confidence and hits
  for (const ScoredQuestion& one : questions) {
    const double confidence = one.probability(one.answer(), temperatures.at(static_cast<size_t>(one.type)));
    auto& [sure, right] = bins[std::min(14, static_cast<int>(15 * confidence))];
    sure += confidence;
    right += one.targets[one.answer()];
  }
  double error = 0;
  for (const auto& [bin, sums] : bins) error += std::abs(sums.first - sums.second);
  return error / static_cast<double>(questions.size());
}

/// Geifman et al., "Bias-Reduced Uncertainty Estimation for Deep Neural Classifiers".
double direct_aurc(std::span<const ScoredQuestion> questions, const Calibration::Temperatures& temperatures) {
  std::multimap<double, double, std::greater<>> errors;  // by confidence
  for (const ScoredQuestion& one : questions)
    errors.emplace(one.probability(one.answer(), temperatures.at(static_cast<size_t>(one.type))),
                   1 - one.targets[one.answer()]);
  double kept = 0;
  double wrong = 0;
  double area = 0;
  for (const auto& [confidence, error] : errors) area += (wrong += error) / ++kept;
  return area / kept;
}

}  // namespace

TEST_CASE("calibration finds each type's temperature, and its metrics are those of the definitions") {
  const Calibration::Temperatures truth = {0.7, 1.5, 4};
  const std::vector<ScoredQuestion> questions = drawn_questions(truth);
  const Metrics fitted = calibration_of(questions, std::nullopt);
  Calibration::Temperatures found{};
  for (size_t type = 0; type < truth.size(); ++type) {
    found.at(type) = fitted.find(std::string("temperature/") + kQuestionTypeNames.at(type)).value_or(0);
    CHECK(found.at(type) == Approx(truth.at(type)).epsilon(0.2));
  }
  const Calibration::Temperatures ones = {1, 1, 1};
  for (const auto& [metrics, temperatures] : {std::pair(fitted, found),
                                              {calibration_of(questions, found), found},
                                              {calibration_of(questions, ones), ones}}) {
    CHECK(metrics.find("calibration_error").value_or(-1) ==
          Approx(direct_calibration_error(questions, temperatures)));
  }
  CHECK(fitted.find("aurc").value_or(-1) == Approx(direct_aurc(questions, ones)).epsilon(0.01));
  CHECK(calibration_of(questions, found).find("aurc").value_or(-1) ==
        Approx(direct_aurc(questions, found)).epsilon(0.01));
  CHECK(direct_calibration_error(questions, found) < direct_calibration_error(questions, ones) / 2);
}

TEST_CASE("a type of question that was not seen gets no temperature") {
  const Metrics metrics =
      calibration_of(std::array{ScoredQuestion{QuestionType::noul, {0, 900}, {0, 1}}}, std::nullopt);
  CHECK(metrics.find("temperature/noul").has_value());
  CHECK(!metrics.find("temperature/choice").has_value());
  CHECK(metrics.find("calibration_error") == 0.0);
  CHECK(metrics.find("aurc") == 0.0);
}

}  // namespace dew::test
