#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "io/file/file.h"

namespace dew {

/// Keeps keys in the order written. A source file that looks inside one includes <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 64;
/// An ordered object finds keys by scanning, so parsing is quadratic in this.
constexpr int kMaxJsonKeys = 20'000;
constexpr int64_t kMaxJsonFileBytes = 100'000'000;

/// Accepts comments. A DataError names `source`, the line and the column.
Json parse_json(std::string_view text, std::string_view source);
Json read_json_file(const Path& path);

// Lookups that accept a value of any shape, so that a damaged file or a server's odd answer throws nothing.

/// Null where there is none. `pointer` is as in "/train/lora".
Json value_at(const Json& root, const char* pointer);
/// Null where `object` is no object, or lacks the key. It lasts as long as `object`.
const Json& member_of(const Json& object, const char* key);
/// The member if it is a string, and else "".
std::string string_at(const Json& object, const std::string& key);
/// The member if it is an object, and else an empty object.
Json object_at(const Json& object, const std::string& key);

/// On one line, or indented and ending in a newline. Bytes that are not UTF-8 become U+FFFD.
std::string to_line(const Json& value);
std::string to_document(const Json& value);

/// `text` after a round trip through JSON: invalid UTF-8, as a file name may hold, becomes U+FFFD.
std::string replace_invalid_utf8(const std::string& text);

/// The double with the shortest digits that still read back as `value`: 0.1, not 0.10000000149011612.
double shortest(float value);

}  // namespace dew
