#include "data/codec.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"

namespace dew {
namespace {

constexpr auto kPredictingCommands = "predict, embed and score --data";
constexpr auto kRemakeLike = "make it again with --like {}";

/// Codec's operations for each kind.
template <class Kind>
struct Answers;

template <>
struct Answers<Tokenizer> {
  const Tokenizer& value;

  static Codec::Terms terms() {
    return {"tokenizer",
            "tokenizers",
            "text",
            "tokens",
            "generate, chat, embed and score",
            "make both with the same one"};
  }
  const Tokenizer* tokenizer() const { return &value; }
  std::string summary() const { return fmt::format(", {} ids", value.vocab_size()); }
  Json details() const { return {{"vocab_size", value.vocab_size()}}; }
  static std::map<std::string, std::string> metadata() { return {}; }
};

template <>
struct Answers<TableSchema> {
  const TableSchema& value;

  static Codec::Terms terms() {
    return {"columns", "columns", "a table", "events", kPredictingCommands, kRemakeLike};
  }
  static const Tokenizer* tokenizer() { return nullptr; }
  std::string summary() const { return printable(fmt::format(": {}", fmt::join(value.names(), ", "))); }
  Json details() const { return {{"names", value.names()}}; }
  std::map<std::string, std::string> metadata() const { return {{"table", to_line(value.to_json())}}; }
};

template <>
struct Answers<ItemSchema> {
  const ItemSchema& value;

  Codec::Terms terms() const {
    if (value.texts == TextKind::questions)
      return {"schema", "schemas", "questions", "tokens", "decide and score --data", kRemakeLike};
    if (!value.image && value.label == LabelKind::none)
      return {"schema", "schemas", "whole texts", "tokens", "embed and score --data", kRemakeLike};
    if (!value.image)
      return {"schema", "schemas", "labelled text", "tokens", kPredictingCommands, kRemakeLike};
    return {"schema",
            "schemas",
            "images",
            "patches",
            "score --data and, as it was trained, generate, predict or embed",
            kRemakeLike};
  }
  const Tokenizer* tokenizer() const { return value.tokenizer ? &*value.tokenizer : nullptr; }
  std::string summary() const { return ": " + value.describe(); }
  Json details() const { return value.to_json(); }
  std::map<std::string, std::string> metadata() const { return {{"schema", to_line(value.to_json())}}; }
};

template <class Variant, class Question>
auto ask(const Variant& value, Question question) {
  return std::visit([&]<class Kind>(const Kind& one) { return question(Answers<Kind>{one}); }, value);
}

}  // namespace

const Tokenizer* Codec::find_tokenizer() const {
  return ask(*value_, [](auto kind) { return kind.tokenizer(); });
}

const ItemSchema* Codec::find_items() const {
  return get_if<ItemSchema>();
}

const Tokenizer& Codec::language_tokenizer(const std::string& name) const {
  if (const auto* own = get_if<Tokenizer>()) return *own;
  throw DataError("{}: is a model of {}, where a language model is needed; dew-sample {} take it", name,
                  terms().subject, terms().commands);
}

const Tokenizer& Codec::tokenizer() const {
  if (const Tokenizer* own = find_tokenizer()) return *own;
  throw InternalError("a model of {} has no tokenizer", terms().subject);
}

Codec::Terms Codec::terms() const {
  return ask(*value_, [](auto kind) { return kind.terms(); });
}

std::string Codec::fingerprint() const {
  return ask(*value_, [](auto kind) -> std::string { return kind.value.fingerprint(); });
}

std::string Codec::summary() const {
  return fingerprint() + ask(*value_, [](auto kind) { return kind.summary(); });
}

Json Codec::identity() const {
  Json identity = {{"fingerprint", fingerprint()}};
  identity.update(ask(*value_, [](auto kind) { return kind.details(); }));
  return identity;
}

std::map<std::string, std::string> Codec::metadata() const {
  std::map<std::string, std::string> texts = ask(*value_, [](auto kind) { return kind.metadata(); });
  if (const Tokenizer* own = find_tokenizer()) {
    const MarkerNames markers = own->marker_names();
    texts.insert({{"tokenizer", own->serialize()},
                  {"bos_token", markers.bos.value_or("")},
                  {"eos_token", markers.eos.value_or("")}});
  }
  return texts;
}

}  // namespace dew
