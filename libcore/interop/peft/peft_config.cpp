#include "interop/peft/peft_config.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"

namespace dew {
namespace {

constexpr int64_t kMaxPeftRank = 1 << 16;
constexpr double kMaxPeftAlpha = 1e9;

/// Under these, the model is not its base plus B A.
constexpr auto kPeftVariants = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"use_dora", "DoRA"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "block-diagonal LoRA"},
    {"alora_invocation_tokens", "Activated LoRA"},
    {"arrow_config", "Arrow routing"},
    {"layer_replication", "replicated layers"},
    {"target_parameters", "LoRA on bare parameters"},
    {"megatron_config", "Megatron's layers"},
});

class PeftKeys {
 public:
  explicit PeftKeys(const Path& file) : file_(file), keys_(read_json_file(file)) {
    if (!keys_.is_object()) throw DataError("{}: must hold an object", file.string());
  }

  const Json& all() const { return keys_; }

  /// PEFT writes null for what is unset.
  Json get(const char* key, const Json& fallback) const {
    const Json value = keys_.value(key, Json());
    return value.is_null() ? fallback : value;
  }

  void require(bool holds, std::string_view key, std::string_view wanted) const {
    if (!holds) throw DataError("{}: {} must be {}", file_.string(), key, wanted);
  }

  [[noreturn]] void refuse(std::string_view key, const Json& value, std::string_view reason) const {
    throw DataError("{}: {:.60} is {:.60}: {}", file_.string(), key, to_line(value), reason);
  }

  double rank(const Json& value, std::string_view key) const {
    require(value.is_number_integer() && value >= 1 && value <= kMaxPeftRank, key,
            fmt::format("from 1 to {}", kMaxPeftRank));
    return value.get<double>();
  }

  double alpha(const Json& value, std::string_view key) const {
    require(value.is_number() && std::abs(value.get<double>()) <= kMaxPeftAlpha, key, "a number up to 1e9");
    return value.get<double>();
  }

  std::vector<int64_t> ids(const Json& value) const {
    const auto is_id = [](const Json& id) { return id.is_number_integer() && id >= 0 && id <= INT32_MAX; };
    require(value.is_array() && std::all_of(value.begin(), value.end(), is_id), "trainable_token_indices",
            "a list of ids, or such a list for each module");
    return value.get<std::vector<int64_t>>();
  }

 private:
  Path file_;
  Json keys_;
};

void refuse_peft_variants(const PeftKeys& keys) {
  constexpr std::string_view kMerge = "merge it into its base with PEFT's merge_and_unload";
  if (const Json type = keys.get("peft_type", {}); type != "LORA")
    keys.refuse("peft_type", type, fmt::format("dew reads only a PEFT adapter of the type LORA; {}", kMerge));
  if (const Json task = keys.get("task_type", "CAUSAL_LM");
      task != "CAUSAL_LM" && task != "FEATURE_EXTRACTION")
    keys.refuse("task_type", task, "dew reads only adapters for CAUSAL_LM and FEATURE_EXTRACTION");
  for (const auto& entry : keys.all().items()) {
    if (entry.value().empty() || entry.value() == false) continue;
    const auto known = std::ranges::find_if(
        kPeftVariants, [&](const auto& variant) { return variant.first == entry.key(); });
    // PEFT's later variants are likely to be switched on in the same way.
    const bool is_unknown = known == kPeftVariants.end();
    if (is_unknown && (!entry.key().starts_with("use_") || entry.key() == "use_rslora")) continue;
    keys.refuse(entry.key(), entry.value(),
                fmt::format("dew does not compute {}; {}",
                            is_unknown ? "that variant of LoRA" : known->second, kMerge));
  }
  // PiSSA, OLoRA, CorDA and LoftQ take their first factors out of the base's weights.
  const Json init = keys.get("init_lora_weights", true);
  if (!init.is_boolean() && init != "gaussian" && init != "eva" && init != "orthogonal") {
    keys.refuse("init_lora_weights", init,
                fmt::format("that changes the base's weights, which dew does not reproduce; {}", kMerge));
  }
}

}  // namespace

