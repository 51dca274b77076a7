#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "constraint/constraint_spec.h"
#include "infer/generate/sampling.h"
#include "interop/language_model.h"

namespace dew {

class Constraint;

constexpr int64_t kMaxAlternatives = 100;
constexpr int64_t kMaxPromptBytes = 64'000'000;

struct Request {
  std::vector<TokenId> prompt;  // not empty, and no longer than the model's context
  SamplingRules rules;
  int64_t max_new_tokens = 128;
  std::vector<std::string> stops;
  std::vector<TokenId> stop_ids;
  bool ignore_eos = false;          // and the model's own stop ids
  std::optional<int64_t> logprobs;  // asks for each token's log-probability, and this many alternatives
  uint64_t seed = 0;                // seeds sampling, with the prompt and the sample's number
  int64_t count = 1;                // of samples
  bool is_reply = false;            // the text stands alone, where otherwise it continues the prompt
  bool strips_start = false;        // drops leading white space from the text
  std::shared_ptr<const Constraint> constraint;  // null where the text is free
  // These only affect the printed result.
  int64_t dropped_messages = 0;  // of a conversation, to make it fit
  bool shows_prompt = false;

  /// The maximum cache that one sample can need, in tokens.
  int64_t length_within(int64_t context) const;
};

/// What the flags, or one line of a file, say about a request. The rest comes from the model's defaults.
struct RequestSettings {
  std::optional<int64_t> max_new_tokens;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  bool greedy = false;
  std::optional<std::vector<std::string>> stops;
  std::vector<int64_t> stop_ids;
  bool ignore_eos = false;
  std::optional<int64_t> logprobs;
  uint64_t seed = 0;
  int64_t count = 1;
  bool truncate = false;
  bool allow_special = false;
  std::optional<ConstraintSpec> constraint;
  /// In place of the model's default for max_new_tokens. Unlike a limit that was given, a constraint raises
  /// it.
  std::optional<int64_t> default_limit;
  /// Where they were written, for errors: "FILE: line 3". Empty for flags.
  std::string source;

  /// Throws a UsageError that names the first setting out of its range.
  void check() const;
  /// What an error calls the setting with this key in a file.
  std::string name_of(std::string_view key) const;
};

/// The model's BOS where it wants one, then the text. An empty prompt is one EOS. With `allow_special`,
/// the names of special tokens are those tokens, and a BOS that is spelled out is not doubled.
std::vector<TokenId> prompt_ids(const LanguageModel& model, std::string_view text,
                                bool allow_special = false);

/// Checks the settings. A prompt that is longer than the model's context is refused, unless they say to cut
/// it.
Request make_request(const LanguageModel& model, std::vector<TokenId> prompt,
                     const RequestSettings& settings = {});

/// prompt_ids(), refused where they are longer than the model's context.
std::vector<TokenId> encode_prompt(const LanguageModel& model, std::string_view text);

/// Warns that `cut` of the `constrained` samples reached the length limit, if any did.
void warn_of_cut_samples(int64_t cut, int64_t constrained);

/// The BOS that opens every text, if the model wants one.
std::optional<TokenId> wanted_bos(const LanguageModel& model);

}  // namespace dew
