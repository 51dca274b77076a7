#include "infer/generate/line_settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/record_fields.h"
#include "io/json/settings.h"

namespace dew {
namespace {

/// OpenAI's limit.
constexpr int64_t kMaxOpenAiSamples = 128;

/// Settings of OpenAI's and vLLM's that would change a result, each with what to do about it.
constexpr auto kUnsupportedKeys = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"logit_bias", "drop it, or limit the output with choice or regex"},
     {"best_of", "drop it, or ask for n samples with logprobs"},
     {"min_tokens", "drop it"},
     {"reasoning_effort", "drop it, or give it to the template in chat_template_kwargs"},
     {"web_search_options", "drop it"},
     {"function_call", "use tool_choice"},
     {"guided_json", "call it json_schema"},
     {"guided_regex", "call it regex"},
     {"guided_choice", "call it choice"},
     {"guided_grammar", "use json_schema or regex"},
     {"structured_outputs", "use json_schema, regex or choice"},
     {"extra_body", "move its keys up a level"}});

bool is_text(const Json& value) {
  return value.is_string();
}

/// Overrides settings with a record's values. It checks their types only.
class Overrides {
 public:
  explicit Overrides(Settings& record) : record_(record) {}

  template <class Target>
  void whole(const std::string& key, Target& target) {
    if (const Json* value = find(key, "a whole number", &is_whole_number)) target = value->get<int64_t>();
  }

  void number(const std::string& key, std::optional<double>& target) {
    const auto is_number = [](const Json& value) { return value.is_number(); };
    if (const Json* value = find(key, "a number", is_number)) target = value->get<double>();
  }

  void seed(const std::string& key, uint64_t& target) {
    const auto is_seed = [](const Json& value) {
      return value.is_number_unsigned() || (is_whole_number(value) && value.get<double>() >= 0);
    };
    if (const Json* value = find(key, "a whole number from 0", is_seed)) target = value->get<uint64_t>();
  }

  /// A single value counts as a list of one.
  template <class Item, class Target>
  void list(const std::string& key, Target& target, std::string_view wanted, bool (*is_item)(const Json&)) {
    const auto is_list = [&](const Json& value) {
      return value.is_array() ? std::all_of(value.begin(), value.end(), is_item) : is_item(value);
    };
    if (const Json* value = find(key, wanted, is_list)) {
      target = value->is_array() ? value->get<std::vector<Item>>() : std::vector{value->get<Item>()};
    }
  }

 private:
  const Json* find(const std::string& key, std::string_view wanted, FunctionRef<bool(const Json&)> holds) {
    const Json* value = record_.raw(key);
    if (value == nullptr || holds(*value)) return value;
    record_.refuse(key, fmt::format("must be {}, not {:.60}", wanted, to_line(*value)));
  }

  Settings& record_;
};

void refuse_unsupported(Settings& keys) {
  for (const auto& [key, remedy] : kUnsupportedKeys) {
    const Json* value = keys.raw(std::string(key));
    if (value == nullptr || value->empty() || *value == "" || *value == 0) continue;
    if ((key == "best_of" && *value == 1) || (key == "function_call" && *value == "auto")) continue;
    keys.refuse(std::string(key), fmt::format("is not supported; {}", remedy));
  }
  if (const Json* echo = keys.raw("echo"); echo != nullptr && *echo == true)
    keys.refuse("echo", "is not supported; drop it");
}

void read_sampling_rules(Settings& keys, RequestSettings& settings) {
  Overrides read(keys);
  read.number("repetition_penalty", settings.repetition_penalty);
  read.number("presence_penalty", settings.presence_penalty);
  read.number("frequency_penalty", settings.frequency_penalty);
  read.number("temperature", settings.temperature);
  read.whole("top_k", settings.top_k);
  read.number("top_p", settings.top_p);
  read.number("min_p", settings.min_p);
  // A line's own temperature overrides --greedy.
  settings.greedy = keys.boolean("greedy", settings.greedy && !keys.has("temperature"));
  read.seed("seed", settings.seed);
}

void read_ending(Settings& keys, RequestSettings& settings) {
  Overrides read(keys);
  read.whole("max_new_tokens", settings.max_new_tokens);
  const char* alias = keys.has("max_completion_tokens") ? "max_completion_tokens" : "max_tokens";
  if (keys.has(alias) && !keys.has("max_new_tokens")) {
    read.whole(alias, settings.max_new_tokens);
    if (settings.max_new_tokens < 1) keys.refuse(alias, "must be 1 or more");
  }
  read.list<std::string>("stop", settings.stops, "a string or a list of strings", is_text);
  read.list<int64_t>("stop_ids", settings.stop_ids, "a list of ids", is_whole_number);
  settings.ignore_eos = keys.boolean("ignore_eos", settings.ignore_eos);
}

/// dew's `logprobs` is the number of alternatives. OpenAI's is a switch, with that number in `top_logprobs`.
void read_logprobs(const Json& record, Settings& keys, RequestSettings& settings) {
  const Json* wanted = keys.raw("logprobs");
  if (wanted != nullptr && wanted->is_boolean()) {
    settings.logprobs = *wanted == true ? std::optional<int64_t>(0) : std::nullopt;
  } else {
    Overrides(keys).whole("logprobs", settings.logprobs);
  }
  if (!has_setting(record, "top_logprobs")) return;
  const int64_t alternatives = keys.integer("top_logprobs", 0, 0, kMaxAlternatives);
  if (wanted == nullptr || *wanted != false) {
    settings.logprobs = alternatives;
  } else if (alternatives > 0) {
    keys.refuse("top_logprobs", R"(needs "logprobs": true)");
  }
}

