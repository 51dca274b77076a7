#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "data/table/schema.h"
#include "data/table/sort/sortable.h"
#include "io/table/values.h"

// A label's key is bytes that sort as the labels do: its text, or an IntegerKey.
namespace dew {

/// The key of a cell that is not missing, or nullopt if it is of another type. It may point into `storage`.
[[gnu::always_inline]] inline std::optional<std::string_view> label_key(Column::Type type,
                                                                        const ColumnReading& reading,
                                                                        const TableCell& cell,
                                                                        IntegerKey& storage) {
  if (type == Column::Type::text) return cell.text;
  if (type == Column::Type::boolean) {
    const std::optional<bool> value = ColumnReading::boolean(cell);
    if (!value) return std::nullopt;
    return *value ? "true" : "false";
  }
  const std::optional<int64_t> value = reading.integer(cell);
  if (!value) return std::nullopt;
  storage = IntegerKey(*value);
  return storage.bytes();
}

/// From a label as a schema spells it, and back.
std::string key_of_label(Column::Type type, const std::string& label);
std::string label_of_key(Column::Type type, std::string_view key);

/// From 1: the CRC-32 of the label's text, modulo the column's buckets.
Word bucket_word(const Column& column, std::string_view key);

/// A 64-bit hash that stands for a label where a dictionary of them all might not fit in memory. It differs
/// by column, is never kMissingWord, and reaches no file.
Word digest_word(size_t column, std::string_view key);

}  // namespace dew
