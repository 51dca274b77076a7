#include "infer/generate/request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "constraint/constraint.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr double kMaxPenalty = 1e6;
/// A document that is cut short is useless, so under a constraint the default limit is no lower than this.
constexpr int64_t kConstrainedTokens = 4096;

/// Keeps the end of a prompt, and a BOS that opens it. The output gets room too: up to half of the context.
void truncate(const LanguageModel& model, Request& request) {
  const int64_t context = model.config.context;
  const int64_t kept = context - std::min(request.max_new_tokens - 1, context / 2);
  std::vector<TokenId>& ids = request.prompt;
  const bool keeps_bos = kept > 1 && ids.front() == wanted_bos(model);
  ids.erase(ids.begin() + (keeps_bos ? 1 : 0), ids.end() - kept + (keeps_bos ? 1 : 0));
}

}  // namespace

int64_t Request::length_within(int64_t context) const {
  // The last token is sampled but never fed back.
  return std::min(context, std::ssize(prompt) + std::min(max_new_tokens, context) - 1);
}

std::string RequestSettings::name_of(std::string_view key) const {
  if (!source.empty()) return fmt::format("{}: {}", source, key);
  std::string flag = fmt::format("--{}", key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void RequestSettings::check() const {
  const auto require = [&](std::string_view key, const auto& value, std::string_view range, auto holds) {
    if (value && !holds(*value)) throw UsageError("{}: must be {}, not {}", name_of(key), range, *value);
  };
  const auto is_positive = [](auto value) { return value > 0; };
  const auto is_from_zero = [](auto value) { return value >= 0; };
  const auto is_penalty = [](double value) { return std::abs(value) <= kMaxPenalty; };
  require("max_new_tokens", max_new_tokens, "1 or more", is_positive);
  require("count", &count, "1 or more", is_positive);
  require("repetition_penalty", repetition_penalty, "above 0 (1 is off)", is_positive);
  require("presence_penalty", presence_penalty, "within a million of 0", is_penalty);
  require("frequency_penalty", frequency_penalty, "within a million of 0", is_penalty);
  require("temperature", temperature, "0 or more", is_from_zero);
  require("top_k", top_k, "0 (off) or more", is_from_zero);
  require("top_p", top_p, "above 0 and at most 1", [](double value) { return value > 0 && value <= 1; });
  require("min_p", min_p, "from 0 to 1", [](double value) { return value >= 0 && value <= 1; });
  require("logprobs", logprobs, fmt::format("from 0 to {}", kMaxAlternatives),
          [](int64_t value) { return value >= 0 && value <= kMaxAlternatives; });
  for (const std::string& stop : stops.value_or(std::vector<std::string>())) {
    if (stop.empty()) throw UsageError("{}: the text is empty", name_of("stop"));
    if (!is_utf8(stop)) throw UsageError("{}: {} is not UTF-8", name_of("stop"), shown(stop));
  }
  if (constraint) Constraint::check(*constraint);
}

std::optional<TokenId> wanted_bos(const LanguageModel& model) {
  return model.generation.add_bos.value_or(false) ? model.tokenizer.bos() : std::nullopt;
}

std::vector<TokenId> prompt_ids(const LanguageModel& model, std::string_view text, bool allow_special) {
  std::vector<TokenId> ids = model.tokenizer.encode(text, allow_special);
  const std::optional<TokenId> bos = wanted_bos(model);
  if (bos && (ids.empty() || ids.front() != *bos)) ids.insert(ids.begin(), *bos);
  if (const std::optional<TokenId> eos = model.tokenizer.eos(); eos && ids.empty()) return {*eos};
  return ids;
}

Request make_request(const LanguageModel& model, std::vector<TokenId> prompt,
                     const RequestSettings& settings) {
  settings.check();
  Request request{.prompt = std::move(prompt),
                  .stops = settings.stops.value_or(model.generation.stop_strings),
                  .ignore_eos = settings.ignore_eos,
                  .logprobs = settings.logprobs,
                  .seed = settings.seed,
                  .count = settings.count};
  const auto settle = []<class T>(T& value, const std::optional<T>& given,
                                  const std::optional<T>& default_value = {}) {
    value = given.value_or(default_value.value_or(value));
  };
  const GenerationDefaults& defaults = model.generation;
  SamplingRules& rules = request.rules;
  const std::optional<int64_t> default_limit =
      settings.default_limit ? settings.default_limit : defaults.max_new_tokens;
  settle(request.max_new_tokens, settings.max_new_tokens, default_limit);
  settle(rules.repetition_penalty, settings.repetition_penalty, defaults.repetition_penalty);
  settle(rules.presence_penalty, settings.presence_penalty);
  settle(rules.frequency_penalty, settings.frequency_penalty);
  settle(rules.temperature, settings.temperature, defaults.temperature);
  settle(rules.top_k, settings.top_k, defaults.top_k);
  settle(rules.top_p, settings.top_p, defaults.top_p);
  settle(rules.min_p, settings.min_p, defaults.min_p);
  // These settings have no effect on greedy decoding, so they imply sampling.
  if (!settings.temperature && rules.temperature == 0 &&
      (settings.top_k > 0 || settings.top_p.value_or(1) < 1 || settings.min_p > 0 || settings.count > 1)) {
    rules.temperature = defaults.sampling_temperature.value_or(1);
  }
  if (const int64_t rest = defaults.max_length.value_or(0) - std::ssize(request.prompt);
      rest > 0 && !settings.max_new_tokens && !default_limit) {
    request.max_new_tokens = rest;
  }
  if (settings.constraint) {
    request.constraint = std::make_shared<const Constraint>(*settings.constraint, model.tokenizer);
    if (!settings.max_new_tokens)
      request.max_new_tokens = std::max(request.max_new_tokens, kConstrainedTokens);
  }
  if (settings.greedy) rules.temperature = 0;

  for (const int64_t id : settings.stop_ids) {
    if (id < 0 || id >= model.tokenizer.vocab_size()) {
      throw UsageError("{}: the ids of {} run from 0 to {}, so {} is none",
                       settings.name_of(settings.source.empty() ? "stop_id" : "stop_ids"), model.name,
                       model.tokenizer.vocab_size() - 1, id);
    }
    request.stop_ids.push_back(static_cast<TokenId>(id));
  }

  if (request.prompt.empty()) {
    throw UsageError("{}: is empty, and the tokenizer of {} has no EOS to start from; give some text",
                     settings.name_of("prompt"), model.name);
  }
  if (std::ssize(request.prompt) <= model.config.context) return request;
  if (!settings.truncate) {
    throw DataError(
        "{}: has {} tokens, but the context of {} is {}; shorten it, or keep its end with --truncate",
        settings.name_of("prompt"), request.prompt.size(), model.name, model.config.context);
  }
  truncate(model, request);
  return request;
}

void warn_of_cut_samples(int64_t cut, int64_t constrained) {
  if (cut == 0) return;
  console::warn(
      "the length limit cut {} of {} constrained samples short, so they may not match; raise "
      "--max-new-tokens",
      cut, constrained);
}

std::vector<TokenId> encode_prompt(const LanguageModel& model, std::string_view text) {
  return make_request(model, prompt_ids(model, text)).prompt;
}

}  // namespace dew
