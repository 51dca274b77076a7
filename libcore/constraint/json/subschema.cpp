#include "constraint/json/subschema.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "constraint/json/formats.h"
#include "constraint/regex/pattern_dfa.h"

namespace dew::grammar {
namespace {

/// These say nothing about a value. `discriminator` is OpenAPI's hint beside a oneOf.
constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$schema", "$comment", "$defs", "definitions", "title", "description", "default", "examples", "example",
     "deprecated", "readOnly", "writeOnly", "discriminator"});
/// Formats that every value of their type has.
constexpr auto kOpenFormats = std::to_array<std::string_view>({"password", "binary", "path", "double"});

/// A value in the schema's document, and where it is.
struct Located {
  const Json& value;
  std::string pointer;

  [[noreturn]] void refuse(const std::string& cause) const { throw SchemaError(pointer, cause); }
  void require(bool holds, std::string_view what) const {
    if (!holds) refuse(fmt::format("must be {}", what));
  }

  const std::string& string() const {
    require(value.is_string(), "a string");
    return value.get_ref<const std::string&>();
  }

  long double number() const {
    require(value.is_number(), "a number");
    if (value.is_number_unsigned()) return static_cast<long double>(value.get<uint64_t>());
    return value.is_number_integer() ? static_cast<long double>(value.get<int64_t>()) : value.get<double>();
  }

  int64_t count() const {
    require(value.is_number() && number() >= 0 && number() == std::floor(number()), "a whole number from 0");
    return static_cast<int64_t>(std::min<long double>(number(), kEndless));
  }

  std::vector<Located> items() const {
    require(value.is_array(), "an array");
    std::vector<Located> items;
    for (const Json& item : value) items.push_back({item, fmt::format("{}/{}", pointer, items.size())});
    return items;
  }

  std::vector<std::pair<std::string, Located>> members() const {
    require(value.is_object(), "an object");
    std::vector<std::pair<std::string, Located>> members;
    for (const auto& [key, member] : value.get_ref<const Json::object_t&>())
      members.emplace_back(key, Located{member, pointer + (Json::json_pointer() / key).to_string()});
    return members;
  }
};

