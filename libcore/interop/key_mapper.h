#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/json/json.h"
#include "model/model_config.h"

namespace dew {

/// Ties a format's keys to values, so that one function describes both directions. When reading, a call sets
/// the value from its key, or else to the fallback. When writing, it sets the key from the value. A derived
/// value is computed before the call and taken back after it, which suits both:
///
///     bool has_head = !model.tie_embeddings;
///     keys.flag("has_head", has_head, false);
///     model.tie_embeddings = !has_head;
class KeyMapper {
 public:
  static constexpr int64_t kRequired = 0;

  /// `given` reads `object`.
  KeyMapper(Settings& given, const Json& object) : given_(&given), object_(&object) {}
  explicit KeyMapper(Json& written) : written_(&written) {}

  bool is_reading() const { return given_ != nullptr; }
  /// For keys that are written only if `wanted`, but always read.
  bool maps(bool wanted) const { return is_reading() || wanted; }
  /// Whether it is reading, and the key is given.
  bool has(const std::string& key);

  /// Sizes and numbers are positive.
  void size(const std::string& key, int64_t& value, int64_t fallback = kRequired);
  void number(const std::string& key, double& value, double fallback);
  void number(const std::string& key, float& value, double fallback);
  void flag(const std::string& key, bool& value, bool fallback);
  /// Its limit is checked at once, since lists of that length are made before the rest is checked.
  void layers(const std::string& key, ModelConfig& model, int64_t fallback = kRequired);
  /// May be 0.
  void count(const std::string& key, int64_t& value, int64_t fallback);
  /// A key that divides where `scale` multiplies. Its default is 1.
  void divisor(const std::string& key, float& scale);
  /// For these, 0 means none, and so does null. Only a missing key takes the fallback.
  void size_or_none(const std::string& key, int64_t& value, int64_t fallback);
  void number_or_none(const std::string& key, float& value, double fallback);
  /// A list of 0 and 1, or of booleans, with an entry for each of `values`. If it is missing, they stay.
  void switches(const std::string& key, std::vector<bool>& values);

  /// Keys that are only written.
  void write_number(const std::string& key, float value);
  void write_null(const std::string& key);

  /// When reading, throws unless the key is missing or has the `usual` value, which is JSON.
  void require_usual(const std::string& key, std::string_view usual, std::string_view feature);
  /// When writing, records a reason why the other program would not take the model.
  void require(bool holds, std::string_view fault);
  void require_heads_fill_width(const ModelConfig& model);
  void require_heads_divide_width(const ModelConfig& model);
  const std::vector<std::string>& faults() const { return faults_; }

 protected:
  /// Only when reading.
  Settings& given() const { return *given_; }
  /// Only when writing.
  Json& written() const { return *written_; }

 private:
  Settings* given_ = nullptr;
  const Json* object_ = nullptr;
  Json* written_ = nullptr;
  std::vector<std::string> faults_;
};

}  // namespace dew
