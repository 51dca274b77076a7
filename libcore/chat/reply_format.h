#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "chat/chat_message.h"

// How a template lays out the parts of a reply. The texts here are patterns: see reply_pattern.h.
namespace dew {

/// A text that may come next in a run of tool calls, and what it leads to.
struct CallTransition {
  enum class Target : uint8_t { value, string, call, end };

  std::string pattern;
  Target target;
};

struct CallFormat {
  enum class Kind : uint8_t {
    object,     // <tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>
    arguments,  // [TOOL_CALLS]f[ARGS]{"x": 1}
    literals,   // f(x=1, y='a')
    tagged,     // <function=f><parameter=x>1</parameter><parameter=y>a</parameter></function>
  };

  Kind kind = Kind::object;
  std::string opening;                     // up to the JSON, or to the end of the tool's name
  std::string opening_after_text;          // the same after content
  std::vector<CallTransition> after_name;  // where there is no JSON
  std::vector<CallTransition> after_value;
  std::string terminator;  // a tag that ends the turn in place of the usual one, and so may be missing

  std::string name_key, arguments_key, id_key;  // of an object
  std::string quote;                            // of literals, if their strings have no escapes
  bool has_cdata = false;                       // XML's, around a tagged string
  bool marks_strings = false;                   // tags say which values are strings
};

struct ReplyFormat {
  std::string reasoning_opening = "<think>";
  std::string reasoning_closing = "</think>";
  std::vector<std::string> content_openings;  // most templates have none
  std::optional<CallFormat> calls;

  /// Takes any reasoning off the start of `reply`.
  std::string_view take_reasoning(std::string_view& reply, bool is_open) const;
  void skip_content_opening(std::string_view& reply) const;
  /// Whether any of its patterns holds this special token.
  bool has_marker(std::string_view name) const;
};

/// ChatEncoder::text().
using RenderText = FunctionRef<std::string(std::span<const ChatMessage>, const TemplateInputs&, bool)>;

/// Renders replies whose parts are placeholders, and reads the text between them.
ReplyFormat learn_reply_format(RenderText render);

}  // namespace dew
