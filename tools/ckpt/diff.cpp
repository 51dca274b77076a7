#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "checkpoint/difference.h"
#include "ckpt/commands.h"
#include "common/model_argument.h"
#include "interop/adapter.h"
#include "interop/model_folder.h"
#include "io/file/output.h"
#include "io/json/json.h"

namespace dew {
namespace {

using OptionalShape = std::optional<std::vector<int64_t>>;

constexpr size_t kShownDifferences = 20;

struct DiffArguments {
  std::string first;
  std::string second;
  std::string base;
  bool json = false;
};

void print_json(const std::vector<WeightDifference>& differences) {
  const auto shape = [](const OptionalShape& extents) { return extents ? Json(*extents) : Json(); };
  Json list = Json::array();
  for (const WeightDifference& difference : differences) {
    const bool comparable = difference.is_comparable();
    list.push_back({{"name", difference.name},
                    {"shape_a", shape(difference.first_shape)},
                    {"shape_b", shape(difference.second_shape)},
                    {"values", comparable ? Json(difference.values) : Json()},
                    {"largest", comparable ? Json(difference.largest) : Json()}});
  }
  output::line("{}", to_line({{"equal", differences.empty()}, {"differences", list}}));
}

std::string describe(const WeightDifference& difference) {
  if (!difference.second_shape) return "only in A";
  if (!difference.first_shape) return "only in B";
  if (!difference.is_comparable()) {
    return fmt::format("{} in A, {} in B", *difference.first_shape, *difference.second_shape);
  }
  return fmt::format("up to {:.3g}, in {} of {} values", difference.largest, difference.values,
                     TensorEntry{.shape = *difference.first_shape}.elements());
}

void print_table(std::span<const WeightDifference> differences) {
  std::vector<std::vector<std::string>> rows = {{"weight", "difference"}};
  for (const auto& difference : differences.first(std::min(differences.size(), kShownDifferences))) {
    rows.push_back({difference.name, describe(difference)});
  }
  output::table(rows);
  if (differences.size() > kShownDifferences) {
    output::line("and {} more; --json lists all", differences.size() - kShownDifferences);
  }
}

ExitStatus diff(const DiffArguments& arguments) {
  Checkpoint first = open_model(arguments.first, arguments.base);
  Checkpoint second = open_model(arguments.second, arguments.base);
  if (!are_comparable_adapters(first, second)) {
    first = as_full_model(std::move(first), arguments.base);
    second = as_full_model(std::move(second), arguments.base);
  }
  const Codec& codec = first.info().codec;
  if (const std::string other = second.info().codec.fingerprint(); other != codec.fingerprint()) {
    console::warn("the {} differ: {} in A, {} in B", codec.terms().plural, codec.fingerprint(), other);
  }
  const std::vector<WeightDifference> differences = weight_differences(first, second);
  if (arguments.json) {
    print_json(differences);
  } else if (differences.empty()) {
    output::line("all {} parameters are bit-equal", first.parameters());
  } else {
    print_table(differences);
  }
  return differences.empty() ? ExitStatus::done : ExitStatus::different;
}

}  // namespace

void add_diff_command(Command tool) {
  Command command = tool.subcommand("diff", "Compare two models' weights; exit 3 unless they are bit-equal");
  auto arguments = std::make_shared<DiffArguments>();
  command.option("A", arguments->first, kModelHelp).required();
  command.option("B", arguments->second, "The other model").required();
  add_base_option(command, arguments->base);
  command.flag("--json", arguments->json, "Print one JSON object, with every difference");
  command.examples({"dew-ckpt diff run other-run", "dew-ckpt diff run:500 run:1000 --json"});
  command.on_run([arguments] { return diff(*arguments); });
}

}  // namespace dew
