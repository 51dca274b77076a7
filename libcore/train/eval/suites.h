#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/mixture.h"
#include "train/config/config.h"
#include "train/eval/answer_suite.h"

namespace dew {

/// What a run scores under one name. Only the validation of a mixture has several parts.
struct Suite {
  struct Part {
    std::string name;
    const Dataset* dataset = nullptr;
    const Split* split = nullptr;
    double share = 1;
  };

  std::string name;
  std::vector<Part> parts;
  int64_t every = 0;
  int64_t windows = 0;  // of each part; 0 for all
  bool is_scored_whole_at_end = false;
  /// The steps of an epoch, if it is also scored after 1, 2, 4... epochs until `every` is first due; or 0.
  int64_t epoch_steps = 0;

  bool is_due(int64_t step) const;
};

/// The validation split, where there is one, and then the config's suites. The mixture and the model must
/// outlive it.
class Suites {
 public:
  /// Also refuses a plateau or a keep_best whose metric none of them gives. `recorded` is the config of a
  /// resumed run, whose suites stay as they were, or null.
  Suites(const TrainConfig& config, const Mixture& data, Model& model, const Json* recorded = nullptr);

  const std::vector<Suite>& all() const { return suites_; }
  const std::vector<AnswerSuite>& of_answers() const { return answer_suites_; }
  bool empty() const { return suites_.empty() && answer_suites_.empty(); }

 private:
  void add_validation(const TrainConfig& config, const Mixture& data);
  void add(const SuiteConfig& config, const Mixture& data, bool is_new);
  /// The `every` of the suite that gives a metric. Throws if none does.
  int64_t cadence_of(const Metric& metric, const char* key) const;

  std::vector<std::unique_ptr<Dataset>> datasets_;
  std::vector<Suite> suites_;
  std::vector<AnswerSuite> answer_suites_;
};

}  // namespace dew
