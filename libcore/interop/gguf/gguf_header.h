#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "interop/encoding.h"
#include "interop/gguf/gguf_format.h"
#include "io/file/file.h"

namespace dew {

/// The header of a GGUF file of version 3: typed keys, then the list of its tensors.
class GgufHeader {
 public:
  void add_text(std::string_view key, std::string_view text);
  void add_count(std::string_view key, int64_t count);
  void add_integer(std::string_view key, int32_t integer);
  void add_real(std::string_view key, double real);
  void add_flag(std::string_view key, bool flag);
  void add_texts(std::string_view key, std::span<const std::string> texts);
  void add_integers(std::string_view key, std::span<const int32_t> integers);
  void add_reals(std::string_view key, std::span<const float> reals);

  /// Their bytes must follow the header in the order added. `shape` has the slowest dimension first.
  void add_tensor(std::string_view name, const std::vector<int64_t>& shape, Encoding encoding);

  std::string serialize() const;

 private:
  using Type = GgufType;

  void add_key(std::string_view key, Type type);
  void add_array(std::string_view key, Type type, size_t count);

  std::string keys_;
  uint64_t key_count_ = 0;
  std::string tensors_;
  uint64_t tensor_count_ = 0;
  int64_t data_bytes_ = 0;
};

/// Whether the file starts with GGUF's magic bytes.
bool is_gguf(const Path& path);

}  // namespace dew