void read_count(const Json& record, Settings& keys, RequestSettings& settings) {
  Overrides(keys).whole("count", settings.count);
  if (!has_setting(record, "n")) return;
  settings.count = record["n"].get<int64_t>();
  if (settings.count >= 1 && settings.count <= kMaxOpenAiSamples) return;
  keys.refuse("n", fmt::format("is the number of samples, from 1 to {}, not {}; if it is data, rename it",
                               kMaxOpenAiSamples, settings.count));
}

/// A table holds a schema as text.
std::string schema_text(const Json& schema) {
  return schema.is_string() ? schema.get<std::string>() : to_line(schema);
}

std::optional<ConstraintSpec> read_response_format(Settings& keys) {
  const Json& format = *keys.raw("response_format");
  const Json& type = member_of(format, "type");
  if (type == "text") return std::nullopt;
  if (type == "json_object") return ConstraintSpec{.kind = ConstraintSpec::Kind::json_object};
  const Json::json_pointer schema("/json_schema/schema");
  if (type == "json_schema" && format.contains(schema))
    return ConstraintSpec{.kind = ConstraintSpec::Kind::json_schema, .text = schema_text(format[schema])};
  keys.refuse("response_format", R"(must be {"type": "text"}, {"type": "json_object"} or )"
                                 R"({"type": "json_schema", "json_schema": {"schema": {...}}})");
}

std::optional<ConstraintSpec> read_constraint_key(Settings& keys, const std::string& key) {
  if (key == "response_format") return read_response_format(keys);
  const Json& value = *keys.raw(key);
  if (key == "regex") return ConstraintSpec{.kind = ConstraintSpec::Kind::regex, .text = value};
  if (key == "json_schema")
    return ConstraintSpec{.kind = ConstraintSpec::Kind::json_schema, .text = schema_text(value)};
  ConstraintSpec spec{.kind = ConstraintSpec::Kind::choice};
  Overrides(keys).list<std::string>(key, spec.choices, "a list of strings", is_text);
  return spec;
}

/// A line's own constraint replaces that of the flags, and {"type": "text"} lifts it.
void read_constraint(const Json& record, Settings& keys, RequestSettings& settings) {
  std::string earlier;
  for (const std::string key : {"response_format", "json_schema", "regex", "choice"}) {
    if (!has_setting(record, key)) continue;
    if (!earlier.empty()) keys.refuse(key, fmt::format("and {} both limit the output; drop one", earlier));
    settings.constraint = read_constraint_key(keys, key);
    if (!settings.constraint) continue;
    settings.constraint->source = settings.name_of(key);
    earlier = key;
  }
}

}  // namespace

bool is_whole_number(const Json& value) {
  if (value.is_number_unsigned()) return std::in_range<int64_t>(value.get<uint64_t>());
  if (!value.is_number_float()) return value.is_number();
  const auto number = value.get<double>();
  return std::trunc(number) == number && std::abs(number) <= 0x1p53;
}

bool has_setting(const Json& record, const std::string& key) {
  const auto value = record.find(key);
  if (value == record.end() || value->is_null()) return false;
  if (key == "n") return is_whole_number(*value) && !has_setting(record, "count");
  if (key == "top_logprobs") return value->is_number();
  if (key == "choice") return value->is_array();
  if (key == "regex") return value->is_string();
  return std::ranges::count(kSettingKeys, key) > 0;
}

RequestSettings read_line_settings(const Json& record, const std::string& place,
                                   const RequestSettings& flags) {
  RequestSettings settings = flags;
  settings.source = place;
  Settings keys(record, place);
  refuse_unsupported(keys);
  read_sampling_rules(keys, settings);
  read_ending(keys, settings);
  read_logprobs(record, keys, settings);
  read_count(record, keys, settings);
  read_constraint(record, keys, settings);
  settings.truncate = keys.boolean("truncate", settings.truncate);
  return settings;
}

ToolUse read_tool_use(const Json& record, const std::string& place) {
  Settings keys(record, place);
  const bool is_parallel = keys.boolean("parallel_tool_calls", true);
  const Json* choice = keys.raw("tool_choice");
  if (choice == nullptr || *choice == "auto") return is_parallel ? ToolUse::any : ToolUse::one;
  if (*choice == "none") return ToolUse::none;
  keys.refuse("tool_choice",
              fmt::format(R"({:.80} is not supported; use "auto" or "none", or ask for the arguments )"
                          "with response_format",
                          to_line(*choice)));
}

Json with_typed_settings(const Json& row) {
  Json typed = row;
  for (const auto& [key, value] : typed.items()) {
    const bool is_list = key == "stop" || key == "choice";
    const bool is_setting = is_list || key == "n" || key == "top_logprobs" || has_setting(row, key);
    if (!is_setting || !value.is_string()) continue;
    const auto cell = value.get<std::string>();
    if (cell.empty()) {
      value = nullptr;
    } else if (key == "regex" || (is_list && !cell.starts_with("[\""))) {
      continue;
    } else if (same_key(cell, "true") || same_key(cell, "false")) {
      value = same_key(cell, "true");
    } else if (Json::accept(cell)) {
      value = parse_json(cell, key);
    }
  }
  return typed;
}

}  // namespace dew
