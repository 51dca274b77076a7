#include "chat/jinja/printing.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "chat/jinja/operators.h"
#include "chat/jinja/strings.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

std::string real_repr(double real) {
  if (std::isnan(real)) return "nan";
  const std::string digits = fmt::to_string(real);  // the shortest, with an exponent where Python has one
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

bool is_printable(char32_t code) {
  if (code < 0x80) return code >= ' ' && code <= '~';
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category != UTF8PROC_CATEGORY_CN &&
         category < UTF8PROC_CATEGORY_ZS;  // separators and controls come last
}

void append_text_repr(TextBuilder& output, const Text& text) {
  const auto has = [&](char quote) { return text.view().find(quote) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  if (text.is_markup()) output.append("Markup(");
  output.append(quote);
  append_escaped(output, text, [&](char32_t code) -> std::string {
    if (code == '\\' || code == static_cast<char32_t>(quote[0])) return {'\\', static_cast<char>(code)};
    if (is_printable(code)) return {};
    if (code == '\n' || code == '\r' || code == '\t')
      return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    const auto number = static_cast<uint32_t>(code);
    if (code < 0x100) return fmt::format("\\x{:02x}", number);
    return code < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
  });
  output.append(quote);
  if (text.is_markup()) output.append(")");
}

void append_repr(TextBuilder& output, const Value& value);

void append_list_repr(TextBuilder& output, const List& list) {
  constexpr std::array kOpenings = {"[", "(", "", "dict_keys([", "dict_values([", "dict_items(["};
  if (list.type == List::Type::range) unsupported("printing a range");
  output.append(kOpenings[static_cast<size_t>(list.type)]);
  for (const Value& element : list.elements()) {
    if (&element != list.elements().data()) output.append(", ");
    append_repr(output, element);
  }
  if (list.type == List::Type::tuple) return output.append(list.size == 1 ? ",)" : ")");
  output.append(list.type == List::Type::list ? "]" : "])");
}

void append_dict_repr(TextBuilder& output, const Dict& dict) {
  output.append("{");
  for (const Dict::Member& member : dict.members()) {
    if (&member != dict.members().data()) output.append(", ");
    append_repr(output, member.first);
    output.append(": ");
    append_repr(output, member.second);
  }
  output.append("}");
}

void append_repr(TextBuilder& output, const Value& value) {
  const Recursion recursion;
  switch (value.kind()) {
    case Value::Kind::undefined: return output.append("Undefined");
    case Value::Kind::none: return output.append("None");
    case Value::Kind::boolean: return output.append(value.is_truthy() ? "True" : "False");
    case Value::Kind::integer: return output.append(fmt::to_string(*value.as<int64_t>()));
    case Value::Kind::large_integer: return output.append(fmt::to_string(value.as<LargeInteger>()->value));
    case Value::Kind::real: return output.append(real_repr(*value.as<double>()));
    case Value::Kind::text: return append_text_repr(output, *value.text());
    case Value::Kind::list: return append_list_repr(output, *value.list());
    case Value::Kind::dict: return append_dict_repr(output, *value.dict());
    case Value::Kind::name_space:
      output.append("<Namespace ");
      append_dict_repr(output, *value.as<Namespace>()->members);
      return output.append(">");
    default: unsupported("printing " + value.described());  // Python mostly prints an address
  }
}

class JsonPrinter {
 public:
  explicit JsonPrinter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value) {
    const Recursion recursion;
    if (const Text* text = value.text()) return write_string(*text);
    if (const Dict* dict = value.dict()) return write_object(*dict);
    const List* list = value.list();
    if (list == nullptr || list->type > List::Type::tuple) return write_scalar(value);
    write_container("[", list->size, "]", [&](size_t index) { write(list->elements()[index]); });
  }

  TextBuilder output;

 private:
  void write_scalar(const Value& value) {
    if (value.is_none()) return output.append("null");
    if (const auto* boolean = value.as<bool>()) return output.append(*boolean ? "true" : "false");
    if (const auto* real = value.as<double>(); real != nullptr && !std::isfinite(*real))
      return output.append(std::isnan(*real) ? "NaN" : *real > 0 ? "Infinity" : "-Infinity");
    if (value.is_undefined() || value.kind() > Value::Kind::real)
      refuse_value(value, "cannot be written as JSON");
    append_repr(output, value);
  }

  void write_string(const Text& text) {
    output.append("\"");
    append_escaped(output, text, [&](char32_t code) -> std::string {
      if (code >= ' ' && code != '"' && code != '\\' && (code <= '~' || !style_.escapes_non_ascii)) return {};
      if (const size_t at = std::u32string_view(U"\"\\\n\r\t\b\f").find(code);
          at != std::u32string_view::npos)
        return {'\\', "\"\\nrtbf"[at]};
      const auto number = static_cast<uint32_t>(code);
      if (code < 0x10000) return fmt::format("\\u{:04x}", number);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((number - 0x10000) >> 10),
                         0xDC00 + (number & 0x3FF));
    });
    output.append("\"");
  }

  void write_object(const Dict& dict) {
    std::vector<const Dict::Member*> members;
    for (const Dict::Member& member : dict.members()) members.push_back(&member);
    if (style_.sorts_keys) {
      std::ranges::stable_sort(
          members, [](auto* one, auto* other) { return compare(one->first, Operator::less, other->first); });
    }
    write_container("{", members.size(), "}", [&](size_t index) {
      const auto& [key, value] = *members[index];
      if (const Text* text = key.text()) {
        write_string(*text);
      } else {
        output.append("\"");
        write_scalar(key);
        output.append("\"");
      }
      output.append(style_.after_key);
      write(value);
    });
  }

  void write_container(std::string_view opening, size_t size, std::string_view closing,
                       FunctionRef<void(size_t)> write_element) {
    output.append(opening);
    ++level_;
    for (size_t index = 0; index < size; ++index) {
      if (index > 0) output.append(style_.after_element);
      start_line();
      write_element(index);
    }
    --level_;
    if (size > 0) start_line();
    output.append(closing);
  }

  void start_line() {
    if (!style_.indent) return;
    output.append("\n");
    for (int level = 0; level < level_; ++level) output.append(*style_.indent);
  }

  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

Text to_str(const Value& value) {
  if (const Text* text = value.text()) return *text;
  return value.is_undefined() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  TextBuilder output;
  append_repr(output, value);
  return output.finish();
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonPrinter printer(style);
  printer.write(value);
  return printer.output.finish();
}

}  // namespace dew::jinja
