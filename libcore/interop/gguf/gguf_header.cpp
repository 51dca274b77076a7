#include "interop/gguf/gguf_header.h"

#include "base/arithmetic.h"
#include "interop/gguf/ggml_types.h"

namespace dew {
namespace {

constexpr uint32_t kGgufVersion = 3;

template <class Number>
void put(std::string& out, Number number) {
  out += bytes_of(std::span(&number, 1));
}

void put_text(std::string& out, std::string_view text) {
  put<uint64_t>(out, text.size());
  out += text;
}

}  // namespace

bool is_gguf(const Path& path) {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) return false;
  std::string magic(kGgufMagic.size(), 0);
  File::open_to_read(path).read(magic);
  return magic == kGgufMagic;
}

void GgufHeader::add_key(std::string_view key, Type type) {
  ++key_count_;
  put_text(keys_, key);
  put(keys_, static_cast<uint32_t>(type));
}

void GgufHeader::add_array(std::string_view key, Type type, size_t count) {
  add_key(key, Type::array);
  put(keys_, static_cast<uint32_t>(type));
  put<uint64_t>(keys_, count);
}

void GgufHeader::add_text(std::string_view key, std::string_view text) {
  add_key(key, Type::text);
  put_text(keys_, text);
}

void GgufHeader::add_count(std::string_view key, int64_t count) {
  add_key(key, Type::u32);
  put(keys_, static_cast<uint32_t>(count));
}

void GgufHeader::add_integer(std::string_view key, int32_t integer) {
  add_key(key, Type::i32);
  put(keys_, integer);
}

void GgufHeader::add_real(std::string_view key, double real) {
  add_key(key, Type::f32);
  put(keys_, static_cast<float>(real));
}

void GgufHeader::add_flag(std::string_view key, bool flag) {
  add_key(key, Type::boolean);
  put(keys_, flag);
}

void GgufHeader::add_texts(std::string_view key, std::span<const std::string> texts) {
  add_array(key, Type::text, texts.size());
  for (const std::string& text : texts) put_text(keys_, text);
}

void GgufHeader::add_integers(std::string_view key, std::span<const int32_t> integers) {
  add_array(key, Type::i32, integers.size());
  keys_ += bytes_of(integers);
}

void GgufHeader::add_reals(std::string_view key, std::span<const float> reals) {
  add_array(key, Type::f32, reals.size());
  keys_ += bytes_of(reals);
}

void GgufHeader::add_tensor(std::string_view name, const std::vector<int64_t>& shape, Encoding encoding) {
  ++tensor_count_;
  put_text(tensors_, name);
  put(tensors_, static_cast<uint32_t>(shape.size()));
  int64_t elements = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    put(tensors_, shape[axis]);
    elements *= shape[axis];
  }
  put(tensors_, ggml_type(encoding));
  put(tensors_, data_bytes_);
  data_bytes_ += round_up(encoded_bytes(encoding, elements), kGgufAlignment);
}

std::string GgufHeader::serialize() const {
  std::string bytes(kGgufMagic);
  put(bytes, kGgufVersion);
  put(bytes, tensor_count_);
  put(bytes, key_count_);
  bytes.append(keys_).append(tensors_);
  bytes.resize(round_up(std::ssize(bytes), kGgufAlignment));
  return bytes;
}

}  // namespace dew
