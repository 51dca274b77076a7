#pragma once

#include <string>
#include <vector>

#include "objective/objective.h"
#include "tracking/log_reader.h"

namespace dew {

struct LanguageModel;

struct PreviewRequest {
  const std::vector<std::string>& prompts;
  int64_t tokens = 0;  // the maximum length of a generated text
  const Dataset& dataset;
  FunctionRef<void()> pause;  // to be called between replays; it may throw
};

/// The model that a run trains. Its weights are not allocated until they are used.
class Model {
 public:
  virtual ~Model() = default;

  virtual Weights& weights() = 0;
  /// Refuses one of eval.prompts that it cannot take.
  virtual void check_prompt(const std::string& /*prompt*/) const {}
  /// Uses a fixed seed, so that previews differ only through the weights.
  virtual std::vector<Preview> previews(const PreviewRequest& /*request*/) { return {}; }
  /// Null unless it is a model of text.
  virtual LanguageModel* language_model() { return nullptr; }
};

/// One that has no previews.
class PlainModel : public Model {
 public:
  explicit PlainModel(Weights weights) : weights_(std::move(weights)) {}
  Weights& weights() override { return weights_; }

 private:
  Weights weights_;
};

}  // namespace dew
