#pragma once

#include <memory>
#include <string>
#include <vector>

#include "comm/ranks.h"
#include "infer/score/answers.h"
#include "objective/evaluator.h"
#include "train/config/config.h"

namespace dew {

/// `score --answers` during training, on the run's chat template.
class AnswerSuite {
 public:
  /// Reads and checks the whole file. The model must outlive it.
  AnswerSuite(const AnswerSuiteConfig& config, const TrainConfig& run, LanguageModel& model);

  const std::string& name() const { return name_; }
  int64_t every() const { return every_; }
  /// Of the questions and the settings, so that a saved pass resumes only over the same.
  const std::string& fingerprint() const { return fingerprint_; }

  /// Answers the questions that `pass` has not done, shared among the ranks. Every rank calls `between_steps`
  /// together, and `after_progress` whenever `pass` has advanced. Either may throw.
  Metrics finish(EvaluationPass& pass, Ranks& ranks, FunctionRef<void()> between_steps,
                 FunctionRef<void()> after_progress) const;

 private:
  AnswerTotals answer(Range questions, Ranks& ranks, FunctionRef<void()> between_steps) const;

  std::string name_;
  int64_t every_;
  std::unique_ptr<AnswerScorer> scorer_;
  std::vector<ChatQuestion> questions_;
  std::string fingerprint_;
};

}  // namespace dew
