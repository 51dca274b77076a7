#include "interop/gguf/gguf_keys.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace dew {
namespace {

constexpr auto kGgufTypeNames = std::to_array<std::string_view>(
    {"u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool", "string", "array", "u64", "i64", "f64"});

/// Takes a key's elements from the front of its bytes, which the file's reader has measured.
class GgufElements {
 public:
  GgufElements(const GgufKeys& keys, std::string_view key, const GgufKeys::Value& value)
      : keys_(keys), key_(key), value_(value), bytes_(value.bytes) {}

  template <class T>
  void read(T& out) {
    check<T>(false);
    out = next<T>();
  }

  template <class T>
  void read(std::vector<T>& out) {
    check<T>(true);
    out.reserve(value_.count);
    while (out.size() < value_.count) out.push_back(next<T>());
  }

 private:
  bool is_real() const { return value_.type == GgufType::f32 || value_.type == GgufType::f64; }

  template <class T>
  void check(bool is_array) const {
    const GgufType type = value_.type;
    const bool is_number = type != GgufType::boolean && type != GgufType::text && type != GgufType::array;
    const auto [suits, wanted] = std::is_same_v<T, bool>      ? std::pair(type == GgufType::boolean, "bool")
                                 : std::is_same_v<T, int64_t> ? std::pair(is_number && !is_real(), "integer")
                                 : std::is_same_v<T, double>  ? std::pair(is_number, "number")
                                                              : std::pair(type == GgufType::text, "string");
    if (value_.is_array == is_array && (suits || value_.count == 0)) return;
    keys_.refuse(
        key_, fmt::format("has the type {}{}, where {}{} is needed", value_.is_array ? "array of " : "",
                          kGgufTypeNames.at(static_cast<size_t>(type)), is_array ? "array of " : "", wanted));
  }

  template <class Number>
  Number take() {
    Number number{};
    std::memcpy(&number, bytes_.data(), sizeof number);
    bytes_.remove_prefix(sizeof number);
    return number;
  }

  int64_t next_integer() {
    switch (value_.type) {
      case GgufType::u8: return take<uint8_t>();
      case GgufType::i8: return take<int8_t>();
      case GgufType::u16: return take<uint16_t>();
      case GgufType::i16: return take<int16_t>();
      case GgufType::u32: return take<uint32_t>();
      case GgufType::i32: return take<int32_t>();
      case GgufType::i64: return take<int64_t>();
      default: break;
    }
    const auto number = take<uint64_t>();
    if (number > std::numeric_limits<int64_t>::max())
      keys_.refuse(key_, fmt::format("holds {}, which is too large", number));
    return static_cast<int64_t>(number);
  }

  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, bool>) {
      return take<uint8_t>() != 0;
    } else if constexpr (std::is_same_v<T, int64_t>) {
      return next_integer();
    } else if constexpr (std::is_same_v<T, double>) {
      if (!is_real()) return static_cast<double>(next_integer());
      const double real = value_.type == GgufType::f32 ? static_cast<double>(take<float>()) : take<double>();
      if (std::isnan(real)) keys_.refuse(key_, "holds NaN");
      return real;
    } else {
      const auto length = take<uint64_t>();
      std::string text(bytes_.substr(0, length));
      bytes_.remove_prefix(length);
      return text;
    }
  }

  const GgufKeys& keys_;
  std::string_view key_;
  const GgufKeys::Value& value_;
  std::string_view bytes_;
};

}  // namespace

std::vector<std::string> GgufKeys::keys() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : values_) names.push_back(name);
  return names;
}

bool GgufKeys::is_array(std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() && found->second.is_array;
}

template <class T>
std::optional<T> GgufKeys::find(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  T result{};
  GgufElements(*this, key, found->second).read(result);
  return result;
}

template std::optional<bool> GgufKeys::find(std::string_view) const;
template std::optional<int64_t> GgufKeys::find(std::string_view) const;
template std::optional<double> GgufKeys::find(std::string_view) const;
template std::optional<std::string> GgufKeys::find(std::string_view) const;
template std::optional<std::vector<bool>> GgufKeys::find(std::string_view) const;
template std::optional<std::vector<int64_t>> GgufKeys::find(std::string_view) const;
template std::optional<std::vector<double>> GgufKeys::find(std::string_view) const;
template std::optional<std::vector<std::string>> GgufKeys::find(std::string_view) const;

void GgufKeys::refuse(std::string_view key, std::string_view fault) const {
  throw DataError("{}: the key {:.100} {}", path_.string(), key, fault);
}

}  // namespace dew
