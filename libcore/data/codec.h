#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "data/items/item_schema.h"
#include "data/table/schema.h"
#include "io/json/json.h"
#include "tokenizer/tokenizer.h"

namespace dew {

/// Maps raw data to the numbers that a dataset stores and a model reads: a tokenizer, or the schema of a
/// table or of items. Code that depends on which it is belongs in task/.
class Codec {
 public:
  /// The words that messages use for it.
  struct Terms {
    const char* noun;  // also its key in JSON: "tokenizer", "columns" or "schema"
    const char* plural;
    const char* subject;    // what it is a model of: "text", "a table", "images" or "labelled text"
    const char* positions;  // what a model reads at each position
    const char* commands;   // the dew-sample commands that accept such a model
    const char* remedy;     // for a dataset whose codec differs from that of {}
  };

  Codec(Tokenizer tokenizer = {}) : value_(std::make_shared<Value>(std::move(tokenizer))) {}
  Codec(TableSchema schema) : value_(std::make_shared<Value>(std::move(schema))) {}
  Codec(ItemSchema items) : value_(std::make_shared<Value>(std::move(items))) {}

  /// Null where it is of another kind.
  template <class Kind>
  const Kind* get_if() const {
    return std::get_if<Kind>(value_.get());
  }
  /// Null where it reads no text.
  const Tokenizer* find_tokenizer() const;
  /// Null unless it is that of images or whole texts.
  const ItemSchema* find_items() const;
  /// Throws unless this is a language model's codec. `name` is the model's, for the error.
  const Tokenizer& language_tokenizer(const std::string& name) const;

  // Each requires a codec of that kind.
  const Tokenizer& tokenizer() const;
  const TableSchema& schema() const { return std::get<TableSchema>(*value_); }
  const ItemSchema& items() const { return std::get<ItemSchema>(*value_); }

  Terms terms() const;
  std::string fingerprint() const;
  /// The noun and the fingerprint.
  std::string describe() const { return terms().noun + (" " + fingerprint()); }
  /// Its fingerprint and size, for people and as JSON.
  std::string summary() const;
  Json identity() const;
  /// As stored in a checkpoint's header.
  std::map<std::string, std::string> metadata() const;

 private:
  using Value = std::variant<Tokenizer, TableSchema, ItemSchema>;

  std::shared_ptr<const Value> value_;
};

}  // namespace dew