/// A key of rank_pattern or alpha_pattern: a regular expression for the last whole parts of a module's name.
class PeftConfig::Pattern {
 public:
  Pattern(const std::string& key, std::string source)
      : source_(fmt::format("{}: the key {}", source, shown(key))) {
    const std::string whole = fmt::format(R"((.*\.)?({})$)", key);
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(whole.data()), whole.size(),
                              PCRE2_ANCHORED | PCRE2_NEVER_UTF, &error, &offset, nullptr));
    if (!code_) throw DataError("{} is not a regular expression", source_);
  }

  bool matches(const std::string& module) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> limits(
        pcre2_match_context_create(nullptr), pcre2_match_context_free);
    pcre2_set_match_limit(limits.get(), kMaxSteps);
    pcre2_set_heap_limit(limits.get(), kMaxKibibytes);
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(module.data()), module.size(), 0,
                                   0, data.get(), limits.get());
    if (result < PCRE2_ERROR_NOMATCH) throw DataError("{} takes too long to match", source_);
    return result >= 0;
  }

 private:
  static constexpr uint32_t kMaxSteps = 100'000;
  static constexpr uint32_t kMaxKibibytes = 10'000;

  std::string source_;
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

PeftConfig::PeftConfig(const Path& file) {
  const PeftKeys keys(file);
  refuse_peft_variants(keys);
  const Json base = keys.get("base_model_name_or_path", "");
  keys.require(base.is_string(), "base_model_name_or_path", "a string");
  base_name_ = base.get<std::string>();
  rank_ = static_cast<int64_t>(keys.rank(keys.get("r", 8), "r"));
  alpha_ = keys.alpha(keys.get("lora_alpha", 8), "lora_alpha");
  const Json stabilized = keys.get("use_rslora", false);
  keys.require(stabilized.is_boolean(), "use_rslora", "true or false");
  is_rank_stabilized_ = stabilized == true;

  const auto read_overrides = [&](const char* key, auto read_value) {
    const Json given = keys.get(key, Json::object());
    keys.require(given.is_object(), key, "an object");
    std::vector<Override> overrides;
    for (const auto& entry : given.items()) {
      overrides.push_back(
          {std::make_shared<const Pattern>(entry.key(), fmt::format("{}: {}", file.string(), key)),
           (keys.*read_value)(entry.value(), fmt::format("each value of {}", key))});
    }
    return overrides;
  };
  ranks_ = read_overrides("rank_pattern", &PeftKeys::rank);
  alphas_ = read_overrides("alpha_pattern", &PeftKeys::alpha);

  for (const Json& module : keys.get("modules_to_save", Json::array())) {
    keys.require(module.is_string(), "modules_to_save", "a list of names");
    saved_modules_.push_back(module.get<std::string>());
  }
  const Json tokens = keys.get("trainable_token_indices", Json::object());
  if (!tokens.is_object()) {
    tokens_.push_back({"", keys.ids(tokens)});
    return;
  }
  for (const auto& entry : tokens.items()) tokens_.push_back({entry.key(), keys.ids(entry.value())});
}

double PeftConfig::overridden(const std::vector<Override>& overrides, const std::string& module,
                              double usual) {
  const auto found =
      std::ranges::find_if(overrides, [&](const Override& each) { return each.modules->matches(module); });
  return found == overrides.end() ? usual : found->value;
}

int64_t PeftConfig::rank_of(const std::string& module) const {
  return static_cast<int64_t>(overridden(ranks_, module, static_cast<double>(rank_)));
}

float PeftConfig::scale_of(const std::string& module) const {
  const auto rank = static_cast<double>(rank_of(module));
  return static_cast<float>(overridden(alphas_, module, alpha_) /
                            (is_rank_stabilized_ ? std::sqrt(rank) : rank));
}

bool PeftConfig::saves_copy_of(const std::string& module) const {
  return std::ranges::any_of(saved_modules_, [&](const std::string& end) { return module.ends_with(end); });
}

std::vector<int64_t> PeftConfig::tokens_of(const std::string& module) const {
  const auto found =
      std::ranges::find_if(tokens_, [&](const Tokens& each) { return module.ends_with(each.module); });
  return found == tokens_.end() ? std::vector<int64_t>() : found->ids;
}

}  // namespace dew
