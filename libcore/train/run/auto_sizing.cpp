#include "train/run/auto_sizing.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/counted.h"
#include "base/units.h"
#include "task/task.h"
#include "train/config/auto_rules.h"
#include "train/run/experiment.h"

namespace dew {
namespace {

constexpr double kShareToTimeEach = 0.002;
constexpr double kMaxSecondsToTimeEach = 1;
/// The rest goes on timing, validating and saving.
constexpr double kShareOfSteps = 0.85;
/// A batch is doubled while that gives this many times the tokens a second, and leaves enough steps.
constexpr double kWorthDoubling = 1.3;
constexpr double kEnoughAutoSteps = 300;
constexpr double kFirstGuess = 1e6;  // tokens
/// A predicted loss so many times the best is not a matter of noisy timing.
constexpr double kClearlyWorse = 1.01;
constexpr double kValidations = 10;
/// The windows that one validation scores, for each that the run trains on. All ten then take 2% of the time.
constexpr double kShareToValidateEach = 0.006;
constexpr int64_t kMinValidatedWindows = 64;
/// Scoring a token takes a third of training on it, so a validation split of this share takes 5% of the time.
constexpr double kMaxShareToValidate = 0.15;

/// The tokens that a run takes before it has seen the most repeated of its datasets once.
double tokens_per_epoch(const Mixture& data) {
  double least = std::numeric_limits<double>::max();
  for (const Mixture::Part& part : data.parts())
    least = std::min(least, static_cast<double>(part.dataset->split("train").elements()) / part.share);
  return least;
}

double validation_tokens(const Mixture& data) {
  int64_t tokens = 0;
  for (const Mixture::Part& part : data.parts())
    tokens += part.dataset->has_split(kValidation) ? part.dataset->split(kValidation).elements() : 0;
  return static_cast<double>(tokens);
}

double block_parameters(const TrainConfig& config) {
  int64_t count = 0;
  for (const ParameterSpec& spec : config.objective->parameters())
    count += spec.role == Role::matrix && spec.trainable ? spec.shape.size() : 0;
  return static_cast<double>(count);
}

Json size_of_width(int64_t width) {
  return {{"model", {{"width", width}, {"layers", auto_layers(width)}}}};
}

/// Calls `visit` for each width in turn, until it returns false. A width is skipped if it is refused, as
/// where the user's heads do not divide it or the model does not fit. If all are, this throws the first
/// refusal.
void for_usable_widths(Ranks& ranks, FunctionRef<bool(int64_t)> visit) {
  std::optional<SharedFailure> refusal;
  bool has_any = false;
  for (const int64_t width : auto_widths()) {
    try {
      if (!visit(width)) return;
      has_any = true;
    } catch (const Error& error) {
      const SharedFailure failure = ranks.share(error);
      if (failure.status() != ExitStatus::bad_usage) throw SharedFailure(failure);
      if (!refusal) refusal = failure;
    }
  }
  if (!has_any && refusal) throw SharedFailure(*refusal);
}

Json size_with_batch(int64_t width, int64_t batch) {
  Json config = size_of_width(width);
  config["train"]["batch"] = batch;
  return config;
}

struct Candidate {
  int64_t batch = 0;
  RunScale scale;
};

class Sizer {
 public:
  Sizer(const TimeBudget& budget, FunctionRef<TrainConfig(const Json&)> config_with,
        const TrainConfig& smallest)
      : budget_(budget),
        config_with_(config_with),
        length_(smallest.objective->tokens_per_example()),
        distinct_tokens_(tokens_per_epoch(budget.site.data)) {}

  Candidate best() const {
    std::optional<Candidate> best;
    for_usable_widths(budget_.site.ranks, [&](int64_t width) {
      const TrainConfig config = config_with_(size_of_width(width));
      const double parameters = block_parameters(config);
      if (!best) {
        best = measure(config.model.width, timed(config.model.width, batch_for(kFirstGuess)).scale.tokens);
        return config.model.width == width;  // or else it is the user's
      }
      if (config.model.width != width || parameters > most_parameters(distinct_tokens_)) return false;
      const Candidate next =
          measure(width, best->scale.tokens * std::sqrt(best->scale.parameters / parameters));
      const double ratio = predicted_loss(next.scale) / predicted_loss(best->scale);
      if (ratio < 1) best = next;
      return ratio < kClearlyWorse;
    });
    return best.value_or(Candidate());
  }

