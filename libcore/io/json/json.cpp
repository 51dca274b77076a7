#include "io/json/json.h"

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"

namespace dew {
namespace {

/// A value takes some fifty bytes of memory for as few as two of text. The largest manifest has fewer.
constexpr int64_t kMaxJsonValues = 12'000'000;

/// A SAX handler that builds the value, and throws as soon as a limit is passed. The library's own builder
/// has no limits, takes quadratic time over an object's keys, and silently drops the first value of a
/// repeated key.
class JsonBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit JsonBuilder(std::string_view source) : source_(source) {}

  Json take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }  // text has none
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().values); }

  bool end_object() override {
    Container container = close();
    Json::object_t members;
    members.reserve(container.values.size());
    for (size_t index = 0; index < container.values.size(); ++index) {
      members.emplace_back(std::move(container.keys[index]), std::move(container.values[index]));
    }
    return add(std::move(members));
  }

  bool key(string_t& name) override {
    Container& object = open_.back();
    if (!object.seen.insert(name).second) {
      throw DataError("{}: the key {} appears twice in one object; join the two, or drop one", source_,
                      to_line(name.substr(0, 80)));
    }
    object.keys.push_back(name);
    if (std::ssize(object.keys) <= kMaxJsonKeys) return true;
    throw DataError("{}: a JSON object has more than the limit of {} keys", source_, kMaxJsonKeys);
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) override {
    // "[json.exception.parse_error.101] parse error at line 1, column 2: CAUSE; last read: 'ANY BYTES'"
    std::string_view cause = error.what();
    const size_t place = cause.find("line ");
    cause.remove_prefix(place != std::string_view::npos ? place : cause.find("] ") + 2);
    throw DataError("{}: not valid JSON: {}", source_,
                    cause.substr(0, cause.find("; last read")).substr(0, 200));
  }

 private:
  struct Container {
    Json::array_t values;
    std::vector<std::string> keys;
    std::set<std::string> seen;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    if (++count_ <= kMaxJsonValues) return true;
    throw DataError("{}: has more than the limit of {} JSON values", source_, kMaxJsonValues);
  }

  bool open() {
    open_.emplace_back();
    if (std::ssize(open_) - 1 <= kMaxJsonDepth) return true;
    throw DataError("{}: JSON is nested deeper than the limit of {} levels", source_, kMaxJsonDepth);
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::string_view source_;
  std::vector<Container> open_ = std::vector<Container>(1);  // the first receives the whole value
  int64_t count_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  if (text.empty()) throw DataError("{}: is empty, where JSON is needed", source);
  // The parser would take a NUL for the end, and silently drop the rest.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    throw DataError("{}: not valid JSON: byte {} is NUL; the file is damaged, or is not UTF-8", source, nul);
  }
  JsonBuilder builder(source);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return builder.take();
}

Json read_json_file(const Path& path) {
  return parse_json(read_file(path, kMaxJsonFileBytes), path.string());
}

Json value_at(const Json& root, const char* pointer) {
  const Json::json_pointer key(pointer);
  return root.contains(key) ? root[key] : Json();
}

const Json& member_of(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object.at(key) : kAbsent;
}

std::string string_at(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

Json object_at(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_object() ? *found : Json::object();
}

std::string to_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_document(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string replace_invalid_utf8(const std::string& text) {
  return Json::parse(to_line(text));
}

double shortest(float value) {
  return std::strtod(fmt::format("{}", value).c_str(), nullptr);
}

}  // namespace dew
