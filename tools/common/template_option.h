#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "common/command.h"

namespace dew {

/// The option --template alone. `target` must outlive the parse.
void add_template_option(Command command, std::optional<std::string>& target);

/// --template, --template-var, --date and --tools, for a command that renders conversations.
class TemplateArguments {
 public:
  /// This object must outlive the parse.
  void add_to(Command command);

  const std::optional<std::string>& name_or_file() const { return name_or_file_; }
  /// After the parse: the template that is named, or else that of a TOK or MODEL argument, with the other
  /// options applied and its date resolved.
  ChatTemplate choose(const std::string& model) const;

 private:
  std::optional<std::string> name_or_file_;
  std::vector<std::string> variables_;
  std::optional<std::string> date_;
  std::optional<std::string> tools_;
};

}  // namespace dew
