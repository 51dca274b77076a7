#include "tokenizer/tokenizer.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "io/json/json.h"
#include "tokenizer/bpe/merger.h"
#include "tokenizer/detokenizer.h"
#include "tokenizer/encoder.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/tokenizer_folder.h"
#include "tokenizer/formats/tokenizer_reader.h"
#include "tokenizer/formats/tokenizer_writer.h"
#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/special_matcher.h"
#include "tokenizer/unicode/unicode.h"
#include "tokenizer/word_level.h"
#include "tokenizer/word_piece.h"

namespace dew {
namespace {

struct Marker {
  std::optional<std::string> MarkerNames::*name;
  std::string_view word;                        // as in --bos-token and bos_token
  std::array<std::string_view, 4> usual_names;  // the likeliest first
};

constexpr Marker kBos{&MarkerNames::bos, "bos", {"<bos>", "<|begin_of_text|>", "<|startoftext|>", "<s>"}};
constexpr Marker kEos{&MarkerNames::eos, "eos", {"<eos>", "<|endoftext|>", "<|end_of_text|>", "</s>"}};

std::optional<TokenId> find_special(const Vocabulary& vocabulary, std::string_view name) {
  for (const TokenId id : vocabulary.specials) {
    if (vocabulary.tokens[id] == name) return id;
  }
  return std::nullopt;
}

std::optional<TokenId> find_token(const Vocabulary& vocabulary, std::string_view name) {
  if (const std::optional<TokenId> special = find_special(vocabulary, name)) return special;
  const auto found = std::ranges::find(vocabulary.tokens, name);
  if (name.empty() || found == vocabulary.tokens.end()) return std::nullopt;
  return static_cast<TokenId>(found - vocabulary.tokens.begin());
}

std::optional<TokenId> find_marker(const TokenizerFile& file, const Marker& marker, const MarkerNames& given,
                                   std::string_view source) {
  const std::optional<std::string>& name =
      given.*marker.name ? given.*marker.name : file.markers.*marker.name;
  if (!name) {
    for (const std::string_view usual : marker.usual_names) {
      if (const std::optional<TokenId> id = find_special(file.vocabulary, usual)) return id;
    }
    return std::nullopt;
  }
  if (name->empty()) return std::nullopt;
  if (!is_utf8(*name)) throw UsageError("--{}-token: {} is not UTF-8", marker.word, shown(*name));
  if (const std::optional<TokenId> id = find_token(file.vocabulary, *name)) return id;
  throw UsageError("--{}-token: {} has no token {}; 'dew-tokenize info' lists its special tokens",
                   marker.word, source, shown(*name));
}

/// Finds either the tokens in Vocabulary::normalized or all the others.
SpecialMatcher matcher_for(const Vocabulary& vocabulary, bool normalized, bool allow_special) {
  std::vector<TokenId> ids = vocabulary.added;
  if (allow_special) ids.insert(ids.end(), vocabulary.specials.begin(), vocabulary.specials.end());
  std::vector<SpecialMatcher::Special> names;
  for (const TokenId id : ids) {
    if (std::ranges::binary_search(vocabulary.normalized, id) != normalized) continue;
    names.push_back({normalized ? vocabulary.normalized_name_of(id) : vocabulary.name_of(id), id});
  }
  return SpecialMatcher(std::move(names));
}

}  // namespace

struct Tokenizer::Tables {
  Tables(Vocabulary content, std::string_view file)
      : vocabulary(std::move(content)),
        merger(vocabulary),
        added(matcher_for(vocabulary, false, false)),
        named(matcher_for(vocabulary, false, true)),
        normalized_added(matcher_for(vocabulary, true, false)),
        normalized_named(matcher_for(vocabulary, true, true)),
        original(file) {
    if (vocabulary.word_piece) word_piece.emplace(*vocabulary.word_piece);
  }

