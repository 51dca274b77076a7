#include "sample/request_options.h"

#include <charconv>
#include <limits>

#include "base/printable.h"
#include "io/file/file.h"

namespace dew {
namespace {

std::string read_schema(const std::string& file) {
  constexpr int64_t kMaxSchemaBytes = 10'000'000;
  if (file.starts_with('{') && file.ends_with('}')) {
    throw UsageError(
        "--json-schema: takes a file, not the schema itself; save it, or write <(echo 'SCHEMA')");
  }
  return read_file(file, kMaxSchemaBytes);
}

}  // namespace

void RequestOptions::add_to(Command command) {
  const auto with_default = [&](const std::string& name, auto& target, const char* help,
                                const char* default_value) {
    command.option(name, target, fmt::format("{} (default: the model's, else {})", help, default_value));
  };
  with_default("--max-new-tokens", given.max_new_tokens, "The most tokens to write",
               "128; 4096 under a constraint");
  with_default("--temperature", given.temperature, "Divides the logits; 0 is greedy", "1");
  with_default("--top-k", given.top_k, "Keep the N likeliest tokens; 0 keeps all", "0");
  with_default("--top-p", given.top_p, "Keep the fewest tokens that hold this much probability", "1");
  with_default("--min-p", given.min_p, "Drop tokens below this share of the top probability", "0");
  with_default("--repetition-penalty", given.repetition_penalty, "Above 1, discourages tokens seen", "1");
  command.option("--presence-penalty", given.presence_penalty, "Taken off the logit of each token written");
  command.option("--frequency-penalty", given.frequency_penalty,
                 "The same, for each time that it was written");
  command.flag("--greedy", given.greedy, "Always take the likeliest token");
  command.option("--seed", given.seed, "Keys the random draws").show_default();
  command.option("--stop", stops, "End before this text; may be given again");
  command.option("--stop-id", stop_ids, "End before this token; may be given again").value_name("N");
  command.flag("--ignore-eos", given.ignore_eos, "Go on past the end of a document");
  const Option schema_option =
      command.option("--json-schema", json_schema, "Write only JSON that fits this schema")
          .value_name("FILE");
  const Option regex_option = command.option("--regex", regex, "Write only text that this matches in full")
                                  .value_name("PATTERN")
                                  .excludes(schema_option);
  command.option("--choice", choices, "Write exactly one of these texts; give it once for each")
      .excludes(schema_option)
      .excludes(regex_option);
}

RequestSettings RequestOptions::settings() const {
  RequestSettings settings = given;
  if (!stops.empty()) settings.stops = stops;
  for (const std::string& text : stop_ids) {
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, settings.stop_ids.emplace_back());
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      throw UsageError("--stop-id: {} is not a whole number; for text, use --stop", shown(text));
    }
  }
  using Kind = ConstraintSpec::Kind;
  if (json_schema) {
    settings.constraint = {
        .kind = Kind::json_schema, .text = read_schema(*json_schema), .source = *json_schema};
  }
  if (regex) settings.constraint = {.kind = Kind::regex, .text = *regex, .source = "--regex"};
  if (!choices.empty())
    settings.constraint = {.kind = Kind::choice, .choices = choices, .source = "--choice"};
  settings.check();
  return settings;
}

void add_limit_options(Command command, GeneratorLimits& limits) {
  constexpr int64_t kMaxBatch = 1024;
  command.option("--batch", limits.sequences, "The most samples to decode together")
      .range(1, kMaxBatch)
      .show_default();
  command
      .option("--cache-tokens", limits.cache_tokens,
              "The most tokens to cache over all samples (default: a quarter of the free memory)")
      .range(1, std::numeric_limits<int32_t>::max());
}

}  // namespace dew
