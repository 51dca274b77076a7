#include "task/text/text_model.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "infer/generate/generator.h"

namespace dew {
namespace {

/// A little below 1, since the tail of a barely trained model's distribution is mostly noise.
constexpr double kPreviewTemperature = 0.8;

class TextModel final : public Model {
 public:
  explicit TextModel(LanguageModel model) : model_(std::move(model)) {}

  Weights& weights() override { return model_.weights; }
  LanguageModel* language_model() override { return &model_; }

  void check_prompt(const std::string& prompt) const override {
    try {
      encode_prompt(model_, prompt);
    } catch (const Error&) {
      throw UsageError("eval.prompts: {:.60} {}", to_line(prompt),
                       prompt.empty()
                           ? "is empty, and the tokenizer has no EOS to start from"
                           : fmt::format("does not fit in the context of {}", model_.config.context));
    }
  }

  std::vector<Preview> previews(const PreviewRequest& wanted) override {
    std::vector<Request> requests;
    for (const std::string& prompt : wanted.prompts) {
      Request& request = requests.emplace_back();
      request.prompt = encode_prompt(model_, prompt);
      request.rules.temperature = kPreviewTemperature;
      request.max_new_tokens = wanted.tokens;
    }
    std::vector<Preview> made;
    for (Completion& completion : complete(model_, std::move(requests), {}, wanted.pause))
      made.push_back({.prompt = wanted.prompts[made.size()], .text = std::move(completion.text)});
    return made;
  }

 private:
  LanguageModel model_;
};

}  // namespace

std::unique_ptr<Model> make_text_model(const Task::ModelSetup& setup, Weights weights) {
  return std::make_unique<TextModel>(LanguageModel{.name = "the model",
                                                   .config = setup.config,
                                                   .tokenizer = setup.codec.tokenizer(),
                                                   .weights = std::move(weights),
                                                   .generation = setup.generation});
}

}  // namespace dew