  Vocabulary vocabulary;
  Merger merger;
  std::optional<WordPiece> word_piece;
  SpecialMatcher added;
  SpecialMatcher named;
  SpecialMatcher normalized_added;
  SpecialMatcher normalized_named;
  std::string original;  // as it was read, so that other programs get all of it back; else empty
};

Tokenizer Tokenizer::load(const Path& file, const MarkerNames& markers) {
  const bool has_folder = is_folder_tokenizer(file);
  const std::string json = has_folder ? read_folder_tokenizer(file) : read_file(file, kMaxTokenizerFileBytes);
  Tokenizer tokenizer = parse(json, file.string(), markers);
  if (markers.bos && markers.eos) return tokenizer;

  const Path config = file.parent_path() / "tokenizer_config.json";
  const MarkerNames configured = read_marker_names(
      has_folder ? read_tokenizer_settings(file.parent_path(), json) : read_optional_object(config),
      config.string());
  const auto apply = [&](const Marker& marker, std::optional<TokenId>& id) {
    const std::optional<std::string>& name = configured.*marker.name;
    if (markers.*marker.name || !name) return;
    // BERT's settings have no such roles, so a null there does not mean that [CLS] and [SEP] are gone.
    if (name->empty() && tokenizer.vocabulary().word_piece) return;
    id = find_token(tokenizer.vocabulary(), *name);
    if (id || name->empty()) return;
    throw DataError("{0}: {1}_token is {2}, which {3} lacks; name the right token with --{1}-token",
                    config.string(), marker.word, shown(*name), file.string());
  };
  apply(kBos, tokenizer.bos_);
  apply(kEos, tokenizer.eos_);
  return tokenizer;
}

Tokenizer Tokenizer::parse(std::string_view json, std::string_view source, const MarkerNames& markers) {
  json = without_byte_order_mark(json);
  TokenizerFile file = read_tokenizer(json, source);
  std::string unlimited;  // other programs would truncate and pad every text that they are given
  if (file.truncates_or_pads)
    json = unlimited = with_members(json, source, {{"truncation", "null"}, {"padding", "null"}});
  Tokenizer tokenizer;
  tokenizer.bos_ = find_marker(file, kBos, markers, source);
  tokenizer.eos_ = find_marker(file, kEos, markers, source);
  tokenizer.tables_ = std::make_shared<Tables>(std::move(file.vocabulary),
                                               file.format == TokenizerFormat::bytebpe ? "" : json);
  return tokenizer;
}

std::string Tokenizer::serialize() const {
  return tables_->original.empty() ? write_hf_tokenizer(vocabulary()) : tables_->original;
}

MarkerNames Tokenizer::marker_names() const {
  const auto name = [&](std::optional<TokenId> id) { return std::string(id ? token_bytes(*id) : ""); };
  return {name(bos_), name(eos_)};
}

int64_t Tokenizer::vocab_size() const {
  return std::ssize(vocabulary().tokens);
}

std::optional<TokenId> Tokenizer::bos() const {
  return bos_;
}

std::optional<TokenId> Tokenizer::eos() const {
  return eos_;
}

std::optional<TokenId> Tokenizer::mask() const {
  const std::optional<TokenId> id = find_special(vocabulary(), "[MASK]");
  return id ? id : find_special(vocabulary(), "<mask>");
}

bool Tokenizer::is_special(TokenId id) const {
  return vocabulary().is_special(id);
}

std::string Tokenizer::fingerprint() const {
  return fingerprint_of(vocabulary());
}

bool Tokenizer::extends(const Tokenizer& base) const {
  const Vocabulary& mine = vocabulary();
  const Vocabulary& theirs = base.vocabulary();
  const auto splitting = [](const Vocabulary& each) {
    return each.splitter ? each.splitter->identity() : std::string(name_of(each.pattern));
  };
  if (splitting(mine) != splitting(theirs) || mine.normalized != theirs.normalized ||
      mine.merges != theirs.merges)
    return false;
  if (mine.normalizer != theirs.normalizer || mine.ignore_merges != theirs.ignore_merges) return false;
  if (mine.byte_ids != theirs.byte_ids || unknown_rule_of(mine) != unknown_rule_of(theirs)) return false;
  if (stripping_of(mine) != stripping_of(theirs)) return false;
  if (mine.added != theirs.added || mine.aliases != theirs.aliases || vocab_size() < base.vocab_size())
    return false;
  for (TokenId id = 0; id < vocab_size(); ++id) {
    const bool fits = id >= base.vocab_size()
                          ? is_special(id)
                          : mine.tokens[id] == theirs.tokens[id] && is_special(id) == base.is_special(id);
    if (!fits) return false;
  }
  return true;
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool allow_special) const {
  std::vector<TokenId> ids;
  Encoder(*this).encode(text, allow_special, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool keep_special) const {
  std::string text;
  Detokenizer detokenizer(*this, keep_special);
  for (const TokenId id : ids) text += detokenizer.add(id);
  return text;
}

std::string_view Tokenizer::token_bytes(TokenId id) const {
  if (id < 0 || id >= vocab_size()) {
    throw DataError("id {} is not in the tokenizer, whose ids end at {}", id, vocab_size() - 1);
  }
  return vocabulary().tokens[id];
}

int64_t Tokenizer::text_bytes(TokenId previous, TokenId id) const {
  if (is_special(id)) return 0;
  const bool starts_document = previous == bos_ || previous == eos_;
  return starts_document && vocabulary().spellings() != nullptr ? std::ssize(Detokenizer(*this).add(id))
                                                                : std::ssize(token_bytes(id));
}

const Vocabulary& Tokenizer::vocabulary() const {
  return tables_->vocabulary;
}

const Merger& Tokenizer::merger() const {
  return tables_->merger;
}

const PieceModel& Tokenizer::model() const {
  if (vocabulary().word_level) return *vocabulary().word_level;
  if (const std::optional<WordPiece>& words = tables_->word_piece) return *words;
  return merger();
}

const SpecialMatcher& Tokenizer::special_matcher(bool allow_special) const {
  return allow_special ? tables_->named : tables_->added;
}

const SpecialMatcher& Tokenizer::normalized_matcher(bool allow_special) const {
  return allow_special ? tables_->normalized_named : tables_->normalized_added;
}

}  // namespace dew
