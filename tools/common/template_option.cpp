#include "common/template_option.h"

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/printable.h"
#include "chat/tool_fields.h"
#include "interop/model_template.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

void set_template_variable(ChatTemplate& chat, const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == 0 || equals == std::string::npos || !is_utf8(argument))
    throw UsageError("--template-var {}: must be NAME=VALUE, as in enable_thinking=false", shown(argument));
  const std::string name = argument.substr(0, equals);
  std::string text = argument.substr(equals + 1);
  if (is_reserved_variable(name))
    throw UsageError("--template-var {}: dew sets that itself; leave it out", name);
  // Python's spellings would otherwise be text, and the text "False" is true.
  if (text == "True" || text == "False") text.front() = text == "True" ? 't' : 'f';
  if (!chat.set_variable(name, Json::accept(text) ? parse_json(text, "--template-var " + name) : Json(text)))
    console::warn("--template-var: the chat template '{}' does not read {}", chat.name(), shown(name));
}

}  // namespace

void add_template_option(Command command, std::optional<std::string>& target) {
  command
      .option("--template", target,
              "The chat template: plain, ptf-chat, chatml, llama3, or a Jinja or JSON file (default: the "
              "model's own)")
      .value_name("NAME|FILE");
}

void TemplateArguments::add_to(Command command) {
  add_template_option(command, name_or_file_);
  command
      .option("--template-var", variables_,
              "A variable for the template, such as enable_thinking=false; repeatable")
      .value_name("NAME=VALUE");
  command
      .option("--date", date_, "The date for a template that states it (default: the model's, or else today)")
      .value_name("YYYY-MM-DD");
  command.option("--tools", tools_, "A JSON list of tools, for conversations that have none")
      .value_name("FILE");
}

ChatTemplate TemplateArguments::choose(const std::string& model) const {
  const std::optional<std::chrono::sys_days> day = date_ ? parse_day(*date_) : std::nullopt;
  if (date_ && !day) throw UsageError("--date {}: must be a day such as 2025-01-31", shown(*date_));
  ChatTemplate chat = choose_chat_template(name_or_file_, model);
  for (const std::string& variable : variables_) set_template_variable(chat, variable);
  if (!chat.set_date(day) && day)
    console::warn("--date: the chat template '{}' does not ask for the date", chat.name());
  if (tools_) chat.set_default_tools(read_tools_file(*tools_));
  return chat;
}

}  // namespace dew