 private:
  /// The batch follows from the tokens, and they from the speed at that batch. So it takes a guess at them.
  Candidate measure(int64_t width, double tokens) const {
    int64_t batch = batch_for(tokens);
    Candidate found = timed(width, batch);
    while (found.scale.steps > 2 * kEnoughAutoSteps) {
      const Candidate doubled = timed(width, batch *= 2);
      if (doubled.scale.tokens < kWorthDoubling * found.scale.tokens) break;
      found = doubled;
    }
    return found;
  }

  int64_t batch_for(double tokens) const {
    const int64_t ranks = budget_.site.ranks.count();
    const double examples = auto_batch_tokens(tokens) / static_cast<double>(length_ * ranks);
    return ranks * std::max<int64_t>(std::llround(examples), 1);
  }

  Candidate timed(int64_t width, int64_t batch) const {
    const TrainConfig config = config_with_(size_with_batch(width, batch));
    const Timings timings =
        time_steps(config, budget_.site, std::min(kShareToTimeEach * budget_.seconds, kMaxSecondsToTimeEach));
    const double step_seconds = std::ranges::max(budget_.site.ranks.all_gather(timings.fastest_step));
    const auto step_tokens = static_cast<double>(config.train.batch * length_);
    const double tokens =
        std::min(kShareOfSteps * budget_.seconds / step_seconds * step_tokens, most_tokens(distinct_tokens_));
    return {batch,
            {.width = width,
             .parameters = block_parameters(config),
             .tokens = tokens,
             .distinct_tokens = distinct_tokens_,
             .steps = std::max(tokens / step_tokens, 1.0)}};
  }

  const TimeBudget& budget_;
  FunctionRef<TrainConfig(const Json&)> config_with_;
  int64_t length_;
  double distinct_tokens_;
};

void announce(const TrainConfig& config, const RunScale& scale) {
  const auto parameters = static_cast<double>(ParameterLayout(config.objective->parameters(), 1).count());
  console::note("auto: {} of width {} ({} parameters), for about {} tokens ({:.2g} epochs)",
                counted(config.model.layers, "layer"), config.model.width, format_count(parameters),
                format_count(scale.tokens), scale.epochs());
  console::note("auto: batch {}, lr {}, adamw_lr {}, weight_decay {}, dropout {}", config.train.batch,
                config.optimizer.lr, config.optimizer.adamw_lr, config.optimizer.weight_decay,
                config.model.dropout);
  if (scale.tokens >= most_tokens(scale.distinct_tokens))
    console::note("auto: more epochs of so little data would not help, so the run may end early");
}

}  // namespace

AutoChoice choose_for_budget(const TimeBudget& budget, FunctionRef<TrainConfig(const Json&)> config_with) {
  AutoChoice nothing{std::make_shared<Json>(Json::object())};
  if (Experiment::open_if_saved(budget.site.run)) return nothing;  // its choices are recorded
  TrainConfig smallest;
  for_usable_widths(budget.site.ranks, [&](int64_t width) {
    smallest = config_with(size_of_width(width));
    return false;
  });
  // The base decides the size. Fine-tuning has its own rates, and a length past which it overfits.
  if (smallest.train.init_from) return {nothing.defaults, config_with(Json::object()).train.steps};
  if (task_of(budget.site.data.codec()).previews(*smallest.objective) != Task::Previews::of_prompts) {
    throw UsageError(
        "auto: its rules are for a model that writes text; for this data, give --budget with a config such "
        "as events or supervised");
  }
  const auto [batch, scale] = Sizer(budget, config_with, smallest).best();
  Json defaults = size_with_batch(scale.width, batch);
  const TrainConfig sized = config_with(defaults);
  defaults.merge_patch(auto_training_settings(scale, sized));
  const double windows = scale.steps * static_cast<double>(sized.train.batch);
  defaults["eval"]["windows"] =
      std::max<int64_t>(std::llround(kShareToValidateEach * windows), kMinValidatedWindows);
  defaults["eval"]["every"] = std::llround(std::ceil(scale.steps / kValidations));
  if (validation_tokens(budget.site.data) > kMaxShareToValidate * scale.tokens)
    defaults["eval"]["whole_at_end"] = false;
  announce(config_with(defaults), scale);
  const double most_steps = scale.steps * most_tokens(scale.distinct_tokens) / scale.tokens;
  return {std::make_shared<Json>(std::move(defaults)),
          std::llround(std::min<double>(most_steps, kMaxTrainingSteps))};
}

}  // namespace dew
