#include "train/config/eval_config.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/json/settings.h"

namespace dew {
namespace {

constexpr int64_t kMaxCount = 1'000'000'000;
constexpr size_t kMaxSuites = 64;
constexpr size_t kMaxNameBytes = 64;
constexpr size_t kMaxPrompts = 64;
constexpr int64_t kMaxPreviewTokens = 1 << 16;

void check_suite_name(Settings& suites, const std::string& name) {
  if (name == "train" || name == kValidation) suites.refuse(name, "is the name of a split; choose another");
  if (name.empty() || name.size() > kMaxNameBytes || name.find_first_of("./") != std::string::npos) {
    suites.refuse(name.substr(0, kMaxNameBytes),
                  fmt::format("needs a name of 1 to {} bytes with no dot or slash", kMaxNameBytes));
  }
}

void read_suite_constraint(Settings& settings, AnswerSuiteConfig& suite) {
  std::optional<ConstraintSpec>& spec = suite.options.settings.constraint;
  std::string earlier;
  for (const std::string key : {"json_schema", "regex", "choice"}) {
    const Json* value = settings.raw(key);
    if (value == nullptr) continue;
    if (spec) settings.refuse(key, fmt::format("and {} both limit the replies; drop one", earlier));
    spec = ConstraintSpec{.kind = ConstraintSpec::Kind::json_schema, .source = earlier = key};
    if (key == "regex") {
      spec->kind = ConstraintSpec::Kind::regex;
      spec->text = settings.text(key).value();
    } else if (key == "choice") {
      spec->kind = ConstraintSpec::Kind::choice;
      spec->choices = settings.texts(key);
    } else if (value->is_object()) {
      spec->text = to_line(*value);
      settings.record(key, *value);
    } else {
      suite.schema_file = settings.text(key);
    }
  }
}

AnswerSuiteConfig read_answer_suite(Settings& settings, const std::string& name, int64_t every) {
  AnswerSuiteConfig suite{.name = name, .file = settings.text("answers").value()};
  suite.every = settings.integer("every", every, 0, kMaxCount);
  suite.questions = settings.integer("questions", 0, 0, kMaxCount);
  AnswerOptions& options = suite.options;
  options.extract = settings.text("extract");
  options.extract_source = "extract";
  suite.tools_file = settings.text("tools");
  options.system = settings.text("system");
  if (settings.has("max_new_tokens"))
    options.settings.max_new_tokens = settings.integer("max_new_tokens", 1, 1, kMaxCount);
  read_suite_constraint(settings, suite);
  if (settings.has("prompt_field")) options.conversations.prompt_fields = settings.texts("prompt_field");
  options.conversations.response_field = settings.text("response_field");
  if (settings.has("ignore_field")) options.conversations.ignored_fields = settings.texts("ignore_field");
  return suite;
}

void read_suite(Settings& suites, const std::string& name, EvalConfig& eval) {
  check_suite_name(suites, name);
  if (suites.raw(name)->is_string())
    return eval.suites.push_back({.name = name, .data = suites.text(name), .every = eval.every});
  suites.section(name, [&](Settings& settings) {
    if (settings.has("answers"))
      return eval.answer_suites.push_back(read_answer_suite(settings, name, eval.every));
    SuiteConfig& suite = eval.suites.emplace_back();
    suite.name = name;
    suite.data = settings.text("data");
    suite.split = settings.text("split");
    suite.every = settings.integer("every", eval.every, 0, kMaxCount);
    suite.windows = settings.integer("windows", 0, 0, kMaxCount);
  });
}

void read_suites(Settings& eval, EvalConfig& config) {
  const Json* given = eval.raw("suites");
  if (given != nullptr && !given->is_object())
    eval.refuse("suites", R"(must give each suite under its name, such as {"wiki": {"data": "wiki-data"}})");
  if (given != nullptr && given->size() > kMaxSuites)
    eval.refuse("suites", fmt::format("may hold at most {}", kMaxSuites));
  eval.section("suites", [&](Settings& settings) {
    if (given == nullptr) return;
    for (const auto& entry : given->items()) {
      if (settings.has(entry.key())) read_suite(settings, entry.key(), config);
    }
  });
}

PlateauRule read_plateau(Settings& eval, const Metric::Context& context) {
  PlateauRule rule{.metric = Metric::parse(context.fallback).value()};
  if (const Json* given = eval.raw("plateau"); given != nullptr && !given->is_object()) {
    rule.patience = eval.integer("plateau", 0, 0, kMaxCount);
    return rule;
  }
  const bool is_on = eval.has("plateau");
  eval.section("plateau", [&](Settings& settings) {
    rule.patience = settings.integer("patience", is_on ? 3 : 0, 0, kMaxCount);
    rule.min_delta = settings.number("min_delta", 0, Settings::kFromZero);
    rule.metric = Metric::read(settings, "metric", context);
  });
  return rule;
}

}  // namespace

EvalConfig read_eval_config(Settings& settings, int64_t batch, const std::string& main_metric) {
  EvalConfig eval;
  eval.every = settings.integer("every", eval.every, 0, kMaxCount);
  eval.windows = settings.integer("windows", 64 * batch, 0, kMaxCount);
  if (settings.has("whole_at_end")) eval.whole_at_end = settings.boolean("whole_at_end", true);
  read_suites(settings, eval);
  eval.plateau = read_plateau(settings, {eval.only_answer_suite(), main_metric});
  eval.prompts = settings.texts("prompts");
  if (eval.prompts.size() > kMaxPrompts)
    settings.refuse("prompts", fmt::format("may hold at most {}", kMaxPrompts));
  eval.preview_tokens = settings.integer("preview_tokens", eval.preview_tokens, 1, kMaxPreviewTokens);
  return eval;
}

}  // namespace dew