Types types_named(const Located& name) {
  static const std::map<std::string, Types> kTypes = {{"null", kNull},       {"boolean", kTrue | kFalse},
                                                      {"integer", kInteger}, {"number", kInteger | kFraction},
                                                      {"string", kString},   {"array", kArray},
                                                      {"object", kObject}};
  const auto found = kTypes.find(name.string());
  name.require(found != kTypes.end(), "null, boolean, integer, number, string, array or object");
  return found->second;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<uint8_t>(text[at]);
    const std::string_view digits = text.substr(at + 1, 2);
    uint8_t escaped = 0;
    if (byte == '%' &&
        std::from_chars(digits.data(), digits.data() + digits.size(), escaped, 16).ptr - digits.data() == 2) {
      byte = escaped;
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

class SchemaReader {
 public:
  SchemaReader(const Json& root, Budget& budget) : root_(root), budget_(budget) {}

  std::deque<Subschema> read() && {
    for (const std::string key : {"schema", "json_schema"}) {
      if (root_.contains(key))
        throw SchemaError("#/" + key, "is OpenAI's wrapping; give only the schema in it");
    }
    subschema({root_, "#"});
    for (; !unread_.empty(); unread_.pop_front())
      read_keywords(*unread_.front().first, *unread_.front().second);
    return std::move(subschemas_);
  }

 private:
  Subschema& add(const std::string& pointer) {
    budget_.spend(static_cast<int64_t>(2 * sizeof(Subschema) + pointer.size()));
    return subschemas_.emplace_back(Subschema{.index = std::ssize(subschemas_), .pointer = pointer});
  }

  /// It is read later, so that references may form cycles.
  const Subschema* subschema(const Located& place) {
    Subschema*& known = known_[&place.value];
    if (known == nullptr) unread_.emplace_back(known = &add(place.pointer), &place.value);
    return known;
  }

  std::vector<const Subschema*> subschemas(const Located& list) {
    std::vector<const Subschema*> found;
    for (const Located& item : list.items()) found.push_back(subschema(item));
    return found;
  }

  void read_keywords(Subschema& schema, const Json& object) {
    const Located place{object, schema.pointer};
    place.require(object.is_object() || object.is_boolean(), "a schema: an object, true or false");
    if (object == false) schema.types = 0;
    if (object.is_boolean()) return;
    for (const auto& [key, keyword] : place.members()) {
      if (std::ranges::count(kAnnotations, key) > 0 || ((key == "$id" || key == "id") && schema.index == 0))
        continue;
      if (!read_general(schema, key, keyword) && !read_number(schema, key, keyword, object) &&
          !read_string(schema, key, keyword) && !read_array(schema, key, keyword, object) &&
          !read_object(schema, key, keyword))
        keyword.refuse(fmt::format("dew does not enforce the keyword {}; remove it", shown(key)));
    }
  }

  // Each of these returns whether the keyword is one of its own.

  bool read_general(Subschema& schema, const std::string& key, const Located& keyword) {
    if (key == "type") {
      Types types = 0;
      for (const Located& name : keyword.value.is_array() ? keyword.items() : std::vector{keyword})
        types |= types_named(name);
      schema.types &= types;
    } else if (key == "enum" || key == "const") {
      schema.all_of.push_back(
          constants(key == "enum" ? keyword.items() : std::vector{keyword}, keyword.pointer));
    } else if (key == "$ref") {
      schema.all_of.push_back(referenced(keyword));
    } else if (key == "allOf") {
      std::ranges::copy(subschemas(keyword), std::back_inserter(schema.all_of));
    } else if (key == "anyOf" || key == "oneOf") {
      schema.choices.push_back({.branches = subschemas(keyword), .is_exclusive = key == "oneOf"});
    } else {
      return false;
    }
    return true;
  }

  static bool read_number(Subschema& schema, const std::string& key, const Located& keyword,
                          const Json& object) {
    // In draft 4, exclusiveMinimum and exclusiveMaximum are flags on the bound beside them.
    const auto bound = [&](const char* flag) {
      return NumberBounds::Bound{keyword.number(), key == flag || object.value(flag, Json()) == true};
    };
    if (key == "minimum" || key == "exclusiveMinimum") {
      if (key == "minimum" || !keyword.value.is_boolean()) schema.bounds.raise(bound("exclusiveMinimum"));
    } else if (key == "maximum" || key == "exclusiveMaximum") {
      if (key == "maximum" || !keyword.value.is_boolean()) schema.bounds.lower(bound("exclusiveMaximum"));
    } else if (key == "multipleOf") {
      const long double step = keyword.number();
      if (step < 1 || step >= 0x1p53L || step != std::floor(step))
        keyword.refuse("dew enforces multipleOf only for whole numbers from 1 to 2^53; remove it");
      schema.multiple_of = static_cast<int64_t>(step);
      schema.types &= ~kFraction;
      // Validators divide by a step such as 2.0 in floating point, which is exact only up to here.
      if (keyword.value.is_number_float()) limit_to_bits(schema, 53);
    } else if (key == "format" && (keyword.value == "int32" || keyword.value == "int64")) {
      schema.types &= ~kFraction;
      limit_to_bits(schema, keyword.value == "int32" ? 31 : 63);
    } else {
      return false;
    }
    return true;
  }

  static void limit_to_bits(Subschema& schema, int bits) {
    schema.bounds.raise({-std::ldexp(1.0L, bits)});
    schema.bounds.lower({.value = std::ldexp(1.0L, bits), .is_exclusive = true});
  }

  bool read_string(Subschema& schema, const std::string& key, const Located& keyword) {
    if (key == "minLength" || key == "maxLength") {
      (key == "minLength" ? schema.length.least : schema.length.most) = keyword.count();
    } else if (key == "pattern") {
      schema.patterns.push_back(pattern(keyword.string(), keyword));
    } else if (key == "format" || (key == "contentEncoding" && keyword.value == "base64")) {
      read_format(schema, keyword);
    } else {
      return false;
    }
    return true;
  }

  void read_format(Subschema& schema, const Located& keyword) {
    const std::string& name = keyword.string();
    if (std::ranges::count(kOpenFormats, name) > 0) return;
    const std::optional<StringFormat> format = string_format(name);
    if (!format)
      keyword.refuse(
          fmt::format("dew does not enforce the format {}; remove it, or give a pattern", shown(name)));
    SharedDfa& dfa = formats_[name];
    if (!dfa) dfa = compile_pattern(format->pattern, Extent::whole, Reading::in_both, budget_);
    schema.patterns.push_back({.surely = dfa, .possibly = any_text()});  // many validators skip formats
    schema.format_length = std::min(schema.format_length, format->max_length);
  }

  bool read_array(Subschema& schema, const std::string& key, const Located& keyword, const Json& object) {
    const auto has_draft7_tuple = [&] { return object.contains("items") && object["items"].is_array(); };
    if (key == "prefixItems" || (key == "items" && has_draft7_tuple() && !object.contains("prefixItems"))) {
      schema.prefix_items = subschemas(keyword);
    } else if (key == "items" || (key == "additionalItems" && has_draft7_tuple())) {
      schema.items = subschema(keyword);
    } else if (key == "minItems" || key == "maxItems") {
      (key == "minItems" ? schema.item_count.least : schema.item_count.most) = keyword.count();
    } else if (key == "uniqueItems") {
      keyword.require(keyword.value.is_boolean(), "true or false");
      schema.unique_items = keyword.value.get<bool>();
    } else {
      return false;
    }
    return true;
  }

  bool read_object(Subschema& schema, const std::string& key, const Located& keyword) {
    if (key == "properties") {
      for (const auto& [name, member] : keyword.members()) schema.properties[name] = subschema(member);
    } else if (key == "patternProperties") {
      for (const auto& [text, member] : keyword.members())
        schema.pattern_properties.emplace_back(pattern(text, member), subschema(member));
    } else if (key == "additionalProperties" || key == "propertyNames") {
      (key == "propertyNames" ? schema.property_names : schema.additional_properties) = subschema(keyword);
    } else if (key == "required") {
      for (const Located& name : keyword.items()) schema.required.insert(name.string());
    } else if (key == "minProperties" || key == "maxProperties") {
      (key == "minProperties" ? schema.property_count.least : schema.property_count.most) = keyword.count();
    } else {
      return false;
    }
    return true;
  }

  StringPattern pattern(const std::string& text, const Located& place) try {
    StringPattern& known = patterns_[text];
    if (!known.surely) {
      known.surely = compile_pattern(text, Extent::part, Reading::in_both, budget_);
      known.possibly = compile_pattern(text, Extent::part, Reading::in_either, budget_);
    }
    return known;
  } catch (const std::runtime_error& error) {  // a RegexError or OverBudget
    place.refuse(fmt::format("the pattern {}", error.what()));
  }

  const Subschema* referenced(const Located& keyword) {
    const std::string target = percent_decoded(keyword.string());
    if (target != "#" && !target.starts_with("#/")) {
      keyword.refuse(fmt::format(
          "dew follows only references within the schema, such as \"#/$defs/Name\", not {}", shown(target)));
    }
    try {
      return subschema({root_.at(Json::json_pointer(target.substr(1))), target});
    } catch (const Json::exception&) {
      keyword.refuse(fmt::format("the schema has nothing at {}", shown(target)));
    }
  }

  /// The schema of just these values.
  const Subschema* constants(const std::vector<Located>& values, const std::string& pointer) {
    Subschema& scalars = add(pointer);
    scalars.types = 0;
    scalars.numbers.emplace();
    scalars.strings.emplace();
    std::vector<const Subschema*> branches;
    for (const Located& item : values) {
      if (item.value.is_structured()) {
        branches.push_back(structured_constant(item));
      } else if (item.value.is_string()) {
        scalars.types |= kString;
        scalars.strings->insert(item.string());
      } else if (item.value.is_number()) {
        scalars.types |= item.number() == std::floor(item.number()) ? kInteger : kFraction;
        scalars.numbers->insert(item.number());
      } else {
        scalars.types |= item.value.is_null() ? kNull : item.value == true ? kTrue : kFalse;
      }
    }
    if (branches.empty()) return &scalars;
    branches.push_back(&scalars);
    Subschema& all = add(pointer);
    all.choices.push_back({.branches = std::move(branches)});
    return &all;
  }

  const Subschema* structured_constant(const Located& constant) {
    Subschema& schema = add(constant.pointer);
    const auto size = static_cast<int64_t>(constant.value.size());
    if (constant.value.is_array()) {
      schema.types = kArray;
      schema.item_count = {size, size};
      for (const Located& item : constant.items())
        schema.prefix_items.push_back(constants({item}, item.pointer));
      return &schema;
    }
    schema.types = kObject;
    schema.property_count = {size, size};
    for (const auto& [name, member] : constant.members()) {
      schema.required.insert(name);
      schema.properties[name] = constants({member}, member.pointer);
    }
    return &schema;
  }

  const Json& root_;
  Budget& budget_;
  std::deque<Subschema> subschemas_;
  std::map<const Json*, Subschema*> known_;
  std::deque<std::pair<Subschema*, const Json*>> unread_;
  std::map<std::string, StringPattern> patterns_;
  std::map<std::string, SharedDfa> formats_;
};

}  // namespace

SchemaError::SchemaError(const std::string& pointer, const std::string& cause)
    : std::runtime_error(fmt::format("{}: {}", pointer, cause)) {}

std::deque<Subschema> read_subschemas(const Json& root, Budget& budget) {
  return SchemaReader(root, budget).read();
}

}  // namespace dew::grammar
