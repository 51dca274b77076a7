#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "chat/chat_message.h"
#include "chat/jinja/program.h"
#include "chat/jinja_template.h"

namespace dew {

/// The shape in which a template wants messages, where templates differ.
struct MessageDialect {
  std::string reasoning_key = "reasoning_content";
  ToolArguments arguments = ToolArguments::object;
  bool has_content_parts = false;        // content is a list of one text part
  bool calls_have_null_content = false;  // in place of an empty text
  bool takes_json_results = false;       // a tool's result may be an object or a list
};

/// Runs a template with the variables that transformers gives it.
class JinjaRenderer {
 public:
  JinjaRenderer(const JinjaTemplate& chat, const Tokenizer& tokenizer);

  void set_dialect(MessageDialect dialect) { dialect_ = std::move(dialect); }
  /// For a template that ends in its generation prompt even when that is not asked for. It is then cut off.
  void set_unasked_prompt(std::string prompt) { unasked_prompt_ = std::move(prompt); }
  /// For a template that fails even on a plain conversation. Its errors are then UsageErrors that name
  /// `source`, as no record is to blame.
  void set_broken(std::string source) { broken_source_ = std::move(source); }

  jinja::Rendered render(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                         bool adds_generation_prompt) const;
  const jinja::Program& program_for(const TemplateInputs& inputs) const;

 private:
  Json in_dialect(const ChatMessage& message) const;

  std::string name_;
  jinja::Program default_;
  std::optional<jinja::Program> tool_use_;
  std::shared_ptr<const Json> variables_;
  std::shared_ptr<const Json> tokens_;  // such as bos_token: the only variables that may yield special ids
  std::chrono::sys_days today_;
  MessageDialect dialect_;
  std::string unasked_prompt_;
  std::optional<std::string> broken_source_;
};

/// Whether any of the bytes from `begin` to `end` came from users' text.
bool touches_data(const jinja::Rendered& rendered, size_t begin, size_t end);

/// The last place at which the template itself wrote `text`, or npos.
size_t find_last_own_text(const jinja::Rendered& rendered, std::string_view text);

}  // namespace dew
