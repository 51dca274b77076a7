#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interop/gguf/gguf_format.h"
#include "io/file/file.h"

namespace dew {

/// The keys of a GGUF file. T is bool, int64_t, double or std::string, or a std::vector of one of them.
/// An integer of any width is an int64_t, and any number is a double. A key of another type is an error that
/// names the file and the key.
class GgufKeys {
 public:
  /// A key's value, as it lies in the file. A single value has the count 1.
  struct Value {
    GgufType type = GgufType::u8;  // of an array's elements
    bool is_array = false;
    uint64_t count = 1;
    std::string bytes;
  };
  using Values = std::map<std::string, Value, std::less<>>;

  GgufKeys(Path path, Values values) : path_(std::move(path)), values_(std::move(values)) {}

  const Path& path() const { return path_; }
  /// Sorted.
  std::vector<std::string> keys() const;
  bool has(std::string_view key) const { return values_.contains(key); }
  /// The key must exist.
  const Value& at(const std::string& key) const { return values_.at(key); }
  /// For the keys that are one value, or one for each layer.
  bool is_array(std::string_view key) const;

  /// Nothing where there is no such key.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  template <class T>
  T get(std::string_view key) const {
    if (!has(key)) refuse(key, "is missing");
    return *find<T>(key);
  }

  /// Throws the DataError "FILE: the key KEY FAULT".
  [[noreturn]] void refuse(std::string_view key, std::string_view fault) const;

 private:
  Path path_;
  Values values_;
};

}  // namespace dew
