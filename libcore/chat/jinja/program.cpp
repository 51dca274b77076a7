#include "chat/jinja/program.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/parser.h"
#include "chat/jinja/resolver.h"
#include "tokenizer/unicode/unicode.h"

namespace dew::jinja {
namespace {

/// Where a value lies among the variables, as far as that decides whether its text is trusted.
enum class Place : uint8_t { trusted, data, messages, message, content, part, label };

Place place_of_element(Place list) {
  if (list == Place::trusted) return list;
  return list == Place::messages ? Place::message : list == Place::content ? Place::part : Place::data;
}

Place place_of_member(Place object, std::string_view key) {
  if (object == Place::trusted) return object;
  if ((object == Place::message && key == "role") || (object == Place::part && key == "type"))
    return Place::label;
  return object == Place::message && key == "content" ? Place::content : Place::data;
}

struct Extent {
  int64_t values = 0;
  int64_t text_bytes = 0;

  void add(const Json& json, int depth = 0) {
    if (depth > 2 * kMaxJsonDepth) refuse_depth();
    ++values;
    if (json.is_string()) text_bytes += std::ssize(json.get_ref<const std::string&>());
    if (!json.is_structured()) return;
    for (auto member = json.begin(); member != json.end(); ++member) {
      if (json.is_object()) text_bytes += std::ssize(member.key());
      add(*member, depth + 1);
    }
  }
};

/// Its strings are borrowed.
Value value_of(const Json& json, Place place) {
  const Origin origin = place == Place::trusted ? Origin::trusted : Origin::data;
  if (json.is_string())
    return Text(json.get_ref<const std::string&>(), place == Place::label ? Origin::trusted : origin);
  if (json.is_array()) {
    ListBuilder list;
    list.reserve(json.size());
    for (const Json& element : json) list.add(value_of(element, place_of_element(place)));
    return list.finish();
  }
  if (json.is_object()) {
    Dict dict;
    dict.reserve(json.size());
    for (const auto& [key, member] : json.get_ref<const Json::object_t&>())
      dict.add(Text(key, origin), value_of(member, place_of_member(place, key)));
    return shared_dict(std::move(dict));
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)
    return LargeInteger{json.get<uint64_t>()};
  if (json.is_number()) return json.get<int64_t>();
  return None{};
}

Value input_of(const std::string& name, const Json& data, const Json& trusted) {
  if (const auto found = trusted.find(name); found != trusted.end()) return value_of(*found, Place::trusted);
  if (const auto found = data.find(name); found != data.end())
    return value_of(*found, name == "messages" ? Place::messages : Place::data);
  if (const std::optional<Global> function = Globals::find(name)) return *function;
  return {};
}

}  // namespace

Program::Program(std::string_view source) {
  if (std::ssize(source) > kMaxSourceBytes) throw DataError("it is over {}", format_bytes(kMaxSourceBytes));
  if (!is_utf8(source)) throw DataError("it is not UTF-8");
  auto syntax = std::make_shared<Syntax>(parse_template(source));
  resolve_variables(*syntax);
  syntax_ = std::move(syntax);
}

Rendered Program::render(const Json& data, const Json& trusted, std::chrono::sys_days today) const {
  Extent extent;
  extent.add(data);
  extent.add(trusted);
  budget_left = budget_for(extent.values, extent.text_bytes);
  std::vector<Value> inputs(syntax_->inputs.size());
  for (const auto& [name, index] : syntax_->inputs) inputs[index] = input_of(name, data, trusted);
  return Interpreter(std::move(inputs), today).run(*syntax_);
}

bool Program::has_generation_blocks() const {
  return syntax_->has_generation_blocks;
}

bool Program::mentions(std::string_view variable_or_function) const {
  return syntax_->inputs.contains(variable_or_function);
}

}  // namespace dew::jinja
