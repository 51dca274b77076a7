#include "data/table/sort/label_words.h"

#include <zlib.h>

#include <algorithm>
#include <functional>

namespace dew {

std::string key_of_label(Column::Type type, const std::string& label) {
  return type == Column::Type::integer ? std::string(IntegerKey(std::stoll(label)).bytes()) : label;
}

std::string label_of_key(Column::Type type, std::string_view key) {
  return type == Column::Type::integer ? std::to_string(IntegerKey::value_of(key)) : std::string(key);
}

Word bucket_word(const Column& column, std::string_view key) {
  const std::string label = label_of_key(column.type, key);
  return 1 + crc32_z(0, reinterpret_cast<const Bytef*>(label.data()), label.size()) % column.buckets;
}

Word digest_word(size_t column, std::string_view key) {
  return std::max<Word>(std::hash<std::string_view>()(key) + column * 0x9e3779b97f4a7c15ULL, 1);
}

}  // namespace dew
