#include "chat/reply_calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "chat/reply_pattern.h"
#include "chat/reply_values.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Null where `object` is no object, or lacks the key.
const Json& member_or_null(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

class CallReader {
 public:
  CallReader(const CallFormat& format, const std::string& tools, std::string_view text)
      : format_(format), tools_(tools), rest_(text) {}

  /// False if there is no call, or one is malformed.
  bool read_all() {
    const std::string_view marker = first_marker(format_.opening_after_text);
    rest_ = without_trailing_space(rest_);
    if (rest_.ends_with(format_.terminator)) rest_.remove_suffix(format_.terminator.size());
    if (take_pattern(rest_, format_.opening, &names_)) {
      if (!read_run()) return false;
      // With no marker, only this tells a call from an answer in JSON.
      if (marker.empty())
        return without_leading_space(rest_).empty() && function_named(calls.front().name) != nullptr;
    }
    while (!marker.empty() && rest_.find(marker) != std::string_view::npos) {
      add_content(rest_.find(marker));
      if (!take_pattern(rest_, format_.opening_after_text, &names_) || !read_run()) return false;
    }
    add_content(rest_.size());
    return !calls.empty();
  }

  std::string content;
  std::vector<ToolCall> calls;

 private:
  using Target = CallTransition::Target;

  void add_content(size_t size) {
    const std::string_view text = without_outer_space(rest_.substr(0, size));
    content.append(content.empty() || text.empty() ? "" : "\n").append(text);
    rest_.remove_prefix(size);
  }

  const Json* function_named(const std::string& name) {
    if (!functions_) functions_.emplace(tools_.empty() ? Json::array() : parse_json(tools_, "'tools'"));
    for (const Json& tool : *functions_) {
      const Json& function = tool.contains("function") ? tool["function"] : tool;
      if (member_or_null(function, "name") == name) return &function;
    }
    return nullptr;
  }

  std::optional<Target> take_transition(const std::vector<CallTransition>& choices) {
    for (const CallTransition& choice : choices) {
      if (take_pattern(rest_, choice.pattern, &names_)) return choice.target;
    }
    return std::nullopt;
  }

  /// The calls that follow one opening.
  bool read_run() {
    std::optional<Target> next = Target::call;
    while (next == Target::call) {
      ToolCall& call = calls.emplace_back(ToolCall{names_.call_id, names_.tool});
      next = format_.kind <= CallFormat::Kind::arguments ? read_json(call) : read_parameters(call);
      if (call.name.empty()) return false;
    }
    return next.has_value();
  }

  std::optional<Target> read_json(ToolCall& call) {
    std::optional<Json> json = take_json(rest_);
    if (json && json->is_object() && format_.kind == CallFormat::Kind::object) json = unwrap(*json, call);
    if (!json || !json->is_object()) return std::nullopt;
    call.arguments = to_line(*json);
    return take_transition(format_.after_value);
  }

  /// Gives the arguments of a call that is an object. A key that it does not know would be lost, and so
  /// fails.
  std::optional<Json> unwrap(const Json& object, ToolCall& call) const {
    std::optional<Json> arguments;
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
      if (value.is_string() && (key == format_.name_key || (key == format_.id_key && !key.empty()))) {
        (key == format_.name_key ? call.name : call.id) = value.get<std::string>();
      } else if (!arguments && (key == format_.arguments_key || key == "arguments" || key == "parameters")) {
        arguments.emplace(value);
      } else if (key != "type" || value != "function") {
        return std::nullopt;
      }
    }
    if (!arguments)
      return first_marker(format_.opening).empty() ? std::nullopt : std::make_optional(Json::object());
    if (!arguments->is_string()) return arguments;
    std::string_view text = arguments->get_ref<const std::string&>();  // as OpenAI's API has them
    std::optional<Json> inner = take_json(text);
    return without_leading_space(text).empty() ? inner : std::nullopt;
  }

  std::optional<Target> read_parameters(ToolCall& call) {
    Json arguments = Json::object();
    std::optional<Target> next = take_transition(format_.after_name);
    while (next == Target::value || next == Target::string) {
      const std::string key = replace_invalid_utf8(names_.parameter);
      const std::optional<Json> value = format_.kind == CallFormat::Kind::literals
                                            ? take_literal_value()
                                            : take_tagged_value(call.name, *next);
      if (!value || arguments.contains(key) || std::ssize(arguments) == kMaxJsonKeys) return std::nullopt;
      arguments[key] = *value;
      next = take_transition(format_.after_value);
    }
    call.arguments = to_line(arguments);
    std::string_view whole = call.arguments;
    return take_json(whole) ? next : std::nullopt;  // it may be too deep for dew to read again
  }

  /// The offset of the first `marker` at which a value may end: a transition matches `skipped` bytes after
  /// it.
  size_t find_value_end(std::string_view marker, size_t skipped) const {
    const auto has_transition = [&](size_t at) {
      return std::ranges::any_of(format_.after_value, [&](const CallTransition& choice) {
        std::string_view rest = rest_.substr(at);
        return take_pattern(rest, choice.pattern);
      });
    };
    size_t end = rest_.find(marker, skipped);
    while (end != std::string_view::npos && !has_transition(end + skipped)) end = rest_.find(marker, end + 1);
    return end;
  }

  std::optional<Json> take_literal_value() {
    const std::string& quote = format_.quote;
    // Within lists and objects, such a template writes JSON, unless its quote is a token of its own.
    if (quote.empty() || !rest_.starts_with(quote)) return take_literal(rest_, quote.size() > 1 ? quote : "");
    const size_t end = find_value_end(quote, quote.size());
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end).substr(quote.size());
    rest_.remove_prefix(end + quote.size());
    return std::make_optional<Json>(text);
  }

  std::optional<Json> take_tagged_value(const std::string& tool, Target target) {
    constexpr std::string_view kCdataOpening = "<![CDATA[", kCdataClosing = "]]>";
    const std::string& closing = format_.after_value.back().pattern;
    const std::string_view marker = first_marker(closing);
    const size_t end = find_value_end(marker, 0);
    if (end == std::string_view::npos) return std::nullopt;
    std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end);
    if (const std::string padding = closing.substr(0, closing.find(marker)); text.ends_with(padding))
      text.remove_suffix(padding.size());

    if (format_.has_cdata && text.starts_with(kCdataOpening) && text.ends_with(kCdataClosing))
      return std::make_optional<Json>(
          text.substr(0, text.size() - kCdataClosing.size()).substr(kCdataOpening.size()));
    if (target == Target::string) return std::make_optional<Json>(text);
    const Json* function = format_.marks_strings ? nullptr : function_named(tool);
    if (function == nullptr) return std::make_optional(typed_by_schema(text, nullptr));
    const Json& properties = member_or_null(member_or_null(*function, "parameters"), "properties");
    return std::make_optional(typed_by_schema(text, member_or_null(properties, names_.parameter)));
  }

  const CallFormat& format_;
  const std::string& tools_;
  std::optional<Json> functions_;  // parsed on first use
  std::string_view rest_;
  PatternNames names_;  // of the latest pattern
};

}  // namespace

void split_tool_calls(const CallFormat& format, const std::string& tools, ChatMessage& reply) {
  CallReader reader(format, tools, reply.content);
  if (!reader.read_all()) return;
  reply.content = std::move(reader.content);
  reply.tool_calls = std::move(reader.calls);
}

}  // namespace dew
