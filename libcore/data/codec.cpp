#include "data/codec.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dew {

const Tokenizer& Codec::tokenizer() const {
  if (items_ && items_->tokenizer) return *items_->tokenizer;
  if (!is_text()) throw InternalError("a model of {} has no tokenizer", subject());
  return tokenizer_;
}

const TableSchema& Codec::schema() const {
  if (!schema_) throw InternalError("a model of {} has no columns", subject());
  return *schema_;
}

const ItemSchema& Codec::items() const {
  if (!items_) throw InternalError("a model of {} has no items", subject());
  return *items_;
}

const char* Codec::positions_noun() const {
  if (schema_) return "events";
  return items_ && items_->image ? "patches" : "tokens";
}

const char* Codec::subject() const {
  if (items_) return items_->image ? "images" : "labelled text";
  return schema_ ? "a table" : "text";
}

std::string Codec::fingerprint() const {
  if (items_) return items_->fingerprint();
  return schema_ ? schema_->fingerprint() : tokenizer_.fingerprint();
}

Json Codec::identity() const {
  if (is_text()) return {{"fingerprint", fingerprint()}, {"vocab_size", tokenizer_.vocab_size()}};
  if (schema_) return {{"fingerprint", fingerprint()}, {"names", schema_->names()}};
  Json identity = {{"fingerprint", fingerprint()}};
  identity.update(items_->to_json());
  return identity;
}

}  // namespace dew
