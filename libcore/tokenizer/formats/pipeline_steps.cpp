#include "tokenizer/formats/pipeline_steps.h"

#include <fmt/format.h>

#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr size_t kMaxPipelineSteps = 32;

void visit_nested(const JsonField& field, std::string_view list_key,
                  FunctionRef<void(const JsonField&)> visit) {
  if (field["type"].string() != "Sequence") return visit(field);
  field[list_key].for_each_element([&](const JsonField& inner) { visit_nested(inner, list_key, visit); });
}

}  // namespace

void for_each_step(const JsonField& stage, std::string_view list_key,
                   FunctionRef<void(const JsonField&)> visit) {
  if (stage.is_null()) return;
  size_t steps = 0;
  visit_nested(stage, list_key, [&](const JsonField& step) {
    if (++steps > kMaxPipelineSteps)
      stage.refuse(fmt::format("has more than the limit of {} steps", kMaxPipelineSteps));
    visit(step);
  });
}

std::string read_string_pattern(const JsonField& step) {
  const JsonField pattern = step["pattern"];
  if (pattern["String"].is_null() || pattern["String"].string().empty()) pattern.refuse_feature();
  return std::string(pattern["String"].string());
}

std::string read_character(const JsonField& field) {
  const std::string_view text = field.string();
  if (text.empty() || first_character(text).bytes != std::ssize(text)) field.refuse_feature();
  return std::string(text);
}

}  // namespace dew
