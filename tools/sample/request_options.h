#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/command.h"
#include "infer/generate/generator.h"
#include "infer/generate/request.h"

namespace dew {

/// The options of a command that samples tokens: the sampling rules, the seed, when to stop and the
/// constraint.
struct RequestOptions {
  RequestSettings given;
  std::vector<std::string> stops;
  std::vector<std::string> stop_ids;
  std::optional<std::string> json_schema;  // a file
  std::optional<std::string> regex;
  std::vector<std::string> choices;

  /// This object must outlive the parse.
  void add_to(Command command);

  /// After the parse. Refuses a value out of its range.
  RequestSettings settings() const;
};

/// --batch and --cache-tokens. `limits` must outlive the parse.
void add_limit_options(Command command, GeneratorLimits& limits);

}  // namespace dew
